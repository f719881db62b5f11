"""The one place where a tool is entered. Middleware wraps it, and a tool's own limits and retries apply inside that."""

import inspect
import io
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, NamedTuple, Protocol

import anyio

from codetools.errors import RequestRefused, ResultWithheld, ToolError
from codetools.execution.context import Middleware
from codetools.execution.invocation import Invocation, Lease, Progress
from codetools.execution.outcomes import may_have_arrived
from codetools.runs.entries import Settled
from codetools.schemas.json_text import parsed
from codetools.tools.context import CallContext
from codetools.tools.rate import parse_rate
from codetools_sandbox.host import tasks
from codetools_sandbox.host.tasks import FairSlots, Slots, Threads

Proceed = Callable[[], Awaitable[Any]]

_FIRST_BACK_OFF = 0.1
_LONGEST_BACK_OFF = 10.0
_LATE_SECONDS = 0.05  # a call that starts so much after its place in the rate takes another
_MOST_BYTES = 256 * 2**20  # of an iterator's items
_ITEM_BYTES = 100  # counted for each item beside its own size, so that a flood of tiny ones ends soon too
_MOST_MEMBERS = 50


class Supervisor(Protocol):
    """What an invoker needs of the run whose call it makes."""

    async def begin(self, call: Invocation) -> None:
        """Wait until the call may be made, and store once that it is about to be. Raises `ToolError` if it may not."""

    def allow(self, call: Invocation, seconds: float | None) -> None:
        """Give the call up unless it has settled within so long. None stops that clock."""


class Relayed(NamedTuple):
    """The outcome of a call that was made, checked and packed on another host."""

    settled: Settled


class Invoker(Protocol):
    """Makes calls. One that `reattaches` can find a call that was started before its run lost its host."""

    reattaches: bool

    def __call__(self, call: Invocation, context: CallContext, supervisor: Supervisor) -> Awaitable[Any]:
        """Make the call, and give `Relayed`, or else its result before the output schema has been applied."""


class LocalInvoker:
    """Calls a wrapper's tools in this process."""

    reattaches = False

    def __init__(self, middleware: Sequence[Middleware], tool_seconds: float, threads: Threads) -> None:
        self._middleware = tuple(middleware)
        self._tool_seconds = tool_seconds
        self._threads = threads
        self._thread_slots = FairSlots(tasks.MAX_THREADS)
        self._throttles: dict[tuple[str, int | None, str | None], Throttle] = {}

    def __call__(self, call: Invocation, context: CallContext, supervisor: Supervisor) -> Awaitable[Any]:
        tool = call.arguments.tool
        make = self._with_retries if tool.retries and not tool.route else self._attempt
        given = call, context, supervisor, tool.timeout or self._tool_seconds
        return self._with_middleware(partial(make, *given), *given) if self._middleware else make(*given)

    async def _with_middleware(
        self, proceed: Proceed, call: Invocation, context: CallContext, supervisor: Supervisor, seconds: float
    ) -> Any:
        await supervisor.begin(call)  # middleware may have effects of its own
        supervisor.allow(call, seconds)
        proceed = proceed if call.arguments.tool.read_only else _only_once(proceed)
        for middleware in reversed(self._middleware):
            proceed = partial(_through, middleware, call, context, proceed)
        return await proceed()

    async def _with_retries(
        self, call: Invocation, context: CallContext, supervisor: Supervisor, seconds: float
    ) -> Any:
        import tenacity

        attempts = call.arguments.tool.retries + 1
        back_off = tenacity.wait_exponential_jitter(_FIRST_BACK_OFF, _LONGEST_BACK_OFF, jitter=_FIRST_BACK_OFF)
        retrying = tenacity.AsyncRetrying(
            sleep=anyio.sleep,
            stop=tenacity.stop_after_attempt(attempts),
            wait=lambda state: max(back_off(state), _retry_after(state.outcome and state.outcome.exception())),
            retry=tenacity.retry_if_exception(partial(_may_pass, context.limits.wall_seconds)),
            before_sleep=lambda _: supervisor.allow(call, None),
            reraise=True,
        )
        return await retrying(self._attempt, call, context, supervisor, seconds, soft=True)

    async def _attempt(
        self, call: Invocation, context: CallContext, supervisor: Supervisor, seconds: float, *, soft: bool = False
    ) -> Any:
        """With `soft`, running out of time raises, and the call is only given up if its tool will not be cancelled."""
        tool = call.arguments.tool
        leases = call.leases[:]
        throttle = None
        if tool.concurrency or tool.rate:
            supervisor.allow(call, None)
            key = call.record.tool, tool.concurrency, tool.rate
            throttle = self._throttles.get(key) or self._throttles.setdefault(key, Throttle(*key[1:]))
            leases.append(await throttle.acquire())
        try:
            admitted = monotonic()
            await supervisor.begin(call)
            if throttle and monotonic() > admitted + _LATE_SECONDS:
                await throttle.pace()
            supervisor.allow(call, seconds + soft)
            if not soft:
                return await self._enter(call, context, leases, seconds)
            with anyio.move_on_after(seconds):
                return await self._enter(call, context, leases, seconds)
            raise ToolError(f"The call took more than {seconds:g} s.", kind="timeout")
        finally:
            if throttle:
                leases[-1].release()
            if throttle and call.progress is Progress.REVOKED:
                throttle.refund()

    async def _enter(self, call: Invocation, context: CallContext, leases: Sequence[Lease], seconds: float) -> Any:
        tool = call.arguments.tool
        try:
            if tool.route or tool.contract.is_async:
                call.enter()
                result = call.arguments.invoke(context)
            else:
                result = await self._enter_in_thread(call, context, leases, seconds)
            if inspect.isawaitable(result):
                result = await result
            if _has_iterators(result):
                result = await self._threads.run(partial(_listed, result, seconds))
            if not tool.route:
                result, call.metadata = tool.contract.open_reply(result)
        except ResultWithheld:
            call.progress = Progress.RETURNED
            raise
        except (Exception, SystemExit) as error:
            if call.progress is Progress.ENTERED and (not call.record.is_write or not may_have_arrived(error)):
                call.progress = Progress.RAISED
            raise
        call.progress = Progress.RETURNED
        return parsed(result) if tool.contract.parses_json else result

    async def _enter_in_thread(
        self, call: Invocation, context: CallContext, leases: Sequence[Lease], seconds: float
    ) -> Any:
        def enter() -> Any:  # a database cursor may belong to the thread that made it
            call.enter()
            result = call.arguments.invoke(context)
            return _listed(result, seconds) if _has_iterators(result) else result

        def release() -> None:
            for lease in leases:
                lease.release()
            self._thread_slots.release(context.owner)

        await self._thread_slots.acquire(context.owner)
        for lease in leases:  # a thread cannot be stopped, so it counts as running until it ends
            lease.hold()
        return await self._threads.run(enter, release)


