"""Look at stored runs, and decide the calls for which they have paused.

  codetools runs --store runs.db                      list the runs
  codetools runs show RUN --store runs.db             its script, its calls and their whole arguments
  codetools runs approve RUN --store runs.db          approve every call that it awaits now, or foresees
  codetools runs deny CALL CALL --store runs.db       deny these calls
  codetools runs deny RUN --reason "Too much" --by kim --store runs.db
  codetools runs approve CALL --arguments '{"order": 7, "amount": 50}' --store runs.db --tools shop.py:tools
  codetools runs approve CALL --more 199 --within '{"amount": {"maximum": 50}}' --store runs.db
  codetools runs resume RUN --store runs.db --tools shop.py:tools
  codetools runs cancel RUN --store runs.db           stop it, in whichever process it is
  codetools runs export --since 7d --store runs.db    every write and decision, as JSON Lines
  codetools runs forget --owner alice --store runs.db delete an owner's runs and sessions
  codetools runs prune --older-than 30d --store runs.db

approve and deny store the decisions. With --tools, they also resume the run.
"""

import argparse
import json
import os
import re
import time
from contextlib import closing
from dataclasses import asdict
from datetime import datetime

from codetools.api.runs import Runs
from codetools.api.wrapper import CodeTools
from codetools.cli import options
from codetools.cli.call import read_object
from codetools.cli.outcome import outlook, report, report_late, written
from codetools.cli.terminal import Output, Progress, UsageError, claim_stdout
from codetools.execution import approval
from codetools.results.call import Answer, Approve, Deny
from codetools.results.json_form import call_as_json
from codetools.runs import journal
from codetools.runs.owned import OwnedStore
from codetools.runs.record import CallRecord, Record
from codetools.runs.states import RunState
from codetools.runs.stores import Store, StoreError, open_store
from codetools.runs.stores.interface import STATUSES

_ACTIONS = ("list", "show", "approve", "deny", "resume", "cancel", "export", "forget", "prune")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="list", choices=_ACTIONS)
    parser.add_argument("ids", nargs="*", metavar="ID", help="a run's id; for approve and deny, or ids of its calls")
    options.add_tools(parser)
    options.add_temporal(parser)
    parser.add_argument("--status", choices=STATUSES, help="list only these runs")
    parser.add_argument("--owner", help="whose runs to list, export or forget")
    parser.add_argument("--since", type=_age, metavar="AGE", help="export only the last so long, such as 7d")
    parser.add_argument("--by", metavar="NAME", help="who decides, for the record")
    parser.add_argument("--reason", help="why the calls are denied; the model reads it")
    parser.add_argument("--arguments", metavar="JSON", help="approve one call with these arguments in place of its own")
    parser.add_argument("--more", type=int, default=0, metavar="N", help="also approve so many later calls of the tool")
    parser.add_argument("--within", metavar="JSON", help="their bounds: a JSON Schema for each of some parameters")
    parser.add_argument("-n", dest="count", type=int, default=100, help="list at most so many (default: 100)")
    parser.add_argument("--older-than", type=_age, metavar="AGE", help="what to prune, such as 30d, 12h or 0s")
    parser.add_argument("--unfinished", action="store_true", help="prune paused and interrupted runs too")
    options.add_json(parser)


def _age(text: str) -> float:
    if not (match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhd])", text.strip().lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not an age; give a number and s, m, h or d, such as 30d")
    return float(match[1]) * _SECONDS[match[2]]


def run(arguments: argparse.Namespace) -> int:
    output = claim_stdout()
    _check(arguments)
    tools = options.open_tools(arguments) if _has_tools(arguments) else None
    if tools and not journal.is_durable(tools.store):
        raise UsageError("These tools keep their runs only in memory; give the --store that holds the runs.")
    with closing(tools or open_store(arguments.store)) as opened:
        store = opened.store if isinstance(opened, CodeTools) else opened
        try:
            if arguments.action in ("approve", "deny", "resume"):
                return _decide(output, store, tools, arguments)
            actions = {"list": _list, "show": _show, "cancel": _cancel, "export": _export, "forget": _forget}
            actions.get(arguments.action, _prune)(output, store, arguments)
        except (LookupError, approval.InvalidEdit) as error:
            raise UsageError(str(error)) from None
    return 0


