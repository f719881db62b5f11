"""The life of a run on this host: it is announced, driven, and then finished, paused or left, and stored.

A call to one tool from outside any script is a run too, of one call and with no worker.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar, copy_context
from enum import Enum
from time import monotonic
from typing import Any, Literal, NamedTuple

import anyio

from codetools.errors import ApprovalRequired, ToolError
from codetools.execution import approval
from codetools.execution.context import RunContext
from codetools.execution.driver import Driver, Pack, Services
from codetools.execution.payloads import LARGE, pack
from codetools.observability.events import Event, EventKind, logger
from codetools.results.call import Call
from codetools.results.result import Error, Result
from codetools.runs import entries
from codetools.runs.effects import Chain
from codetools.runs.entries import Finished, Paused, Settled
from codetools.runs.journal import Journal
from codetools.runs.machine import Machine
from codetools.runs.record import CallRecord, Record
from codetools.runs.siblings import SharedSlots
from codetools.runs.states import CallState
from codetools.runs.stores import StoreError
from codetools.tools.arguments import Pinned, storable
from codetools.tools.contract import Arguments
from codetools.tools.rendering import Renderer, snapshot
from codetools_sandbox import wire
from codetools_sandbox.host.conversation import Stopped
from codetools_sandbox.host.messages import Request
from codetools_sandbox.host.tasks import in_thread
from codetools_sandbox.outcome import Failure
from codetools_sandbox.payloads import unpack

# The runs that are waiting for this code, which is one of their tools or callbacks.
callers: ContextVar[tuple[Record, ...]] = ContextVar("callers", default=())

# Who decides a direct call that needs approval: the wrapper; a person who has agreed already; or an SDK, which asks its
# own user and never reports a refusal, so that no paused run may be left behind for someone else to approve.
Approval = Literal["here", "granted", "elsewhere"]

_CLEAN_UP_SECONDS = 0.05
_BY_ITS_HOST = "The run was cancelled by its host"
_NO_VALUE: Any = object()


class Ending(Enum):
    """How this host's work on a run ends."""

    FINISHED = "it has a value or an error"
    PAUSED = "nothing can move until a person decides"
    LEFT = "it stays as its journal has it, to be resumed"


class Ground(NamedTuple):
    """What a run stands on: its caller, its journal, its chain's calls, and the slots of a write that encloses it."""

    services: Services
    context: RunContext
    journal: Journal
    chain: Chain
    shared: SharedSlots | None = None
    machine: type[Machine] = Machine


