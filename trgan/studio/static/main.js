// Entry point: renders the page from the store, and installs the global event listeners.
import { ComposeView, TransformView } from "./changes.js";
import { enqueueUpload, renderAndFetch } from "./client.js";
import { renderButton, renderCheckbox } from "./controls.js";
import { renderDownloads } from "./downloads.js";
import { LayersView } from "./layers.js";
import { html, render } from "./lit-html.js";
import { RegionsView } from "./regions.js";
import {
  appConfig,
  clearSavedState,
  createDefaultSettings,
  getModel,
  initializeStore,
  isScene,
  redoEdit,
  saveState,
  scheduleRender,
  state,
  toggleListItem,
  undoEdit,
  updateSettings,
} from "./store.js";
import { clearUploads, pruneUploads } from "./upload_store.js";
import { applyUploadedPhoto, renderImagePicker, renderViewer } from "./viewer.js";

// The keys are the tab labels, and the persisted values of `state.view`.
const VIEWS = {
  Transform: TransformView,
  Compose: ComposeView,
  Regions: RegionsView,
  Layers: LayersView,
};

function renderTabs() {
  const names = Object.keys(VIEWS);
  const handleArrowKey = ({ key, currentTarget }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!step) return;
    const tab =
      currentTarget.children[(names.indexOf(state.view) + step + names.length) % names.length];
    tab.focus();
    tab.click();
  };
  const renderTab = (view) =>
    html`<button role="tab" aria-controls="view" aria-selected=${view === state.view}
      tabindex=${view === state.view ? 0 : -1} @click=${() => saveState({ view })}>${view}</button>`;
  return html`<div role="tablist" @keydown=${handleArrowKey}>${names.map(renderTab)}</div>`;
}

function renderPhotoOptions() {
  const { keep_sky, protected: excludedRegions } = state.doc;
  const { regions } = getModel();
  if (isScene() || !regions.length) return "";
  const togglePeople = () => toggleListItem("protected", "people");
  return html`<div class="checkboxes">
    ${renderCheckbox("Keep my sky", keep_sky, () => updateSettings({ keep_sky: !keep_sky }))}
    ${regions.includes("people") && state.view !== "Regions" ? renderCheckbox("Protect people", excludedRegions.includes("people"), togglePeople) : ""}
  </div>`;
}

function renderModelSelect() {
  const renderOption = ({ name }) =>
    html`<option value=${name} .selected=${name === state.doc.model}>${name}</option>`;
  return html`<label class="field">Model
    <select @change=${({ target }) => updateSettings({ model: target.value })}>${appConfig.models.map(renderOption)}</select>
  </label>`;
}

async function clearBrowserData() {
  if (!confirm("Delete your work and your files from this browser?")) return;
  await clearUploads();
  clearSavedState();
  location.reload();
}

function renderPage() {
  const view = VIEWS[state.view];
  // The order of these calls sets the order of their requests.
  const viewer = renderViewer(view.renderOverlay);
  const panel = view.renderPanel();
  const imagePicker = renderImagePicker();
  const grid = view.renderGrid();
  const resetSettings = () => updateSettings(createDefaultSettings(getModel()));
  return html`<header>
      <h1>TrGAN</h1>
      <p>Show it a before and an after. It makes the same change to your photo.</p>
    </header>
    <div class="columns">
      <div class="layout-column">${viewer} ${imagePicker} <div id="preview-grid">${grid}</div></div>
      <div class="layout-column">
        <div id="views">${renderTabs()}<div id="view" role="tabpanel" aria-label=${state.view}>${panel}</div>${renderPhotoOptions()}</div>
        <div id="export-panel">
          ${renderDownloads()}
          <div class="title">${renderModelSelect()} ${renderButton("Reset", resetSettings)}</div>
        </div>
      </div>
    </div>
    <p class="hint credits">
      Your files are shown to nobody else. The server deletes them ${appConfig.file_ttl_minutes} minutes after their last use,
      and this browser keeps your work until you <button class="link" @click=${clearBrowserData}>forget it</button>.
      Example photos by Aitzol Berasategi,
      <a href="https://creativecommons.org/licenses/by/4.0/" target="_blank" rel="noopener">CC BY 4.0</a>,
      apart from the lake and the lighthouse, which are CC0.
    </p>`;
}

function handleDropOrPaste(event, { files }) {
  if (!files.length || (event.type === "drop" && event.target.type === "file")) return;
  event.preventDefault();
  enqueueUpload(files[0], applyUploadedPhoto);
}

function handleUndoShortcut(event) {
  const action = { z: event.shiftKey ? redoEdit : undoEdit, y: redoEdit }[event.key?.toLowerCase()];
  if (!action || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  action();
}

export function startApp(element, config) {
  initializeStore(config, () => renderAndFetch(() => render(renderPage(), element)));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => handleDropOrPaste(event, event.dataTransfer));
  addEventListener("paste", (event) => handleDropOrPaste(event, event.clipboardData));
  addEventListener("keydown", handleUndoShortcut);
  scheduleRender();
  pruneUploads(state);
}
