// The calls of a run that await a decision, grouped by tool. The rows and the request are both made from `drafts`, so they cannot differ.

import { askToSignIn, caller, kept } from "./api.js";
import { inlineValue, valueBlock } from "./code.js";
import { attempt, fill, h, plural, tag } from "./dom.js";
import { field } from "./form.js";
import { isObject, ordered, parse, pretty } from "./json.js";
import { standing } from "./standing.js";

const approverName = kept("name");

/** By call id: {approved, reason, edit}, and the decision that was last `sent`. They outlast a view, and a new sign-in. */
export const drafts = new Map();
const draftOf = (call) => drafts.get(call.id) ?? drafts.set(call.id, {}).get(call.id);

/** The part of a call's id that tells it from the others of its run. */
export const numberOf = (id) => `#${id.split("-").pop()}`;
export const untrustedTag = (names) => tag(["untrusted text", names].filter(Boolean).join(" in "), "bad");

/** The run goes on once each call is decided. Until then a decision can be changed. `send` takes the decisions. */
export function approval(run, calls, send) {
  const groups = [...Map.groupBy(calls, (call) => call.tool).values()];
  if (caller.role !== "operator") return h("div.approval", outlook(run), groups.map((some) => group(some, () => ({}))), operatorOnly());
  const fault = h("div"), rest = h("div.actions");
  const name = h("input", { value: approverName.get() ?? "", placeholder: "Your name, for the record", "aria-label": "Your name" });
  name.oninput = () => approverName.set(name.value);
  const unmarked = () => calls.filter((call) => draftOf(call).approved === undefined);
  const mark = (some, approved, button) => {
    for (const call of some) draftOf(call).approved = approved;
    draw();
    if (!unmarked().length) attempt(button, fill(fault), () => submit(button));
  };
  const submit = async (button) => {
    try {
      const decisions = Object.fromEntries(calls.map((call) => [call.id, decision(call, name.value.trim() || null)]));
      if (!offers.every((offer) => offer.addTo(decisions))) return;
      element.disabled = true;
      await send(decisions).finally(() => ((element.disabled = false), button.focus()));
    } catch (error) {
      const row = error.call in rows && drafts.get(error.call)?.edit !== undefined && rows[error.call];
      if (!row) throw error;
      row.complain(error.message.replace(`Call ${error.call}`, "This call"));
    }
  };
  const choice = (label, approved, which) =>
    h(approved ? "button.primary" : "button.danger", { type: "button", onclick: (event) => mark(which(), approved, event.currentTarget) }, label);
  const controls = (call) => controlsOf(call, choice("Approve", true, () => [call]), choice("Deny", false, () => [call]), () => draw());
  const rows = Object.fromEntries(calls.map((call) => [call.id, controls(call)])), offers = groups.map(standing);
  const draw = () => {
    Object.values(rows).forEach((each) => each.draw());
    const left = unmarked().length, whom = left === calls.length ? "all" : "all others";
    if (!left) fill(rest, choice("Send as marked", true, unmarked));
    else fill(rest, calls.length > 1 && [choice(`Approve ${whom}`, true, unmarked), choice(`Deny ${whom}`, false, unmarked)]);
    fill(count, calls.length > 1 && `${left} of ${calls.length} undecided`);
  };
  const count = h("span.hint", { title: "The run goes on once each call is decided." });
  const bar = h("div.signature", fault, h("div.spread", name, count, rest));
  const element = h("fieldset.approval", outlook(run), groups.map((some, at) => group(some, (call) => rows[call.id], offers[at])), bar);
  return Object.assign(element, { draw }), draw(), element;
}

export const operatorOnly = () =>
  h("div.spread", h("span.muted", "Only the operator can go on with this run."),
    h("button", { type: "button", onclick: () => askToSignIn("Use the service's CODETOOLS_OPERATOR_TOKEN.") }, "Sign in as operator"));

/** Says how far looking ahead has got. The notes say where and why it stopped. */
const outlook = (run) => [
  run.foreseen_all && h("p", "Looking ahead came to the script's end. A call that turns out otherwise than shown is asked about again."),
  run.notes.map((note) => h("p.note", note)),
];

