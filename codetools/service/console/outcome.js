// A run's outcome: its error or value, its output, the calls that await a decision, and a timeline of all calls.

import { api } from "./api.js";
import { textBlock, valueBlock } from "./code.js";
import { attempt, duration, fill, h, plural, section, tag } from "./dom.js";

const TONES = { ok: "good", error: "bad", denied: "bad", pending: "wait", unknown: "wait" };
const MOST_ROWS = 500;

export function verdict(status, error) {
  if (error) return tag(`Failed: ${error}`, "bad");
  return { finished: tag("Finished", "good"), paused: tag("Awaits approval", "wait") }[status] ?? tag("Running");
}

export function outcome(first) {
  const element = h("div.outcome", { tabindex: -1 });
  const show = (run) =>
    fill(
      element,
      h("div.verdict", { role: "status" }, verdict(run.status, run.error?.kind), h("span", plural(run.calls.length, "call")), h("code", run.run_id)),
      run.error && h("pre.problem", { role: "alert" }, run.error.detail || run.error.message),
      run.status === "paused" && approval(run, (next) => (show(next), element.focus({ preventScroll: true }))),
      run.stdout && section("Output", textBlock(run.stdout.trimEnd())),
      run.value !== null && section("Result", valueBlock(run.value)),
      run.calls.length > 0 && section("Timeline", timeline(run.calls)),
    );
  return show(first);
}

/** The run goes on once each call is decided. Until then a decision can be changed. */
function approval(run, onresumed) {
  const decisions = {}, fault = h("div");
  const resume = (button) =>
    attempt(button, fault, async () => {
      onresumed(await api("POST", `runs/${run.run_id}/resume`, { decisions }));
      dispatchEvent(new Event("runs-changed"));
    });
  const choice = (calls, approved, label) =>
    h(approved ? "button.primary" : "button.danger", { type: "button", onclick({ currentTarget: button, detail }) {
      // The second click of a double click may land on the run's next request, which nobody has read.
      if (detail > 1 || element.querySelector("[aria-busy]")) return;
      for (const call of calls) decisions[call.id] = approved;
      for (const each of button.parentNode.children) each.ariaPressed = String(each === button);
      if (run.pending.every((call) => call.id in decisions)) resume(button);
    } }, label);
  const pair = (calls, suffix = "") => h("div.actions", choice(calls, true, `Approve${suffix}`), choice(calls, false, `Deny${suffix}`));
  const several = run.pending.length > 1;
  const element = h(
    "div.approval",
    run.pending.map((call) =>
      h("div.request", { role: "group", "aria-label": call.tool }, h("div.spread", h("code.name", call.tool), pair([call])), valueBlock(call.arguments)),
    ),
    several && h("div.spread", h("span.muted", "The run goes on once each call is decided."), pair(run.pending, " all")),
    fault,
  );
  return element;
}

function timeline(calls) {
  const made = calls.filter((call) => call.started !== null);
  const start = Math.min(...made.map((call) => call.started));
  const span = Math.max(...made.map((call) => call.started + call.seconds)) - start || 1;
  const rows = calls.slice(0, MOST_ROWS).map((call) => {
    const bar = call.started !== null && h(`span.bar.${TONES[call.status]}`);
    if (bar) bar.style.left = `${Math.min(((call.started - start) / span) * 100, 99)}%`;
    if (bar) bar.style.width = `${(call.seconds / span) * 100}%`;
    const values = Object.values(call.arguments).map((each) => JSON.stringify(each)).join(", ").slice(0, 100);
    const state = call.reused ? "reused" : call.status === "ok" ? duration(call.seconds) : call.status;
    return h(
      "details",
      { open: call.status === "error" },
      h("summary", h("code", call.tool, h("span.muted", `(${values})`)), h("span.track", bar), h(`span.state.${TONES[call.status]}`, state)),
      valueBlock(call.arguments),
      call.error && h("pre.problem", call.error),
    );
  });
  return h("div.timeline", rows, calls.length > MOST_ROWS && h("p.hint", `and ${calls.length - MOST_ROWS} more`));
}
