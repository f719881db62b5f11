// Builds the page. Data only ever becomes text nodes, and the page's policy forbids every way of parsing markup.

/** h("button.primary", {onclick}, "Run"). Children that are null, false or "" are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on") || name === "value") element[name] = value;
      else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
    }
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  const present = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : visible(String(child)))));
  return element;
}

/** Characters that hide or reorder text are written out, so that what is approved is what was read. */
function visible(text) {
  const hidden = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]/g;
  return text.replace(hidden, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

let ids = 0;
export const newId = () => `id-${++ids}`;

export const tag = (text, tone = "plain") => h(`span.tag.${tone}`, text);
export const empty = (title, advice) => h("div.empty", h("strong", title), h("p", advice));
export const problem = (error) => h("pre.problem", { role: "alert" }, error.message ?? error);
export const resentHint = (reply) => reply.resent && h("p.hint", "You sent this before and got no reply. Both are one run, so nothing was repeated.");
export const section = (title, ...content) => h("section", h("h2", title), ...content);
export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const when = (date) =>
  date.toLocaleString([], date.toDateString() === new Date().toDateString() ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
export const duration = (seconds) =>
  seconds < 1 ? `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms` : `${seconds.toFixed(2)} s`;

/** Runs `work` for a button, once at a time, and shows its failure in `place`. The button keeps the focus. */
export async function attempt(button, place, work) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    fill(place, problem(error));
  } finally {
    button.ariaBusy = null;
  }
}

/** The second click of a double click, and a key that is held down, would repeat a write or decide what nobody has read. */
export function ignoreRepeats() {
  const drop = (event) => (event.preventDefault(), event.stopPropagation());
  addEventListener("click", (event) => event.detail > 1 && event.target.closest(".primary, .danger") && drop(event), true);
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && (event.ctrlKey || event.metaKey || !event.target.closest(".editor")) && drop(event), true);
}

/** A list of buttons with one tab stop, in which the arrow keys move and choose. */
export function picker(label) {
  const list = h("div.picker", { role: "group", "aria-label": label });
  list.onkeydown = (event) => {
    const { previousElementSibling: ArrowUp, nextElementSibling: ArrowDown } = event.target;
    const next = { ArrowUp, ArrowDown, Home: list.firstChild, End: list.lastChild }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    next?.focus();
    next?.click();
  };
  const mark = (chosen) => {
    for (const button of list.children) {
      button.ariaCurrent = button === chosen ? "true" : null;
      button.tabIndex = button === (chosen ?? list.firstChild) ? 0 : -1;
    }
  };
  list.show = (items, { isCurrent, draw, choose }) => {
    const focused = list.contains(document.activeElement);
    const pick = (item) => (event) => (mark(event.currentTarget), choose(item));
    fill(list, items.map((item) => h("button", { type: "button", onclick: pick(item) }, draw(item))));
    mark(list.children[items.findIndex(isCurrent)]);
    if (focused) list.querySelector("[tabindex='0']")?.focus();
  };
  return list;
}
