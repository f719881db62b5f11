// A run's outcome: its error or value, its output, the calls that await a decision, and a timeline of all calls.

import { api, caller } from "./api.js";
import { approval, drafts, numberOf, operatorOnly, untrustedTag } from "./approval.js";
import { artifacts, withoutBytes } from "./artifacts.js";
import { inlineValue, textBlock, valueBlock } from "./code.js";
import { attempt, duration, fill, h, plural, problem, resentHint, section, tag, when } from "./dom.js";
import { pretty } from "./json.js";

const TONES = { ok: "good", error: "bad", denied: "bad", pending: "wait", unknown: "wait" };
const MOST_ROWS = 500;
const POLL_MS = 2000;
const MOST_LATE = 5;
const READING_MS = 1500;

export function verdict({ status, interrupted }, error) {
  if (error) return tag(`Failed: ${error}`, "bad");
  if (interrupted) return tag("Interrupted", "wait");
  return { finished: tag("Finished", "good"), paused: tag("Awaits approval", "wait") }[status] ?? tag("Running");
}

/** It follows the run for as long as it is in sight and the run has not finished. */
export function outcome(first) {
  const element = h("div.outcome", { tabindex: -1 }), stale = h("div"), alerts = h("div"), path = `runs/${first.run_id}`;
  let run, form, reading, sends = 0, sending = false;
  const resume = async (decisions) => {
    sends++, (sending = true);
    for (const [id, decision] of Object.entries(decisions)) drafts.get(id).sent = decision;
    const next = await api("POST", `${path}/resume`, { decisions }).finally(() => (sending = false));
    if (next.error && next.pending.length) throw new Error(next.error.detail || next.error.message); // it is still paused
    for (const id of Object.keys(decisions)) drafts.delete(id);
    fill(alerts);
    replace(next);
    element.focus({ preventScroll: true });
    element.firstChild.scrollIntoView({ block: "nearest" });
    tellLate(next.already_decided);
  };
  const tellLate = (ids) => {
    if (!ids.length) return;
    const decided = decidedById(run), account = (id) => (decided.has(id) ? sentence(decided.get(id), run, "already ") : `${numberOf(id)} no longer awaited an answer.`);
    const others = ids.length > MOST_LATE ? [`And so for ${ids.length - MOST_LATE} more.`] : [];
    fill(alerts, problem(`Your answer came too late. ${[...ids.slice(0, MOST_LATE).map(account), ...others].join("\n")}`));
    alerts.scrollIntoView({ block: "center" });
  };
  /** Settles the marks whose calls turn out to be decided. Only the service can say whether one that was sent has counted. */
  const reconcile = async () => {
    const decided = decidedById(run), marked = [...decided.keys()].filter((id) => drafts.get(id)?.approved !== undefined);
    const mayBeOurs = marked.filter((id) => drafts.get(id).sent?.approved === decided.get(id).decision.approved);
    const late = marked.filter((id) => !mayBeOurs.includes(id));
    const isAtRest = run.status === "finished" || (run.status === "paused" && !run.pending.some((call) => call.decision));
    if (mayBeOurs.length && isAtRest) {
      const decisions = Object.fromEntries(mayBeOurs.map((id) => [id, drafts.get(id).sent]));
      late.push(...(await api("POST", `${path}/resume`, { decisions }).then((reply) => reply.already_decided, () => [])));
    }
    for (const id of isAtRest ? marked : late) drafts.delete(id);
    tellLate(late);
  };
  const show = (next) => {
    const awaiting = (run = next).status === "paused" ? run.pending.filter((call) => !call.decision) : [];
    form = awaiting.length > 0 && approval(run, awaiting, resume);
    element.finished = run.status === "finished";
    const address = h("a", { href: `#${path}`, title: "This run's address" }, h("code", run.run_id));
    fill(
      element,
      h("div.verdict", { role: "status" }, verdict(run, run.error?.kind), h("span", plural(run.calls.length, "call")), owner(run), address),
      resentHint(run),
      stale,
      alerts,
      run.error && problem(run.error.detail || run.error.message),
      form || ((run.interrupted || run.status === "paused") && stopped(run, resume)),
      !form && run.notes.map((note) => h("p.note", note)),
      run.stdout && section("Output", textBlock(run.stdout.trimEnd())),
      run.artifacts.length > 0 && section("Artifacts", artifacts(run.artifacts)),
      run.value !== null && section("Result", valueBlock(withoutBytes(run.value, run.artifacts))),
      run.decided.length > 0 && section("Decisions", h("div.decisions", run.decided.slice(0, MOST_ROWS).map((call) => decisionOf(call, run))), beyond(run.decided)),
      run.calls.length > 0 && section("Timeline", timeline(run)),
    );
  };
  /** A click that was aimed at the request before must not decide one that has taken its place, however long the clicking goes on. */
  const holdBack = () => {
    const held = form;
    held.disabled = held.isHeld = true;
    clearTimeout(reading);
    reading = setTimeout(() => (held.disabled = held.isHeld = false), READING_MS);
  };
  element.onpointerdown = () => void (form.isHeld && holdBack());
  const replace = (next) => {
    show(next);
    if (form) holdBack();
    dispatchEvent(new Event("runs-changed"));
  };
  const gist = (each) => JSON.stringify([each.status, Boolean(each.interrupted), each.decided.length, each.pending.map((call) => call.id), each.calls.map((call) => [call.status, call.started])]);
  const refresh = async () => {
    const before = sends, next = await api("GET", path);
    fill(stale);
    if (sending || sends !== before || gist(next) === gist(run)) return;
    replace(next);
    await reconcile();
  };
  const follow = async () => {
    if (element.offsetParent && !document.hidden && !sending) await refresh().catch((error) => fill(stale, h("p.hint", `This may be out of date. ${error.message}`)));
    if (!element.finished) setTimeout(follow, POLL_MS);
  };
  element.redraw = () => form?.draw?.(); // the same run may have been marked in another view
  show(first);
  reconcile();
  if (!element.finished) setTimeout(follow, POLL_MS);
  return element;
}

