// The Script view: write a script, run it, and see what it did.

import { kept, postOnce } from "./api.js";
import { editor } from "./code.js";
import { attempt, empty, fill, h } from "./dom.js";
import { outcome } from "./outcome.js";
import { usage } from "./tools.js";

const draft = kept("script");

/** A file's name, and its content in Base64. */
const encoded = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve([file.name, reader.result.split(";base64,")[1] ?? ""]);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. If it has changed, add it again.`));
    reader.readAsDataURL(file);
  });

/** The files that go with each run, and the controls that add and remove them. */
function uploads() {
  const chosen = new Map(), list = h("span.actions");
  const remover = (name) =>
    h("button", { type: "button", "aria-label": `Remove ${name}`, onclick: () => (chosen.delete(name), show(), add.focus()) }, `${name} ×`);
  const show = () => fill(list, chosen.size ? [...chosen.keys()].map(remover) : h("span.hint", "The script can open them by name."));
  const onchange = () => {
    for (const file of input.files) chosen.set(file.name, file);
    input.value = "";
    show();
  };
  const input = h("input", { type: "file", multiple: true, hidden: true, onchange });
  const add = h("button", { type: "button", onclick: () => input.click() }, "Add files");
  show();
  const read = async () => (chosen.size ? Object.fromEntries(await Promise.all([...chosen.values()].map(encoded))) : undefined);
  return { element: h("div.actions.toolbar.uploads", add, input, list), read };
}

export function scriptView(tools) {
  const code = editor("Script", draft.set);
  const example = tools.length ? `# Tools are called as in: ${usage(tools[0]).replace(/\s/g, " ")}\n` : "";
  code.set(draft.get() ?? `${example}import statistics\n\nreturn statistics.mean([2, 4, 9])\n`);
  const button = h("button.primary", { "aria-keyshortcuts": "Control+Enter" }, "Run");
  const result = h("div.detail", empty("Nothing has run yet", "The result, the output and a timeline of the calls appear here."));
  const files = uploads();
  const run = async (dry_run = false) => {
    const reply = await postOnce("runs", { code: code.input.value, dry_run, files: await files.read() });
    code.markLine(reply.error?.line);
    fill(result, outcome(reply));
    dispatchEvent(new Event("runs-changed"));
  };
  const dry = h("button", { type: "button", title: "Make no write, and list those that it would make", onclick: () => attempt(button, result, () => run(true)) }, "Dry run");
  const onsubmit = (event) => (event.preventDefault(), attempt(button, result, run));
  const onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && onsubmit(event));
  const keys = h("span.hint.keys", h("kbd", "Ctrl"), h("kbd", "Enter"));
  const bar = h("div.spread.toolbar", h("div", h("h1", "Script"), h("p.hint", "Python, in the service's sandbox")), h("div.actions", dry, keys, button));
  return h("div.view.halves", h("form.workbench", { onsubmit, onkeydown }, bar, files.element, code.element), result);
}
