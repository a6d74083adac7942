// The download buttons and the Python snippet. They are disabled while the preview has an error.
import { buildRequest, callEndpoint, queryEndpoint } from "./client.js";
import { renderButton } from "./controls.js";
import { html } from "./lit-html.js";
import { state, uiState, updateUiState } from "./store.js";

const LABELS_BY_ENDPOINT = {
  image: "Full-size picture",
  gif: "Animation",
  direction: "Direction",
  cube: "LUT",
};

async function downloadFile(endpoint, { detail: clickCount }) {
  if (clickCount > 1) return;
  updateUiState({ activeDownload: endpoint, notice: "" });
  const { file, notice, error } = await callEndpoint(endpoint, buildRequest(state.doc));
  if (file)
    Object.assign(document.createElement("a"), {
      href: file.url,
      download: file.orig_name,
    }).click();
  updateUiState({ activeDownload: null, notice: error ?? notice });
}

/** Uses `execCommand`, because the Clipboard API is unavailable over HTTP and in iframes. */
function copySnippet(snippet) {
  getSelection().selectAllChildren(document.querySelector("#snippet pre"));
  if (document.execCommand("copy")) updateUiState({ copiedSnippet: snippet });
}

export function renderDownloads() {
  const { snippet, error } = queryEndpoint("preview", state.doc) ?? {};
  const { activeDownload, copiedSnippet, pendingUploadCount } = uiState;
  const disabled = error || pendingUploadCount || activeDownload;
  const buttons = Object.entries(LABELS_BY_ENDPOINT).map(([endpoint, label]) =>
    renderButton(
      activeDownload === endpoint ? "Working…" : label,
      (event) => downloadFile(endpoint, event),
      { disabled, className: `download-${endpoint}` },
    ),
  );
  const copyLabel = snippet && copiedSnippet === snippet ? "Copied" : "Copy";
  return html`<h2>Download</h2>
    <div id="downloads" class="actions">${buttons}</div>
    <details id="snippet">
      <summary>The Python for this result</summary>
      <pre>${snippet}</pre>
      <div class="title">
        <p class="hint">Run it in a folder that holds your files.</p>
        ${renderButton(copyLabel, () => copySnippet(snippet), { disabled: !snippet })}
      </div>
    </details>`;
}
