"""The one place where a tool is entered. Middleware wraps it, and a tool's own limits and retries apply inside that."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import anyio

from codetools.errors import RequestRefused, ResultWithheld, ToolError
from codetools.execution import generators
from codetools.execution.doubt import may_have_arrived
from codetools.execution.invocation import Invocation, Lease, Progress
from codetools.execution.settings import Middleware
from codetools.execution.throttle import Throttle
from codetools.runs.entries import Settled
from codetools.schemas.json_text import parsed
from codetools.tools.context import CallContext
from codetools_sandbox.host.tasks import Threads

Proceed = Callable[[], Awaitable[Any]]

_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 0.1, 10.0


class Supervisor(Protocol):
    """What an invoker needs of the run whose call it makes."""

    async def record_intent(self, call: Invocation, *, even_for_a_read: bool = False) -> None:
        """Store, once, that the call is about to be made. Raises `ToolError` if it must not be."""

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
        self._middleware, self._tool_seconds, self._threads = tuple(middleware), tool_seconds, threads
        self._throttles: dict[tuple[str, int | None, str | None], Throttle] = {}

    def __call__(self, call: Invocation, context: CallContext, supervisor: Supervisor) -> Awaitable[Any]:
        tool = call.arguments.tool
        make = self._with_retries if tool.retries and not tool.route else self._attempt
        given = call, context, supervisor, tool.timeout or self._tool_seconds
        return self._with_middleware(partial(make, *given), *given) if self._middleware else make(*given)

    async def _with_middleware(
        self, proceed: Proceed, call: Invocation, context: CallContext, supervisor: Supervisor, seconds: float
    ) -> Any:
        await supervisor.record_intent(call)  # middleware may have effects of its own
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
        tool, leases = call.arguments.tool, call.leases[:]
        if is_throttled := bool(tool.concurrency or tool.rate):
            supervisor.allow(call, None)
            key = call.record.tool, tool.concurrency, tool.rate
            throttle = self._throttles.get(key) or self._throttles.setdefault(key, Throttle(*key[1:]))
            leases.append(await throttle.acquire())
        try:
            await supervisor.record_intent(call)
            supervisor.allow(call, seconds + soft)
            if not soft:
                return await self._enter(call, context, leases, seconds)
            with anyio.move_on_after(seconds):
                return await self._enter(call, context, leases, seconds)
            raise ToolError(f"The call took more than {seconds:g} s.", kind="timeout")
        finally:
            if is_throttled:
                leases[-1].release()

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
            if generators.has_iterators(result):
                result = await self._threads.run(partial(generators.listed, result, seconds))
            if not tool.route:
                result, call.metadata = tool.contract.open_reply(result)
        except ResultWithheld:
            call.progress = Progress.RETURNED
            raise
        except (Exception, SystemExit) as error:
            if call.progress is Progress.ENTERED and (tool.read_only or not may_have_arrived(error)):
                call.progress = Progress.RAISED
            raise
        call.progress = Progress.RETURNED
        return parsed(result) if tool.contract.parses_json else result

    def _enter_in_thread(
        self, call: Invocation, context: CallContext, leases: Sequence[Lease], seconds: float
    ) -> Awaitable[Any]:
        def enter() -> Any:  # a database cursor may belong to the thread that made it
            call.enter()
            result = call.arguments.invoke(context)
            return generators.listed(result, seconds) if generators.has_iterators(result) else result

        def release() -> None:
            for lease in leases:
                lease.release()

        for lease in leases:  # a thread cannot be stopped, so it counts as running until it ends
            lease.hold()
        return self._threads.run(enter, release)


async def _through(middleware: Middleware, call: Invocation, context: CallContext, proceed: Proceed) -> Any:
    answer = middleware(call.record.public(), context, proceed)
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
