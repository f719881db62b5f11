"""What anyio leaves out on purpose, for asyncio and trio: work that can be abandoned, and waits across loops.

A task group waits for its children and anyio's threads hold up the exit, so either would let a tool that ignores
cancellation outlast its time limit.
"""

import asyncio
import contextvars
import os
import socket
import sys
import threading
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import anyio

T = TypeVar("T")
Cancel = Callable[[], object]

MAX_THREADS = 512
_IDLE_SECONDS = 0.2

_detached: set["_Detached"] = set()


def _trio() -> Any:
    """Give the trio module, if that is what runs this task."""
    trio = sys.modules.get("trio")
    lowlevel = getattr(trio, "lowlevel", None)  # another thread may be importing it
    return trio if lowlevel and lowlevel.in_trio_task() else None


def require_task() -> None:
    """Raise `RuntimeError` if no task is running, in which case anyio would fail a run halfway, after its writes."""
    if not _trio() and asyncio.current_task() is None:
        raise RuntimeError(
            "No call was made, since asyncio knows no current task. nest_asyncio causes this from Python 3.14 on: "
            "remove it, and use the `_sync` methods, which also work inside a running loop."
        )


def detach(context: contextvars.Context, work: Callable[[Cancel], Awaitable[None]]) -> Cancel:
    """Start `work`, which must not raise, in the context. Both it and the caller get the function that cancels it."""
    if trio := _trio():
        scope = trio.CancelScope()

        async def scoped() -> None:
            with scope:
                await work(scope.cancel)

        trio.lowlevel.spawn_system_task(scoped, context=context)
        return scope.cancel  # type: ignore[no-any-return]
    loop, held = asyncio.get_running_loop(), _Detached()
    if sys.version_info >= (3, 12) and not loop.get_task_factory():  # many tools then need no turn of the loop
        held.task = asyncio.Task(held.run(work), loop=loop, context=context, eager_start=True)
    else:
        held.task = context.run(loop.create_task, held.run(work))
    return held.cancel


class _Detached:
    """Keeps a running task alive, since asyncio holds it weakly. A done-callback would cost a turn of the loop."""

    task: asyncio.Task[None]

    async def run(self, work: Callable[[Cancel], Awaitable[None]]) -> None:
        _detached.add(self)
        try:
            await work(self.cancel)
        finally:
            _detached.discard(self)

    def cancel(self) -> None:
        self.task.cancel()


class Waker:
    """Wakes the one task that waits. These waits are on every script's path, so asyncio is used directly."""

    _waiter: asyncio.Future[None] | None = None
    _event: "anyio.Event | None" = None  # quoted, since anyio loads its parts when they are first named

    def wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
        elif self._event:
            self._event.set()

    async def wait(self, seconds: float) -> None:
        """Wait until `wake` is called, or for so long."""
        if _trio():
            self._event = anyio.Event()
            with anyio.move_on_after(seconds):
                await self._event.wait()
            self._event = None
            return
        loop = asyncio.get_running_loop()
        self._waiter, timer = loop.create_future(), loop.call_later(min(seconds, 3600), self.wake)
        try:
            await self._waiter
        finally:
            self._waiter = None
            timer.cancel()


async def readable(end: socket.socket, seconds: float) -> None:
    """Wait until there is something to read, or for so long."""
    if _trio() or sys.platform == "win32":
        with anyio.move_on_after(seconds):
            return await anyio.wait_readable(end)
        return
    loop, descriptor, waker = asyncio.get_running_loop(), end.fileno(), Waker()
    loop.add_reader(descriptor, waker.wake)
    try:
        await waker.wait(seconds)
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


def on_this_loop() -> Callable[[Callable[[], object]], object]:
    """Return a function with which any thread has another called on this loop. It raises `RuntimeError` once closed."""
    if trio := _trio():
        return trio.lowlevel.current_trio_token().run_sync_soon  # type: ignore[no-any-return]
    return asyncio.get_running_loop().call_soon_threadsafe