async def _through(middleware: Middleware, call: Invocation, context: CallContext, proceed: Proceed) -> Any:
    answer = middleware(call.record.public(unsealed=True), context, proceed)
    return await answer if inspect.isawaitable(answer) else answer


def _only_once(proceed: Proceed) -> Proceed:
    unused = [proceed]

    async def once() -> Any:
        if not unused:
            raise ToolError("Middleware tried to make the call again. Only a read_only tool can be called twice.")
        return await unused.pop()()

    return once


def _retry_after(error: object) -> float:
    return error.retry_after if isinstance(error, RequestRefused) else 0.0


def _may_pass(seconds: float, error: BaseException) -> bool:
    """Say whether another attempt within so many seconds could end otherwise."""
    if _retry_after(error) >= seconds:
        return False
    return isinstance(error, Exception) and getattr(error, "kind", None) not in ("arguments", "denied", "missing")


class Throttle:
    """Holds a tool to its `concurrency` and its `rate`, across every event loop and thread that uses a wrapper.

    Calls pass in the order in which they came. The limiters on PyPI each belong to one asyncio loop, or poll.
    """

    def __init__(self, concurrency: int | None, rate: str | None) -> None:
        self._slots = Slots(concurrency or 2**31)
        self._calls, self._period = parse_rate(rate) or (0, 0.0)
        self._starts: deque[float] = deque()  # of the calls in the last period
        self._turn = Slots(1)

    async def acquire(self) -> Lease:
        """Wait until one more call may start, and return its slot."""
        await self._slots.acquire()
        lease = Lease(self._slots.release)
        try:
            await self.pace()
        except BaseException:
            lease.release()
            raise
        return lease

    def refund(self) -> None:
        """Give back the place in the rate of a call that was not made after all."""
        with suppress(IndexError):
            self._starts.popleft()  # the earliest, so that no later call can come too soon

    async def pace(self) -> None:
        """Wait until the rate allows one more call."""
        if not self._calls:
            return
        async with self._turn:
            while self._starts:
                if (wait := self._starts[0] + self._period - monotonic()) <= 0:
                    self._starts.popleft()
                elif len(self._starts) >= self._calls:
                    await anyio.sleep(wait)
                else:
                    break
            self._starts.append(monotonic())


def _has_iterators(result: Any) -> bool:
    """Say whether the result is an iterator, or a small dict with one among its values."""
    if type(result) is dict:
        return len(result) <= _MOST_MEMBERS and any(map(_is_iterator, result.values()))
    return _is_iterator(result)


def _listed(result: Any, seconds: float) -> Any:
    """Return a result with lists for its iterators, which runs more of the tool. Raises `ToolError` if endless."""
    if type(result) is dict:
        return {key: _listed(each, seconds) if _is_iterator(each) else each for key, each in result.items()}
    items, room, deadline = [], _MOST_BYTES, monotonic() + seconds
    for item in result:
        items.append(item)
        members = item.values() if type(item) is dict else item if type(item) in (list, tuple) else ()
        room -= _ITEM_BYTES + sys.getsizeof(item) + sum(map(sys.getsizeof, members))
        if room < 0 or monotonic() > deadline:
            message = f"It ran, but its iterator had not ended after {len(items):,} items. Have the tool return fewer."
            raise ToolError(message, kind="limit" if room < 0 else "timeout")
    return items


def _is_iterator(value: Any) -> bool:
    return hasattr(type(value), "__next__") and not isinstance(value, io.IOBase)
