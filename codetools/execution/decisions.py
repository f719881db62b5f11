"""Turns people's answers into journal entries. An answer belongs to a recorded call, and the first one stands."""

import time
from collections.abc import Mapping

from codetools.errors import ToolError
from codetools.results.call import Answer, Approve, Deny
from codetools.runs.entries import Decided
from codetools.runs.journal import Journal, no_such_run, read
from codetools.runs.record import CallRecord, Record
from codetools.runs.stores import Store, StoreError
from codetools.tools.arguments import Frozen, freeze, storable
from codetools.tools.catalog import Catalog
from codetools.tools.tool import Tool

_LONGEST_TEXT = 2000


class InvalidEdit(ValueError):
    """The arguments of an `Approve` do not fit the call's tool."""


def is_approval(answer: Answer) -> bool:
    return answer is True or isinstance(answer, Approve)


def entry_for(call: CallRecord, answer: Answer, tool: Tool | None) -> tuple[Decided, Frozen | None]:
    """Give the entry for an answer, with the call's new value if it is an edit. Raises `ToolError` for a bad edit."""
    answer = Approve() if answer is True else Deny() if answer is False else answer
    by = answer.by and answer.by[:_LONGEST_TEXT]
    if isinstance(answer, Deny):
        return Decided(call.number, False, by, answer.reason and answer.reason[:_LONGEST_TEXT], time.time()), None
    if answer.arguments is None:
        return Decided(call.number, True, by, None, time.time()), None
    if tool is None:
        raise ToolError("New arguments can only be checked where the tools are", kind="arguments")
    edited = freeze(tool, dict(answer.arguments))
    sent = storable(edited)
    if edited.fault:
        raise ToolError(f"Invalid arguments: {edited.fault}", kind="arguments")
    return Decided(call.number, True, by, None, time.time(), (sent, edited.shown or sent, edited.identities)), edited


def check(record: Record, decisions: Mapping[str, Answer]) -> None:
    """Raise `TypeError` for what is not an answer, and `LookupError` for a call that the run never asked about."""
    if not isinstance(decisions, Mapping) or not all(isinstance(each, Answer) for each in decisions.values()):
        raise TypeError(
            "Decisions are a dict from a call's id to True or False, or to Approve(...) or Deny(...), "
            "such as {call.id: True}."
        )
    if strange := decisions.keys() - {call.id for call in record.calls if call.asked}:
        waiting = ", ".join(call.id for call in record.awaiting()) or "none"
        raise LookupError(f"Run {record.run_id} never asked about {min(map(repr, strange))}. It awaits: {waiting}.")


def add(journal: Journal, decisions: Mapping[str, Answer], catalog: Catalog | None) -> None:
    """Add the answers to the calls that await one. Raises `InvalidEdit` for a bad edit, and then adds none."""
    entries = []
    for call in journal.record.awaiting():
        if call.id in decisions:
            try:
                entries.append(
                    entry_for(call, decisions[call.id], catalog.tools.get(call.tool) if catalog else None)[0]
                )
            except ToolError as error:
                raise InvalidEdit(f"Call {call.id} cannot be edited so, and nothing was decided. {error}") from None
    for entry in entries:
        journal.add(entry)


def store_only(store: Store, run_id: str, decisions: Mapping[str, Answer]) -> Record:
    """Store decisions and run nothing, for a process that has no tools. The next `resume` acts on them."""
    with Journal(store, read(store, run_id).run_id) as journal:
        if not journal.claim():
            raise StoreError(f"Run {run_id} is being resumed by another process. Try again when it has paused.")
        if not journal.load():
            raise no_such_run(run_id)
        check(journal.record, decisions)
        add(journal, decisions, None)
        journal.write()
        return journal.record
