// Reads and writes JSON without changing it. JSON.parse alone rounds long numbers, and sorts keys that look like integers.

/** A number that JavaScript would write differently, such as 9007199254740993 or 1.0. */
class Exact extends Number {
  constructor(source) {
    super(source);
    this.source = source;
  }
  toJSON() {
    return JSON.rawJSON(this.source);
  }
}

const STRING_OR_KEY = /"([^"\\]*(?:\\.[^"\\]*)*)"(\s*:)?/g;
const UNSEEN = /(?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

export const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value) && !(value instanceof Exact);

export function parse(text) {
  const marked = text.replace(STRING_OR_KEY, (all, key, colon) => (colon ? `"_${key}":` : all)); // so that no key is an integer
  return JSON.parse(marked, (_, value, { source } = {}) => {
    if (isObject(value)) return ordered(Object.entries(value).map(([key, item]) => [key.slice(1), item]));
    if (typeof value !== "number") return value;
    if (source) return source === String(value) ? value : new Exact(source);
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER) throw new RangeError("This browser would round a long number. Use a newer one.");
    return value;
  });
}

/** An object whose keys stay in the order of these entries. */
export function ordered(entries) {
  const object = Object.fromEntries(entries), keys = [...new Set(entries.map(([key]) => key))];
  return keys.some((key) => /^\d+$/.test(key)) ? new Proxy(object, { ownKeys: () => keys }) : object;
}

/** Writes out each character that shows nothing, looks like a space or reorders text. JSON keeps its meaning. */
export const spelledOut = (text) =>
  text.replace(UNSEEN, (char) => char.split("").map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`).join(""));

/** JSON, with each small object or list on one line. */
export function pretty(value, indent = "") {
  const isList = Array.isArray(value), [open, close] = isList ? "[]" : "{}", inner = `${indent}  `;
  if (!isList && !isObject(value)) return spelledOut(JSON.stringify(value));
  const items = Object.entries(value).map(([key, item]) => (isList ? "" : `${pretty(key)}: `) + pretty(item, inner));
  const line = open + items.join(", ") + close;
  return line.length <= 64 ? line : `${open}\n${inner}${items.join(`,\n${inner}`)}\n${indent}${close}`;
}
