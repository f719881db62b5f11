// Requests to the service. Paths are relative, so the console works wherever the app is mounted.

import { parse } from "./json.js";

const PREFIX = `codetools ${location.pathname} `;

/** A value that this tab keeps for whoever has signed in. */
export const kept = (name) => ({
  get: () => sessionStorage.getItem(PREFIX + name),
  set: (value) => sessionStorage.setItem(PREFIX + name, value),
});
export const forgetKept = () => Object.keys(sessionStorage).forEach((key) => key.startsWith(PREFIX) && sessionStorage.removeItem(key));
export const token = kept("token");

/** The `role` and `owner` of whoever has signed in. */
export const caller = {};
export const askToSignIn = (why) => dispatchEvent(new CustomEvent("sign-in", { detail: why }));

const LOST = "The service cannot be reached. Check that it is running.";
const REPEATS_NOTHING = "What you sent may have had its effect, and sending it again repeats nothing.";
const IN_MEMORY = "What you sent may have had its effect. Runs are kept only in memory, so if the service restarts, check what was done before you send it again.";
const FORGOTTEN = "Nothing was sent. You sent this before and got no reply, and the service has restarted since and forgotten it. Check what was done. If you send it once more, all its calls are made anew.";

/** Throws an Error with the fields of the service's own: `kind`, `message` and whatever else it sent. */
export async function api(method, path, value, { key, doubt = method === "GET" ? "" : REPEATS_NOTHING } = {}) {
  const sentWith = token.get();
  if (/[^ -~]/.test(sentWith)) throw new Error("A token has only plain ASCII characters. Copy it again.");
  const headers = { Authorization: `Bearer ${sentWith}`, "Content-Type": "application/json", ...(key && { "Idempotency-Key": key }) };
  let reply, data;
  try {
    reply = await fetch(path, { method, headers, body: value && JSON.stringify(value), redirect: "error" });
    data = parse(await reply.text());
  } catch (error) {
    const cause = error instanceof RangeError ? error.message : reply ? `The reply (status ${reply.status}) cannot be read.` : LOST;
    throw new Error(`${cause} ${doubt}`.trim());
  }
  if (reply.status === 401 && caller.role && sentWith === token.get()) askToSignIn("The service no longer takes your token.");
  if (!reply.ok) throw Object.assign(new Error(`Status ${reply.status}`), data?.error);
  return data;
}

const NO_OUTCOME = [undefined, "token", "forbidden", "busy", "store", "internal"];

/**
 * Posts a script or a call under a key that lasts until it is answered, through reloads and in other tabs.
 * The reply is marked as `resent` if an earlier send had the same key.
 */
export async function postOnce(path, value) {
  const store = await api("GET", "store"), name = `${PREFIX}unanswered ${digest(JSON.stringify([caller.owner, path, value]))}`;
  const earlier = JSON.parse(localStorage.getItem(name));
  if (earlier && earlier.process !== store.process) {
    localStorage.removeItem(name);
    throw new Error(FORGOTTEN);
  }
  const key = earlier?.key ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  localStorage.setItem(name, JSON.stringify({ key, process: store.process }));
  try {
    const reply = await api("POST", path, value, { key, doubt: store.durable ? REPEATS_NOTHING : IN_MEMORY });
    localStorage.removeItem(name);
    return { ...reply, resent: Boolean(earlier) };
  } catch (error) {
    const neverBegan = !earlier && ["token", "forbidden", "busy"].includes(error.kind);
    if (neverBegan || !NO_OUTCOME.includes(error.kind)) localStorage.removeItem(name);
    throw error;
  }
}

/** Names a request without keeping its text. The service tells apart any two that share a key. */
function digest(text) {
  let low = 0x811c9dc5, high = text.length;
  for (let at = 0; at < text.length; at++) {
    low = Math.imul(low ^ text.charCodeAt(at), 0x01000193);
    high = (Math.imul(high, 31) + (low >>> 7)) | 0;
  }
  return `${low >>> 0}-${high >>> 0}`;
}