def _has_tools(arguments: argparse.Namespace) -> bool:
    return bool(arguments.tools) or arguments.temporal is not None


def _check(arguments: argparse.Namespace) -> None:
    action, store = arguments.action, arguments.store
    takes_ids = action not in ("list", "export", "forget", "prune")
    rules = {
        "Give --store, with the SQLite file or postgresql:// URL that holds the runs.": store is None
        and not _has_tools(arguments),
        f"{action} takes no id.": not takes_ids and arguments.ids,
        f"{action} takes the ids of one run; `codetools runs` lists them.": takes_ids
        and len({each.partition("-")[0] for each in arguments.ids}) != 1,
        "resume needs the --tools with which the run began.": action == "resume" and not _has_tools(arguments),
        "prune needs --older-than, such as --older-than 30d.": action == "prune" and arguments.older_than is None,
        "forget needs the --owner whose runs are to be deleted.": action == "forget" and not arguments.owner,
        "--reason goes with deny.": arguments.reason is not None and action != "deny",
        "--arguments goes with approve, and needs the --tools that check them.": arguments.arguments is not None
        and not (action == "approve" and _has_tools(arguments)),
        "--more goes with approve.": arguments.more and action != "approve",
        "--within bounds later calls; say how many with --more.": arguments.within is not None and not arguments.more,
        "-n must be from 1 to 1000000000.": not 1 <= arguments.count <= 10**9,
    }
    for message, broken in rules.items():
        if broken:
            raise UsageError(message)
    # Opening would create it, and a mistyped path would look like an empty store.
    path = re.sub("(?i)^sqlite:///", "", store or "")
    if path and not re.search("[:=]", path) and not os.path.exists(os.path.expanduser(path)):
        raise UsageError(f"There is no store {store}; check the path.")


def _list(output: Output, store: Store, arguments: argparse.Namespace) -> None:
    store = store if arguments.owner is None else OwnedStore(store, arguments.owner)
    runs = store.runs(arguments.status, arguments.count)
    awaiting = {each.run_id: _awaiting(store, each.run_id) if each.status == "paused" else [] for each in runs}
    if arguments.json:
        return output.json([asdict(each) | {"awaiting": awaiting[each.run_id]} for each in runs])
    output.say(f"{'run':<18}{'status':<10}{'updated':<21}awaiting" if runs else "No runs.", "bold")
    for each in runs:
        names = awaiting[each.run_id]
        calls = ", ".join(f"{name} x{names.count(name)}" for name in dict.fromkeys(names))
        line = f"{each.run_id:<18}{each.status:<10}{datetime.fromtimestamp(each.updated):%Y-%m-%d %H:%M:%S}  {calls}"
        line += f"  (owner: {each.owner})" if each.owner else ""
        output.say(line.rstrip(), "yellow" if names else None)


def _awaiting(store: Store, run_id: str) -> list[str]:
    try:
        return [call.tool for call in journal.read(store, run_id).undecided()]
    except (StoreError, LookupError):  # one damaged or newly pruned run must not hide the others
        return ["(unreadable)"]


def _show(output: Output, store: Store, arguments: argparse.Namespace) -> None:
    record = journal.read(store, arguments.ids[0].partition("-")[0])
    result = record.result()
    awaiting = [call.id for call in record.undecided()]
    if arguments.json:
        facts = {"status": record.state.value, "code": record.opened.code, "awaiting": awaiting}
        return output.json(result.as_dict(for_an_approver=True) | facts)
    output.say(
        f"Run {record.run_id}: {record.state.value}" + (f", owned by {result.owner}" if result.owner else ""), "bold"
    )
    output.say(f"\n{record.opened.code.rstrip()}\n", "cyan")
    for call in (*record.calls, *record.never_came()):
        line = f"{call.id}  {_state(call, record)}  {written(call.public(unsealed=True))}"
        output.say(line, "yellow" if call.id in awaiting else None)
    if record.state is RunState.FINISHED:
        return output.say(f"\n{result.text}", "green" if result.ok else "red")
    for note in outlook(result):
        output.say(note, "yellow")


def _state(call: CallRecord, record: Record) -> str:
    decided = "denied" if call.is_denied else "approved" if call.decided else "pending"
    by = f" ({decided} by {call.decided.by})" if call.decided and call.decided.by else ""
    if call.settled:
        return call.settled.status + by
    if call.started is not None:
        return "may have been made" + by
    return ("not made" if record.state is RunState.FINISHED else decided) + by


