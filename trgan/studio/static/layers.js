// The Layers view: per-layer toggles, manual code offsets and a heatmap of the direction's codes.
import { queryEndpoint } from "./client.js";
import { renderButton, renderCheckbox, renderFigure, renderSlider } from "./controls.js";
import { html } from "./lit-html.js";
import { isRegionPresent } from "./regions.js";
import { getModel, isScene, saveState, state, toggleListItem, updateSettings } from "./store.js";

const ALL_CODES = "*"; // must match request.py
const LAYER_DESCRIPTIONS = {
  cover: "How much of the picture each region fills.",
  texture: "How much fine detail each region has.",
  contrast: "How far apart each region’s shadows and highlights are.",
  light: "How light each region is.",
  "green to red": "Left is greener, and right is redder.",
  "blue to yellow": "Left is bluer, and right is yellower.",
  shading: "Light across the whole frame.",
  glow: "Warmth across the whole frame.",
};
const BASIS_DESCRIPTION =
  " Each slider adds the pattern beside it. “Wave 3×0” turns between light and dark 3 times down the frame and 0 times across.";

const isLayerDisabled = ({ name }) => state.doc.layers_off.includes(name);
const isLayerApplicable = (layer) => layer.applies_to_photos || isScene();
/** Whether the layer's codes are coefficients of a cosine basis over the image, not per region. */
const isGlobalLayer = (layer) => Boolean(layer.codes[0].basis_icon);
const formatLayerName = (layer) => `${layer.name}${isLayerDisabled(layer) ? " (off)" : ""}`;

/** Return the settings update that sets one offset. Zeros are omitted to keep it canonical. */
function patchOffset(layerName, codeName, value) {
  const { [layerName]: previous, ...layers } = state.doc.codes;
  const { [codeName]: _, ...offsets } = previous ?? {};
  if (value) offsets[codeName] = value;
  return { codes: Object.keys(offsets).length ? { ...layers, [layerName]: offsets } : layers };
}

/** Return why the slider of a code for `region` and its `subregions` has no effect, or "". */
function getRegionDisabledReason(region, subregions) {
  if (!region) return "";
  if (state.doc.protected.includes(region)) return "switched off";
  return isScene() || [region, ...subregions].some(isRegionPresent) ? "" : "not in this photo";
}

/** Return why the sliders of `layer` have no effect, or "". */
function getLayerDisabledReason(layer) {
  if (isLayerDisabled(layer)) return "This layer is switched off.";
  if (!isLayerApplicable(layer)) return "This layer changes only generated scenes.";
  // As in `Direction.reach`: regions without codes, such as people, do not affect global layers.
  const regionalCodes = getModel().layers[0].codes;
  const hasExcludedCodes = regionalCodes.some(({ region }) => state.doc.protected.includes(region));
  return hasExcludedCodes && isGlobalLayer(layer)
    ? "This layer is left out while a region is switched off."
    : "";
}

function renderCodeSliders(layer) {
  const layerReason = getLayerDisabledReason(layer);
  const isGlobal = isGlobalLayer(layer);
  const renderCodeSlider = ({ name, key = name, region, subregions, basis_icon }) => {
    const regionReason = getRegionDisabledReason(region, subregions);
    const label = html`${basis_icon && html`<img src=${basis_icon} alt="">`} ${name} <small>${regionReason}</small>`;
    return renderSlider(
      `${layer.name} of ${name}`,
      state.doc.codes[layer.name]?.[key] ?? 0,
      (value) => patchOffset(layer.name, key, value),
      { label, disabled: Boolean(layerReason || regionReason) },
    );
  };
  const codes = isGlobal ? layer.codes : [{ name: "everything", key: ALL_CODES }, ...layer.codes];
  return html`<p class="hint">${LAYER_DESCRIPTIONS[layer.name]}${isGlobal ? BASIS_DESCRIPTION : ""} <b>${layerReason}</b></p>
    ${codes.map(renderCodeSlider)}`;
}

/** A table of the current direction's codes, with opacity proportional to magnitude. */
function renderHeatmap(layers) {
  const { codes } = queryEndpoint("preview", state.doc) ?? {};
  const maxMagnitude = Math.max(0.5, ...(codes ?? []).flat().map(Math.abs));
  const renderCell = (code = 0) =>
    html`<td class=${code > 0 ? "positive" : "negative"} style="--magnitude: ${(100 * Math.abs(code)) / maxMagnitude}%"
      >${Math.abs(code) < 0.05 ? "·" : code.toFixed(1)}</td>`;
  const rows = layers.map((layer, index) => {
    const names = layer.codes.map(({ name }) => name);
    const needsHeader = names[0] !== layers[index - 1]?.codes[0].name;
    return html`${needsHeader ? html`<tr><td></td>${names.map((name) => html`<th scope="col">${name}</th>`)}</tr>` : ""}
      <tr><th scope="row">${formatLayerName(layer)}</th>${names.map((_, dim) => renderCell(codes?.[index][dim]))}</tr>`;
  });
  return html`<div class="heatmap" role="region" aria-label="Codes" tabindex="0"><table>${rows}</table></div>`;
}

const renderLayerToggle = (layer) =>
  renderCheckbox(
    layer.name,
    !isLayerDisabled(layer),
    () => toggleListItem("layers_off", layer.name),
    isLayerApplicable(layer) ? "" : "scenes only",
  );

export const LayersView = {
  renderPanel() {
    const { layers, regions } = getModel();
    const selectedLayer = layers.find(({ name }) => name === state.layer) ?? layers[0];
    const renderOption = ({ name }) =>
      html`<option value=${name} .selected=${name === selectedLayer.name}>${name + (state.doc.codes[name] ? " (moved)" : "")}</option>`;
    return html`<h2>Keep these layers</h2>
      <div class="checkboxes" role="group" aria-label="Layers">${layers.map(renderLayerToggle)}</div>
      ${regions.length && !isScene() ? html`<p class="hint">A new sky, and changes such as snow, fog or bare trees, need every layer that photos take.</p>` : ""}
      <div class="title">
        <label class="field">Move by hand
          <select @change=${({ target }) => saveState({ layer: target.value })}>${layers.map(renderOption)}</select>
        </label>
        ${renderButton("Reset the layers", () => updateSettings({ codes: {}, layers_off: [] }))}
      </div>
      <div id="code-sliders">${renderCodeSliders(selectedLayer)}</div>`;
  },
  renderGrid() {
    const { layers } = getModel();
    const figures = layers.filter(isLayerApplicable).map((layer) => {
      const layers_off = layers
        .filter((other) => other !== layer || isLayerDisabled(layer))
        .map(({ name }) => name);
      return renderFigure(formatLayerName(layer), { ...state.doc, layers_off });
    });
    const hasReference = state.doc.changes.some(({ source }) => source.reference);
    return html`<h2>Where the change lies</h2>${renderHeatmap(layers)}
      ${hasReference ? html`<p class="hint">One picture’s look is an absolute target, so it is not in these numbers.</p>` : ""}
      <h2>Each layer alone</h2><div class="figures" style="--columns: ${figures.length > 5 ? 4 : figures.length}">${figures}</div>`;
  },
};
