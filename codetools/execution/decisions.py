"""Turns people's answers into journal entries. An answer belongs to a recorded call, and the first one stands."""

import time
from collections.abc import Mapping

from codetools.errors import ToolError
from codetools.execution.edits import unmasked
from codetools.execution.validation import Validator
from codetools.results.call import Answer, Approve, Deny
from codetools.runs.entries import Decided
from codetools.runs.journal import Journal, no_such_run, read
from codetools.runs.record import CallRecord, Record
from codetools.runs.stores import Store, StoreError
from codetools.tools.arguments import Frozen, storable
from codetools.tools.catalog import Catalog
from codetools.tools.tool import Tool

_LONGEST_TEXT = 2000


class InvalidEdit(ValueError):
    """The arguments of an `Approve` do not fit the call's tool."""


def is_approval(answer: Answer) -> bool:
    return answer is True or isinstance(answer, Approve)


async def edit_of(call: CallRecord, answer: Answer, tool: Tool, validator: Validator) -> Frozen | None:
    """Give the call's new value, if the answer edits it. Raises `ToolError` for an edit that does not fit."""
    if not isinstance(answer, Approve) or answer.arguments is None:
        return None
    edited = await validator.freeze(call.tool, tool, unmasked(call, tool, answer.arguments))
    if edited.fault:
        raise ToolError(f"Invalid arguments: {edited.fault}", kind="arguments")
    return edited


def entry_for(call: CallRecord, answer: Answer, edited: Frozen | None = None) -> Decided:
    """Give the entry for an answer. Raises `ToolError` for an edit that cannot be stored."""
    answer = Approve() if answer is True else Deny() if answer is False else answer
    by, reason = answer.by, answer.reason if isinstance(answer, Deny) else None
    edit = ((sent := storable(edited)), edited.shown or sent, edited.identities) if edited else None
    by, reason = (each and each[:_LONGEST_TEXT] for each in (by, reason))
    return Decided(call.number, is_approval(answer), by, reason, time.time(), edit)


def check_form(decisions: Mapping[str, Answer]) -> None:
    """Raise `TypeError` for what is not an answer."""
    if not isinstance(decisions, Mapping) or not all(isinstance(each, Answer) for each in decisions.values()):
        raise TypeError(
            "Decisions are a dict from a call's id to True or False, or to Approve(...) or Deny(...), "
            "such as {call.id: True}."
        )


def check(record: Record, decisions: Mapping[str, Answer]) -> None:
    """Raise `TypeError` for what is not an answer, and `LookupError` for a call that the run never asked about."""
    check_form(decisions)
    if strange := decisions.keys() - {call.id for call in record.calls if call.asked}:
        waiting = ", ".join(call.id for call in record.awaiting()) or "none"
        raise LookupError(f"Run {record.run_id} never asked about {min(map(repr, strange))}. It awaits: {waiting}.")


async def add(journal: Journal, decisions: Mapping[str, Answer], catalog: Catalog, validator: Validator) -> None:
    """Add the answers to the calls that await one. Raises `InvalidEdit` for a bad edit, and then adds none."""
    entries = []
    for call in journal.record.awaiting():
        if (answer := decisions.get(call.id)) is not None:
            try:
                tool = catalog.tools[catalog.resolve((call.tool,))] if is_approval(answer) else None
                edited = None if tool is None else await edit_of(call, answer, tool, validator)
                entries.append(entry_for(call, answer, edited))
            except ToolError as error:
                raise InvalidEdit(f"Call {call.id} cannot be approved so, and nothing was decided. {error}") from None
    for entry in entries:
        journal.add(entry)


def add_unedited(journal: Journal, decisions: Mapping[str, Answer]) -> None:
    """Add answers that edit nothing, which needs no tools."""
    for call in journal.record.awaiting():
        if call.id in decisions:
            journal.add(entry_for(call, decisions[call.id]))


def store_only(store: Store, run_id: str, decisions: Mapping[str, Answer]) -> Record:
    """Store unedited decisions and run nothing, for a process that has no tools. The next `resume` acts on them."""
    with Journal(store, read(store, run_id).run_id) as journal:
        if not journal.claim():
            raise StoreError(f"Run {run_id} is being resumed by another process. Try again when it has paused.")
        if not journal.load():
            raise no_such_run(run_id)
        check(journal.record, decisions)
        add_unedited(journal, decisions)
        journal.write()
        return journal.record
