"""The life of a run on this host: it is announced, driven, and then finished, paused or let go, and stored."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextvars import ContextVar, copy_context
from enum import Enum
from time import monotonic
from typing import Any

import anyio

from codetools.execution.context import RunContext
from codetools.execution.gate import Gate, Pack
from codetools.execution.services import Services
from codetools.observability.events import Event, EventKind, Observer, logger
from codetools.results.result import Error, Result
from codetools.runs.entries import Finished, Paused
from codetools.runs.journal import Journal
from codetools.runs.states import CallState
from codetools.runs.stores import StoreError
from codetools_sandbox.host.conversation import Stopped
from codetools_sandbox.host.tasks import in_thread
from codetools_sandbox.outcome import Failure

# The runs that are waiting for this code, which is one of their tools or callbacks.
callers: ContextVar[tuple[str, ...]] = ContextVar("callers", default=())

_CLEAN_UP_SECONDS = 0.05


class Ending(Enum):
    """How this host's work on a run ends."""

    FINISHED = "it has a value or an error"
    PAUSED = "nothing can move until a person decides"
    LET_GO = "it stays as its journal has it, to be resumed"


class Run(ABC):
    """What a script and a direct call have in common.

    Attributes:
        failure: Why the run fails, as soon as that is known.
        notes: Remarks for the result.
        retry_of: The run that a retry should name if this one cannot be stored.
    """

    def __init__(
        self, services: Services, context: RunContext, journal: Journal, pack: Pack, *, resumable: bool, stored: bool
    ) -> None:
        self.services, self.context, self.journal, self.record = services, context, journal, journal.record
        self.gate = Gate(services, context, journal, pack, resumable=resumable, stored=stored)
        self.ending = Ending.FINISHED
        self.failure: Failure | None = None
        self.notes = self.gate.notes
        self.retry_of = ""
        self.observer: Observer | None = None

    async def perform(self, drive: Callable[[], Awaitable[None]]) -> Result:
        """Drive the run as far as it goes, store it, and give its result. It is stored even if this is cancelled."""
        self._begin()
        try:
            if not self.failure:
                await drive()
        except Stopped as stopped:
            self.failure = stopped.failure
        except BaseException:
            self.failure = Failure.of("crash", "The run was cancelled by its host")
            try:
                if self.context.outlasts_cancel and not self.record.opened.in_session:
                    await self._let_go()
            finally:
                await self._conclude()
            raise
        return await self._conclude()

    def _begin(self) -> None:
        self.ending, self.observer = Ending.FINISHED, self.services.settings.watchers.observer()
        self.gate.attach(self.context, self.observer)
        self.gate.scheduler.context = variables = copy_context()
        variables.run(callers.set, (*callers.get(), self.record.run_id))
        self._announce("script_started", text=self.record.opened.code)

    def _announce(self, kind: EventKind, **details: Any) -> None:
        if self.observer:
            self.observer.emit(Event(kind, self.record.run_id, **details))

    async def _let_go(self) -> None:
        """Start nothing more, and wait for the writes that are under way, so that a resume finds their results."""
        gate, self.ending = self.gate, Ending.LET_GO
        calls = [each.record for each in gate.active.values()]
        gate.let_go(call.number for call in calls if call.read_only or call.state is not CallState.STARTED)
        until = monotonic() + self.services.settings.limits.wall_seconds
        try:
            with anyio.CancelScope(shield=True):
                while gate.active and monotonic() < until:
                    await gate.wait(until)
        finally:
            gate.cancel(gate.active, "The run was cancelled by its host")

    @abstractmethod
    def _finished(self) -> Finished:
        """Give the entry that ends the run. Every call has settled by now."""

    def _known(self) -> dict[str, Any]:
        """Give the arguments of `Result` that this run knows better than its record does."""
        return {}

    def _output(self) -> str:
        return ""

    async def _conclude(self) -> Result:
        """Record how the run has ended, store it, and give its result. It is safe to call while being cancelled."""
        gate, journal = self.gate, self.journal
        if self.ending is Ending.PAUSED:
            journal.add(Paused(self._output()))
        elif self.ending is Ending.FINISHED:
            gate.close()
            journal.add(self._finished())
        gate.stop_flushing()
        errors: list[StoreError] = []
        try:
            if journal.durable or gate.scheduler.tasks:
                with anyio.CancelScope(shield=True):
                    await self._store(errors)
                    if gate.scheduler.tasks:  # give cancelled tools a moment to clean up
                        await gate.wait(monotonic() + _CLEAN_UP_SECONDS)
        finally:  # no shield stops asyncio's own Task.cancel()
            self._close_journal(errors)
            result = self._result(errors[0] if errors else None)
        return result

    async def _store(self, errors: list[StoreError]) -> None:
        if self.journal.durable:
            await in_thread(self._close_journal, errors)

    def _close_journal(self, errors: list[StoreError]) -> None:
        try:
            self.journal.close()
        except StoreError as error:
            errors.append(error)

    def _result(self, unstored: StoreError | None) -> Result:
        record, known = self.record, self._known()
        if unstored:
            logger.error("Run %s could not be stored: %s", record.run_id, unstored)
            if self.ending is Ending.PAUSED:
                self.gate.close()
                message = f"The run could not be paused: {unstored}"
                self.journal.add(Finished(record.stdout, None, ("crash", message, None, message), self.notes))
            note = f"This run could not be stored whole. A retry or a resume needs the store: {unstored}"
            known["notes"] = [*self.notes, note]
            if not self.journal.is_stored:
                known["retry_with"] = self.retry_of
        result = record.result(self.services.settings.limits.max_output_chars, **known)
        self._announce("script_ended", result=result)
        return result


def facts(error: Error | None) -> Any:
    """Give an error as `Finished` holds it."""
    return error and (error.kind, error.message, error.line, error.detail)
