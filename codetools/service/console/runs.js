// The Runs view: the stored runs, with those that await approval first.

import { api } from "./api.js";
import { codeBlock } from "./code.js";
import { empty, fill, h, picker, problem, section } from "./dom.js";
import { outcome, verdict } from "./outcome.js";

const POLL_MS = 5000;

/** `badge` shows how many runs are paused, whichever view is open. */
export function runsView(badge) {
  const list = picker("Runs"), note = h("div");
  const detail = h("div.detail", empty("No run is open", "Scripts, and calls that await approval, appear in the list."));
  const view = h("div.view.split", h("aside", h("h1", "Runs"), note, list), detail);
  let current, listed, allowed = true;

  const choose = async ({ run_id }) => {
    current = run_id;
    const shown = await api("GET", `runs/${run_id}`).then((run) => h("div.stack", outcome(run), section("Script", codeBlock(run.code))), problem);
    if (current === run_id) fill(detail, shown);
  };
  const draw = (run) => [
    h("span.spread", verdict(run.status, run.error), h("time.hint", when(run.created))),
    h("code.summary", run.tools.join(", ") || "no calls"),
  ];
  view.refresh = async () => {
    try {
      const paused = await api("GET", "runs?status=paused&limit=100");
      fill(badge, paused.length < 100 ? paused.length : "99+").hidden = !paused.length;
      if (view.hidden) return;
      const runs = [...paused, ...(await api("GET", "runs")).filter((run) => run.status !== "paused")];
      fill(note, !runs.length && h("p.hint", "None yet."));
      if (!current && runs.length) choose(runs[0]);
      if (listed !== (listed = JSON.stringify(runs))) list.show(runs, { isCurrent: (run) => run.run_id === current, draw, choose });
    } catch (error) {
      allowed = error.kind !== "forbidden" && error.kind !== "token";
      if (note.textContent !== error.message) fill(note, problem(error));
    }
  };
  view.open = () => ((current = listed = undefined), view.refresh());
  addEventListener("runs-changed", view.refresh);
  setInterval(() => allowed && !document.hidden && view.refresh(), POLL_MS);
  return view;
}

function when(seconds) {
  const date = new Date(seconds * 1000), today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
}
