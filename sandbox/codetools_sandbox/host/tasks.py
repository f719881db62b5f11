"""What anyio leaves out on purpose, for asyncio and trio: work that can be abandoned, and waits across loops.

A task group waits for its children and anyio's threads hold up the exit, so either would let a tool that ignores
cancellation outlast its time limit.
"""

import asyncio
import contextlib
import contextvars
import os
import socket
import sys
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import anyio

T = TypeVar("T")

_MAX_THREADS = 512
_IDLE_SECONDS = 0.2

_tasks: set[asyncio.Task[None]] = set()  # asyncio holds its tasks only weakly


def _trio() -> Any:
    """The trio module, if that is what runs this task."""
    if asyncio._get_running_loop() and asyncio.current_task():
        return None
    return sys.modules.get("trio")


def detach(
    context: contextvars.Context, work: Callable[..., Coroutine[Any, Any, None]], *arguments: Any
) -> Callable[[], Any]:
    """Start `work`, which must not raise, in the context. Gives the function that cancels it."""
    if trio := _trio():
        scope = trio.CancelScope()

        async def scoped() -> None:
            with scope:
                await work(*arguments)

        trio.lowlevel.spawn_system_task(scoped, context=context)
        return scope.cancel  # type: ignore[no-any-return]
    task = _start_at_once(asyncio.get_running_loop(), work(*arguments), context)
    if not task.done():
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
    return task.cancel


def _start_at_once(
    loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, None], context: contextvars.Context
) -> asyncio.Task[None]:
    """A task of its own whose first step is taken now. Many tools need no second one, nor then a turn of the loop."""
    if loop.get_task_factory() or not isinstance(loop, asyncio.BaseEventLoop):
        return context.run(loop.create_task, work)
    if sys.version_info >= (3, 12):
        return asyncio.Task(work, loop=loop, context=context, eager_start=True)
    else:  # the same by hand, on an asyncio that will not change again
        task, outer = loop.create_task(work, context=context), asyncio.current_task(loop)
        ready = vars(loop)["_ready"]
        if outer and getattr((step := ready[-1])._callback, "__self__", None) is task:  # a thread may have added one
            ready.remove(step)
            asyncio._leave_task(loop, outer)
            try:
                step._run()
            finally:
                asyncio._enter_task(loop, outer)
        return task


class Bell:
    """Wakes the one task that waits. These waits are on every script's path, so asyncio is used directly."""

    _waiter: asyncio.Future[None] | None = None
    _event: anyio.Event | None = None

    def ring(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
        elif self._event:
            self._event.set()

    async def wait(self, seconds: float) -> None:
        """Until it is rung, or for so long."""
        if _trio():
            self._event = anyio.Event()
            with anyio.move_on_after(seconds):
                await self._event.wait()
            self._event = None
            return
        loop = asyncio.get_running_loop()
        self._waiter, timer = loop.create_future(), loop.call_later(min(seconds, 3600), self.ring)
        try:
            await self._waiter
        finally:
            self._waiter = None
            timer.cancel()


async def readable(end: socket.socket, seconds: float) -> None:
    """Until there is something to read, or for so long."""
    if _trio() or sys.platform == "win32":
        with anyio.move_on_after(seconds):
            return await anyio.wait_readable(end)
        return
    loop, descriptor, bell = asyncio.get_running_loop(), end.fileno(), Bell()
    loop.add_reader(descriptor, bell.ring)
    try:
        await bell.wait(seconds)
    finally:
        loop.remove_reader(descriptor)


def checkpoint() -> Awaitable[None]:
    """Let other tasks run. anyio's own would load its whole asyncio backend for this."""
    return anyio.sleep(0) if _trio() else asyncio.sleep(0)


def soon(function: Callable[[], None]) -> None:
    """Call it once the present task has gone on to its next wait, so that the task's caller is not kept waiting."""
    if _trio():
        function()
    else:
        asyncio.get_running_loop().call_soon(function)


class Signal:
    """An event that is made and awaited in one loop, and set from any thread."""

    def __init__(self) -> None:
        self._event = anyio.Event()
        trio = _trio()
        self._call = trio.lowlevel.current_trio_token().run_sync_soon if trio else None
        self._call = self._call or asyncio.get_running_loop().call_soon_threadsafe
        self.wait = self._event.wait

    def set(self) -> bool:
        """False if the loop has ended."""
        assert self._call
        try:
            self._call(self._event.set)
        except RuntimeError:
            return False
        return True


class Slots:
    """A semaphore that tasks of different loops and threads share, first come, first served."""

    def __init__(self, count: int) -> None:
        self._count = self._free = count
        self._lock = threading.Lock()
        self._waiting: deque[Signal] = deque()
        self._pid = os.getpid()

    async def __aenter__(self) -> None:
        if self._pid != os.getpid():
            Slots.__init__(self, self._count)  # whoever held a slot is in the parent
        with self._lock:
            if self._free:
                self._free -= 1
                return
            self._waiting.append(signal := Signal())
        try:
            await signal.wait()
        except BaseException:
            with self._lock, contextlib.suppress(ValueError):
                self._waiting.remove(signal)
                raise
            self._release()  # it had been handed the slot already
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        with self._lock:
            while self._waiting:
                if self._waiting.popleft().set():
                    return
            self._free += 1


class _Threads:
    """Daemon threads that end soon after their work does."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._lock = threading.Lock()
        self._alive = self._spare = 0  # spare goes below zero when jobs are queueing

    def submit(self, job: Callable[[], None]) -> None:
        with self._lock:
            if self._spare <= 0 and self._alive < _MAX_THREADS:
                threading.Thread(target=self._serve, name="codetools", daemon=True).start()
                self._alive += 1
            else:
                self._spare -= 1
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
            except Empty:
                with self._lock:
                    if self._spare > 0:
                        self._spare -= 1
                        self._alive -= 1
                        return
            else:
                with self._lock:
                    self._spare += 1


_threads = _Threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Threads.__init__(_threads))


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Run it in a copy of this context. If this is cancelled, the function never starts or is left to finish alone."""
    done, context = Signal(), contextvars.copy_context()
    outcome: list[Any] = []
    wanted = True

    def job() -> None:
        try:
            if wanted:
                outcome[:] = context.run(function, *arguments), None
        except BaseException as error:
            outcome[:] = None, error
        done.set()

    _threads.submit(job)
    try:
        await done.wait()
    finally:
        wanted = False
    if outcome[1] is not None:
        raise outcome.pop()
    return outcome[0]  # type: ignore[no-any-return]