class Run(ABC):
    """What a script and a direct call have in common.

    Attributes:
        failure: Why the run fails, as soon as that is known.
        notes: Remarks for the result.
    """

    def __init__(self, ground: Ground, pack: Pack, *, resumable: bool) -> None:
        self.services = ground.services
        self.journal = ground.journal
        self.record = ground.journal.record
        self.driver = Driver(*ground[:4], pack, resumable=resumable, shared=ground.shared, kind=ground.machine)
        self.ending = Ending.FINISHED
        self.failure: Failure | None = None
        self.notes = self.driver.notes

    @property
    def context(self) -> RunContext:
        return self.driver.context

    async def perform(self, drive: Callable[[], Awaitable[None]]) -> Result:
        """Drive the run as far as it goes, store it, and return its result. It is stored even if this is cancelled."""
        driver = self.driver
        self.ending = Ending.FINISHED
        driver.observer = self.services.settings.watchers.observer(self.context.owner, self.context.listeners)
        driver.scheduler.context = variables = copy_context()
        variables.run(callers.set, (*callers.get(), self.record))
        try:
            if driver.observer and driver.is_stored and not self.failure:
                await driver.flush()  # whoever hears of the run can then read it or cancel it
            self._announce("script_started", text=self.record.opened.code)
            if not self.failure:
                await self._drive(drive)
        except BaseException:
            self.failure = Failure.of("crash", _BY_ITS_HOST)
            try:
                if self.context.outlasts_cancel:
                    self.ending = Ending.LEFT
                    driver.leave(self._not_under_way())
                    with anyio.CancelScope(shield=True):
                        await self._let_writes_end()
            finally:
                await self._conclude()
            raise
        return await self._conclude()

    async def _drive(self, drive: Callable[[], Awaitable[None]]) -> None:
        try:
            await drive()
        except Stopped as stopped:
            self.failure = stopped.failure
        await self.driver.store_exposure()
        if self.ending is Ending.PAUSED:
            await self.driver.look_for_cancellation()
        if self.driver.halt:
            self.failure = self.driver.halt
            self.ending = Ending.FINISHED
            self.driver.give_up(self._not_under_way(), "")
            await self._let_writes_end()

    def _not_under_way(self) -> list[int]:
        """List the active calls other than the writes that have started."""
        calls = (each.record for each in self.driver.active.values())
        return [call.number for call in calls if not call.is_write or call.state is not CallState.STARTED]

    async def _let_writes_end(self) -> None:
        """Wait for the writes that are under way, so that their outcomes are known."""
        until = monotonic() + self.services.settings.limits.wall_seconds
        try:
            while self.driver.active and monotonic() < until:
                await self.driver.wait(until)
        finally:
            self.driver.give_up(self.driver.active, _BY_ITS_HOST)

    def _announce(self, kind: EventKind, **details: Any) -> None:
        if self.driver.observer:
            self.driver.observer.emit(Event(kind, self.record.run_id, **details))

    @abstractmethod
    def _finished(self) -> Finished:
        """Return the entry that ends the run. Every call has settled by now."""

    def _known(self) -> dict[str, Any]:
        """Return the arguments of `Result` that this run knows better than its record does."""
        return {}

    def _output(self) -> str:
        return ""

    async def _conclude(self) -> Result:
        """Record how the run has ended, store it, and return its result. It is safe to call while being cancelled."""
        self._record_ending()
        self.driver.stop_flushing()
        if not self.driver.is_stored:
            self.journal.release()
        blocks = self.driver.is_stored and self.journal.durable
        errors: list[StoreError] = []
        try:
            if blocks or self.driver.scheduler.tasks:
                with anyio.CancelScope(shield=True):
                    if blocks:
                        await in_thread(self._close_journal, errors)
                    if self.driver.scheduler.tasks:  # give cancelled tools a moment to clean up
                        await self.driver.scheduler.wait(monotonic() + _CLEAN_UP_SECONDS)
        finally:  # no shield stops asyncio's own Task.cancel()
            self._close_journal(errors)
            result = self._result(errors[0] if errors else None)
        return result

    def _record_ending(self) -> None:
        is_first_pause = self.ending is Ending.PAUSED and not self.record.first_pause
        if is_first_pause and (refusal := self.journal.refusal(self.context.owner, pausing=True)):
            self.failure = Failure.of("limit", f"The run needs approval, and cannot wait for it: {refusal}")
            self.ending = Ending.FINISHED
        if self.ending is Ending.PAUSED:
            output = self._output()
            kept = len(self.record.finished.stdout) * output.startswith(self.record.finished.stdout)
            self.journal.add(Paused(output[kept:], kept))
        elif self.ending is Ending.FINISHED:
            self.driver.close()
            self.journal.add(self._finished())
            if self.context.ledger:
                self.context.ledger.add(self.record)

    def _close_journal(self, errors: list[StoreError]) -> None:
        try:
            self.journal.close()
        except StoreError as error:
            errors.append(error)

    def _result(self, unstored: StoreError | None) -> Result:
        known = self._known()
        if unstored:
            logger.error("Run %s could not be stored: %s", self.record.run_id, unstored)
            if self.ending is Ending.PAUSED:
                self.driver.close()
                self.journal.add(entries.crashed(f"The run could not be paused: {unstored}", self._output()))
            note = f"This run could not be stored whole. A retry or a resume needs the store: {unstored}"
            known["notes"] = [*self.notes, note]
            self.ending = Ending.LEFT
            if not self.journal.is_stored:
                known["retry_with"] = "".join(self.record.parents[:1])
        result = self.record.result(self.services.settings.limits.max_output_chars, **known)
        self._announce("script_ended", result=result)
        return result


def facts(error: Error | None) -> entries.RunError | None:
    """Return an error as `Finished` holds it."""
    return (error.kind, error.message, error.line, error.detail) if error else None


class Called(NamedTuple):
    """A direct call that has been made. `value` is as the tool gave it, unless it was read from the store."""

    value: Any
    record: CallRecord
    notes: Sequence[str]


class Deferred(Exception):
    """The call needs an approval that is sought elsewhere. Sending `pinned` once it is given makes this very call."""

    def __init__(self, record: CallRecord, sent: Arguments) -> None:
        self.call: Call = record.public(unsealed=True)
        self.pinned = Pinned(sent, wire.encode(record.arguments()))


