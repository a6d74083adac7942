// The Transform view, which edits the first weighted source, and Compose, which edits all of them.
import { fetchResponse, queryEndpoint } from "./client.js";
import {
  getStem,
  renderButton,
  renderCheckbox,
  renderFigure,
  renderFileInput,
  renderSlider,
  renderThumbnail,
  renderTile,
  roundValue,
} from "./controls.js";
import { html } from "./lit-html.js";
import {
  addToRecent,
  appConfig,
  createBaseSettings,
  getModel,
  isEqual,
  state,
  toggleListItem,
  updateSettings,
  updateUiState,
} from "./store.js";

const createSourceSettings = (source) => createBaseSettings({ changes: [{ source, strength: 1 }] });
const reversePair = ({ before, after }) => ({ before: after, after: before });
const isEqualOrReversed = (a, b) =>
  isEqual(a, b) || Boolean(a.before && isEqual(reversePair(a), b));
const renderImageThumbnail = (picture) => renderThumbnail(createBaseSettings({ picture }));

function formatSource(source) {
  const preset = getModel().gallery.find((entry) => isEqualOrReversed(entry.source, source));
  if (preset) return isEqual(preset.source, source) ? preset.label : `${preset.label}, reversed`;
  if (source.before) return `${getStem(source.before)} → ${getStem(source.after)}`;
  return (
    source.name ?? (source.saved ? getStem(source.saved) : `like ${getStem(source.reference)}`)
  );
}

export const formatChanges = (changes) =>
  changes
    .map(({ source, strength }) => (strength === 1 ? "" : `${strength} × `) + formatSource(source))
    .join(" + ");

const findChangeIndex = (source) =>
  state.doc.changes.findIndex((change) => isEqualOrReversed(change.source, source));

// `removeChange`, `patchChange` and `selectSource` return fields for `updateSettings`.
const removeChange = (index) => ({ changes: state.doc.changes.toSpliced(index, 1) });
const patchChange = (index, fields) => ({
  changes: state.doc.changes.with(index, { ...state.doc.changes[index], ...fields }),
});

/** Append `source` if `shouldAppend`, or else replace the first change. New ones get strength 1. */
function selectSource(source, shouldAppend) {
  const { changes } = state.doc;
  const index = findChangeIndex(source);
  const change = changes[index] ?? { source, strength: 1 };
  if (!shouldAppend)
    return { changes: [change, ...changes.slice(1).filter((other) => other !== change)] };
  if (index >= 0) return {};
  if (changes.length < appConfig.max_changes) return { changes: [...changes, change] };
  queueMicrotask(() =>
    updateUiState({ notice: `The limit is ${changes.length} changes: remove one first.` }),
  );
  return {};
}

/** A checkbox per component of a copied edit. A single component gets one only while disabled. */
function renderComponentToggles(components = {}, sourceLabel) {
  const entries = Object.entries(components);
  const isDisabled = (name) => state.doc.parts_off.includes(name);
  if (entries.length < 2 && !entries.some(([name]) => isDisabled(name))) return "";
  const checkboxes = entries.map(([name, label]) =>
    renderCheckbox(label, !isDisabled(name), () => toggleListItem("parts_off", name)),
  );
  return html`<div class="checkboxes" role="group" aria-label="Parts of ${sourceLabel}">${checkboxes}</div>`;
}

function renderChange({ source, strength }, index, isRemovable) {
  const label = formatSource(source);
  const handleSwap = () => {
    if (!source.before) return updateSettings(patchChange(index, { strength: 0 - strength }));
    const pair = isEqual(state.doc.pair, source) ? reversePair(source) : state.doc.pair;
    updateSettings({ ...patchChange(index, { source: reversePair(source) }), pair });
  };
  const handleRemove = () => updateSettings(removeChange(index));
  const getFields = (value) => patchChange(index, { strength: value });
  const response =
    source.name === undefined ? queryEndpoint("describe", createSourceSettings(source)) : null;
  return html`<div class="change">
    <div class="title">
      <h2>${label}</h2>
      ${[source.before, source.after, source.reference].map((fileId) => fileId && renderImageThumbnail(fileId))}
      ${renderButton("Swap", handleSwap, { ariaLabel: `Swap ${label}` })}
      ${isRemovable ? renderButton("Remove", handleRemove, { ariaLabel: `Remove ${label}` }) : ""}
    </div>
    ${response?.description ? html`<p class="hint direction-description">Understood as: ${response.description}</p>` : ""}
    ${renderComponentToggles(response?.components, label)}
    ${renderSlider(`Strength of ${label}`, strength, getFields, { label: "Strength", defaultValue: 1 })}
  </div>`;
}

