// The offer of a standing approval for one tool: so many later calls, within bounds on their arguments.

import { h } from "./dom.js";
import { field, number } from "./form.js";

const isNumeric = (value) => typeof value === "number" || value instanceof Number || (typeof value === "string" && /^-?\d+\.\d+$/.test(value));

/** `addTo` puts it on the last of the calls that are approved, or marks a field that cannot be read and returns false. */
export function standing(calls) {
  const count = field("How many more", h("input", { inputmode: "numeric", placeholder: "0", autocomplete: "off" }));
  const names = Object.keys(calls[0].arguments).filter((name) => calls.every((call) => Object.hasOwn(call.arguments, name)));
  const bounds = names.map((name) => (calls.every((call) => isNumeric(call.arguments[name])) ? atMost(name) : asApproved(name)));
  const hint = h("p.hint", "It covers calls of this run that are not shown here, and it is given only if you approve one that is.");
  const element = h("details.standing", h("summary", "Standing approval for later calls of ", h("code", calls[0].tool)), hint, h("div.fields", count, bounds));
  element.addTo = (decisions) => {
    const approved = calls.filter((call) => decisions[call.id].approved), more = count.control.value.trim();
    if (!approved.length || /^0*$/.test(more)) return true;
    const made = approved.map((call) => ({ ...call.arguments, ...decisions[call.id].arguments }));
    let at = count;
    try {
      if (!/^\d{1,9}$/.test(more)) throw new Error("Enter a whole number, such as 199.");
      const within = names.map((name, index) => [name, (at = bounds[index]).read(made)]).filter(([, bound]) => bound);
      Object.assign(decisions[approved.at(-1).id], { more: Number(more), within: within.length ? Object.fromEntries(within) : null });
      return true;
    } catch (error) {
      element.open = true;
      at.insist(`Nothing was sent. ${error.message}`);
      return false;
    }
  };
  return element;
}

function atMost(name) {
  const input = h("input", { placeholder: "any", autocomplete: "off" });
  return Object.assign(field(`${name} at most`, input), { read: () => input.value.trim() && { maximum: number(input.value.trim()) } });
}

function asApproved(name) {
  const select = h("select", h("option", { value: "" }, "any value"), h("option", { value: "same" }, "a value that I approve here"));
  const distinct = (made) => [...new Map(made.map((each) => [JSON.stringify(each[name]), each[name]])).values()];
  return Object.assign(field(`${name} may be`, select), { read: (made) => select.value && { enum: distinct(made) } });
}
