// The Script view: write a script, run it, and see what it did.

import { api } from "./api.js";
import { editor } from "./code.js";
import { attempt, empty, fill, h } from "./dom.js";
import { outcome } from "./outcome.js";
import { usage } from "./tools.js";

const DRAFT = `codetools-script ${location.pathname}`;

export function scriptView(tools) {
  const code = editor("Script", (text) => sessionStorage.setItem(DRAFT, text));
  const example = tools.length ? `# Tools are called as in: ${usage(tools[0]).replace(/\s/g, " ")}\n` : "";
  code.set(sessionStorage.getItem(DRAFT) ?? `${example}import statistics\n\nreturn statistics.mean([2, 4, 9])\n`);
  const button = h("button.primary", { "aria-keyshortcuts": "Control+Enter" }, "Run");
  const result = h("div.detail", empty("Nothing has run yet", "The result, the output and a timeline of the calls appear here."));
  const run = async () => {
    const reply = await api("POST", "runs", { code: code.input.value });
    code.markLine(reply.error?.line);
    fill(result, outcome(reply));
    dispatchEvent(new Event("runs-changed"));
  };
  const onsubmit = (event) => (event.preventDefault(), attempt(button, result, run));
  const onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && onsubmit(event));
  const keys = h("span.hint.keys", h("kbd", "Ctrl"), h("kbd", "Enter"));
  const bar = h("div.spread.toolbar", h("div", h("h1", "Script"), h("p.hint", "Python, in the service's sandbox")), h("div.actions", keys, button));
  return h("div.view.halves", h("form.workbench", { onsubmit, onkeydown }, bar, code.element), result);
}
