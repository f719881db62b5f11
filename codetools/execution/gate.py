"""The one path of every call, whether it comes from a script, a kept tool, an SDK, MCP or HTTP:

validate and freeze -> match a retry -> count -> approve -> schedule -> record the intent
-> invoke -> check the result -> record -> deliver
"""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

import anyio

from codetools.errors import ToolError
from codetools.execution import approval, decisions, outcomes
from codetools.execution.context import RunContext
from codetools.execution.fingerprints import fingerprint
from codetools.execution.invocation import Invocation, Lease, Progress
from codetools.execution.invoker import Relayed
from codetools.execution.quota import Quota
from codetools.execution.scheduler import Scheduler
from codetools.execution.services import Services
from codetools.observability.events import Event, Observer
from codetools.runs.deduplication import Deduplicator
from codetools.runs.entries import Asked, Effect, Requested, Settled, Started
from codetools.runs.journal import Journal
from codetools.runs.record import CallRecord
from codetools.runs.states import CallState
from codetools.runs.stores import StoreError
from codetools.schemas.problems import shorten
from codetools.tools.arguments import Frozen
from codetools.tools.catalog import bind
from codetools.tools.context import CallContext
from codetools.tools.rendering import snapshot
from codetools.tools.tool import Tool
from codetools_sandbox import wire
from codetools_sandbox.host.messages import Request
from codetools_sandbox.host.tasks import Cancel, Slots, detach
from codetools_sandbox.values import simplify

_CANCELLED = "The script cancelled the call"
_LARGE_READ = 100_000  # a read's result waits in memory for the store's next write, unless it has more bytes than this
_MOST_NOTES, _NOTE_CHARS = 5, 500
_SHAPES_SAMPLED = 25  # a run learns from so many of a tool's results, and then from one in so many
_RESULT_DELAY_SECONDS = 0.003

# Turns a call's result into its payload. The function wakes the run, for a part that can be delivered ahead; it is
# passed with each call, since holding it would tie the run into a reference cycle.
Pack = Callable[[CallRecord, Any, Callable[[], None]], Awaitable[bytes | None]]


