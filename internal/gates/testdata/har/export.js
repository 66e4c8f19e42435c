// Runs inside Chromium's DevTools, and saves a HAR with the code behind its export button.

/**
 * @param {string} path The last request's URL ends in it.
 * @param {boolean} sanitize
 * @returns {Promise<string | null>} null until DevTools has seen that request end.
 */
globalThis.exportHAR = async (path, sanitize) => {
  const load = (/** @type {string} */ name) => import(new URL(name, globalThis.location.href).href);
  const { NetworkLog } = await load("models/logs/logs.js");
  const { Writer } = await load("models/har/har.js");
  const { Progress } = await load("core/common/common.js");

  const requests = NetworkLog.NetworkLog.instance().requests();
  if (!requests.some((request) => request.url().endsWith(path) && request.finished)) return null;
  let text = "";
  const file = { write: async (/** @type {string} */ part) => void (text += part) };
  await Writer.Writer.write(file, requests, { sanitize }, new Progress.Progress());
  return text;
};
