// The Tools view: browse, search, and try a tool.

import { api, postOnce } from "./api.js";
import { codeBlock, valueBlock } from "./code.js";
import { attempt, duration, empty, fill, h, picker, problem, resentHint, section, tag } from "./dom.js";
import { blame, schemaForm } from "./form.js";
import { outcome } from "./outcome.js";
import { MOST_SHOWN, countOf, searchBox, traits } from "./search.js";

export function toolsView(tools) {
  if (!tools.length) return h("div.view", empty("This service has no tools", "Start it with --tools SOURCE. Scripts run without any."));
  const list = picker("Tools"), count = h("p.hint", { role: "status" }), detail = h("div.detail");
  const pages = new Map(); // so that what was typed, and a result that is on its way, are still there on return
  let current;
  const choose = (tool) => {
    if (!pages.has((current = tool))) pages.set(tool, page(tool));
    fill(detail, pages.get(tool)).querySelector(".outcome")?.redraw();
  };
  const show = (found) => {
    fill(count, countOf(found, tools));
    if (found.length && !found.includes(current)) choose(found[0]);
    const draw = (tool) => [h("code.name", tool.name), h("span.summary", tool.description)];
    list.show(found.slice(0, MOST_SHOWN), { isCurrent: (tool) => tool === current, draw, choose });
  };
  show(tools);
  return h("div.view.split", h("aside", searchBox(tools, show), count, list), detail);
}

function page(tool) {
  const form = schemaForm(tool), button = h("button.primary", "Call"), result = h("div.stack");
  const call = async () => {
    const parameters = form.read(), began = performance.now();
    fill(result);
    if (!parameters) return;
    try {
      const reply = await postOnce("tools/invoke", { tool: tool.name, parameters });
      const took = h("span", duration((performance.now() - began) / 1000));
      fill(result, h("div.verdict", { role: "status" }, tag("Finished", "good"), took), valueBlock(reply.result), resentHint(reply));
    } catch (error) {
      if (error.kind === "approval") {
        fill(result, outcome(await api("GET", `runs/${error.run_id}`)));
        dispatchEvent(new Event("runs-changed"));
      } else {
        const rest = error.kind === "arguments" ? blame(form.fields, error.message) : error.message;
        fill(result, rest && problem(rest));
      }
    }
  };
  const onsubmit = (event) => (event.preventDefault(), attempt(button, result, call));
  const schema = (title, value) => value && h("details", h("summary", title), valueBlock(value));
  return h(
    "article.stack",
    h("div", h("div.title", h("h1.mono", tool.name), traits(tool)), h("p.description", tool.description)),
    h("form.card.stack", { onsubmit, "aria-label": "Try it" }, form.fields.size ? form.element : h("p.muted", "It takes no arguments."), h("div.actions", button)),
    result,
    section("In a script", codeBlock(usage(tool))),
    tool.guidelines && section(`Guidelines of ${tool.toolkit}`, h("p.description", tool.guidelines)),
    h("div.schemas", schema("Input schema", tool.input_schema), schema("Output schema", tool.output_schema)),
  );
}

export function usage(tool) {
  const names = tool.input_schema.required ?? [], plain = names.every((name) => /^[A-Za-z_]\w*$/.test(name));
  const given = names.map((name) => (plain ? `${name}=...` : `${JSON.stringify(name)}: ...`)).join(", ");
  return `await ${tool.call}(${plain ? given : `{${given}}`})`;
}
