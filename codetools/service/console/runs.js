// The Runs view: the stored runs, with the interrupted ones first, and then those that await approval. Each has an address.

import { api, caller } from "./api.js";
import { codeBlock } from "./code.js";
import { empty, fill, h, picker, problem, section, when } from "./dom.js";
import { outcome, owner, verdict } from "./outcome.js";

const POLL_MS = 5000;
const PAGE = 50;
const MOST_RUNNING = 1000;

/** `badge` shows how many runs wait for a person, whichever view is open. */
export function runsView(badge) {
  const list = picker("Runs"), note = h("div"), place = h("span.hint");
  const detail = h("div.detail", empty("No run is open", "Scripts, and calls that await approval, appear in the list."));
  let current, listed, page = 0, asked = 0;

  const choose = async ({ run_id }) => {
    current = run_id;
    if (!view.hidden) history.replaceState(null, "", `#runs/${encodeURIComponent(run_id)}`);
    const draw = (run) => h("div.stack", outcome(run), run.code && section("Script", codeBlock(run.code)));
    const shown = await api("GET", `runs/${encodeURIComponent(run_id)}`).then(draw, problem);
    if (current === run_id) fill(detail, shown);
  };
  const turnTo = (number) => ((page = Math.max(number, 0)), view.refresh().then(() => list.scrollTo(0, 0)));
  const id = h("input", { type: "search", placeholder: "Open by id", "aria-label": "Run id" });
  id.onkeydown = (event) => void (event.key === "Enter" && id.value.trim() && (choose({ run_id: id.value.trim() }), view.refresh()));
  const whose = h("input", { type: "search", placeholder: "Owner", "aria-label": "Owner", hidden: caller.role !== "operator", oninput: () => turnTo(0) });
  const newer = h("button.quiet", { onclick: () => turnTo(page - 1) }, "Newer"), older = h("button.quiet", { onclick: () => turnTo(page + 1) }, "Older");
  const pager = h("div.spread.pager", { hidden: true }, newer, place, older);
  const view = h("div.view.split", h("aside", h("h1", "Runs"), h("div.actions", id, whose), note, list, pager), detail);

  const draw = (run) => [
    h("span.spread", verdict(run, run.error), h("time.hint", when(new Date(run.created * 1000)))),
    h("span.spread", h("code.summary", run.tools.join(", ") || "no calls"), owner(run)),
  ];
  const fetchRuns = (query) => api("GET", `runs?${new URLSearchParams({ limit: PAGE + 1, ...query })}`);
  view.refresh = async () => {
    const mine = ++asked, query = { offset: page * PAGE, ...(whose.value.trim() && { owner: whose.value.trim() }) };
    try {
      const [running, paused] = await Promise.all([fetchRuns({ status: "running", limit: MOST_RUNNING }), fetchRuns({ status: "paused" })]);
      const interrupted = running.filter((run) => run.interrupted), waiting = interrupted.length + paused.length;
      fill(badge, waiting > PAGE ? `${PAGE}+` : waiting).hidden = !waiting;
      if (view.hidden) return;
      // A page has its share of the interrupted runs and of the paused ones, however old, and then its share of all runs.
      const first = interrupted.filter((run) => !query.owner || run.owner === query.owner).slice(query.offset);
      const shares = await Promise.all([first, page || query.owner ? fetchRuns({ status: "paused", ...query }) : paused, fetchRuns(query)]);
      if (mine !== asked) return;
      const runs = [...new Map(shares.flatMap((share) => share.slice(0, PAGE)).map((run) => [run.run_id, run])).values()];
      [newer.disabled, older.disabled] = [!page, shares.every((share) => share.length <= PAGE)];
      pager.hidden = newer.disabled && older.disabled;
      fill(place, `Page ${page + 1}`);
      fill(note, !runs.length && h("p.hint", query.owner ? "That owner has none." : "None yet."));
      if (!current && runs.length) choose(runs[0]);
      if (listed !== (listed = JSON.stringify([runs, current]))) list.show(runs, { isCurrent: (run) => run.run_id === current, draw, choose });
    } catch (error) {
      if (error.kind === "forbidden") fill(note, h("p.hint", "Only the operator can list runs. You can open one by its id."));
      else if (note.textContent !== error.message) fill(note, problem(error));
    }
  };
  view.open = (run_id) => {
    if (run_id) choose({ run_id });
    else if (detail.querySelector(".outcome")?.finished !== false) current = undefined;
    else history.replaceState(null, "", `#runs/${current}`);
    view.refresh();
  };
  addEventListener("runs-changed", view.refresh);
  setInterval(() => view.parentNode.offsetParent && !document.hidden && view.refresh(), POLL_MS);
  return view;
}
