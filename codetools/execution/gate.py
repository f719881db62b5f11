"""The one way from a request to a tool: validate, match a retry, count, approve, record the intent, call, check.

The gate holds the calls of one run. It never waits for a tool that it has given up on.
"""

import contextlib
import inspect
import math
from collections import deque
from collections.abc import Callable, Iterable
from contextvars import copy_context
from functools import partial
from time import monotonic
from typing import Any

from codetools.errors import ApprovalRequired, ResultWithheld, ToolError
from codetools.execution import approval
from codetools.execution.quota import Tally
from codetools.execution.settings import Settings
from codetools.observability.events import Event, Observer, logger
from codetools.results.reply import NOT_REACHED
from codetools.runs.deduplication import Ledger
from codetools.runs.journal import Journal
from codetools.runs.record import HOST_STOPPED, Record, Step
from codetools.runs.stores import StoreError
from codetools.tools.arguments import prepare_as_shown, show, snapshot, with_own_defaults
from codetools.tools.catalog import Catalog, bind
from codetools.tools.contract import Prepared
from codetools_sandbox import wire
from codetools_sandbox.host import packing
from codetools_sandbox.host.messages import Request
from codetools_sandbox.host.tasks import Bell, detach, in_thread
from codetools_sandbox.values import CannotCross

_STATUS = {"denied": "denied", "timeout": "unknown", "unknown": "unknown"}
_LONGEST_ERROR = 20_000
_LARGE_READ = 100_000  # a read's result waits in memory for the store's next write, unless it has more bytes than this


class _Open:
    """A call that has passed validation and has not settled."""

    __slots__ = ("cancel", "counted", "deadline", "made", "prepared", "step")

    def __init__(self, step: Step, prepared: Prepared) -> None:
        self.step, self.prepared = step, prepared
        self.counted = False
        self.cancel: Callable[[], Any] | None = None
        self.deadline = math.inf
        self.made = False


