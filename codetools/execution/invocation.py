"""Calls on their way to their tools: how far each has got, the slots that it holds, its task and its deadline."""

import heapq
import math
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextvars import Context, copy_context
from enum import Enum
from itertools import count
from time import monotonic

from codetools.errors import ToolError
from codetools.runs.record import CallRecord
from codetools.tools.arguments import Frozen
from codetools_sandbox.host.tasks import Cancel, Waker, detach


class Progress(Enum):
    """What is known of a call's effect. Middleware can change a call's result or its error, and never this."""

    WAITING = "the tool has not been entered"
    REVOKED = "the tool has not been entered, and never will be"
    ENTERED = "the tool is running, or has raised an error that leaves its effect in doubt"
    RAISED = "the tool has failed"
    RETURNED = "the tool has run to its end"


class Lease:
    """A slot that is given back when the last of its holders lets go. A tool's thread may outlast the call's task."""

    def __init__(self, give_back: Callable[[], None]) -> None:
        """The caller has acquired the slot, and is its first holder."""
        # A stack, since `append` and `pop` are safe between threads. The last to let go pops `give_back`.
        self._holders: list[Callable[[], None] | None] = [give_back]

    def hold(self) -> None:
        self._holders.append(None)

    def release(self) -> None:
        if give_back := self._holders.pop():
            give_back()


class Invocation:
    """A call on which this host is working. Only a call that is taken up from a journal begins with no `arguments`."""

    __slots__ = ("_lock", "arguments", "cancel", "deadline", "has_begun", "leases", "metadata", "progress", "record")

    arguments: Frozen

    def __init__(self, record: CallRecord) -> None:
        self.record = record
        was_started = record.started is not None and record.is_write  # by a host that has since died
        self.progress = Progress.ENTERED if was_started else Progress.WAITING
        self.has_begun = False  # whether this process has asked to start it
        self.metadata: object = None
        self.leases: list[Lease] = []
        self.deadline: float | None = None
        self.cancel: Cancel | None = None
        self._lock = threading.Lock()

    def enter(self) -> None:
        """Note, from any thread, that the tool is entered now. Raises `ToolError` if the call has been given up."""
        with self._lock:
            if self.progress is Progress.REVOKED or self.record.settled:  # a read may be entered again
                raise ToolError("The call was given up, and was not made.")
            self.progress = Progress.ENTERED

    def answered(self) -> None:
        """Note that the call has a result. One that middleware gave without entering the tool stands for the tool's."""
        if self.revoke() is Progress.REVOKED:
            self.progress = Progress.RETURNED

    def stop(self) -> None:
        """Cancel the call's task, once at most: a second time would cut its clean-up short."""
        cancel = self.cancel
        self.cancel = None
        if cancel:
            cancel()

    def revoke(self) -> Progress:
        """Make sure that a tool which has not been entered never is, and say how far the call has got."""
        with self._lock:
            if self.progress is Progress.WAITING:
                self.progress = Progress.REVOKED
            return self.progress


Work = Callable[[Invocation], Awaitable[None]]


class Scheduler:
    """Nothing here waits for a task, so a tool that ignores cancellation cannot hold its run up.

    Attributes:
        context: The context variables that each task starts with a copy of, which are those of the run's caller.
        tasks: How many tasks have not ended, whether or not their calls have been given up.
    """

    def __init__(self) -> None:
        self._unstarted: deque[tuple[Invocation, Work]] = deque()
        self.context: Context = copy_context()
        self.tasks = 0
        self._deadlines: list[tuple[float, int, Invocation]] = []  # a heap, with stale items
        self._order = count()
        self._waker = Waker()
        self._wakes_at = math.inf
        self.wake = self._waker.wake

    def start(self, call: Invocation, work: Work) -> None:
        """Start a task for the call. `work` must raise nothing but its cancellation.

        It is held no longer than the task, so that a driver and its scheduler form no reference cycle.
        """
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
            if call.deadline < self._wakes_at:
                self.wake()

    def next_deadline(self) -> float:
        """Say when the next call is due, of those that have a deadline now."""
        while self._deadlines and self._deadlines[0][0] != self._deadlines[0][2].deadline:
            heapq.heappop(self._deadlines)
        return self._deadlines[0][0] if self._deadlines else math.inf

    def overdue(self, now: float) -> Iterator[Invocation]:
        """Yield the calls whose time is up."""
        while self.next_deadline() <= now:
            yield heapq.heappop(self._deadlines)[2]

    async def wait(self, until: float) -> None:
        """Wait until `wake` is called, a call is due, or the time comes."""
        self._wakes_at = min(until, self.next_deadline())
        await self._waker.wait(self._wakes_at - monotonic())
