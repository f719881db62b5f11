// A run's outcome: its error or value, its output, the calls that await a decision, and a timeline of all calls.

import { api, caller } from "./api.js";
import { approval, forget, operatorOnly, overtaken } from "./approval.js";
import { artifacts, withoutBytes } from "./artifacts.js";
import { textBlock, valueBlock } from "./code.js";
import { attempt, duration, fill, h, plural, problem, section, tag, when } from "./dom.js";
import { pretty } from "./json.js";

const TONES = { ok: "good", error: "bad", denied: "bad", pending: "wait", unknown: "wait" };
const MOST_ROWS = 500;
const POLL_MS = 2000;
const READING_MS = 1000;
const FATES = { ok: "was made", denied: "was not made", error: "failed", unknown: "may have been made", pending: "is not made yet" };

export function verdict({ status, interrupted }, error) {
  if (error) return tag(`Failed: ${error}`, "bad");
  if (interrupted) return tag("Interrupted", "wait");
  return { finished: tag("Finished", "good"), paused: tag("Awaits approval", "wait") }[status] ?? tag("Running");
}

/** It follows the run for as long as it is in sight and the run has not finished. */
export function outcome(first) {
  const element = h("div.outcome", { tabindex: -1 }), stale = h("div"), path = `runs/${first.run_id}`;
  let run, form, sends = 0, sending = false, late = new Set();
  const resume = async (decisions) => {
    sends++, (sending = true);
    const next = await api("POST", `${path}/resume`, { decisions }).finally(() => (sending = false));
    if (next.error && next.pending.length) throw new Error(next.error.detail || next.error.message); // it is still paused
    const lost = (call) => next.already_decided.includes(call.id) || (call.decision && call.decision.approved !== decisions[call.id].approved);
    late = new Set(next.calls.filter((call) => call.id in decisions && lost(call)).map((call) => call.id));
    forget(next.calls.filter((call) => call.id in decisions));
    show(next);
    element.focus({ preventScroll: true });
    dispatchEvent(new Event("runs-changed"));
  };
  const show = (next) => {
    const awaiting = (run = next).status === "paused" ? run.pending.filter((call) => !call.decision) : [];
    const decided = run.calls.filter((call) => call.decision).slice(0, MOST_ROWS);
    form = awaiting.length > 0 && approval(awaiting, resume);
    element.finished = run.status === "finished";
    return fill(
      element,
      h("div.verdict", { role: "status" }, verdict(run, run.error?.kind), h("span", plural(run.calls.length, "call")), owner(run), h("code", run.run_id)),
      stale,
      run.calls.filter((call) => late.has(call.id)).map((call) => problem(`Your answer came too late. ${call.tool} was already ${account(call)}.`)),
      run.error && problem(run.error.detail || run.error.message),
      form || ((run.interrupted || run.status === "paused") && stopped(run, resume)),
      run.stdout && section("Output", textBlock(run.stdout.trimEnd())),
      run.artifacts.length > 0 && section("Artifacts", artifacts(run.artifacts)),
      run.value !== null && section("Result", valueBlock(withoutBytes(run.value, run.artifacts))),
      decided.length > 0 && section("Decisions", h("div.decisions", decided.map(decisionOf))),
      run.calls.length > 0 && section("Timeline", timeline(run.calls)),
    );
  };
  const gist = (each) => JSON.stringify([each.status, Boolean(each.interrupted), each.calls.map((call) => [call.status, call.decision])]);
  const refresh = async () => {
    const before = sends, next = await api("GET", path);
    fill(stale);
    if (sending || sends !== before || gist(next) === gist(run)) return;
    for (const call of overtaken(next)) late.add(call.id);
    const fresh = (show(next), form);
    // A click that was aimed at the request before must not decide one that has just taken its place.
    if (fresh) (fresh.disabled = true), setTimeout(() => (fresh.disabled = false), READING_MS);
    dispatchEvent(new Event("runs-changed"));
  };
  const follow = async () => {
    if (element.offsetParent && !document.hidden && !sending) await refresh().catch((error) => fill(stale, h("p.hint", `This may be out of date. ${error.message}`)));
    if (!element.finished) setTimeout(follow, POLL_MS);
  };
  element.redraw = () => form?.draw?.(); // the same run may have been marked in another view
  show(first);
  if (!element.finished) setTimeout(follow, POLL_MS);
  return element;
}

export const owner = (run) => run.owner && h("span.owner", "for ", h("bdi", run.owner));

function account({ decision, edited, status }) {
  const verb = decision.approved ? (edited ? "edited and approved" : "approved") : "denied";
  return `${verb}${decision.by ? ` by ${decision.by}` : ""}, and ${FATES[status]}`;
}

function decisionOf(call) {
  const { at, reason } = call.decision;
  const head = h("div.spread", h("span", h("code.name", call.tool), ` was ${account(call)}.`), at && h("time.hint", when(new Date(at))));
  return h("div", head, reason && h("p.description", reason), call.edited && valueBlock(call.arguments));
}

/** A run that awaits no decision, and that no host is driving. */
function stopped(run, resume) {
  const fault = h("div"), button = h("button.primary", { type: "button", onclick: () => attempt(button, fault, () => resume({})) }, "Resume");
  const why = run.interrupted ? "The process that ran this has gone. A resume repeats no write that was started." : "Each call is decided.";
  return h("div.approval", h("div.spread", h("span", why), caller.role === "operator" && button), caller.role !== "operator" && operatorOnly(), fault);
}

function timeline(calls) {
  const made = calls.filter((call) => call.started !== null);
  const start = Math.min(...made.map((call) => call.started));
  const span = Math.max(...made.map((call) => call.started + call.seconds)) - start || 1;
  const rows = calls.slice(0, MOST_ROWS).map((call) => {
    const bar = call.started !== null && h(`span.bar.${TONES[call.status]}`);
    if (bar) bar.style.left = `${Math.min(((call.started - start) / span) * 100, 99)}%`;
    if (bar) bar.style.width = `${(call.seconds / span) * 100}%`;
    const values = Object.values(call.arguments).map((each, at) => [at > 0 && ", ", h("bdi", { dir: "ltr" }, pretty(each).replace(/\n */g, " ").slice(0, 100))]);
    const state = call.reused ? "reused" : call.status === "ok" ? duration(call.seconds) : call.status;
    return h(
      "details",
      { open: call.status === "error" },
      h("summary", h("code", call.tool, h("span.muted", "(", values, ")")), h("span.track", bar), h(`span.state.${TONES[call.status]}`, state)),
      valueBlock(call.arguments),
      call.error && h("pre.problem", call.error),
    );
  });
  return h("div.timeline", rows, calls.length > MOST_ROWS && h("p.hint", `and ${calls.length - MOST_ROWS} more`));
}
