// The Regions view: excludes regions from the edit, through checkboxes or a clickable overlay.
import { queryEndpoint } from "./client.js";
import { renderCheckbox } from "./controls.js";
import { html } from "./lit-html.js";
import {
  createBaseSettings,
  getModel,
  state,
  toggleListItem,
  uiState,
  updateUiState,
} from "./store.js";

const isExcluded = (name) => state.doc.protected.includes(name);
const querySegmentation = () => queryEndpoint("regions", createBaseSettings()) ?? {};

/** Whether the image contains the region. Defaults to true while the segmentation is loading. */
export const isRegionPresent = (name) =>
  querySegmentation().regions?.some((region) => region.name === name) ?? true;

export const RegionsView = {
  renderPanel() {
    const checkboxes = getModel().regions.map((name) =>
      renderCheckbox(
        name,
        !isExcluded(name),
        () => toggleListItem("protected", name),
        isRegionPresent(name) ? "" : "not in this picture",
      ),
    );
    if (!checkboxes.length)
      return html`<p class="hint">The model ${getModel().name} has no regions.</p>`;
    return html`<p class="hint">Click a part of the picture, or use the list. What is switched off stays as it was.</p>
      <div class="checkboxes" role="group" aria-label="Regions that change">${checkboxes}</div>`;
  },
  renderGrid: () => "",
  /** Pointer input only: the checkboxes are the equivalent for keyboards and screen readers. */
  renderOverlay() {
    const { regions = [], label_map: labelMap } = querySegmentation();
    const findRegionAt = ({ target, offsetX, offsetY }) => {
      const getCellIndex = (offset, size) =>
        Math.min(Math.floor((offset / size) * labelMap.length), labelMap.length - 1);
      const row = labelMap?.[getCellIndex(offsetY, target.clientHeight)];
      const index = row?.[getCellIndex(offsetX, target.clientWidth)];
      return target.dataset.region ?? regions.find((region) => region.index === index)?.name;
    };
    const handleClick = (event) => {
      const name = findRegionAt(event);
      if (name) toggleListItem("protected", name);
    };
    const handleHover = (event) => {
      const hoveredRegion =
        event.type === "pointermove" && event.pointerType === "mouse" && findRegionAt(event);
      if (hoveredRegion !== uiState.hoveredRegion) updateUiState({ hoveredRegion });
    };
    const getClassName = (name) =>
      `${isExcluded(name) ? "excluded" : ""} ${name === uiState.hoveredRegion ? "hovered" : ""}`;
    const renderMask = ({ name, mask }) =>
      html`<div class=${getClassName(name)} style="mask-image: url(${mask})"></div>`;
    const renderLabel = ({ name, x, y }) =>
      html`<span class="region-label ${getClassName(name)}" data-region=${name} style="--x: ${x}; --y: ${y}"
        >${isExcluded(name) ? `✕ ${name}` : `✓ ${name}`}</span>`;
    return html`<div class="regions" aria-hidden="true" @click=${handleClick} @pointermove=${handleHover} @pointerleave=${handleHover}>
      ${regions.map(renderMask)} ${regions.map(renderLabel)}
    </div>`;
  },
};
