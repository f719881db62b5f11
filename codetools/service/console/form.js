// A form made from a tool's JSON Schema. The service validates; this only turns text into values.

import { fill, h, newId, problem } from "./dom.js";
import { ordered, parse } from "./json.js";

/** A label, a control, a hint, and a place for that control's error. */
export function field(label, control, { notes, hint } = {}) {
  const about = h("div.about", { id: newId() }, hint && h("p.hint", hint)), fault = about.appendChild(h("div"));
  control.id = newId();
  control.setAttribute("aria-describedby", about.id);
  const element = h("div.field", h("div.caption", h("label", { for: control.id }, label), notes), control, about);
  element.complain = (message) => {
    fill(fault, message && problem(message));
    control.ariaInvalid = message ? "true" : null;
  };
  element.insist = (message) => (element.complain(message), control.focus(), about.scrollIntoView({ block: "center" }));
  element.control = control;
  control.addEventListener("input", () => element.complain());
  return element;
}

/** The schema itself, behind any reference and any "or null". */
function resolved(node, root, depth = 0) {
  if (typeof node !== "object" || depth > 4) return {};
  const branches = (node.anyOf ?? node.oneOf ?? node.allOf ?? []).filter((each) => each.type !== "null");
  const inner = node.$ref ? root.$defs?.[node.$ref.split("/").pop()] : branches.length === 1 && branches[0];
  return inner ? { ...resolved(inner, root, depth + 1), ...node } : node;
}

const written = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Reads a number as people write it, such as .5, +3 or 007, and keeps its digits. */
export function number(text) {
  const [, sign, whole, fraction, exponent = ""] = text.match(/^([+-]?)(?=\.?\d)0*(\d*)(?:\.(\d*))?(e[+-]?\d+)?$/i) ?? [];
  if (sign === undefined) throw new Error("Enter a number, such as 12 or 0.5.");
  return parse(`${sign === "-" ? sign : ""}${whole || 0}${fraction ? `.${fraction}` : ""}${exponent}`);
}

function parameter(name, type, schema, required, given) {
  const fallback = schema.default == null ? "" : written(schema.default);
  const choices = schema.enum ?? (type === "boolean" ? [true, false] : null);
  let control;
  if (choices) {
    const options = choices.map((each) => h("option", { value: JSON.stringify(each) }, written(each)));
    control = h("select", h("option", { value: "" }, fallback && `${fallback} (default)`), options);
  } else if (type === "string") {
    control = h("textarea", { rows: 1, placeholder: fallback || schema.format, spellcheck: "false" });
  } else if (type === "integer" || type === "number") {
    control = h("input", { placeholder: fallback, autocomplete: "off" });
  } else {
    const example = { array: "[…] as JSON", object: "{…} as JSON" }[type] ?? "JSON, or plain text";
    control = h("textarea.mono", { rows: 2, placeholder: fallback || example, spellcheck: "false" });
  }
  const isText = type === "string" && !choices;
  if (given !== undefined) control.value = isText ? written(given) : JSON.stringify(given);
  control.ariaRequired = String(required);
  const initial = control.value, notes = [h("span.type", type), required && h("span.required", "required")];
  const element = field(name, control, { notes, hint: schema.description });
  element.read = () => {
    if (control.value === initial) return given; // which the control may be unable to hold, such as "" or null
    if (isText) return control.value || undefined;
    const digits = control.value.trim();
    if (control.tagName === "INPUT" && digits && digits !== "null") return number(digits);
    // A Decimal also takes text, and as a JSON number it would be rounded to a double.
    if (type.includes("string") && /^-?\d+\.\d+$/.test(digits) && String(Number(digits)) !== digits) return digits;
    try {
      return control.value.trim() ? parse(control.value) : undefined;
    } catch {
      if (type === "any" || type.includes("string")) return control.value;
      throw new Error("Enter valid JSON.");
    }
  };
  return element;
}

/** With `defaults`, it is a form for those: filled from them, and with nothing required. */
export function schemaForm(tool, defaults) {
  const root = tool.input_schema, given = new Map(Object.entries(defaults ?? {})), fields = new Map();
  const types = { ...Object.fromEntries([...given.keys()].map((name) => [name, "any"])), ...tool.parameters };
  for (const [name, type] of Object.entries(types)) {
    const required = !defaults && Boolean(root.required?.includes(name));
    fields.set(name, parameter(name, type, resolved(root.properties?.[name], root), required, given.get(name)));
  }
  const element = h("div.fields", [...fields.values()]);
  element.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.target.tagName !== "TEXTAREA") return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  return {
    element,
    fields,
    /** The values that were given, or null after marking the fields that cannot be read. */
    read() {
      const values = [...fields].map(([name, each]) => {
        try {
          return each.complain(), [name, each.read()];
        } catch (error) {
          return each.complain(error.message), each.control.focus(), null;
        }
      });
      return values.includes(null) ? null : ordered(values.filter(([, value]) => value !== undefined));
    },
  };
}

/** Puts each part of a message beside the field that it begins by naming. Gives the parts that name none. */
export function blame(fields, message) {
  const parts = message.replace(/^(Invalid arguments|The request is invalid|A default does not fit): /, "").split("; ");
  const said = new Map();
  let owner;
  for (const part of parts) {
    owner = fields.get(part.match(/^[^\s:.[]+/)?.[0]) ?? owner;
    said.set(owner, said.has(owner) ? `${said.get(owner)}; ${part}` : part);
  }
  for (const [each, text] of said) each?.complain(text);
  [...said.keys()].find(Boolean)?.control.focus();
  return said.get(undefined);
}
