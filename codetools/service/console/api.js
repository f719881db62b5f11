// Requests to the service. Paths are relative, so the console works wherever the app is mounted.

const KEY = `codetools-token ${location.pathname}`;

export const token = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => (value ? sessionStorage.setItem(KEY, value) : sessionStorage.removeItem(KEY)),
};

/** Numbers too large for a double keep their digits. Otherwise 1e999 would be sent as null. */
export function parse(text) {
  const exact = (value, source) =>
    JSON.rawJSON && typeof value === "number" && (/^-?\d+$/.test(source) ? !Number.isSafeInteger(value) : !Number.isFinite(value));
  return JSON.parse(text, (_, value, { source } = {}) => (exact(value, source) ? JSON.rawJSON(source) : value));
}

/** Throws an Error with the fields of the service's own: `kind`, `message` and whatever else it sent. */
export async function api(method, path, body) {
  if (/[^ -~]/.test(token.get())) throw new Error("A token has only plain ASCII characters. Copy it again.");
  const headers = { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" };
  const doubt = method === "GET" ? "" : " What you sent may have had its effect.";
  let reply, data;
  try {
    reply = await fetch(path, { method, headers, body: body && JSON.stringify(body), redirect: "error" });
    data = parse(await reply.text());
  } catch {
    const cause = reply ? `The reply (status ${reply.status}) cannot be read.` : "The service cannot be reached.";
    throw new Error(`${cause} Check that it is running.${doubt}`);
  }
  if (!reply.ok) throw Object.assign(new Error(`Status ${reply.status}`), data?.error);
  return data;
}
