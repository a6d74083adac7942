// Templates shared by the views. lit-html escapes all interpolated values.
import { enqueueUpload, queryEndpoint } from "./client.js";
import { html, noChange } from "./lit-html.js";
import { appConfig, endGesture, updateSettings, updateUiState } from "./store.js";

const IMAGE_FILE_TYPES =
  "image/*,.heic,.heif,.avif,.tif,.tiff,.3fr,.arw,.cr2,.cr3,.crw,.dng,.erf,.iiq,.nef,.nrw,.orf," +
  ".pef,.raf,.raw,.rw2,.rwl,.sr2,.srf,.srw,.x3f";
export const SLIDER_STEP = 0.05;

export const roundValue = (value) => Number(value.toFixed(4));
export const getStem = (fileId) =>
  fileId
    .split("/")
    .at(-1)
    .replace(/(?<=.)\.\w+$/, "");

/** Uses `aria-disabled` instead of `disabled`, so that a disabled button retains focus. */
export const renderButton = (
  label,
  onClick,
  { disabled = false, className = "", ariaLabel = label } = {},
) =>
  html`<button class="button ${className}" aria-label=${ariaLabel} aria-disabled=${Boolean(disabled)}
    @click=${(event) => disabled || onClick(event)}>${label}</button>`;

export const renderCheckbox = (label, checked, onChange, hint = "") =>
  html`<label class="checkbox">
    <input type="checkbox" .checked=${checked} @change=${onChange}>
    <span>${label} ${hint && html`<small>${hint}</small>`}</span>
  </label>`;

/** While the thumbnail for `settings` is loading, the previous one is displayed dimmed. */
export function renderThumbnail(settings) {
  const response = queryEndpoint("thumbnail", settings);
  const className = response ? (response.src ? "" : "failed") : "stale";
  return html`<span class="thumbnail ${className}"><img alt="" src=${response?.src ?? noChange}></span>`;
}

export const renderTile = (label, settings, isSelected, onClick) =>
  html`<button class="tile" aria-pressed=${isSelected} @click=${onClick}>${renderThumbnail(settings)}<span>${label}</span></button>`;

export const renderFigure = (caption, settings) =>
  html`<figure>${renderThumbnail(settings)}<figcaption>${caption}</figcaption></figure>`;

/** A file input that is also a drop target. `onUploaded` is passed to `enqueueUpload`. */
export function renderFileInput(
  content,
  onUploaded,
  { className = "button", accept = IMAGE_FILE_TYPES } = {},
) {
  const handleChange = ({ target }) => {
    if (target.files.length) enqueueUpload(target.files[0], onUploaded);
    target.value = ""; // so that selecting the same file fires `change` again
  };
  return html`<label class="file-input ${className}">${content}<input type="file" accept=${accept} @change=${handleChange}></label>`;
}

/** A slider with a number input and a reset button. `getFields(value)` returns a settings update. */
export function renderSlider(
  name,
  value,
  getFields,
  { label = name, defaultValue = 0, disabled = false } = {},
) {
  const limit = appConfig.max_strength;
  const handleDrag = ({ target }) => {
    updateUiState({ activeSlider: { getFields, value: target.valueAsNumber } });
    updateSettings(getFields(target.valueAsNumber), name);
  };
  const handleRelease = () => {
    endGesture();
    updateUiState({ activeSlider: null });
  };
  const handleNumberChange = ({ target }) => {
    const entered = target.value === "" ? value : roundValue(target.valueAsNumber);
    const clamped = Math.max(-limit, Math.min(entered, limit)) + 0; // adding 0 converts -0 to 0
    target.value = clamped;
    updateSettings(getFields(clamped));
  };
  const resetButton = renderButton("↺", () => updateSettings(getFields(defaultValue)), {
    disabled: value === defaultValue,
    className: "icon",
    ariaLabel: `Reset ${name}`,
  });
  return html`<div class="slider ${disabled ? "disabled" : ""}">
    <span class="label">${label}</span>
    <span class="track">
      <input type="range" aria-label=${name} min=${-limit} max=${limit} step=${SLIDER_STEP} .value=${value}
        ?disabled=${disabled} @input=${handleDrag} @change=${handleRelease} @pointerup=${handleRelease} @blur=${handleRelease}>
    </span>
    <input type="number" aria-label="${name}, as a number" min=${-limit} max=${limit} step="any"
      .value=${value} ?disabled=${disabled} @change=${handleNumberChange}>
    ${resetButton}
  </div>`;
}