/** One tool's calls: a card for a single one, and otherwise a table of their arguments. */
function group(calls, controlsFor, offer) {
  const [first] = calls, foreseen = calls.filter((call) => call.foreseen).length;
  const sharesWhy = calls.every((call) => call.why === first.why), why = (call) => call.why && h("p.why", `Why you are asked: ${call.why}.`);
  const mark = (call) => [h("code.muted", numberOf(call.id)), call.foreseen && [" ", tag("foreseen")]];
  if (calls.length === 1) {
    const { actions, reason, editor, attach } = controlsFor(first);
    const title = h("div.title", h("code.name", first.tool), mark(first), first.untrusted.length > 0 && untrustedTag(first.untrusted.join(", ")));
    const card = h("div.request", { role: "group", "aria-label": first.tool }, h("div.spread", title, actions), why(first), valueBlock(first.arguments), editor, reason, offer);
    if (reason) reason.placeholder = "Reason, if you deny. The model reads it.";
    return attach?.(card), card;
  }
  const names = [...new Set(calls.flatMap((call) => Object.keys(call.arguments)))];
  const cell = (call, name) =>
    h("td.value", call.untrusted.includes(name) && h("div", untrustedTag()), Object.hasOwn(call.arguments, name) && inlineValue(call.arguments[name]));
  const row = (call) => {
    const { actions, reason, editor, attach } = controlsFor(call);
    const line = h("tr", h("th", { scope: "row" }, mark(call)), names.map((name) => cell(call, name)), h("td", h("div.actions", reason, actions)));
    const body = h("tbody.request", line, h("tr.below", h("td", { colspan: names.length + 2 }, !sharesWhy && why(call), editor)));
    return attach?.(body), body;
  };
  const head = h("thead", h("tr", h("th", "call"), names.map((name) => h("th", inlineValue(name, String))), h("td")));
  const title = h("div.title", h("code.name", first.tool), h("span.muted", plural(calls.length, "call"), foreseen > 0 && `, ${foreseen} of them foreseen`));
  return h("div.group", title, sharesWhy && why(first), offer, h("div.rows", h("table", { "aria-label": first.tool }, head, calls.map(row))));
}

function controlsOf(call, approve, deny, onchange) {
  const draft = draftOf(call), text = h("textarea.mono", { spellcheck: "false" }), editor = field("Arguments to use in their place", text);
  const reason = h("input", { placeholder: "Reason", title: "Why you deny the call. The model reads it.", "aria-label": "Reason" });
  let holder;
  const change = (edit) => {
    draft.edit = edit;
    if (draft.approved) draft.approved = undefined; // an approval was for what stood before, and a denial is for any
    editor.complain();
    onchange();
  };
  const toggle = h("button.quiet", { type: "button", onclick: () => (change(draft.edit === undefined ? pretty(call.arguments) : undefined), text.focus()) });
  text.oninput = () => change(text.value);
  reason.oninput = () => (draft.reason = reason.value);
  const draw = () => {
    editor.hidden = draft.edit === undefined;
    holder.classList.toggle("replaced", !editor.hidden);
    fill(toggle, editor.hidden ? "Edit" : "Discard the edit");
    if (text.value !== draft.edit) text.value = draft.edit ?? "";
    reason.value = draft.reason ?? "";
    approve.ariaPressed = draft.approved === undefined ? null : String(draft.approved);
    deny.ariaPressed = draft.approved === undefined ? null : String(!draft.approved);
  };
  const complain = (message) => (change(draft.edit), editor.insist(message));
  return { actions: h("div.actions", toggle, approve, deny), reason, editor, draw, complain, attach: (element) => (holder = element) };
}

/** An argument that was not changed is kept by name, since JSON cannot carry back bytes, a secret or an integer key. */
function decision(call, by) {
  const { approved, reason, edit } = draftOf(call);
  if (!approved) return { approved, by, reason: reason?.trim() || null };
  if (edit === undefined) return { approved, by };
  let given;
  try {
    given = parse(edit);
  } catch {}
  if (!isObject(given)) throw Object.assign(new Error("Nothing was sent: these arguments are not a JSON object."), { call: call.id });
  const keep = Object.keys(call.arguments).filter((name) => Object.hasOwn(given, name) && pretty(given[name]) === pretty(call.arguments[name]));
  const changed = Object.entries(given).filter(([name]) => !keep.includes(name));
  return changed.length || keep.length < Object.keys(call.arguments).length ? { approved, by, arguments: ordered(changed), keep } : { approved, by };
}
