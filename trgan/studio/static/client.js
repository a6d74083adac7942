// HTTP client for api.py. Views call `queryEndpoint` while rendering, and rerender on each response.
import { appConfig, saveState, scheduleRender, state, uiState, updateUiState } from "./store.js";
import { getUpload, putUpload } from "./upload_store.js";

const RESPONSE_CACHE_SIZE = 300;
const DEBOUNCE_MS = 200; // delay between an edit and the first background request
const RETRY_DELAY_MS = 500;
const TIMEOUT_MS = 60_000; // a request that stalls for this long is aborted and retried

const responseCache = new Map(); // in LRU order
const pendingReuploads = new Map();
const activeQueues = new Set(); // names of the queues with a request in flight
let requestQueues = { preview: [], background: [] };
let debounceTimer;

const waitBeforeRetry = () => new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));

/** POST to `path`, retrying until the server responds. Returns JSON, or null on an HTTP error. */
async function postWithRetry(path, options, timeoutMs) {
  const url = `${gradio_config.root}/gradio_api/${path}`;
  for (; ; await waitBeforeRetry()) {
    try {
      const signal = timeoutMs && AbortSignal.timeout(timeoutMs);
      const response = await fetch(url, { method: "POST", signal, ...options });
      if (response.status > 501) throw new Error(`Gateway error: HTTP ${response.status}`);
      const content = response.ok ? await response.json() : null;
      if (uiState.isOffline) updateUiState({ isOffline: false });
      return content;
    } catch {
      updateUiState({ isOffline: true });
    }
  }
}

/** Upload `blob`, and return its file ID, or null if the server rejects it. */
async function uploadBlob(blob, filename) {
  const body = new FormData();
  body.append("files", blob, filename);
  const paths = await postWithRetry("upload", { body });
  return paths && `${paths[0].split(/[/\\]/).at(-2)}/${filename}`;
}

const replaceFileId = (value, oldId, newId) =>
  JSON.parse(JSON.stringify(value).replaceAll(JSON.stringify(oldId), () => JSON.stringify(newId)));

/** Upload the local copy of an expired file. Its ID changes if the server has a new hash seed. */
async function reuploadFile(oldId) {
  const blob = await getUpload(oldId);
  const newId = blob && (await uploadBlob(blob, oldId.split("/")[1]));
  if (newId && newId !== oldId) {
    await putUpload(newId, blob);
    saveState(replaceFileId(state, oldId, newId));
  }
  pendingReuploads.delete(oldId);
  return newId;
}

/** Return the response of `endpoint` to `request`. On failure it has an `error` field. */
export async function callEndpoint(endpoint, request, timeoutMs, allowReupload = true) {
  const body = JSON.stringify({ data: [request] });
  const headers = { "Content-Type": "application/json" };
  const envelope = await postWithRetry(`run/${endpoint}`, { body, headers }, timeoutMs);
  const response = envelope?.data[0] ?? { error: "The request failed. Your work is kept." };
  if (response.busy)
    return waitBeforeRetry().then(() => callEndpoint(endpoint, request, timeoutMs, allowReupload));
  if (!response.expired?.length || !allowReupload) return response;
  for (const oldId of response.expired) {
    if (!pendingReuploads.has(oldId)) pendingReuploads.set(oldId, reuploadFile(oldId));
    request = replaceFileId(request, oldId, (await pendingReuploads.get(oldId)) ?? oldId);
  }
  return callEndpoint(endpoint, request, timeoutMs, false);
}

/** Convert settings to an `EditRequest`, normalized so that equivalent ones share a cache key. */
export function buildRequest({ model, picture, changes = [], codes = {}, ...rest }) {
  changes = changes.filter(({ strength }) => strength);
  if (!changes.length && !Object.keys(codes).length) return { model, picture };
  const { layers_off = [], parts_off = [], protected: regions = [], keep_sky = false } = rest;
  return { model, picture, changes, codes, layers_off, parts_off, protected: regions, keep_sky };
}

const getCacheKey = (endpoint, settings) => JSON.stringify([endpoint, buildRequest(settings)]);

/** Call `endpoint` immediately, and cache its response. */
export async function fetchResponse(endpoint, settings) {
  const response = await callEndpoint(endpoint, buildRequest(settings), TIMEOUT_MS);
  const entry = { ...response, editTime: uiState.lastEditTime };
  responseCache.set(getCacheKey(endpoint, settings), entry);
  if (responseCache.size > RESPONSE_CACHE_SIZE)
    responseCache.delete(responseCache.keys().next().value);
  return response;
}

/** Return the cached response, or undefined. Each edit invalidates the cached errors. */
export function getCachedResponse(endpoint, settings) {
  const response = responseCache.get(getCacheKey(endpoint, settings));
  return response?.error && response.editTime !== uiState.lastEditTime ? undefined : response;
}

/** Return the cached response, or enqueue the request and return undefined. */
export function queryEndpoint(endpoint, settings) {
  const response = getCachedResponse(endpoint, settings);
  if (response) {
    const key = getCacheKey(endpoint, settings);
    responseCache.delete(key);
    responseCache.set(key, response); // mark as most recently used
  } else {
    requestQueues[endpoint === "preview" ? "preview" : "background"].push([endpoint, settings]);
  }
  return response;
}

/** Rebuild the queues by calling `renderPage`, then send the request of highest priority. */
export function renderAndFetch(renderPage) {
  requestQueues = { preview: [], background: [] };
  renderPage();
  clearTimeout(debounceTimer);
  const queueName = requestQueues.preview.length ? "preview" : "background";
  const { lastEditTime, activeSlider, pendingUploadCount } = uiState;
  const remainingMs = lastEditTime && lastEditTime + DEBOUNCE_MS - performance.now();
  if (!requestQueues[queueName].length || activeQueues.has(queueName)) return;
  if (queueName === "background" && (remainingMs > 0 || activeSlider || pendingUploadCount)) {
    debounceTimer = setTimeout(scheduleRender, DEBOUNCE_MS);
    return;
  }
  activeQueues.add(queueName);
  fetchResponse(...requestQueues[queueName][0]).finally(() => {
    activeQueues.delete(queueName);
    scheduleRender();
  });
}

let uploadQueue = Promise.resolve();

/** Enqueue the upload of `file`. `onUploaded(fileId)` applies it, or returns an error message. */
export function enqueueUpload(file, onUploaded) {
  const { name, size } = file;
  const processUpload = async () => {
    const maxBytes = appConfig.max_upload_bytes;
    if (size > maxBytes) return `${name} is over the limit of ${maxBytes / 1e6} MB.`;
    const blob = new Blob([await file.arrayBuffer()]); // stays valid if the file is deleted
    const fileId = await uploadBlob(blob, name);
    if (!fileId) return `${name} could not be uploaded.`;
    const error = await onUploaded(fileId);
    if (!error) await putUpload(fileId, blob);
    return error;
  };
  updateUiState({ pendingUploadCount: uiState.pendingUploadCount + 1, notice: "" });
  uploadQueue = uploadQueue
    .then(processUpload)
    .catch(() => `${name} could not be read.`)
    .then((error) =>
      updateUiState({
        pendingUploadCount: uiState.pendingUploadCount - 1,
        lastEditTime: performance.now(),
        ...(error && { notice: error }),
      }),
    );
}