class Gate:
    def __init__(
        self, catalog: Catalog, settings: Settings, record: Record, journal: Journal | None, tally: Tally | None
    ) -> None:
        """With no journal it serves a direct call, whose result is left in `value` as the tool gave it."""
        self.journal = journal
        self.observer: Observer | None = None
        self.fingerprints = False
        self.settled: list[Step] = []  # not yet delivered
        self.offered: deque[tuple[Step, bytes]] = deque()  # slices of results that are still being packed
        self.parked: dict[int, _Open] = {}  # awaiting a person's `resume`
        self.active: dict[int, _Open] = {}  # being approved, queued or running
        self.broken: StoreError | None = None
        self.value: Any = None
        self.tasks = 0
        self.has_asked = False  # the `approve` function
        self._catalog, self._settings, self._record = catalog, settings, record
        self._shared_tally = tally is not None
        self._tally = tally or Tally("script")
        self._ledger = Ledger(record, partial(_as_sent, catalog)) if record.inherited else None
        self._queue: deque[_Open] = deque()
        self._draining = False
        self._running: dict[int, _Open] = {}  # in order of their deadlines
        self.context = copy_context()  # the caller's, whichever task comes to start a call
        self._bell = Bell()
        self._began = monotonic() - max(((each.started or 0) + each.seconds for each in record.steps), default=0)
        self._askers, self._asking_since, self._asked_for = 0, 0.0, 0.0

    def request(self, request: Request, *, approved: bool = False) -> Step:
        step = Step(self._record.run_id, len(self._record.steps), ".".join(request.path), request.body)
        self._record.steps.append(step)
        try:
            try:
                prepared = self._prepare(step, request)
            finally:
                self._note("call", step.tool, step.request, step.shown, step.fingerprint, step.read_only)
            step.approved = approved or None
            self._admit(_Open(step, prepared))
        except Exception as error:
            self._fail(step, error)
        return step

    def revive(self, step: Step) -> None:
        """Take up a call as the journal left it."""
        made = step.started is not None or step.reused is not None
        if step.status == "pending" and (step.read_only or not made):
            try:
                self._admit(_Open(step, self._prepare_again(step)))
            except Exception as error:
                self._fail(step, error)
            return
        tool = self._catalog.tools.get(step.tool)
        if tool and tool.max_runs is not None and made and not (self._shared_tally and step.reused is not None):
            with contextlib.suppress(ToolError):  # it has been made, so there is nothing left to refuse
                arguments = self._prepare_again(step).arguments if tool.run_key else {}
                self._tally.count(step, tool, arguments, enforce=False)
        if step.status == "pending":
            self._fail(step, ToolError(HOST_STOPPED, kind="unknown"))

    def reconsider(self) -> None:
        """Act on the decisions that have been made about parked calls."""
        for call in [each for each in self.parked.values() if each.step.approved is not None]:
            self._proceed(self.parked.pop(call.step.number))

    def cancel(self, numbers: Iterable[int]) -> None:
        for number in sorted(numbers, key=self._running.__contains__):  # or a freed place would start a queued one
            if call := self.active.get(number) or self.parked.get(number):
                self._give_up(call, "The script cancelled the call")

    def withdraw(self, numbers: Iterable[int]) -> None:
        """Cancel these calls, except that one which has been made may finish, so that its outcome is known."""
        self.cancel([number for number in numbers if number in self.active and not self.active[number].made])

    def abandon(self, step: Step) -> None:
        """Settle a call from the journal that will not be taken up."""
        if self._shared_tally and step.started is None:
            self._tally.forget(step)
        self._fail(step, ToolError(NOT_REACHED) if step.started is None else ToolError(HOST_STOPPED, kind="unknown"))

    def close(self) -> None:
        self._queue.clear()
        for call in [*self.parked.values(), *self.active.values()]:
            self._give_up(call, "")

    def next_deadline(self, now: float) -> float:
        """When `expire` should next be called. A call that starts later cannot be due any sooner than this."""
        for call in self._running.values():
            return call.deadline
        return now + self._settings.limits.tool_seconds if self.active else math.inf

    def expire(self, now: float) -> None:
        while (call := next(iter(self._running.values()), None)) and call.deadline <= now:
            self._give_up(call, self._settings.limits.exceeded("tool_seconds"), "timeout")

    async def wait(self, until: float) -> None:
        """Until something changes, or the time comes."""
        now = monotonic()
        await self._bell.wait(min(until, self.next_deadline(now)) - now)
        self.expire(monotonic())

    def seconds_asking(self, now: float) -> float:
        """How long, in all, at least one call has been waiting for the `approve` function."""
        return self._asked_for + (now - self._asking_since if self._askers else 0.0)

    def is_writing(self) -> bool:
        """Whether a call that may have an effect is on its way, with no person to wait for."""
        return any(not call.step.read_only for call in (*self._running.values(), *self._queue)) or (
            len(self.active) > len(self._running) + len(self._queue) + self._askers
        )

    def _prepare(self, step: Step, request: Request) -> Prepared:
        step.tool = self._catalog.resolve(request.path)
        tool = self._catalog.tools[step.tool]
        step.read_only = tool.read_only
        if self.fingerprints:
            step.fingerprint = approval.fingerprint(tool)
        arguments = bind(tool, request.positional, request.keywords)
        if request.positional:
            step.shown = snapshot(arguments)
        prepared = tool.contract.prepare(arguments)
        if tool.needs_approval:
            prepared = with_own_defaults(prepared, arguments)
        if tool.needs_approval or not _is_unchanged(prepared.arguments, arguments):
            step.shown = show(prepared.arguments, arguments)
        return prepared

    def _prepare_again(self, step: Step) -> Prepared:
        tool = self._catalog.tools[step.tool]
        return prepare_as_shown(tool.contract, bind(tool, *wire.decode(step.request)[1:]), step.arguments())

    def _admit(self, call: _Open) -> None:
        step = call.step
        tool, fresh = self._catalog.tools[step.tool], not step.asked and step.started is None
        index = self._ledger.take(step) if self._ledger and fresh and not step.read_only else None
        effect = None if index is None else self._record.inherited[index]
        if effect and not effect.completed:
            raise ToolError(
                f"Not made: the same call ({effect.id}) was started in an earlier run and its outcome is unknown. "
                "Check whether it had its effect. To make it regardless, send a script with no retry_of."
            )
        if tool.max_runs is not None and not (self._shared_tally and effect):
            self._tally.count(step, tool, call.prepared.arguments, enforce=not effect)
            call.counted = True
        if effect:
            step.reused, step.completed = index, True
            lost = ("The call was made in an earlier run, and its result was too large to keep.", "tool")
            self._settle(step, effect.payload, None if effect.payload else effect.error or lost)
        else:
            self._proceed(call)

    def _proceed(self, call: _Open) -> None:
        step = call.step
        if step.asked and step.approved is None:
            self.parked[step.number] = call
            return
        self.active[step.number] = call
        if step.approved is False:
            self._fail(step, ToolError("The call was denied, and was not made.", kind="denied"))
        elif step.approved is None and self._catalog.tools[step.tool].needs_approval:
            self._start(call, self._seek_approval)
        else:
            self._enqueue(call)

    async def _seek_approval(self, call: _Open) -> None:
        step, approver = call.step, self._settings.approver
        if not await approval.is_needed(self._catalog.tools[step.tool], call.prepared.arguments):
            if step.status == "pending":
                self._enqueue(call)
            return
        if step.status != "pending":
            return
        if approver:
            self._count_askers(+1)
            try:
                approved = await approver.ask(step.public())
            finally:
                self._count_askers(-1)
        if self.active.pop(step.number, None):
            if approver:
                step.approved = approved
                self._note("decided", step.number, approved)
            else:
                step.asked = True
                self._note("asked", step.number)
            self._proceed(call)
            self._bell.ring()

    def _count_askers(self, change: int) -> None:
        now = monotonic()
        self._asked_for, self._asking_since = self.seconds_asking(now), now
        self._askers += change
        self.has_asked = True

    def _enqueue(self, call: _Open) -> None:
        call.cancel = None
        if len(self._running) >= self._settings.limits.max_concurrency:
            self._queue.append(call)
        else:
            call.deadline = monotonic() + self._settings.limits.tool_seconds
            self._running[call.step.number] = call
            self._start(call, self._make)

    def _start(self, call: _Open, stage: Callable[[_Open], Any]) -> None:
        call.cancel = None
        cancel = detach(self.context.copy(), self._guard, stage, call)
        call.cancel = call.cancel or cancel  # the task may have run on into the next stage already

    async def _guard(self, stage: Callable[[_Open], Any], call: _Open) -> None:
        self.tasks += 1
        try:
            if call.step.status == "pending":
                await stage(call)
        except (Exception, SystemExit) as error:
            self._fail(call.step, error)
        except BaseException:
            call.cancel = None
            self._give_up(call, "The call was cancelled")
            raise
        finally:
            self.tasks -= 1
            if not self.tasks:
                self._bell.ring()

    async def _make(self, call: _Open) -> None:
        step, contract = call.step, self._catalog.tools[call.step.tool].contract
        step.started = monotonic() - self._began
        self._note("started", step.number, step.started)
        durable = bool(self.journal and self.journal.durable)
        if durable and not step.read_only:
            if not await self._write():
                raise ToolError("The call was not made, since the run's store could not be written.")
            if step.status != "pending":  # trio does not cancel a task that has been woken already
                return
        if self.observer:
            self.observer.emit(Event("call_started", step.run_id, step.public()))
            if self.observer.spans:
                self.observer.spans.enter(step.id)
        call.made = True
        result = call.prepared.invoke() if contract.is_async else await in_thread(call.prepared.invoke)
        if contract.is_async or inspect.isawaitable(result):
            result = await result
        if step.status != "pending":
            return
        result, metadata = contract.open_reply(result)
        step.completed = True
        value = contract.check_result(result)
        step.metadata = None if metadata is None else snapshot(metadata)
        if self.journal:
            self._settle(step, await self._pack(step, value, durable), None)
        else:
            self.value = value
            self._settle(step, b"", None)
        if durable and (not step.read_only or len(step.payload or b"") > _LARGE_READ):
            await self._write()

    async def _pack(self, step: Step, value: Any, storable: bool) -> bytes:
        def offer(piece: bytes) -> None:
            self.offered.append((step, piece))
            self._bell.ring()

        limits = self._settings.limits
        try:
            return await packing.pack(value, limits.transfer_bytes, offer, storable=storable)
        except CannotCross as error:
            remedy = "Have the tool return plain data, a dataclass or a pydantic model."
            raise ToolError(
                f"It ran, but its result cannot reach the script: {error.describe('result')}. {remedy}"
            ) from None
        except wire.TooLarge:
            raise ToolError(
                f"It ran, but its result is too large. {limits.exceeded('max_transfer_mb')}", kind="limit"
            ) from None

    async def _write(self) -> bool:
        try:
            if self.journal:
                await in_thread(self.journal.write)
        except StoreError as error:
            self.broken = self.broken or error
            self._bell.ring()
        return not self.broken

    def _give_up(self, call: _Open, why: str, kind: str = "unknown") -> None:
        if call.step.status != "pending":
            return
        if call.step.completed:
            error = ToolError("It ran, but the script did not wait for its result.")
        elif not call.made:
            why = "The call ran out of time" if kind == "timeout" else why
            error = ToolError(f"{why} before it was made." if why else NOT_REACHED)
        elif kind == "unknown":
            error = ToolError(f"{why or 'The script ended during the call'}; it may have had its effect.", kind=kind)
        else:
            error = ToolError(why, kind=kind)
        self._fail(call.step, error)
        if call.cancel:
            call.cancel()

    def _fail(self, step: Step, error: BaseException) -> None:
        if isinstance(error, ToolError):
            message, kind = str(error), str(error.kind)
        else:
            logger.debug("Call %s to %r raised", step.id, step.tool, exc_info=error)
            try:
                message, kind = f"{type(error).__name__}: {error}".removesuffix(": "), "tool"
            except Exception:
                message, kind = type(error).__name__, "tool"
        self._settle(step, None, (message[:_LONGEST_ERROR], kind), error)

    def _settle(
        self, step: Step, packed: bytes | None, error: tuple[str, str] | None, cause: BaseException | None = None
    ) -> None:
        if step.status != "pending":
            return
        call = self.active.pop(step.number, None) or self.parked.pop(step.number, None)
        if call and not call.made:
            step.started = None
            if call.counted:
                self._tally.forget(step)
        if step.started is not None and call:
            step.seconds = monotonic() - self._began - step.started
        step.payload, step.error, step.status = packed, error, _STATUS.get(error[1], "error") if error else "ok"
        if isinstance(cause, ResultWithheld):
            step.completed = True
        elif isinstance(cause, ApprovalRequired):  # it waits elsewhere, and may be made at any time
            step.status = "unknown"
        if not self.journal and cause:
            self.value = cause
        outcome = step.status, packed, error, step.completed, step.reused, step.metadata, step.seconds
        self._note("settled", step.number, *outcome)
        self.settled.append(step)
        if self.observer:
            self.observer.emit(Event("call_ended", step.run_id, step.public()))
        self._running.pop(step.number, None)
        if self._queue and not self._draining:
            self._drain()
        self._bell.ring()

    def _drain(self) -> None:
        """A call may settle as soon as it starts, so this must not call itself through `_settle`."""
        self._draining = True
        try:
            while self._queue and len(self._running) < self._settings.limits.max_concurrency:
                if (following := self._queue.popleft()).step.status == "pending":
                    self._enqueue(following)
        finally:
            self._draining = False

    def _note(self, *entry: Any) -> None:
        if self.journal:
            self.journal.add(entry)


def _as_sent(catalog: Catalog, name: str, request: bytes) -> dict[str, Any] | None:
    """The arguments of a recorded request, in whatever form it gave them. None if they no longer fit a tool."""
    try:
        return bind(catalog.tools[name], *wire.decode(request)[1:])
    except (KeyError, ToolError):
        return None


def _is_unchanged(validated: dict[str, Any], given: dict[str, Any]) -> bool:
    return (
        validated is not given
        and len(validated) == len(given)
        and all(given.get(k, given) is v for k, v in validated.items())
    )
