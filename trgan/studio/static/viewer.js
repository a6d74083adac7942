// The before/after comparison viewer, and the picker for the input image.
import { formatChanges } from "./changes.js";
import { fetchResponse, getCachedResponse, queryEndpoint } from "./client.js";
import {
  getStem,
  renderButton,
  renderFileInput,
  renderTile,
  roundValue,
  SLIDER_STEP,
} from "./controls.js";
import { html, noChange } from "./lit-html.js";
import {
  addToRecent,
  appConfig,
  createBaseSettings,
  getModel,
  isScene,
  redoEdit,
  state,
  uiState,
  undoEdit,
  updateSettings,
} from "./store.js";

const OFFLINE_MESSAGE = "The server is unreachable. Your work is kept, and resumes on reconnection.";

const formatImageName = (imageId) =>
  typeof imageId === "number" ? `scene ${imageId}` : getStem(imageId);

/**
 * Return a placeholder for the preview at a slider's `value`: a cross-fade of the nearest cached
 * previews below and above it. If either is missing, prefetch the next integer on that side.
 */
function interpolatePreviews({ getFields, value }) {
  const getSettings = (position) => ({ ...state.doc, ...getFields(position) });
  const findNearestPreview = (step) => {
    for (let x = value + step; Math.abs(roundValue(x)) <= appConfig.max_strength; x += step) {
      const { src } = getCachedResponse("preview", getSettings(roundValue(x))) ?? {};
      if (src) return { src, distance: Math.abs(x - value) };
    }
    queryEndpoint("preview", getSettings(step > 0 ? Math.ceil(value) : Math.floor(value)));
  };
  const [lower, upper] = [findNearestPreview(-SLIDER_STEP), findNearestPreview(SLIDER_STEP)];
  if (!lower || !upper) return { src: (lower ?? upper)?.src };
  const opacity = lower.distance / (lower.distance + upper.distance);
  return { src: lower.src, blendSrc: upper.src, opacity };
}

/** Return a one-line summary of the active settings from all views. */
function formatSummary() {
  const { changes, codes, layers_off, parts_off, keep_sky } = state.doc;
  const layerNames = getModel().layers.map(({ name }) => name);
  const hasOffsets = layerNames.some((name) => codes[name]);
  const terms = [formatChanges(changes), hasOffsets && "codes moved by hand"];
  const disabledNames = [...layerNames.filter((name) => layers_off.includes(name)), ...parts_off];
  const excludedRegions = getModel().regions.filter((name) => state.doc.protected.includes(name));
  const clauses = [
    terms.filter(Boolean).join(" + ") || "no change",
    disabledNames.length && `without ${disabledNames.join(", ")}`,
    excludedRegions.length && `${excludedRegions.join(", ")} protected`,
    keep_sky && !isScene() && "own sky",
  ];
  return clauses.filter(Boolean).join("; ");
}

function getStatusMessage(previewResponse) {
  if (uiState.isOffline) return { error: OFFLINE_MESSAGE };
  if (uiState.pendingUploadCount) return { hint: "Reading your file…" };
  const error = uiState.notice || previewResponse?.error;
  return error ? { error } : { hint: `${formatImageName(state.doc.picture)}: ${formatSummary()}` };
}

export function renderViewer(renderOverlay) {
  const { activeSlider, pendingUploadCount } = uiState;
  const before = queryEndpoint("preview", createBaseSettings());
  const needsPlaceholder = activeSlider && !getCachedResponse("preview", state.doc);
  const placeholder = needsPlaceholder ? interpolatePreviews(activeSlider) : {};
  const after = queryEndpoint("preview", state.doc);
  // Both images update together, so that the viewer never compares two different photos.
  const displayed = !before?.src ? {} : after ? { src: after.src ?? before.src } : placeholder;
  const { error, hint } = getStatusMessage(after);
  const moveDivider = ({ target }) =>
    target.parentElement.style.setProperty("--divider-position", `${target.value}%`);
  const viewportStyle = displayed.src
    ? `--aspect-ratio: ${before.aspect_ratio}; --viewport-ratio: ${before.aspect_ratio < 1 ? 1.2 : 1.7}`
    : noChange;
  return html`<div id="viewer" aria-busy=${Boolean(!after || !before || pendingUploadCount)}>
    <div class="viewport" style=${viewportStyle}>
      <div class="frame ${renderOverlay ? "has-overlay" : ""}" ?hidden=${before?.error}>
        <img class="after" alt="The picture after the change" src=${displayed.src ?? noChange}>
        <img class="blend" alt="" src=${displayed.blendSrc ?? noChange} style=${displayed.src ? `opacity: ${displayed.opacity ?? 0}` : noChange}>
        <img class="before" alt="The picture before the change" src=${displayed.src ? before.src : noChange}>
        <span class="badge left"><span>Before</span></span>
        <span class="badge right"><span>After</span></span>
        <div class="divider"></div>
        <input type="range" min="0" max="100" step="0.5" value="35" aria-label="Line between before and after" @input=${moveDivider}>
        ${renderOverlay?.()}
      </div>
    </div>
    <div class="status-bar">
      <p class="hint status-message"><span class="error-message" role="alert">${error}</span>${hint}</p>
      ${renderButton("Undo", undoEdit, { disabled: !state.past.length })}
      ${renderButton("Redo", redoEdit, { disabled: !state.future.length })}
    </div>
  </div>`;
}

/** Select a photo by file ID, or a scene by seed, and add it to the recent images. */
function selectImage(imageId) {
  addToRecent("pictures", imageId);
  updateSettings({ picture: imageId });
}

/** Select an uploaded photo, or return the error message if the server cannot decode it. */
export async function applyUploadedPhoto(fileId) {
  const { error } = await fetchResponse("preview", createBaseSettings({ picture: fileId }));
  return error ?? selectImage(fileId);
}

export function renderImagePicker() {
  const selectedId = state.doc.picture;
  const tiles = [...state.pictures, ...appConfig.examples].map((imageId) =>
    renderTile(
      formatImageName(imageId),
      createBaseSettings({ picture: imageId }),
      imageId === selectedId,
      () => updateSettings({ picture: imageId }),
    ),
  );
  const seed = isScene() ? selectedId : "";
  const handleSeedChange = ({ target }) => {
    if (target.value && target.validity.valid) selectImage(target.valueAsNumber);
    else target.value = seed;
  };
  const selectRandomScene = () => selectImage(Math.floor(Math.random() * 1e5));
  return html`<div id="image-picker">
    <div class="actions">
      ${renderFileInput("Use your photo", applyUploadedPhoto, { className: "button primary" })}
      ${renderButton(isScene() ? "New scene" : "Generate a scene", selectRandomScene)}
      <label class="field">Seed <input type="number" min="0" max=${appConfig.seed_count - 1} .value=${seed} @change=${handleSeedChange}></label>
    </div>
    <div class="tiles" role="group" aria-label="Picture to change">${tiles}</div>
  </div>`;
}