class Signal:
    """An event that is made and awaited in one loop, and set from any thread."""

    def __init__(self) -> None:
        trio = _trio()
        self._event = trio.Event() if trio else asyncio.Event()
        self._call = on_this_loop()
        self.wait = self._event.wait

    def set(self) -> bool:
        """Set the event, and say whether its loop is still there to notice."""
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
        self._waiting: OrderedDict[Signal, bool] = OrderedDict()
        self._pid = os.getpid()

    async def acquire(self) -> None:
        """Wait for a free slot, and take it."""
        if self._pid != os.getpid():
            Slots.__init__(self, self._count)  # whoever held a slot is in the parent
        with self._lock:
            if self._free:
                self._free -= 1
                return
            self._waiting[signal := Signal()] = False
        try:
            await signal.wait()
        except BaseException:
            with self._lock:
                was_handed_one = self._waiting.pop(signal, True)
            if was_handed_one:
                self.release()
            raise

    __aenter__ = acquire

    async def __aexit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        """Give a slot back. Any thread may."""
        with self._lock:
            while self._waiting:
                if self._waiting.popitem(last=False)[0].set():
                    return
            self._free += 1


class FairSlots:
    """Slots that owners share. The last quarter is kept for owners who hold none, so that no one stalls another.

    A free slot goes to the waiting owner who holds the fewest. The operator, whose owner is None, may use them all.
    """

    def __init__(self, count: int) -> None:
        self._count = self._free = count
        self._reserve = (count + 3) // 4
        self._lock = threading.Lock()
        self._held: Counter[str | None] = Counter()
        self._waiting: dict[str | None, OrderedDict[Signal, bool]] = {}
        self._pid = os.getpid()

    def take(self, owner: str | None) -> bool:
        """Take a slot if the owner may have one now, and say whether it did."""
        if self._pid != os.getpid():
            FairSlots.__init__(self, self._count)  # whoever held a slot is in the parent
        with self._lock:
            if not self._may_take(owner):
                return False
            self._count_in(owner, 1)
            return True

    async def acquire(self, owner: str | None) -> None:
        """Wait until the owner may have a slot, and take it."""
        if self.take(owner):
            return
        signal = Signal()
        with self._lock:
            self._waiting.setdefault(owner, OrderedDict())[signal] = False
            self._hand_out()
        try:
            await signal.wait()
        except BaseException:
            with self._lock:
                was_handed_one = self._waiting.get(owner, {signal: True}).pop(signal, True)
            if was_handed_one:
                self.release(owner)
            raise

    def release(self, owner: str | None) -> None:
        """Give one of the owner's slots back. Any thread may."""
        with self._lock:
            self._count_in(owner, -1)
            self._hand_out()

    def _may_take(self, owner: str | None) -> bool:
        return self._free > (self._reserve if owner is not None and owner in self._held else 0)

    def _count_in(self, owner: str | None, change: int) -> None:
        self._free -= change
        self._held[owner] += change
        if self._held[owner] <= 0:
            del self._held[owner]

    def _hand_out(self) -> None:
        while self._waiting and (eligible := list(filter(self._may_take, self._waiting))):
            owner = min(eligible, key=self._held.__getitem__)
            queue = self._waiting.pop(owner)
            if queue and queue.popitem(last=False)[0].set():
                self._count_in(owner, 1)
            if queue:
                self._waiting[owner] = queue  # behind the other owners


class Threads:
    """A bounded pool of daemon threads, which end soon after their work does."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._lock = threading.Lock()
        self._alive = self._spare = 0  # spare goes below zero when jobs are queueing

    async def run(self, function: Callable[[], T], after: Callable[[], None] = lambda: None) -> T:
        """Run a function in a copy of this context. If this is cancelled, it never starts or is left to finish alone.

        Either way, `after` is called once the thread is done with it.
        """
        done, context = Signal(), contextvars.copy_context()
        outcome: list[Any] = []
        wanted = True

        def job() -> None:
            try:
                if wanted:
                    outcome[:] = context.run(function), None
            except BaseException as error:
                outcome[:] = None, error
            after()
            done.set()

        try:
            self._submit(job)
        except RuntimeError:  # no thread could be started
            after()
            raise
        try:
            await done.wait()
        finally:
            wanted = False
        if outcome[1] is not None:
            raise outcome.pop()
        return outcome[0]  # type: ignore[no-any-return]

    def _submit(self, job: Callable[[], None]) -> None:
        if self._pid != os.getpid():
            Threads.__init__(self)  # the threads stayed in the parent
        with self._lock:
            if self._spare <= 0 and self._alive < MAX_THREADS:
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


_threads = Threads()


def in_thread(function: Callable[..., T], *arguments: Any) -> Awaitable[T]:
    """Do the library's own blocking work. Tools never get these threads, so one that hangs cannot stall a store."""
    return _threads.run(partial(function, *arguments))