class Gate:
    """Takes one run's calls from request to outcome. It never waits for a tool that it has given up on.

    Attributes:
        active: The calls that are being approved, are queued or are running, by number.
        parked: The calls that await a person's `resume`, by number.
        settled: The calls whose outcomes have not been delivered.
        store_error: Why the journal could not be written, after which no write is made.
        notes: Remarks for the result, to which tools may add.
        cause: The exception behind the last call to fail.
    """

    def __init__(
        self, services: Services, context: RunContext, journal: Journal, pack: Pack, *, resumable: bool, stored: bool
    ) -> None:
        """A run that is not `stored` writes no intents."""
        limits, record = services.settings.limits, journal.record
        self.active: dict[int, Invocation] = {}
        self.parked: dict[int, Invocation] = {}
        self.settled: list[CallRecord] = []
        self.store_error: StoreError | None = None
        self.notes: list[str] = []
        self.cause: BaseException | None = None
        self.scheduler = Scheduler(limits.tool_seconds)
        self.asking = approval.Stopwatch()
        self.allow = self.scheduler.allow
        self._services, self._context, self._journal, self._pack = services, context, journal, pack
        self._resumable, self._durable = resumable, stored and journal.durable
        self._slots = Slots(limits.max_concurrency)
        self._unwanted: set[int] = set()
        self._withdrawn: list[tuple[Invocation, list[Lease]]] = []
        self._cancel_flush: Cancel | None = None
        self._observer: Observer | None = None
        self._results: dict[str, int] = {}  # how many each tool has given
        self._quota = context.quota or Quota("script")
        self._earlier = Deduplicator(record, self._as_sent) if record.opened.inherited else None
        self._began = monotonic()
        if record.calls:
            self._began -= max((each.started or 0) + each.seconds for each in record.calls)

    def attach(self, context: RunContext, observer: Observer | None) -> None:
        """Go on for this caller. A session's paused run may be resumed by another request than the one it began in."""
        self._context, self._observer = context, observer

    async def request(self, request: Request, *, approved: bool = False) -> CallRecord:
        """Record a new call and send it on its way. `approved` says that a person has agreed to it elsewhere."""
        name, sent = ".".join(request.path), None
        try:
            if (tool := self._context.catalog.tools.get(name)) is None:  # an earlier call may have unlocked it
                self._context = replace(self._context, catalog=(catalog := self._context.catalog.refreshed()))
                tool = catalog.tools[name := catalog.resolve(request.path)]
            sent = bind(tool, request.positional, request.keywords)
            arguments: Frozen | Exception = await self._services.validator.freeze(name, tool, sent, len(request.body))
        except Exception as error:
            arguments = error
        shown, identities = (arguments.shown, arguments.identities) if isinstance(arguments, Frozen) else (None, ())
        if shown is None and sent is not None and request.positional:
            shown = snapshot(sent)
        version = fingerprint(tool) if tool is not None and self._resumable else ""
        self._journal.add(
            Requested(name, request.body, shown, version, tool is not None and tool.read_only, identities)
        )
        call = self._journal.record.calls[-1]
        if approved:
            self._journal.add(decisions.entry_for(call, True))
        if isinstance(arguments, Frozen):
            self._admit(call, arguments, is_new=True)
        else:
            self.fail(call, arguments)
        return call

    async def revive(self, call: CallRecord) -> None:
        """Go on with a call as the journal left it."""
        if call.is_denied and call.state is not CallState.SETTLED:  # even if its tool has changed or is gone
            return self.fail(call, outcomes.denial(call))
        was_made = call.state is CallState.STARTED and not call.read_only
        if call.state is CallState.SETTLED or (was_made and not self._services.invoker.reattaches):
            tool = self._context.catalog.tools.get(call.tool)
            was_reused = call.reused is not None and call.number not in self._unwanted
            counts = call.started is not None or (was_reused and not self._context.quota)
            if tool is not None and tool.max_runs is not None and counts:
                with suppress(ToolError):  # it has been made, so there is nothing left to refuse
                    self._quota.count(call, await self._restore(call), enforce=False)
            return self.abandon(call)
        try:
            self._admit(call, await self._restore(call), is_new=call.state is CallState.REQUESTED)
        except Exception as error:
            self.abandon(call) if was_made else self.fail(call, error)

    async def reconsider(self) -> None:
        """Act on the decisions that have been made about parked calls."""
        for number in [number for number, each in self.parked.items() if each.record.decided]:
            call = self.parked.pop(number)
            if call.record.edited:
                await self.revive(call.record)
            else:
                self._admit(call.record, call.arguments, is_new=False)

    async def _restore(self, call: CallRecord) -> Frozen:
        tool, is_legacy = self._context.catalog.tools[call.tool], self._journal.record.opened.version == 1
        return await self._services.validator.restore(call, tool, legacy=is_legacy)

    def _as_sent(self, call: CallRecord | Effect) -> dict[str, Any] | None:
        try:
            return bind(self._context.catalog.tools[call.tool], *wire.decode(call.request)[1:])
        except (KeyError, ToolError):
            return None

    def _admit(self, call: CallRecord, arguments: Frozen, *, is_new: bool) -> None:
        """Match a retry, count, and start the call's task or park it."""
        may_repeat = is_new and not call.read_only and call.number not in self._unwanted
        try:
            if may_repeat and self._earlier and (index := self._earlier.take(call)) is not None:
                settled = outcomes.reused(call, index, self._journal.record.opened.inherited[index])
                if not self._context.quota:  # a session or an agent run has counted it already
                    self._quota.count(call, arguments, enforce=False)
                return self._settle(call, settled)
            if arguments.tool.max_runs is not None:
                self._quota.count(call, arguments, enforce=call.state is not CallState.STARTED)
        except ToolError as error:
            return self.fail(call, error)
        calls = self.parked if call.state is CallState.ASKED else self.active
        calls[call.number] = invocation = Invocation(call, arguments)
        if call.number in self._unwanted:
            self.withdraw(call.number)
        if call.number in self.active:
            self.scheduler.start(invocation, self._carry_out)

    async def _carry_out(self, call: Invocation) -> None:
        if (record := call.record).number not in self.active:
            return
        try:
            if record.state is CallState.REQUESTED and call.arguments.tool.needs_approval:
                await self._seek_approval(call)
            if record.is_denied:
                raise outcomes.denial(record)
            if record.number in self.active:
                await self._slots.acquire()
                call.leases.append(Lease(self._slots))  # one that is given up keeps it until its tool ends
                await self._make(call)
        except (Exception, SystemExit) as error:
            if record.number in self.active:
                self.fail(record, error)
        except BaseException:
            call.cancel = None
            if record.number in self.active:
                self._give_up(call, "The call was cancelled")
            raise

    async def _seek_approval(self, call: Invocation) -> None:
        record, approver = call.record, self._services.approver
        if not await approval.is_needed(call.arguments) or record.number not in self.active:
            return
        if approver is None:
            self._journal.add(Asked(record.number))
            self.parked[record.number] = self.active.pop(record.number)
            return self.scheduler.wake()
        with self.asking.running(record.number):
            answer = await approver.ask(record.public())
        if record.number not in self.active:  # `approve` has swallowed its cancellation
            return
        edited = await decisions.edit_of(record, answer, call.arguments.tool, self._services.validator)
        if edited and call.arguments.is_pinned:
            raise ToolError("The call was not made: another wrapper has recorded it, so it can only be edited there.")
        self._journal.add(decisions.entry_for(record, answer, edited))
        if edited:
            call.arguments = edited
            self._quota.count(record, edited)

    async def _make(self, call: Invocation) -> None:
        record, tool, context = call.record, call.arguments.tool, self._context
        limits, note = self._services.settings.limits, partial(self._note, record.tool)
        caller = CallContext(context.owner, context.data, self._journal.run_id, record.id, limits, note)
        result = await self._services.invoker(call, caller, self)
        if record.number not in self.active:
            return
        if isinstance(result, Relayed):
            return self._settle(record, result.settled)
        call.answered()
        result = result if tool.route else tool.contract.check_result(result)
        payload = await self._pack(record, result, self.scheduler.wake)
        self._learn_shape(record.tool, tool, result)
        self._settle(record, outcomes.succeeded(call, payload, self._elapsed(record)))
        if self._durable and not self._cancel_flush and (not record.read_only or len(payload or b"") > _LARGE_READ):
            at_once = len(payload or b"") > _LARGE_READ
            self._cancel_flush = detach(self.scheduler.context.copy(), lambda _: self._flush_soon(at_once))

    async def _flush_soon(self, at_once: bool) -> None:
        """Store results, after a moment in which the next call's intent may take them along in one synced write."""
        await anyio.sleep(0 if at_once else _RESULT_DELAY_SECONDS)
        self._cancel_flush = None
        await self._flush()

    def stop_flushing(self) -> None:
        """Leave the results that are not yet stored to the write that ends the run."""
        cancel, self._cancel_flush = self._cancel_flush, None
        if cancel:
            cancel()

    def _learn_shape(self, name: str, tool: Tool, result: Any) -> None:
        count = self._results[name] = self._results.get(name, 0) + 1
        is_sampled = count <= _SHAPES_SAMPLED or not count % _SHAPES_SAMPLED
        if is_sampled and self._context.shapes and not tool.declares_result:
            if hasattr(type(result), "iloc") and "pandas" not in self._services.settings.packages:
                result = simplify(result.head(_SHAPES_SAMPLED))  # as the script gets it
            self._context.shapes.learn(self._context.owner, name, result)

    def _note(self, tool: str, text: str) -> None:
        if (note := f"{tool}: {shorten(text, _NOTE_CHARS)}") not in self.notes and len(self.notes) <= _MOST_NOTES:
            self.notes.append(note if len(self.notes) < _MOST_NOTES else "Further remarks of tools are left out.")

    async def record_intent(self, call: Invocation, *, even_for_a_read: bool = False) -> None:
        """Note that the call is about to be made, and for a write, wait until the store has that."""
        record = call.record
        if record.number not in self.active:
            raise ToolError("The call was given up, and was not made.")
        if call.has_intent:
            return
        call.has_intent = True
        self._journal.add(Started(record.number, monotonic() - self._began))
        if self._durable and (even_for_a_read or not record.read_only) and not await self._flush():
            raise ToolError("The call was not made, since the run's store could not be written.")
        if self._observer and record.number in self.active:
            self._observer.call_started(self._journal.run_id, record.public())

    async def _flush(self) -> bool:
        try:
            if not self.store_error:
                await self._journal.flush()
        except StoreError as error:
            self.store_error = self.store_error or error
            self.scheduler.wake()
        return not self.store_error

    async def wait(self, until: float) -> None:
        """Wait until something changes, or the time comes."""
        await self.scheduler.wait(until)
        self.expire()

    def expire(self) -> None:
        """Give up the calls whose time is up."""
        for call in self.scheduler.overdue(monotonic()):
            self._give_up(call, outcomes.too_slow(call, self._services.settings.limits), timed_out=True)

    def withdraw(self, number: int) -> None:
        """Make sure that a call which has not been made never is, even if it has yet to be requested."""
        calls = self._journal.record.calls
        is_news = number < len(calls) and number not in self._unwanted
        if is_news and self._earlier and (index := calls[number].reused) is not None:
            self._earlier.give_back(index)
            self._quota.refund(calls[number])
        self._unwanted.add(number)
        if (call := self.active.get(number) or self.parked.get(number)) and call.revoke() is Progress.REVOKED:
            del (self.active if number in self.active else self.parked)[number]
            self._withdrawn.append((call, call.leases[:]))
            if call.record.started is None:
                self._quota.refund(call.record)
            for lease in call.leases:  # or its slot would go to a call that is being cancelled along with it
                lease.hold()
            call.stop()

    def settle_withdrawn(self) -> None:
        """Give up the withdrawn calls. The journal must have the clock readings that a replay needs to cancel them."""
        withdrawn, self._withdrawn = self._withdrawn, []
        for call, held in withdrawn:
            self._give_up(call, _CANCELLED)
            for lease in held:
                lease.release()

    def cancel(self, numbers: Iterable[int], why: str = _CANCELLED) -> None:
        """Give these calls up, and cancel their tasks."""
        for number in list(numbers):
            if call := self.active.get(number) or self.parked.get(number):
                self._give_up(call, why)

    def close(self) -> None:
        """Give up every call that has not settled."""
        self.settle_withdrawn()
        self.cancel([*self.parked, *self.active], "")
        for call in self._journal.record.unsettled():  # a replay stopped before it came to these
            self.abandon(call)

    def let_go(self, numbers: Iterable[int]) -> None:
        """Stop working on these calls, and leave them unsettled for whoever resumes the run."""
        for number in list(numbers):
            (call := self.active.pop(number)).revoke()
            call.stop()

    def abandon(self, call: CallRecord) -> None:
        """Settle a call from the journal that will not be taken up."""
        if call.state is not CallState.SETTLED:
            self._journal.abandon(call)
            self._announce(call)

    def _give_up(self, call: Invocation, why: str, *, timed_out: bool = False) -> None:
        self.fail(call.record, outcomes.given_up(call.revoke(), why, timed_out=timed_out))
        call.stop()

    def fail(self, call: CallRecord, error: BaseException) -> None:
        """Settle a call with an error, unless it has settled already."""
        if call.state is not CallState.SETTLED:
            invocation = self.active.get(call.number)
            progress = invocation.revoke() if invocation else Progress.REVOKED
            self.cause = error
            self._settle(call, outcomes.failed(call, error, progress, self._elapsed(call)))

    def _elapsed(self, call: CallRecord) -> float:
        return 0.0 if call.started is None else max(monotonic() - self._began - call.started, 1e-9)

    def _settle(self, call: CallRecord, outcome: Settled) -> None:
        if call.state is not CallState.SETTLED:
            self._journal.add(outcome)
            self._announce(call)

    def _announce(self, call: CallRecord) -> None:
        if invocation := self.active.pop(call.number, None) or self.parked.pop(call.number, None):
            invocation.deadline = None
        if call.started is None and call.reused is None:
            self._quota.refund(call)
        self.settled.append(call)
        if self._observer:
            self._observer.emit(Event("call_ended", self._journal.run_id, call.public()))
        self.scheduler.wake()
