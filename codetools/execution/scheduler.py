"""Runs a run's calls as tasks of their own, and keeps their deadlines."""

import heapq
import math
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextvars import Context, copy_context
from itertools import count
from time import monotonic

from codetools.execution.invocation import Invocation
from codetools_sandbox.host.tasks import Cancel, Waker, detach

Work = Callable[[Invocation], Awaitable[None]]


class Scheduler:
    """Nothing here waits for a task, so a tool that ignores cancellation cannot hold its run up.

    Attributes:
        context: The context variables that each task starts with a copy of, which are those of the run's caller.
        tasks: How many tasks have not ended, whether or not their calls have been given up.
    """

    def __init__(self, tool_seconds: float) -> None:
        self._unstarted: deque[tuple[Invocation, Work]] = deque()
        self.context: Context = copy_context()
        self.tasks = 0
        self._deadlines: list[tuple[float, int, Invocation]] = []  # a heap, with stale items
        self._order = count()
        self._shortest = tool_seconds
        self._waker = Waker()
        self.wake = self._waker.wake

    def start(self, call: Invocation, work: Work) -> None:
        """Start a task for the call. `work` must raise nothing but its cancellation.

        It is held no longer than the task, so that a gate and its scheduler form no reference cycle.
        """
        if timeout := call.arguments.tool.timeout:
            self._shortest = min(self._shortest, timeout)
        self._unstarted.append((call, work))
        self.tasks += 1
        detach(self.context.copy(), self._task)

    async def _task(self, cancel: Cancel) -> None:
        call, work = self._unstarted.popleft()  # trio starts tasks in any order, and calls are to start in the script's
        call.cancel = cancel
        try:
            await work(call)
        finally:
            for lease in call.leases:
                lease.release()
            self.tasks -= 1
            if not self.tasks:
                self.wake()

    def allow(self, call: Invocation, seconds: float | None) -> None:
        """Set how long the call has from now. None stops its clock."""
        call.deadline = None if seconds is None else monotonic() + seconds
        if call.deadline is not None:
            heapq.heappush(self._deadlines, (call.deadline, next(self._order), call))

    def next_deadline(self, now: float) -> float:
        """Say when `overdue` should next be called. No call that starts later can be due before then."""
        while self._deadlines and self._deadlines[0][0] != self._deadlines[0][2].deadline:
            heapq.heappop(self._deadlines)
        return min(self._deadlines[0][0] if self._deadlines else math.inf, now + self._shortest)

    def overdue(self, now: float) -> Iterator[Invocation]:
        """Yield the calls whose time is up."""
        while self._deadlines and self.next_deadline(now) <= now:
            yield heapq.heappop(self._deadlines)[2]

    async def wait(self, until: float) -> None:
        """Wait until `wake` is called, a call may be due, or the time comes."""
        now = monotonic()
        await self._waker.wait(min(until, self.next_deadline(now)) - now)
