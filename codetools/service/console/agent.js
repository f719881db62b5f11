// The Agent view: choose a model and tools, set their defaults, and save the agent's file.

import { api } from "./api.js";
import { textBlock } from "./code.js";
import { attempt, fill, h, plural, problem, section, tag } from "./dom.js";
import { blame, field, schemaForm } from "./form.js";
import { MOST_SHOWN, countOf, searchBox, traits } from "./search.js";

export function agentView(tools) {
  const view = h("div.view.page");
  view.open = async () => {
    if (!view.querySelector("form")) fill(view, await api("GET", "config").then((saved) => form(tools, saved), problem));
  };
  return view;
}

function form(tools, saved) {
  const settings = new Map(Object.entries({
    model: field("Model", h("input", { value: saved.model, placeholder: "such as llama3.2", autocomplete: "off" })),
    base_url: field("Endpoint", h("input", { value: saved.base_url ?? "", placeholder: "such as http://localhost:11434/v1" }), {
      hint: "OpenAI-compatible. Empty means OPENAI_BASE_URL, or OpenAI.",
    }),
    max_turns: field("Most turns", h("input", { type: "number", min: 1, value: saved.max_turns })),
    instructions: field("Instructions", h("textarea", { rows: 3, value: saved.instructions })),
  }));
  const choices = new Map(saved.tools.map((choice) => [choice.name, choice])), rows = new Map(), removed = new Set();
  const elsewhere = new Map(saved.others.map((choice) => [choice.name, choice]));
  const served = new Set(tools.map((tool) => tool.name)), gone = [...choices.keys()].filter((name) => !served.has(name));
  const rowOf = (tool) => rows.get(tool.name) ?? rows.set(tool.name, row(tool, choices.get(tool.name) ?? elsewhere.get(tool.name), choices.has(tool.name))).get(tool.name);
  const selected = () => [...rows.values()].filter((each) => each.box.checked);
  const list = h("div.choices"), count = h("span.hint"), tally = h("span.muted"), status = h("div", { role: "status" });
  const show = (found) => (fill(count, countOf(found, tools)), fill(list, found.slice(0, MOST_SHOWN).map(rowOf)));
  const others = h("div");
  const other = ({ name, source }) => {
    const moved = rows.get(name)?.box.checked, oninput = () => (removed.delete(name) || removed.add(name));
    const box = h("input", { type: "checkbox", checked: !moved && !removed.has(name), disabled: moved, "aria-label": `Keep ${name}`, oninput });
    return h("div.choice", h("label", box, h("code.name", name), h("span.summary", moved ? `Moves here from ${source}` : source)));
  };
  const recount = (keepOthers) => {
    fill(tally, `${plural(selected().length, "tool")} selected`);
    if (!keepOthers) fill(others, saved.others.length > 0 && section("Kept from other sources", h("div.choices", saved.others.map(other))));
  };
  const ordered = [...tools.filter((tool) => choices.has(tool.name)), ...tools.filter((tool) => !choices.has(tool.name))];
  ordered.slice(0, choices.size).forEach(rowOf);
  show(ordered);
  recount();

  const button = h("button.primary", "Save");
  const reveal = (each) => (each.isConnected || list.prepend(each), each);
  let edits = 0;
  const save = async () => {
    const sent = edits;
    const chosen = selected().map((each) => each.read() ?? void reveal(each).read());
    if (chosen.includes(undefined)) throw new Error("Not saved: a default cannot be read.");
    const given = Object.fromEntries([...settings].map(([name, each]) => [name, each.control.value.trim()]));
    const body = { ...given, base_url: given.base_url || null, max_turns: Number(given.max_turns) };
    try {
      saved = await api("PUT", "config", { ...body, tools: chosen, remove: [...removed], revision: saved.revision });
      recount();
      if (edits === sent) fill(status, tag(`Saved to ${saved.path}`, "good"));
    } catch (error) {
      if (error.kind !== "arguments") throw error;
      const fields = rows.has(error.tool) ? reveal(rows.get(error.tool)).fields : settings;
      throw new Error(blame(fields, error.message) ?? "Not saved: see the marked field.");
    }
  };
  const onsubmit = (event) => (event.preventDefault(), attempt(button, status, save));
  const oninput = (event) => event.target.type === "search" || (edits++, recount(others.contains(event.target)), fill(status, tag("Not saved yet", "wait")));
  const path = /^[\w./-]+$/.test(saved.path) ? saved.path : JSON.stringify(saved.path);
  return h(
    "form.stack",
    { onsubmit, oninput, novalidate: true },
    h("div", h("h1", "Agent"), h("p.description", "It can reach only the tools that you select here.")),
    h("div.card.settings", [...settings.values()]),
    section("Tools", h("div.spread", searchBox(ordered, show), count), list),
    gone.length > 0 && h("p.hint", `No longer served, and dropped when you save: ${gone.join(", ")}.`),
    others,
    section("Run it", textBlock(`codetools agent "your prompt" --config ${path}`)),
    h("div.spread.savebar", tally, h("div.actions", status, button)),
  );
}

function row(tool, choice, checked) {
  const box = h("input", { type: "checkbox", checked, "aria-label": tool.name }), body = h("div.stack");
  const head = h("label", box, h("span.title", h("code.name", tool.name), traits(tool)), h("span.summary", tool.description));
  const element = h("div.choice", { role: "group", "aria-label": tool.name }, head, body);
  const open = () => {
    body.hidden = !box.checked;
    if (body.hidden || element.read) return;
    const defaults = schemaForm(tool, choice?.defaults ?? {});
    const description = h("textarea", { rows: 2, value: choice?.description || tool.description });
    const wording = h("details", h("summary", "What the model is told"), field("Description", description));
    fill(body, defaults.fields.size > 0 && h("p.hint", "Defaults, for what a call leaves out:"), defaults.element, wording);
    element.fields = defaults.fields;
    element.read = (values = defaults.read()) => values && { name: tool.name, description: description.value, defaults: values };
  };
  box.onchange = open;
  open();
  return Object.assign(element, { box });
}
