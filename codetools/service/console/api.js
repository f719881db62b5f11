// Requests to the service. Paths are relative, so the console works wherever the app is mounted.

import { parse } from "./json.js";

const KEY = `codetools-token ${location.pathname}`;

export const token = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => (value ? sessionStorage.setItem(KEY, value) : sessionStorage.removeItem(KEY)),
};

/** The `role` and `owner` of whoever has signed in. */
export const caller = {};
export const askToSignIn = (why) => dispatchEvent(new CustomEvent("sign-in", { detail: why }));

const unanswered = new Map(); // the key of each POST whose reply was lost, so that sending it again repeats nothing

/** Throws an Error with the fields of the service's own: `kind`, `message` and whatever else it sent. */
export async function api(method, path, value) {
  const sentWith = token.get(), body = value && JSON.stringify(value), request = `${path} ${body}`;
  if (/[^ -~]/.test(sentWith)) throw new Error("A token has only plain ASCII characters. Copy it again.");
  const headers = { Authorization: `Bearer ${sentWith}`, "Content-Type": "application/json" };
  if (method === "POST") headers["Idempotency-Key"] = unanswered.get(request) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  let reply, data;
  try {
    reply = await fetch(path, { method, headers, body, redirect: "error" });
    data = parse(await reply.text());
  } catch (error) {
    if (method === "POST") unanswered.set(request, headers["Idempotency-Key"]);
    const cause = reply ? `The reply (status ${reply.status}) cannot be read.` : "The service cannot be reached.";
    const doubt = method === "GET" ? "" : " What you sent may have had its effect, and sending it again repeats nothing.";
    throw new Error((error instanceof RangeError ? error.message : `${cause} Check that it is running.`) + doubt);
  }
  if (reply.ok || !["token", "busy", "store"].includes(data?.error?.kind)) unanswered.delete(request);
  if (reply.status === 401 && caller.role && sentWith === token.get()) askToSignIn("The service no longer takes your token.");
  if (!reply.ok) throw Object.assign(new Error(`Status ${reply.status}`), data?.error);
  return data;
}
