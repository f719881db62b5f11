"""Asks whether a call needs approval, asks the `approve` function for it, and turns people's answers into entries.

An answer belongs to a recorded call, and the first one stands.
"""

import inspect
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from time import monotonic
from typing import Any

from codetools.errors import ToolError
from codetools.execution.context import ApproveFunction
from codetools.execution.exposure import guarded
from codetools.execution.invocation import Lease
from codetools.execution.outcomes import callback_failed
from codetools.execution.validation import Validator, counts_as, names_of, sent_for
from codetools.results.call import Answer, Approve, Call, Deny
from codetools.results.clip import clip_text
from codetools.results.json_form import jsonable
from codetools.results.result import Result
from codetools.runs.effects import name_of
from codetools.runs.entries import Decided
from codetools.runs.journal import Journal, no_such_run, read
from codetools.runs.record import CallRecord, Record
from codetools.runs.states import CallState, RunState
from codetools.runs.stores import Store, StoreError
from codetools.schemas.canonical import canonical
from codetools.tools.arguments import Frozen, storable
from codetools.tools.catalog import Catalog
from codetools.tools.contract import Arguments
from codetools.tools.rendering import MASK, dumped
from codetools.tools.tool import Tool
from codetools_sandbox.host.tasks import FairSlots, Threads

_LONGEST_TEXT = 2000


class InvalidEdit(ValueError):
    """The arguments of an `Approve` do not fit the call's tool."""


async def is_needed(arguments: Frozen) -> bool:
    """Say whether a person must decide this call. Raises `ToolError` if they could not be shown all of it."""
    answer: Any = arguments.tool.needs_approval
    try:
        answer = answer(arguments.copy()) if callable(answer) else answer
        needed = bool(await answer if inspect.isawaitable(answer) else answer)
    except ToolError:
        raise
    except Exception as error:
        raise callback_failed("needs_approval", error, "denied") from error
    if needed and arguments.fault:
        raise ToolError(
            f"Invalid arguments: the call needs approval and cannot be shown as it would run, since {arguments.fault}. "
            "Send plain data, with each value under one name.",
            kind="arguments",
        )
    return needed


class Approver:
    """The user's `approve` function. A plain one may prompt at a terminal, so it is asked one call at a time."""

    def __init__(self, approve: ApproveFunction, threads: Threads) -> None:
        self._approve = approve
        self._threads = threads
        self._turn = FairSlots(1)

    async def ask(self, call: Call) -> Answer:
        """Return its answer. Raises `ToolError`, of kind "denied", if it raises or says anything else."""
        answer: object
        try:
            if inspect.iscoroutinefunction(self._approve):
                answer = self._approve(call)
            else:  # a prompt outlives a call that is cancelled, and keeps its turn
                await self._turn.acquire(call.owner)
                turn = Lease(partial(self._turn.release, call.owner))
                turn.hold()  # until this task goes on, since the answer may cover the calls that wait
                try:
                    answer = await self._threads.run(partial(self._approve, call), turn.release)
                finally:
                    turn.release()
            answer = await answer if inspect.isawaitable(answer) else answer
        except Exception as error:
            raise callback_failed("approve", error, "denied") from error
        if not isinstance(answer, Answer):
            message = f"The call was not made, since approve gave {answer!r:.80} and not a bool, Approve or Deny"
            raise ToolError(message, kind="denied")
        return answer


class Stopwatch:
    """Measures how long at least one of a run's calls has waited for `approve`, which counts against no limit."""

    def __init__(self) -> None:
        self.waiting: set[int] = set()
        self._since = self._total = 0.0

    @contextmanager
    def running(self, number: int) -> Iterator[None]:
        """Time the wait of the call with this number."""
        self._lap()
        self.waiting.add(number)
        try:
            yield
        finally:
            self._lap()
            self.waiting.discard(number)

    def take(self) -> float:
        """Return the seconds since this was last called."""
        if self.waiting:
            self._lap()
        total, self._total = self._total, 0.0
        return total

    def _lap(self) -> None:
        now = monotonic()
        self._total += now - self._since if self.waiting else 0.0
        self._since = now


def is_approval(answer: Answer) -> bool:
    return answer is True or isinstance(answer, Approve)


def entry_for(number: int, answer: Answer) -> Decided:
    """Return the entry for an answer, without any edit that it has."""
    answer = Approve() if answer is True else Deny() if answer is False else answer
    entry = Decided(number, is_approval(answer), answer.by and answer.by[:_LONGEST_TEXT], at=time.time())
    if isinstance(answer, Deny):
        reason = answer.reason and answer.reason[:_LONGEST_TEXT]
        return entry._replace(reason=reason, answer=name_of("no", answer.by))
    within = None if answer.within is None else dict(answer.within)
    said = name_of("yes", [answer.by, dumped(answer.arguments), answer.more, within])
    return entry._replace(answer=said, more=answer.more, within=within)


def report_late(record: Record, answers: Mapping[str, Answer], result: Result) -> Result:
    """Tell whoever resumed a run of their answers that do not stand, since another was first."""
    for call_id, answer in answers.items():
        call = record.find(call_id)
        if call is None or (call.state is CallState.ASKED and record.state is not RunState.FINISHED):
            continue
        mine = entry_for(call.number, answer)
        if not call.decided or call.decided.approved != mine.approved or call.decided.answer not in (None, mine.answer):
            result.already_decided.append(call_id)
    return result


