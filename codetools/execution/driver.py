"""Carries out the machine's commands for one run, whether its calls come from a script, a kept tool or Temporal.

The machine decides what becomes of each call. This validates, asks, waits, stores, and enters tools.
"""

import math
import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic, time
from typing import Any, NamedTuple

import anyio

from codetools.errors import ToolError
from codetools.execution import approval, exposure, outcomes
from codetools.execution.context import RunContext, Settings
from codetools.execution.invocation import Invocation, Lease, Progress, Scheduler
from codetools.execution.invoker import Invoker, LocalInvoker, Relayed
from codetools.execution.nested import Enclosing, enclosing
from codetools.execution.payloads import LARGE
from codetools.execution.sealing import Vault
from codetools.execution.validation import LARGE_REQUEST, Validator, counts_as, fingerprint, kind_of, names_of
from codetools.observability.events import Event, Observer
from codetools.results.reply import written
from codetools.runs import machine
from codetools.runs.effects import Chain, Quota
from codetools.runs.entries import Cancelled, Decided, Requested, Settled
from codetools.runs.journal import CANCELLED, Journal, Note, cancellation, is_durable, with_store
from codetools.runs.machine import Machine
from codetools.runs.record import CallRecord
from codetools.runs.siblings import SharedSlots
from codetools.runs.states import CallState
from codetools.runs.stores import StoreError
from codetools.schemas.problems import shorten
from codetools.tools.arguments import Frozen
from codetools.tools.catalog import bind
from codetools.tools.context import CallContext
from codetools.tools.rendering import snapshot
from codetools.tools.tool import Tool
from codetools_sandbox.host.messages import Request
from codetools_sandbox.host.tasks import Cancel, Signal, Slots, Threads, detach, in_thread, on_this_loop
from codetools_sandbox.outcome import Failure
from codetools_sandbox.payloads import unpack
from codetools_sandbox.values import simplify

_MOST_NOTES = 5
_NOTE_CHARS = 500
_SEALED_PROGRESS = "Its report is left out, since it may quote untrusted text."
_SHAPES_SAMPLED = 25  # a run learns from so many of a tool's results, and then from one in so many
_RESULT_DELAY_SECONDS = 0.003
_POLL_SECONDS = 0.25  # how often a run that starts no call looks for its cancellation

# Turns a call's result into its payload. The function wakes the run, for a part that can be delivered ahead; it is
# passed with each call, since holding it would tie the run into a reference cycle.
Pack = Callable[[CallRecord, Any, Callable[[], None]], Awaitable[bytes | None]]

Validated = tuple[machine.Request, Frozen | None]


class Services(NamedTuple):
    """What all of a wrapper's runs share. Its `threads` run the user's sync code, so it can stall no other wrapper."""

    settings: Settings
    threads: Threads
    validator: Validator
    invoker: Invoker
    approver: approval.Approver | None

    @classmethod
    def of(cls, settings: Settings) -> "Services":
        threads = Threads()
        invoker = LocalInvoker(settings.middleware, settings.limits.tool_seconds, threads)
        approver = None if settings.approve is None else approval.Approver(settings.approve, threads)
        return cls(settings, threads, Validator(threads), invoker, approver)


