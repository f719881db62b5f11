// The calls of a run that await a decision. The rows and the request are both made from `drafts`, so they cannot differ.

import { askToSignIn, caller } from "./api.js";
import { valueBlock } from "./code.js";
import { attempt, fill, h } from "./dom.js";
import { field } from "./form.js";
import { isObject, ordered, parse, pretty } from "./json.js";

const NAME = `codetools-name ${location.pathname}`;
const drafts = new Map(); // by call id: {approved, reason, edit}. They outlast a view, and a new sign-in.
const draftOf = (call) => drafts.get(call.id) ?? drafts.set(call.id, {}).get(call.id);

/** Gives the calls that were marked here and decided elsewhere. */
export const overtaken = (run) => run.calls.filter((call) => call.decision && drafts.get(call.id)?.approved !== undefined);
export const forget = (calls) => calls.forEach((call) => drafts.delete(call.id));

/** The run goes on once each call is decided. Until then a decision can be changed. `send` takes the decisions. */
export function approval(calls, send) {
  if (caller.role !== "operator") return h("div.approval", calls.map((call) => request(call, null, valueBlock(call.arguments))), operatorOnly());
  const fault = h("div"), rest = h("div.actions"), onchange = () => draw();
  const name = h("input", { value: sessionStorage.getItem(NAME) ?? "", placeholder: "Your name, for the record", "aria-label": "Your name" });
  name.oninput = () => sessionStorage.setItem(NAME, name.value);
  const unmarked = () => calls.filter((call) => draftOf(call).approved === undefined);
  const mark = (some, approved, button) => {
    for (const call of some) draftOf(call).approved = approved;
    draw();
    if (unmarked().length) return;
    attempt(button, fill(fault), async () => {
      const decisions = Object.fromEntries(calls.map((call) => [call.id, decision(call, name.value.trim() || null)]));
      element.disabled = true;
      await send(decisions).finally(() => ((element.disabled = false), button.focus()));
    });
  };
  const choice = (label, approved, which) =>
    h(approved ? "button.primary" : "button.danger", { type: "button", onclick: (event) => mark(which(), approved, event.currentTarget) }, label);
  const rows = calls.map((call) => row(call, choice("Approve", true, () => [call]), choice("Deny", false, () => [call]), onchange));
  const draw = () => {
    rows.forEach((each) => each.draw());
    const left = unmarked().length, whom = left === calls.length ? "all" : "all others";
    if (!left) fill(rest, choice("Send as marked", true, unmarked));
    else fill(rest, calls.length > 1 && [choice(`Approve ${whom}`, true, unmarked), choice(`Deny ${whom}`, false, unmarked)]);
  };
  const hint = calls.length > 1 && h("p.hint", "The run goes on once each call is decided.");
  const element = h("fieldset.approval", rows, h("div.spread.signature", name, rest), hint, fault);
  return Object.assign(element, { draw }), draw(), element;
}

export const operatorOnly = () =>
  h("div.spread", h("span.muted", "Only the operator can go on with this run."),
    h("button", { type: "button", onclick: () => askToSignIn("Use the service's CODETOOLS_OPERATOR_TOKEN.") }, "Sign in as operator"));

const request = (call, actions, ...content) =>
  h("div.request", { role: "group", "aria-label": call.tool }, h("div.spread", h("code.name", call.tool), actions), ...content);

function row(call, approve, deny, onchange) {
  const draft = draftOf(call), shown = valueBlock(call.arguments);
  const text = h("textarea.mono", { spellcheck: "false" }), editor = field("Arguments to use in their place", text);
  const reason = h("input", { placeholder: "Reason, if you deny. The model reads it.", "aria-label": "Reason" });
  const change = (edit) => (Object.assign(draft, { edit, approved: undefined }), onchange()); // a mark was for what stood before
  const toggle = h("button.quiet", { type: "button", onclick: () => (change(draft.edit === undefined ? pretty(call.arguments) : undefined), text.focus()) });
  text.oninput = () => change(text.value);
  reason.oninput = () => (draft.reason = reason.value);
  const draw = () => {
    editor.hidden = draft.edit === undefined;
    shown.classList.toggle("replaced", !editor.hidden);
    fill(toggle, editor.hidden ? "Edit" : "Discard the edit");
    if (text.value !== draft.edit) text.value = draft.edit ?? "";
    reason.value = draft.reason ?? "";
    approve.ariaPressed = draft.approved === undefined ? null : String(draft.approved);
    deny.ariaPressed = draft.approved === undefined ? null : String(!draft.approved);
  };
  return Object.assign(request(call, h("div.actions", toggle, approve, deny), shown, editor, reason), { draw });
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
  if (!isObject(given)) throw new Error(`Nothing was sent: the new arguments of ${call.tool} are not a JSON object.`);
  const keep = Object.keys(call.arguments).filter((name) => Object.hasOwn(given, name) && pretty(given[name]) === pretty(call.arguments[name]));
  const changed = Object.entries(given).filter(([name]) => !keep.includes(name));
  return changed.length || keep.length < Object.keys(call.arguments).length ? { approved, by, arguments: ordered(changed), keep } : { approved, by };
}
