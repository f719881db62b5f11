"""An event loop with no I/O of its own, on which the real asyncio runs.

What happens next depends only on the clock and on the host's answers, so a run can be replayed from a log of both.
"""

import asyncio
import heapq
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context, copy_context
from itertools import count
from types import FunctionType, MethodType
from typing import Any

from codetools_sandbox.worker import abort, repeatable, unawaited
from codetools_sandbox.worker.proxy import dispatcher

_ROUNDS_BETWEEN_POLLS = 50  # a script that spins on sleep(0) must still get its results
_ENDS_A_SLEEP = vars(asyncio.futures)["_set_result_unless_cancelled"]


class Handle:
    __slots__ = ("arguments", "callback", "context")

    def __init__(self, callback: Any, arguments: tuple[Any, ...], context: Context | None) -> None:
        self.callback, self.arguments = callback, arguments
        self.context = copy_context() if context is None else context
        if type(self.context) is not Context:  # anything else would be handed the callback
            raise TypeError("context must be None")

    def cancel(self) -> None:
        self.callback, self.arguments = None, ()


class Task(asyncio.Task[Any]):
    """A task that is hashed by its number, so that a set of tasks has the same order in a replay."""

    __slots__ = ("number", "was_waited_for")
    __module__ = asyncio.Task.__module__

    def __init__(self, number: int, coroutine: Any, loop: Any, name: str | None, context: Context | None) -> None:
        self.number, self.was_waited_for = number, False
        super().__init__(coroutine, loop=loop, name=f"Task-{number}" if name is None else name, context=context)

    def __hash__(self) -> int:
        return self.number

    def cancel(self, msg: Any = None) -> bool:
        if not self.done():
            unawaited.give_up(self.get_coro())
        return super().cancel(msg)

    def remove_done_callback(self, callback: Any, /) -> int:
        self.was_waited_for = True  # this is how `asyncio.wait` stops waiting
        return super().remove_done_callback(callback)

    def end(self) -> None:
        """Cancel a task that the script left. If nothing ever waited for it, the work that it holds was forgotten."""
        callbacks = [each for each, _ in getattr(self, "_callbacks", None) or ()]
        if self.was_waited_for or any(map(_is_asyncios, callbacks)):
            self.cancel()
        else:
            super().cancel()


def _is_asyncios(callback: Any) -> bool:
    function = callback.__func__ if type(callback) is MethodType else callback
    return type(function) is FunctionType and function.__module__ == "asyncio.tasks"


class Loop:
    """An event loop with just the methods that asyncio's tasks, futures, locks and timeouts call on their loop."""

    def __init__(self) -> None:
        self._ready: deque[Handle] = deque()
        self._timers: list[tuple[float, int, Handle]] = []
        self._timer_numbers = count()
        self._tasks: dict[int, Task] = {}
        self._task_count = self._rounds = 0

    def time(self) -> float:
        return repeatable.clock.monotonic_ns() / 1e9

    def call_soon(self, callback: Any, *arguments: Any, context: Context | None = None) -> Handle:
        self._ready.append(handle := Handle(callback, arguments, context))
        return handle

    def call_later(self, delay: float, callback: Any, *arguments: Any, context: Context | None = None) -> Handle:
        return self.call_at(self.time() + delay, callback, *arguments, context=context)

    def call_at(self, when: float, callback: Any, *arguments: Any, context: Context | None = None) -> Handle:
        handle = Handle(callback, arguments, context)
        heapq.heappush(self._timers, (float(when), next(self._timer_numbers), handle))
        return handle

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)  # type: ignore[arg-type]

    def create_task(
        self, coroutine: Any, *, name: str | None = None, context: Context | None = None, eager_start: Any = None
    ) -> Task:
        if eager_start:
            abort.refuse("Forbidden argument: eager_start", "Leave it out.")
        self._task_count += 1
        task = self._tasks[self._task_count] = Task(self._task_count, coroutine, self, name, context)
        if not dispatcher.unawaited.pop(coroutine, None):  # tool calls are few enough to keep until the end
            task.add_done_callback(self._forget)
        return task

    def get_debug(self) -> bool:
        return False

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """CPython would write this to standard error, which a script does not have."""

    def run(self, coroutine: Coroutine[Any, Any, Any], context: Context | None = None, *, tidy: bool = True) -> Any:
        """Run a coroutine to its end, even from inside a task. With `tidy`, cancel the tasks that it leaves."""
        this: Any = self
        outer, earlier = asyncio.current_task(this), self._task_count
        if outer:
            asyncio._leave_task(this, outer)
        try:
            main = self.create_task(coroutine, context=context)
            try:
                self._run_until(main.done)
            except SystemExit:  # from any task, it stops the loop
                if tidy:
                    self._end_tasks(earlier, were_left=main.done())
                raise
            if tidy:
                self._end_tasks(earlier, were_left=True)
            return main.result()
        finally:
            if outer:
                asyncio._enter_task(this, outer)

    def _end_tasks(self, earlier: int, *, were_left: bool) -> None:
        """Cancel the unfinished tasks after the first `earlier`. They `were_left` if the main one has ended."""
        if left := [task for number, task in self._tasks.items() if number > earlier and not task.done()]:
            if were_left:
                unawaited.note_unfinished(left)
            with dispatcher.letting_calls_finish():
                for task in left:
                    task.end()
                self._run_until(lambda: all(task.done() for task in left))

    def abandon(self) -> None:
        """Drop whatever a script left, so that none of it runs during the session's next script."""
        self._ready.clear()
        self._timers.clear()
        self._tasks.clear()

    def _forget(self, task: Any) -> None:
        self._tasks.pop(task.number, None)
        if not task.cancelled() and isinstance(task.exception(), MemoryError):
            abort.exceed("memory_mb")

    def _run_until(self, finished: Callable[[], bool]) -> None:
        ready, timers = self._ready, self._timers
        while not finished():
            self._rounds += 1
            if not ready or self._rounds > _ROUNDS_BETWEEN_POLLS:
                self._wait()
            if timers:
                now = self.time()
                while timers and timers[0][0] <= now:
                    ready.append(heapq.heappop(timers)[2])
            for _ in range(len(ready)):
                if ready and (handle := ready.popleft()).callback is not None:  # a nested run may have emptied it
                    try:
                        handle.context.run(handle.callback, *handle.arguments)
                    except MemoryError:
                        raise
                    except Exception:  # a done-callback's error, which CPython only logs
                        continue
            if abort.pending:
                raise abort.pending

    def _wait(self) -> None:
        timers, self._rounds = self._timers, 0
        while timers and timers[0][2].callback is None:
            heapq.heappop(timers)
        timeout = 0.0 if self._ready else max(0.0, timers[0][0] - self.time()) if timers else None
        if dispatcher.is_busy():
            sleeps = timeout is not None and any(each.callback is _ENDS_A_SLEEP for _, _, each in timers)
            dispatcher.exchange(timeout, sleeps or bool(self._ready))
        elif timeout is None:
            abort.fail(
                "limit",
                "The script waits for something that can never happen, and would only reach its wall_seconds limit",
                "Look for a lock, event or queue that nothing releases.",
            )
        elif timeout:
            repeatable.clock.sleep(timeout)
