// IndexedDB copies of uploads, which are uploaded again after they expire on the server.
// Records are { file: file ID, blob, added: timestamp }. Renaming a key needs a migration.
const MIN_RETENTION_MS = 24 * 3600 * 1000;

const promisifyRequest = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** Return the result of `createRequest(store)`, or undefined on a quota or permission error. */
async function runTransaction(createRequest) {
  try {
    const openRequest = indexedDB.open("trgan studio");
    openRequest.onupgradeneeded = () =>
      openRequest.result.createObjectStore("files", { keyPath: "file" });
    const database = await promisifyRequest(openRequest);
    const request = createRequest(database.transaction("files", "readwrite").objectStore("files"));
    database.close(); // deferred until the transaction completes
    return await promisifyRequest(request);
  } catch {
    return undefined;
  }
}

export const putUpload = (fileId, blob) =>
  runTransaction((store) => store.put({ file: fileId, blob, added: Date.now() }));
export const getUpload = async (fileId) =>
  (await runTransaction((store) => store.get(fileId)))?.blob;
export const clearUploads = () => runTransaction((store) => store.clear());

/** Delete uploads that `state` does not reference, except recent ones that other tabs may use. */
export async function pruneUploads(state) {
  const stateJson = JSON.stringify(state);
  for (const { file, added } of (await runTransaction((store) => store.getAll())) ?? [])
    if (!stateJson.includes(JSON.stringify(file)) && Date.now() - added > MIN_RETENTION_MS)
      await runTransaction((store) => store.delete(file));
}
