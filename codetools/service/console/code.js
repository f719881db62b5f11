// Shows Python and JSON in colour, and edits Python.

import { fill, h } from "./dom.js";
import { pretty, spelledOut } from "./json.js";

const KEYWORDS = `and as assert async await break class continue def del elif else except finally for from global if
  import in is lambda match nonlocal not or pass raise return try while with yield`.split(/\s+/);
const STRING = String.raw`"(?:[^"\\\n]|\\.)*"`;
const TOKENS = {
  comment: "#.*",
  key: `${STRING}(?=:)`,
  string: String.raw`"""[^]*?"""|${STRING}|'(?:[^'\\\n]|\\.)*'`,
  keyword: String.raw`\b(?:${KEYWORDS.join("|")})\b`,
  number: String.raw`\b(?:\d[\w.]*|True|False|None|true|false|null)\b`,
  call: String.raw`\btools(?:\.\w+)+`,
};
const PATTERN = new RegExp(Object.values(TOKENS).map((each) => `(${each})`).join("|"), "g");
const LONGEST_COLOURED = 50_000;

function coloured(text) {
  if (text.length > LONGEST_COLOURED) return h("span.in-order", text);
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(PATTERN)) {
    const kind = Object.keys(TOKENS)[match.slice(1).findIndex(Boolean)];
    parts.push(text.slice(end, match.index), h(`span.t-${kind}`, match[0]));
    end = match.index + match[0].length;
  }
  return [parts, text.slice(end)];
}

export const textBlock = (text) => h("pre.block", { tabindex: 0 }, text);
export const codeBlock = (text) => textBlock(coloured(spelledOut(text)));
export const valueBlock = (value) => (typeof value === "string" ? textBlock(value) : codeBlock(pretty(value)));
export const inlineValue = (value, write = pretty) => h("code.inline", coloured(spelledOut(write(value))));

/** A transparent textarea over its coloured copy. Tab is left alone, so the keyboard is never trapped. */
export function editor(label, onchange) {
  const input = h("textarea", { "aria-label": label, spellcheck: "false", autocapitalize: "off", wrap: "off" });
  const copy = h("pre", { "aria-hidden": "true" }), gutter = h("div.gutter", { "aria-hidden": "true" });
  const draw = (faulty) => {
    fill(copy, coloured(input.value), "\n");
    fill(gutter, input.value.split("\n").map((_, at) => h(at + 1 === faulty ? "div.faulty" : "div", at + 1)));
  };
  input.oninput = () => (draw(), onchange(input.value));
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
    event.preventDefault();
    const line = input.value.slice(0, input.selectionStart).split("\n").pop();
    // execCommand is the one way to insert text that undo knows about.
    document.execCommand("insertText", false, `\n${line.match(/^ */)[0]}${/:\s*$/.test(line) ? "    " : ""}`);
  };
  const element = h("div.editor", { onclick: () => input.focus() }, gutter, h("div.sheet", copy, input));
  return { element, input, markLine: draw, set: (text) => ((input.value = text), draw()) };
}