function renderGallery(shouldAppend) {
  const sources = [...getModel().gallery.map(({ source }) => source), ...state.sources];
  const tiles = sources.map((source) => {
    const index = findChangeIndex(source);
    const isSelected = shouldAppend ? index >= 0 : index === 0;
    const handleClick = () =>
      updateSettings(
        shouldAppend && isSelected ? removeChange(index) : selectSource(source, shouldAppend),
      );
    return renderTile(formatSource(source), createSourceSettings(source), isSelected, handleClick);
  });
  return html`<div id="gallery" class="tiles" role="group" aria-label="Changes">${tiles}</div>`;
}

/** File inputs for custom sources. A source that fails validation leaves the settings unchanged. */
function renderSourceInputs(shouldAppend) {
  const applySource = async (source, getFields = () => selectSource(source, shouldAppend)) => {
    const { error, expired } = await fetchResponse("describe", createSourceSettings(source));
    if (error && !expired?.length) return error; // `expired` refers to earlier uploads
    addToRecent("sources", source, isEqualOrReversed);
    updateSettings(getFields());
  };
  const applyPairImage = async (role, fileId) => {
    const { error } = await fetchResponse("thumbnail", createBaseSettings({ picture: fileId }));
    if (error) return error;
    const previousPair = state.doc.pair;
    const { before, after } = { ...previousPair, [role]: fileId };
    const pair = { before, after };
    if (!before || !after) return updateSettings({ pair });
    return applySource(pair, () => {
      // Replacing an image of an active pair preserves the pair's strength.
      const index = Math.max(findChangeIndex(pair), findChangeIndex(previousPair));
      const fields =
        index < 0 ? selectSource(pair, shouldAppend) : patchChange(index, { source: pair });
      return { ...fields, pair };
    });
  };
  const { pair } = state.doc;
  const renderPairInput = (role, label) => {
    const icon = pair[role] ? renderImageThumbnail(pair[role]) : html`<b aria-hidden="true">+</b>`;
    const onUploaded = (fileId) => applyPairImage(role, fileId);
    return renderFileInput(html`${icon}<span>${label}</span>`, onUploaded, {
      className: "pair-input",
    });
  };
  const missingRole = !pair.before !== !pair.after && (pair.before ? "after" : "before");
  return html`<p class="hint ${missingRole ? "error-message" : ""}" id="pair-hint">
      ${missingRole ? `Now add the ${missingRole} picture.` : "Or show it your own: a before and an after, or one picture."}
    </p>
    <div class="source-inputs">
      ${renderPairInput("before", "Before picture")} <i aria-hidden="true">→</i> ${renderPairInput("after", "After picture")}
      <div>
        ${getModel().regions.length ? renderFileInput("Copy one picture’s look", (reference) => applySource({ reference })) : ""}
        ${renderFileInput("Load a saved direction", (saved) => applySource({ saved }), { accept: ".json,.cube,.png,.tif,.tiff" })}
      </div>
    </div>`;
}

const mapValues = (object, callback) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, callback(value)]));
const scaleChange = (change, factor) => ({
  ...change,
  strength: roundValue(change.strength * factor),
});

function scaleSettings(settings, factor) {
  const scaleCodes = (codes) => mapValues(codes, (offset) => roundValue(offset * factor));
  return {
    ...settings,
    changes: settings.changes.map((change) => scaleChange(change, factor)),
    codes: factor ? mapValues(settings.codes, scaleCodes) : {},
  };
}

export const TransformView = {
  renderPanel() {
    const [first, ...others] = state.doc.changes;
    const otherLabels = others.map(({ source }) => formatSource(source)).join(" and ");
    return html`${first ? renderChange(first, 0, false) : html`<p class="hint">Choose a change.</p>`}
      ${otherLabels && html`<p class="hint">Compose adds ${otherLabels}.</p>`}
      ${renderGallery(false)} ${renderSourceInputs(false)}`;
  },
  renderGrid() {
    const figures = [0, 25, 50, 75, 100].map((percent) =>
      renderFigure(`${percent}%`, scaleSettings(state.doc, percent / 100)),
    );
    return html`<h2>The steps between</h2><div class="figures" style="--columns: 5">${figures}</div>`;
  },
};

export const ComposeView = {
  renderPanel: () =>
    html`<p class="hint">Choose a tile to add it to the picture, and again to take it out.</p>
      ${renderGallery(true)}
      ${state.doc.changes.map((change, index) => renderChange(change, index, true))}
      ${renderSourceInputs(true)}`,
  renderGrid() {
    const [first, second, ...others] = state.doc.changes;
    if (!second) return html`<p class="hint">Add a second change to see their combinations.</p>`;
    const renderCell = (rowFactor, columnFactor) => {
      const scaled = [scaleChange(first, rowFactor), scaleChange(second, columnFactor)];
      return renderFigure(formatChanges(scaled), { ...state.doc, changes: [...scaled, ...others] });
    };
    const factors = [0, 0.5, 1];
    const cells = factors.flatMap((row) => factors.map((column) => renderCell(row, column)));
    return html`<h2>Their combinations</h2><div class="figures" style="--columns: 3">${cells}</div>`;
  },
};
