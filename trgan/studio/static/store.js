// Application state: the edit settings (`EditRequest` in request.py), the undo history and UI flags.
// Views are pure functions of this state, and modify the settings only through `updateSettings`.
const STORAGE_KEY = "trgan studio 2";
const MAX_UNDO_STEPS = 100;
const MAX_RECENT_ITEMS = 12; // for each of `state.pictures` and `state.sources`

/** Server configuration, from `build_app` in page.py. */
export const appConfig = {};
/** State persisted in Web Storage. Renaming a key needs a migration. */
export const state = {
  doc: null, // current edit settings
  past: [], // undo stack
  future: [], // redo stack
  pictures: [], // recent photo IDs and scene seeds
  sources: [], // recent custom direction sources
  view: "", // selected tab
  layer: "light", // layer selected in the Layers tab
};
/** Transient state, which a reload resets. */
export const uiState = {
  notice: "",
  isOffline: false,
  lastEditTime: 0,
  pendingUploadCount: 0,
  activeDownload: null, // endpoint name
  activeSlider: null,
  hoveredRegion: null,
  copiedSnippet: null,
};

export const isEqual = (a, b) => JSON.stringify(a) === JSON.stringify(b);
export const getModel = () => appConfig.models.find(({ name }) => name === state.doc.model);
export const isScene = () => typeof state.doc.picture === "number";

/** Return settings with only the current model and image, extended by `overrides`. */
export const createBaseSettings = (overrides) => ({
  model: state.doc.model,
  picture: state.doc.picture,
  ...overrides,
});

/** Return a model's default settings, which apply its first gallery entry. */
export const createDefaultSettings = ({ gallery }) => ({
  changes: [{ source: gallery[0].source, strength: 1 }],
  codes: {},
  layers_off: [],
  parts_off: [],
  protected: [],
  keep_sky: false,
});

let renderCallback, activeGestureId, isRenderScheduled;

export function scheduleRender() {
  if (isRenderScheduled) return;
  isRenderScheduled = true;
  queueMicrotask(() => {
    isRenderScheduled = false;
    renderCallback();
  });
}

export function updateUiState(fields) {
  Object.assign(uiState, fields);
  scheduleRender();
}

/**
 * Map `callback` over sessionStorage (per browser tab) and localStorage (which initializes new
 * tabs). The result is null for a storage that throws.
 */
function mapStorages(callback) {
  return ["sessionStorage", "localStorage"].map((name) => {
    try {
      return callback(window[name]);
    } catch {
      return null;
    }
  });
}

export function saveState(fields) {
  Object.assign(state, fields);
  const json = JSON.stringify(state);
  mapStorages((storage) => storage.setItem(STORAGE_KEY, json));
  scheduleRender();
}

export const clearSavedState = () => mapStorages((storage) => storage.removeItem(STORAGE_KEY));

export function initializeStore(config, onRender) {
  Object.assign(appConfig, config);
  renderCallback = onRender;
  const [defaultModel] = appConfig.models;
  const doc = {
    model: defaultModel.name,
    picture: appConfig.examples[0],
    ...createDefaultSettings(defaultModel),
    pair: {},
  };
  const saved = mapStorages((storage) => JSON.parse(storage.getItem(STORAGE_KEY))).find(Boolean);
  Object.assign(state, { doc, view: "Transform" }, saved);
  for (const settings of [state.doc, ...state.past, ...state.future])
    if (!appConfig.models.some(({ name }) => name === settings.model))
      settings.model = defaultModel.name;
}

function commitSettings(doc, past, future) {
  updateUiState({ notice: "", lastEditTime: performance.now() });
  saveState({ doc, past, future });
}

/** Merge `fields` into the settings. Consecutive calls with one `gestureId` form one undo step. */
export function updateSettings(fields, gestureId = null) {
  const doc = { ...state.doc, ...fields };
  if (isEqual(doc, state.doc)) return;
  const isSameGesture = gestureId && gestureId === activeGestureId;
  activeGestureId = gestureId;
  const past = isSameGesture ? state.past : [...state.past, state.doc].slice(-MAX_UNDO_STEPS);
  commitSettings(doc, past, []);
}

export const endGesture = () => (activeGestureId = null);

export function undoEdit() {
  endGesture();
  const { doc, past, future } = state;
  if (past.length) commitSettings(past.at(-1), past.slice(0, -1), [doc, ...future]);
}

export function redoEdit() {
  const { doc, past, future } = state;
  if (future.length) commitSettings(future[0], [...past, doc], future.slice(1));
}

/** Add `item` to the settings array `key`, or remove it if present. */
export function toggleListItem(key, item) {
  const items = state.doc[key];
  updateSettings({
    [key]: items.includes(item) ? items.filter((other) => other !== item) : [...items, item],
  });
}

/** Prepend `item` to the array `state[key]`, unless an element matches it. */
export function addToRecent(key, item, isMatch = isEqual) {
  if (!state[key].some((other) => isMatch(other, item)))
    saveState({ [key]: [item, ...state[key]].slice(0, MAX_RECENT_ITEMS) });
}