async def decide(call: CallRecord, answer: Answer, tool: Tool, validator: Validator) -> tuple[Decided, Frozen | None]:
    """Return the entry for an answer, and the call's new value if it is edited. Raises `ToolError` for a bad edit."""
    entry = entry_for(call.number, answer)
    if not tool.contract.accepts_extra and (strange := set(entry.within or ()) - set(tool.contract.parameters)):
        raise ToolError(f"within names {min(strange)!r}, which is no parameter of {call.tool}.", kind="denied")
    if not isinstance(answer, Approve) or answer.arguments is None:
        return entry, None
    edited = await validator.freeze(call.tool, tool, _unmasked(call, tool, answer.arguments))
    if edited.fault:
        raise ToolError(f"Invalid arguments: {edited.fault}", kind="arguments")
    sent = storable(edited)
    names = names_of(call.tool, edited)
    return entry._replace(sent=sent, shown=edited.shown or sent, names=names, counts_as=counts_as(edited)), edited


def check_form(answers: Mapping[str, Answer]) -> None:
    """Raise `TypeError` for what is not an answer."""
    if not isinstance(answers, Mapping) or not all(isinstance(each, Answer) for each in answers.values()):
        raise TypeError(
            "Decisions are a dict from a call's id to True or False, or to Approve(...) or Deny(...), "
            "such as {call.id: True}."
        )


def undecided(record: Record, answers: Mapping[str, Answer]) -> list[tuple[CallRecord, Answer]]:
    """Pair answers with their calls, in order, and leave out those that come too late.

    Raises `TypeError` for what is not an answer, and `LookupError` for a call that the run never asked about.
    """
    check_form(answers)
    pairs: dict[int, tuple[CallRecord, Answer]] = {}
    for call_id, answer in answers.items():
        call = record.find(call_id)
        if call is None or not (call.asked or record.foreseen_as(call)):
            waiting = clip_text(", ".join(call.id for call in record.undecided()), 1000) or "none"
            raise LookupError(f"Run {record.run_id} never asked about {call_id!r}. It awaits: {waiting}.")
        if call.state is CallState.ASKED and record.awaiting:
            pairs.setdefault(call.number, (call, answer))
    return [pairs[number] for number in sorted(pairs, key=lambda number: (number < 0, abs(number)))]


async def add(
    journal: Journal, answers: list[tuple[CallRecord, Answer]], catalog: Catalog, validator: Validator
) -> None:
    """Add answers to a journal. Raises `InvalidEdit` for a bad edit, and then adds none."""
    entries = []
    for call, answer in answers:
        if not is_approval(answer):  # which needs no tool
            entries.append(entry_for(call.number, answer))
            continue
        try:
            entry, _ = await decide(
                call, answer, guarded(catalog.tools[catalog.resolve((call.tool,))], call.requested.guard), validator
            )
        except ToolError as error:
            message = f"Call {call.id} cannot be approved so, and nothing was decided. An edit gives all the arguments."
            raise InvalidEdit(f"{message} {error}") from None
        entries.append(entry)
    for entry in entries:
        journal.add(entry)


def store_only(store: Store, run_id: str, answers: Mapping[str, Answer]) -> Record:
    """Store unedited answers and run nothing, for a process that has no tools. The next `resume` acts on them."""
    with Journal(store, read(store, run_id).run_id) as journal:
        if not journal.claim():
            raise StoreError(f"Run {run_id} is being resumed by another process. Try again when it has paused.")
        if not journal.load():
            raise no_such_run(run_id)
        for call, answer in undecided(journal.record, answers):
            journal.add(entry_for(call.number, answer))
        journal.write()
        return journal.record


def _unmasked(call: CallRecord, tool: Tool, edit: Mapping[str, Any]) -> Arguments:
    """Return an edit without the stand-ins that its author has copied from what they were shown. Raises `ToolError`."""
    sent = sent_for(call, tool)
    shown = call.arguments()

    def is_the_default(name: str) -> bool:
        is_copied = name in shown and name not in sent and jsonable(dumped(edit[name])) == jsonable(shown[name])
        return is_copied and (name not in tool.contract.generated or MASK in canonical(shown[name]))

    return dict(_with_secrets({name: edit[name] for name in edit if not is_the_default(name)}, shown, sent))


def _with_secrets(edit: Any, shown: Any, sent: Any) -> Any:
    if type(edit) is dict:
        shown, sent = (each if type(each) is dict else {} for each in (shown, sent))
        return {key: _with_secrets(value, shown.get(key), sent.get(key)) for key, value in edit.items()}
    if type(edit) in (list, tuple):
        is_aligned = all(type(each) in (list, tuple) and len(each) == len(edit) for each in (shown, sent))
        parts = zip(edit, shown, sent, strict=True) if is_aligned else ((each, None, None) for each in edit)
        return type(edit)(_with_secrets(*each) for each in parts)
    if type(edit) is not str or edit != MASK:
        return edit
    if shown != MASK or sent is None:
        raise ToolError(f"Invalid arguments: {MASK} stands for a secret; give it, or leave it out", kind="arguments")
    return sent
