"""Brings a run to its end at the command line: asks for approvals, shows the result, and gives the exit status."""

import json
import sys
from typing import Any

from codetools.api.wrapper import CodeTools
from codetools.cli.terminal import Output, Progress, remark
from codetools.results.artifacts import extract
from codetools.results.call import Call
from codetools.results.json_form import jsonable
from codetools.results.result import Result
from codetools.runs.journal import is_durable

_YES = ("y", "yes")


def whole(value: Any) -> str:
    """Give a value with nothing cut: a string as itself, anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(jsonable(value), indent=2, ensure_ascii=False)


def written(call: Call) -> str:
    """Write a call for its approver, with its whole arguments."""
    lines = [f"{'(foreseen) ' * call.foreseen}{call.tool} {whole(call.arguments)}"]
    if call.untrusted:
        lines.append(f"  Untrusted text is in: {', '.join(call.untrusted)}")
    if call.why:
        lines.append(f"  Why: {call.why}")
    return "\n".join(lines)


def outlook(result: Result) -> list[str]:
    """List a result's notes, which say where any looking ahead stopped, or else that it did not."""
    return [*result.notes, *["Looking ahead came to the script's end."] * result.foreseen_all]


def report_late(result: Result) -> None:
    """Tell an approver of their answers that do not stand."""
    if result.already_decided:
        remark(f"Your answer came too late, and an earlier one stands, for: {', '.join(result.already_decided)}", "red")


def settle(tools: CodeTools, result: Result, *, may_pause: bool = True) -> Result:
    """Ask about each pending call and resume, until the run ends.

    With no terminal to ask at, the run stays paused if it `may_pause`, and otherwise its calls are denied.
    """
    while result.pending and not result.error and (can_ask() or not may_pause):
        if not can_ask():
            remark(f"Denied, with no terminal to ask at: {', '.join(call.tool for call in result.pending)}", "yellow")
        decisions = _decide(result) if can_ask() else {call.id: False for call in result.pending}
        with Progress("Running"):
            result = tools.resume_sync(result.run_id, decisions)
        report_late(result)
    return result


def can_ask() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def _decide(result: Result) -> dict[str, bool]:
    """Ask the person at the terminal about a pause: about the whole job if calls are foreseen, or else about each."""
    for note in outlook(result):
        remark(note, "yellow")
    if any(call.foreseen for call in result.pending):
        remark("\n".join(map(written, result.pending)), "yellow")
        reply = _prompt(f"Make all {len(result.pending)} calls? Type e to decide each. [y/N] ")
        if reply not in ("e", "each"):
            return {call.id: reply in _YES for call in result.pending}
    return {call.id: ask(call) for call in result.pending}


def ask(call: Call) -> bool:
    """Ask whether the person at the terminal approves."""
    remark(written(call), "yellow")
    return _prompt("Make this call? [y/N] ") in _YES


def _prompt(question: str) -> str:
    remark(question, "bold", end="")
    return sys.stdin.readline().strip().lower()


def report(output: Output, tools: CodeTools, result: Result, *, as_json: bool = False) -> int:
    if as_json:
        output.json(result.as_dict())
    else:
        if result.stdout:
            output.say(result.stdout.removesuffix("\n"))
        if result.value is not None:
            output.say(whole(extract(result.value)[0]), "green")
        for note in outlook(result):
            remark(note, "yellow")
        if result.error:
            remark(result.error.detail or result.error.message, "red")
            _list_effects(result)
    if not result.ok and not result.error:
        _explain_pause(result, durable=is_durable(tools.store))
    return 0 if result.ok else 1


def _list_effects(result: Result) -> None:
    from codetools.results.display import timeline

    if any(call.started is not None and not call.read_only for call in result.calls):
        remark(f"\nThe calls of run {result.run_id}:\n{timeline(result)}", "dim")


def _explain_pause(result: Result, *, durable: bool) -> None:
    remark(f"Run {result.run_id} is paused. These calls need approval, and have not been made:", "yellow")
    for call in result.pending:
        remark(f"{call.id}  {written(call)}")
    if durable:
        remark(f"To go on: codetools runs approve {result.run_id}, with the same --store and --tools.")
    else:
        remark("Nothing keeps this run. To be asked, use a terminal; to decide later, give --store FILE.")