class DirectRun(Run):
    """One call from outside any script. Unless it pauses, only the call is announced, and not the run."""

    def __init__(self, ground: Ground, *, is_stored: bool = True) -> None:
        super().__init__(ground, self._pack, resumable=True)
        self.driver.is_stored = is_stored
        if not is_stored:
            self.driver.cancellation = None
        self._is_public = ground.journal.is_stored
        self._value: Any = _NO_VALUE

    async def call(self, request: Request, decided_by: Approval) -> Called:
        """Make a new call. Raises as `outcome` does."""

        async def drive() -> None:
            validated, arguments = await self.driver.validate(request)
            if decided_by == "granted":
                validated = validated._replace(decided=approval.entry_for(0, True))
            self.driver.take_turn([(validated, arguments)])
            await self._wait(decided_by)

        result = await self.perform(drive)
        try:
            return outcome(self.record, result, request.keywords, self._value)
        except ToolError as error:
            raise error from self.driver.cause

    async def resume(self) -> Result:
        """Go on with the call in the journal."""

        async def drive() -> None:
            self.driver.take_turn([])
            await self._wait("here")

        return await self.perform(drive)

    async def _wait(self, decided_by: Approval) -> None:
        driver = self.driver
        until = monotonic() + self.services.settings.limits.wall_seconds
        while driver.active and not driver.halt:
            await driver.wait(max(until, monotonic() + 0.05))
            until += driver.asking.take()
            if monotonic() > until:  # it may wait so long for its turn, and has its own timeout after that
                queued = [number for number, call in driver.active.items() if call.deadline is None]
                driver.give_up(queued, "The call ran out of time")
        if not self.record.awaiting:
            return
        if decided_by == "elsewhere":
            driver.observer = None
            driver.step(Settled(0, "error", "deferred", error=("Its approval was left to an SDK.", "tool")))
            return
        try:
            if 0 in driver.arguments:
                storable(driver.arguments[0])
        except ToolError as error:
            driver.step(Settled(0, "error", "unmade", error=(str(error), error.kind)))
            return
        self.ending = Ending.PAUSED
        if not self._is_public:
            self._is_public = True
            self._announce("script_started", text=self.record.opened.code)

    async def _pack(self, _call: CallRecord, value: Any, _wake: object) -> bytes | None:
        self._value = value
        limits = self.services.settings.limits
        if self.record.opened.is_keyed or self._is_public:
            return await pack(value, limits, storable=True)
        with suppress(ToolError):  # its caller gets the object itself
            return await pack(value, limits, storable=True) if self.driver.is_stored else None
        return None

    def _announce(self, kind: EventKind, **details: Any) -> None:
        if self._is_public:
            super()._announce(kind, **details)

    def _finished(self) -> Finished:
        from codetools.execution.explain import explain

        calls = self.record.calls
        failure = self.failure
        if not self.driver.is_stored:  # its caller gets the call's own value or error
            return Finished(notes=tuple(self.notes))
        if calls and calls[0].error and not (failure and calls[0].reach == "skipped"):
            failure = Failure.of("runtime", "")._replace(call=0)
        if failure:
            error = explain(failure, "", self.context.catalog, calls, [], {})
            return Finished(error=facts(error), notes=tuple(self.notes))
        value = wire.encode(unpack(calls[0].payload)) if calls[0].payload else None
        if not self.journal.durable:
            self.journal.drop_payloads([0] * (len(calls[0].payload or b"") > LARGE))
        return Finished(value=value, notes=tuple(self.notes))

    def _known(self) -> dict[str, Any]:
        return {} if self._value is _NO_VALUE or self._is_public else {"value": None}  # spares decoding it


def request_for(name: str, given: Mapping[str, Any]) -> Request:
    """Return the request for a direct call. Raises `ToolError` for cyclic arguments."""
    arguments = given if isinstance(given, Pinned) else dict(given)
    try:
        return Request((name,), (), arguments, snapshot(((name,), (), Renderer(private=False).render(arguments, None))))
    except RecursionError:
        raise ToolError("Invalid arguments: they are cyclic, or nested too deeply", kind="arguments") from None


def as_script(request: Request) -> str:
    """Write a direct call as a script would, for the people who look at its run."""
    try:
        return f"await tools[{request.path[0]!r}](**{wire.decode(request.body)[2]!r})"
    except ValueError:  # Python will not write out a huge integer
        return ""


def outcome(record: Record, result: Result, sent: Arguments, value: Any = _NO_VALUE) -> Called:
    """Return a direct run's outcome as its caller wants it. Raises `ToolError`, `ApprovalRequired` or `Deferred`."""
    call = record.calls[0] if record.calls else None
    if call and value is not _NO_VALUE:
        return Called(value, call, result.notes)
    if result.status == "paused":
        raise ApprovalRequired(result)
    if call and call.reach == "deferred":
        raise Deferred(call, sent)
    was_left = call and call.reach == "skipped" and call.settled and call.settled.status == "error"
    if call and call.error and not (was_left and result.error):
        raise ToolError(call.error[0], kind=call.error[1])
    if result.error or not call:
        kind: Any = "limit" if result.error and result.error.kind == "limit" else "tool"
        raise ToolError(result.error.message if result.error else "The call was not made.", kind=kind)
    return Called(result.value, call, result.notes)