class Driver:
    """Does one run's work on its calls. It never waits for a tool that it has given up on.

    Attributes:
        active: The calls that are being approved, are queued or are running, by number.
        halt: Why the run must stop, after which no call starts.
        notes: Remarks for the result, to which tools may add.
        cause: The exception behind the last call to fail.
        is_stored: Whether the run is kept in its store. A direct read may not be, and a copy that looks ahead is not.
        cancellation: The note that tells the run to stop. Nobody can cancel a direct read that is not stored.
    """

    def __init__(
        self,
        services: Services,
        context: RunContext,
        journal: Journal,
        chain: Chain,
        pack: Pack,
        *,
        resumable: bool,
        shared: SharedSlots | None = None,
        kind: type[Machine] = Machine,
    ) -> None:
        record = journal.record
        self.context = context
        self.chain = chain
        self.quota = context.ledger.quota if context.ledger else Quota("script")
        self.active: dict[int, Invocation] = {}
        self.halt: Failure | None = None
        self.notes: list[str] = []
        self.cause: BaseException | None = None
        self.is_stored = True
        self.observer: Observer | None = None
        self.scheduler = Scheduler()
        self.asking = approval.Stopwatch()
        self.allow = self.scheduler.allow
        self.arguments: dict[int, Frozen] = {}  # of the calls that have not settled, where this host has them
        self._services = services
        self._journal = journal
        self._pack = pack
        self._resumable = resumable
        self._tools = dict[str, Tool]()  # those that the run has called, as they were then
        self._slots = Slots(services.settings.limits.max_concurrency)
        self._held_back: dict[int, Signal] = {}
        self._cancel_flush: Cancel | None = None
        self.cancellation: Note | None = cancellation(journal.store, journal.run_id)
        self._vault = None
        if record.opened.seals:
            key = context.session_key or record.opened.chain
            self._vault = Vault(services.settings.store, key, context.owner, chain.vaults)
        self._has_stored_exposure = False
        self._looking = Slots(1)
        self._looked_at = monotonic()
        self._results: dict[str, int] = {}  # how many each tool has given
        self._began = monotonic() - max(map(_ended_at, record.calls), default=0.0)
        for name in {call.tool for call in record.calls} & context.catalog.tools.keys():
            self._tools[name] = context.catalog.tools[name]
        self.machine = kind(record, chain, self._terms(chain), shared)

    def _terms(self, chain: Chain) -> machine.Terms:
        tools = self._tools
        record = self._journal.record
        ledger = None if record.opened.direct else self.context.ledger
        guarded = chain.guarded | ledger.guarded(time(), record.numbering) if ledger else {}
        return machine.Terms(
            quota=self.quota,
            cap=lambda name: tools[name].max_runs if name in tools else None,
            may_ask=lambda name: name in tools and bool(tools[name].needs_approval),
            consults=self._services.approver is not None,
            reattaches=self._services.invoker.reattaches,
            guarded={run_id: names for run_id, names in guarded.items() if run_id not in chain.runs},
            joinable=ledger.joinable(record) if ledger else (),
        )

    async def validate(self, request: Request) -> Validated:
        """Validate a request, for `take_turn`."""
        record = self._journal.record
        entry = sent = None
        try:
            name = self._resolve(request.path)
            tool = self._tools[name] = self.context.catalog.tools[name]
            entry = Requested(name, request.body, None, fingerprint(tool) if self._resumable else "", kind_of(tool))
            sent = real = bind(tool, request.positional, request.keywords)
            if self._vault:
                entry, real = await self._vault.unseal_request(entry, sent)
            if entry.sealed or tool.untrusted or record.exposed or record.opened.dry_run:
                entry = exposure.with_guard(entry, tool, record)
                tool = exposure.guarded(tool, entry.guard)
            size = len(entry.real or request.body)
            arguments = await self._services.validator.freeze(name, tool, real, size)
            names = names_of(name, arguments) if size < LARGE_REQUEST else await in_thread(names_of, name, arguments)
            shown = arguments.shown or entry.real or (snapshot(sent) if request.positional else None)
            return machine.Request(entry, shown, names, counts_as(arguments)), arguments
        except Exception as error:
            self.cause = error
            entry = entry or Requested(".".join(request.path), request.body)
            outcome = Settled(0, "error", "unmade", error=outcomes.describe(error))
            if self._vault and entry.sealed:
                outcome = await self._vault.seal_outcome(outcome)
            shown = snapshot(sent) if sent is not None and request.positional else None
            return machine.Request(entry._replace(real=None), shown, outcome=outcome), None

    def _vault_for(self, call: CallRecord) -> Vault | None:
        """Return the vault if a call's outcome is to be sealed, since it is untrusted or comes from sealed text."""
        if not self._vault or call.requested.exposes:
            return None
        is_trusted = call.tool in self._tools and not self._tools[call.tool].untrusted
        return None if is_trusted and not call.requested.sealed else self._vault

    async def store_exposure(self) -> None:
        """Mark the session of a run that is exposed, once. If that fails, the run halts."""
        why = self._journal.record.exposed
        if why and self.context.session and not self._has_stored_exposure:
            store = self._services.settings.store
            try:
                await with_store(store, exposure.expose, store, self.context.session.key, self.context.owner, why)
                self._has_stored_exposure = True
            except StoreError as error:
                self._stop(unwritten(error))

    def _resolve(self, path: tuple[str, ...]) -> str:
        name = ".".join(path)
        if name in self.context.catalog.tools:
            return name
        self.context = replace(self.context, catalog=self.context.catalog.refreshed())  # a call may have unlocked it
        return self.context.catalog.resolve(path)

    def take_turn(self, steps: Sequence[Validated | Cancelled]) -> None:
        """Give the machine what the script has done since its last turn, in order."""
        taken: list[machine.Request | Cancelled] = []
        number = len(self._journal.record.calls)
        for each in steps:
            if isinstance(each, Cancelled):
                taken.append(each)
                continue
            request, arguments = each
            taken.append(request)
            if arguments:
                self.arguments[number] = arguments
            number += 1
        self.step(machine.Turn(taken))

    def step(self, event: machine.Event) -> list[CallRecord]:
        """Give the machine an event, and do as it says. Returns the calls whose outcomes are to be delivered."""
        entries, commands = self.machine.step(event)
        self._journal.keep(entries)
        delivered = []
        for verb, call in commands:
            if verb == "deliver":
                delivered.append(call)
            elif verb == "end":
                self._end(call)
            elif verb == "enter":
                if call.number in self._held_back:
                    self._held_back.pop(call.number).set()
            elif verb == "stop":
                self._stop(_stopped_before(call, self.machine))
            elif not call.settled:
                if call.number in self.active:  # a standing approval has overtaken `approve`
                    self.active[call.number].stop()
                self.active[call.number] = invocation = Invocation(call)
                self.scheduler.start(invocation, partial(self._work, verb))
        return delivered

    def _end(self, call: CallRecord) -> None:
        self.arguments.pop(call.number, None)
        self._held_back.pop(call.number, None)
        if invocation := self.active.pop(call.number, None):
            invocation.deadline = None
            invocation.revoke()
            invocation.stop()
        if self.observer:
            self.observer.emit(Event("call_ended", self._journal.run_id, call.public()))
        self.scheduler.wake()

    def _stop(self, failure: Failure) -> None:
        self.halt = self.halt or failure
        self.scheduler.wake()

    async def _work(self, verb: machine.Verb, call: Invocation) -> None:
        """Carry out one command for a call, in a task of its own, and tell the machine how that went."""
        record = call.record
        if self.active.get(record.number) is not call:
            return
        event: machine.Event
        try:
            call.arguments = self._known_arguments(record) or await self._restore(record)
            if verb == "judge":
                event = machine.Judged(record.number, await approval.is_needed(call.arguments))
            elif verb == "consult":
                event = await self._consult(call)
            else:
                event = await self._make(call)
        except (Exception, SystemExit) as error:
            if self.active.get(record.number) is call:
                self.cause = error
            event = outcomes.failed(record, error, call.revoke(), self._elapsed(record))
        except BaseException:
            call.cancel = None
            if self.active.get(record.number) is call:
                self.give_up([record.number], "The call was cancelled")
            raise
        if type(event) is Settled and (vault := self._vault_for(record)):
            event = await vault.seal_outcome(event)
        if self.active.get(record.number) is call:  # or else the tool or `approve` has swallowed its cancellation
            call.deadline = None
            del self.active[record.number]
            self.step(event)
            self.scheduler.wake()
            if self._journal.durable:
                self._flush_after(record)

    def _known_arguments(self, call: CallRecord) -> Frozen | None:
        known = self.arguments.get(call.number)
        return None if known and call.edited and known.shown != call.shown else known

    async def _restore(self, call: CallRecord) -> Frozen:
        is_legacy = self._journal.record.opened.version == 1
        tool = self._tools[call.tool] = self.context.catalog.tools[self._resolve((call.tool,))]
        tool = exposure.guarded(tool, call.requested.guard)
        self.arguments[call.number] = await self._services.validator.restore(call, tool, legacy=is_legacy)
        return self.arguments[call.number]

    async def _consult(self, call: Invocation) -> Decided:
        assert self._services.approver
        await self._make_known()
        with self.asking.running(call.record.number):
            self.scheduler.wake()
            answer = await self._services.approver.ask(call.record.public(unsealed=True))
        decided, edited = await approval.decide(call.record, answer, call.arguments.tool, self._services.validator)
        if edited and call.arguments.is_pinned:
            raise ToolError("The call was not made: another wrapper has recorded it, so it can only be edited there.")
        if edited:
            self.arguments[call.record.number] = edited
        return decided

    async def _make(self, call: Invocation) -> Settled:
        record = call.record
        tool = call.arguments.tool
        await self._slots.acquire()
        call.leases.append(Lease(self._slots.release))  # one that is given up keeps it until its tool ends
        within = Enclosing(record.requested.key)
        if record.is_write:
            enclosing.set(within)
        try:
            result = await self._services.invoker(call, self._call_context(record), self)
        finally:
            within.is_open = False
        if isinstance(result, Relayed):
            return await self._relayed(record, result.settled)
        if record.settled:  # the tool has outlasted its time
            return record.settled
        call.answered()
        result = result if tool.route else tool.contract.check_result(result)
        if vault := self._vault_for(record):
            result = await vault.seal_result(record, tool, result)
        payload = await self._pack(record, result, self.scheduler.wake)
        if not record.requested.exposes:  # its keys would reach the owner's other sessions
            self._learn_shape(record.tool, tool, result)
        return outcomes.succeeded(call, payload, self._elapsed(record))

    async def _relayed(self, call: CallRecord, outcome: Settled) -> Settled:
        vault = self._vault_for(call)
        if not outcome.payload or not vault:
            return outcome
        sealed = await vault.seal_result(call, self._tools[call.tool], unpack(outcome.payload))
        return outcome._replace(payload=await self._pack(call, sealed, self.scheduler.wake))

    def _call_context(self, call: CallRecord) -> CallContext:
        context = self.context
        facts = context.owner, context.data, self._journal.run_id, call.id, self._services.settings.limits
        progress = partial(self._pass_on, call, threading.get_ident(), on_this_loop()) if self.observer else _ignore
        note = partial(self._note_sealed if self._vault_for(call) else self._note, call.tool)
        return CallContext(*facts, note, call.requested.key, progress, call.decided is not None)

    def _note(self, tool: str, text: str) -> None:
        note = f"{tool}: {shorten(text, _NOTE_CHARS)}"
        if note not in self.notes and len(self.notes) <= _MOST_NOTES:
            self.notes.append(note if len(self.notes) < _MOST_NOTES else "Further remarks of tools are left out.")

    def _note_sealed(self, tool: str, _text: str) -> None:
        self._note(tool, "It made a remark, which is left out since it may quote untrusted text.")

    def _pass_on(self, call: CallRecord, thread: int, soon: Callable[[Callable[[], None]], object], text: str) -> None:
        """Tell the observer of a call's progress, on the run's own thread."""

        def emit() -> None:
            if self.observer and not call.settled:
                said = _SEALED_PROGRESS if self._vault_for(call) else str(text)
                self.observer.emit(Event("progress", self._journal.run_id, call.public(), said))

        with suppress(RuntimeError):  # the run's loop has closed
            emit() if threading.get_ident() == thread else soon(emit)

    def _learn_shape(self, name: str, tool: Tool, result: Any) -> None:
        count = self._results[name] = self._results.get(name, 0) + 1
        is_sampled = count <= _SHAPES_SAMPLED or not count % _SHAPES_SAMPLED
        if is_sampled and self.context.shapes and not tool.declares_result:
            if hasattr(type(result), "iloc") and "pandas" not in self._services.settings.packages:
                result = simplify(result.head(_SHAPES_SAMPLED))  # as the script gets it
            self.context.shapes.learn(self.context.owner, name, result)

    async def begin(self, call: Invocation) -> None:
        """Wait until the machine starts the call, and for a write, until the store has that. Raises `ToolError`."""
        record = call.record
        if not call.has_begun and not self.halt:
            call.has_begun = True
            self.step(machine.Ready(record.number, monotonic() - self._began, time()))
            if record.state is not CallState.STARTED and not record.settled:
                self._held_back[record.number] = turn = Signal()
                await turn.wait()
            needs_intent = self._journal.durable and (record.is_write or self._services.invoker.reattaches)
            if self.is_stored and (needs_intent or not self._journal.is_stored):
                await self.flush()
            if self._journal.record.exposed:
                await self.store_exposure()
            await self.look_for_cancellation()
            if self.observer and not record.settled and not self.halt:
                self.observer.call_started(self._journal.run_id, record.public())
        if self.halt and call.progress is Progress.WAITING:
            raise ToolError("The call was not made, since its run was stopped.")
        if record.settled:
            raise ToolError("The call was given up, and was not made.")

    async def flush(self) -> None:
        """Store the entries so far. If that fails, the run halts."""
        try:
            await self._journal.flush()
        except StoreError as error:
            self._stop(unwritten(error))

    async def _make_known(self) -> None:
        """Store a run that is not yet in its store, so that others can read it or cancel it."""
        if self.is_stored and not self._journal.is_stored:
            await self.flush()

    async def look_for_cancellation(self) -> None:
        """Halt if the run has been cancelled. Calls that start together share one look."""
        note = self.cancellation
        if note is None:
            return
        wanted = monotonic()
        try:
            if is_durable(note.store):
                async with self._looking:
                    is_cancelled = self._looked_at <= wanted and await in_thread(self._look, note)
            else:
                is_cancelled = self._look(note)
        except StoreError as error:
            return self._stop(Failure.of("crash", f"The run's store could not be read: {error}"))
        if is_cancelled:
            self._stop(Failure.of("crash", CANCELLED))

    def _look(self, note: Note) -> bool:
        self._looked_at = monotonic()
        return bool(note.read())

    def _flush_after(self, call: CallRecord) -> None:
        """Store a write's result soon, and at once a result that is too large to wait in memory."""
        is_large = len(call.payload or b"") > LARGE
        is_due = call.settled and (call.is_write or is_large)
        if is_due and self.is_stored and not self._cancel_flush:
            self._cancel_flush = detach(self.scheduler.context.copy(), lambda _: self._flush_soon(is_large))

    async def _flush_soon(self, at_once: bool) -> None:
        """Store results, after a moment in which the next call's intent may take them along in one synced write."""
        await anyio.sleep(0 if at_once else _RESULT_DELAY_SECONDS)
        self._cancel_flush = None
        await self.flush()

    def stop_flushing(self) -> None:
        """Leave the results that are not yet stored to the write that ends the run."""
        if self._cancel_flush:
            self._cancel_flush()
        self._cancel_flush = None

    def next_look(self) -> float:
        """Say when `attend` should next be called."""
        poll = self._looked_at + _POLL_SECONDS if self.cancellation and not self.halt else math.inf
        return min(poll, self.scheduler.next_deadline())

    async def attend(self) -> None:
        """Give up the calls whose time is up, and now and then look for the run's cancellation."""
        now = monotonic()
        for call in self.scheduler.overdue(now):
            self.step(outcomes.timed_out(call, self._services.settings.limits, self._elapsed(call.record)))
        if self.cancellation and not self.halt and now >= self._looked_at + _POLL_SECONDS:
            await self._make_known()
            await self.look_for_cancellation()

    async def wait(self, until: float) -> None:
        """Wait until something changes, or the time comes."""
        await self.scheduler.wait(min(until, self.next_look()))
        await self.attend()

    def give_up(self, numbers: Iterable[int], why: str) -> None:
        """Settle these active calls as far as they have got, and cancel their tasks."""
        calls = [self.active[number] for number in numbers]
        for call in calls:  # first, or one's slot would go to the next
            call.revoke()
        for call in calls:
            self.step(outcomes.given_up(call, why, self._elapsed(call.record)))

    def leave(self, numbers: Iterable[int]) -> None:
        """Stop working on these calls, and leave them unsettled for whoever resumes the run."""
        for call in [self.active.pop(number) for number in list(numbers)]:
            call.deadline = None
            call.revoke()
            call.stop()

    def close(self) -> None:
        """Settle every call that is left."""
        if self._journal.record.moving or self._journal.record.awaiting:
            self.give_up(self.active, "")
            self.step(machine.Close())

    def _elapsed(self, call: CallRecord) -> float:
        return 0.0 if call.started is None else max(monotonic() - self._began - call.started, 1e-9)


def unwritten(error: StoreError) -> Failure:
    """Return the failure of a run whose store has refused a write."""
    return Failure.of("crash", f"The run's store could not be written: {error}")


def _ended_at(call: CallRecord) -> float:
    return (call.started or 0.0) + (call.settled.seconds if call.settled else 0.0)


def _ignore(_text: str) -> None:
    pass


def _stopped_before(call: CallRecord, stopped: machine.Machine) -> Failure:
    failed = stopped.repeated
    if failed is None:
        return Failure.of("runtime", f"the script reads with {call.tool}, which needs approval or has a max_runs")
    how = f'retry_of="{stopped.record.run_id}"'
    if not stopped.can_join:
        has_written = any(each.may_have_written for each in stopped.record.calls)
        how = f'retry_of="{failed}"' + ", and without the writes that this run has made" * has_written
    return Failure.of(
        "runtime",
        f"The script was stopped before {written(call.public())}, which would repeat a call of the failed run {failed}",
        f"To reuse that call, send the script again with {how}. "
        f'To make all its calls to that tool a second time instead, add again=["{call.tool}"].',
    )