def _cancel(output: Output, store: Store, arguments: argparse.Namespace) -> None:
    record = journal.read(store, arguments.ids[0].partition("-")[0])
    journal.cancel(store, record)
    is_late = record.state is RunState.FINISHED
    if arguments.json:
        return output.json({"run_id": record.run_id, "cancelled": not is_late})
    output.say(f"Run {record.run_id} " + ("had finished already." if is_late else "is cancelled."))


def _export(output: Output, store: Store, arguments: argparse.Namespace) -> None:
    since = None if arguments.since is None else time.time() - arguments.since
    for call in Runs(store).calls(owner=arguments.owner, since=since):
        output.say(json.dumps(call_as_json(call)))


def _forget(output: Output, store: Store, arguments: argparse.Namespace) -> None:
    _say_deleted(output, Runs(store).forget(arguments.owner), "forgotten", as_json=arguments.json)


def _prune(output: Output, store: Store, arguments: argparse.Namespace) -> None:
    count = store.prune(arguments.older_than, paused=arguments.unfinished)
    _say_deleted(output, count, "pruned", as_json=arguments.json)


def _say_deleted(output: Output, count: int, how: str, *, as_json: bool) -> None:
    if as_json:
        return output.json({how: count})
    output.say(f"Deleted {count} run{'s' * (count != 1)}.")


def _answer(arguments: argparse.Namespace, calls: int) -> Answer:
    if arguments.action == "deny":
        return Deny(arguments.reason, by=arguments.by)
    if calls > 1 and (arguments.arguments is not None or arguments.more):
        raise UsageError(f"{'--more' if arguments.more else '--arguments'} is for one call; name it by its id.")
    edit = None if arguments.arguments is None else read_object(arguments.arguments)
    within = None if arguments.within is None else read_object(arguments.within)
    try:
        return Approve(edit, by=arguments.by, more=arguments.more, within=within)
    except (TypeError, ValueError) as error:
        raise UsageError(f"--{error}") from None


def _chosen(record: Record, ids: list[str]) -> list[str]:
    """Return the ids of the calls to decide. A run's own id stands for all that wait or are foreseen."""
    undecided = record.undecided()
    awaiting = [call.id for call in undecided]
    chosen = awaiting if record.run_id in ids else ids
    if not chosen or not set(map(record.find, chosen)) <= set(undecided):
        raise UsageError(
            f"The calls that run {record.run_id} awaits are: {', '.join(awaiting) or 'none'}. "
            "A decision cannot be changed, and `codetools runs resume` acts on those that are stored."
        )
    return chosen


def _decide(output: Output, store: Store, tools: CodeTools | None, arguments: argparse.Namespace) -> int:
    run_id = arguments.ids[0].partition("-")[0]
    answers: dict[str, Answer] = {}
    if arguments.action != "resume":
        chosen = _chosen(journal.read(store, run_id), arguments.ids)
        answers = dict.fromkeys(chosen, _answer(arguments, len(chosen)))
    if tools is None:
        return _store_decisions(output, store, run_id, answers, arguments)
    needs_checking = arguments.arguments is not None or arguments.within is not None
    if answers and not needs_checking and arguments.temporal is None:
        approval.store_only(store, run_id, answers)
    with Progress("Running"):
        result = tools.resume_sync(run_id, answers)
    status = report(output, tools, result, as_json=arguments.json)
    report_late(result)
    return 1 if result.already_decided else status


def _store_decisions(
    output: Output, store: Store, run_id: str, answers: dict[str, Answer], arguments: argparse.Namespace
) -> int:
    record = approval.store_only(store, run_id, answers)
    result = approval.report_late(record, answers, record.result())
    approved = arguments.action == "approve"
    decided = {key: approved for key in answers if key not in result.already_decided}
    left = [call.id for call in (*record.awaiting.values(), *record.expected.values())]
    if arguments.json:
        output.json({"run_id": run_id, "decided": decided, "awaiting": left})
    else:
        output.say(f"{'Approved' if approved else 'Denied'} {len(decided)}; {len(left)} undecided.")
        output.say(f"Nothing has run. To go on: codetools runs resume {run_id}, with --store and --tools.")
    report_late(result)
    return 1 if result.already_decided else 0