export const owner = (run) => run.owner && h("span.owner", "for ", h("bdi", run.owner));

/** A call that was foreseen is also found by the id that it had then. */
const decidedById = (run) => new Map(run.decided.flatMap((call) => [call.id, call.foreseen_as].filter(Boolean).map((id) => [id, call])));
const beyond = (rows) => rows.length > MOST_ROWS && h("p.hint", `and ${rows.length - MOST_ROWS} more`);
const isInDoubt = (call, run) => call.status === "unknown" || (call.status === "pending" && call.started !== null && (run.interrupted || run.status !== "running"));

function fate(call, run) {
  if (isInDoubt(call, run)) return "may have been made";
  if (call.completed) return call.reused ? "had been made before" : "was made";
  if (call.started !== null) return call.status === "pending" ? "is being made" : "failed";
  if (call.status === "pending" && call.decision.approved && run.status !== "finished") return "is not made yet";
  return call.foreseen && run.status === "finished" ? "was not made, since it never came" : "was not made";
}

function sentence(call, run, adverb = "") {
  const { approved, by } = call.decision, verb = approved ? (call.edited ? "edited and approved" : "approved") : "denied";
  const number = numberOf(call.id) + (call.foreseen_as && call.foreseen_as !== call.id ? ` (foreseen as ${numberOf(call.foreseen_as)})` : "");
  return `${call.tool} was ${adverb}${verb}${by ? ` by ${by}` : ""}, and ${fate(call, run)}. It is call ${number}.`;
}

function decisionOf(call, run) {
  const { at, reason } = call.decision, line = (label, value) => h("div.said", h("span.hint", label), inlineValue(value));
  const head = h("div.spread", h("span", sentence(call, run), " ", call.untrusted.length > 0 && untrustedTag(call.untrusted.join(", "))), at && h("time.hint", when(new Date(at))));
  return h("div", head, line("Asked", call.asked), call.edited && line(call.completed ? "Made" : "Edited to", call.arguments), reason && h("p.description", reason));
}

/** A run that awaits no decision, and that no host is driving. */
function stopped(run, resume) {
  const fault = h("div"), button = h("button.primary", { type: "button", onclick: () => attempt(button, fault, () => resume({})) }, "Resume");
  const why = run.interrupted ? "The process that ran this has gone. A resume repeats no write that was started." : "Each call is decided.";
  return h("div.approval", h("div.spread", h("span", why), caller.role === "operator" && button), caller.role !== "operator" && operatorOnly(), fault);
}

function timeline(run) {
  const { calls } = run, made = calls.filter((call) => call.started !== null);
  const start = Math.min(...made.map((call) => call.started));
  const span = Math.max(...made.map((call) => call.started + call.seconds)) - start || 1;
  const rows = calls.slice(0, MOST_ROWS).map((call) => {
    const bar = call.started !== null && h(`span.bar.${TONES[call.status]}`);
    if (bar) bar.style.left = `${Math.min(((call.started - start) / span) * 100, 99)}%`;
    if (bar) bar.style.width = `${(call.seconds / span) * 100}%`;
    const values = Object.values(call.arguments).map((each, at) => [at > 0 && ", ", h("bdi", { dir: "ltr" }, pretty(each).replace(/\n */g, " ").slice(0, 100))]);
    const state = call.reused ? "reused" : isInDoubt(call, run) ? "unknown" : call.status === "ok" ? duration(call.seconds) : call.status;
    return h(
      "details",
      { open: call.status === "error" },
      h("summary", h("code", h("span.muted", numberOf(call.id), " "), call.tool, h("span.muted", "(", values, ")")), h("span.track", bar), h(`span.state.${TONES[call.status]}`, state)),
      valueBlock(call.arguments),
      call.error && h("pre.problem", call.error),
    );
  });
  return h("div.timeline", rows, beyond(calls));
}
