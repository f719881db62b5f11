"""Runs a coroutine for a greenlet, in a program that gevent has patched.

asyncio allows one running loop in an OS thread, and all of that thread's greenlets see it. So they share one, which
runs in a greenlet of its own for as long as any of them waits for it.
"""

import asyncio
import sys
import threading
import traceback
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_CLEANUP_SECONDS = 10


class _SharedLoop:
    """One OS thread's loop, which lasts from call to call and runs only while it has users."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._lock = threading.Lock()
        self._runner: threading.Thread | None = None
        self._users = 0

    @contextmanager
    def running(self) -> Iterator[asyncio.AbstractEventLoop]:
        """Give the loop that runs in this OS thread, starting our own if there is none."""
        with self._lock:
            try:
                loop = asyncio.get_running_loop()
            except RuntimeError:
                loop, started = self._loop, threading.Event()
                loop.call_soon(started.set)
                self._runner = threading.Thread(target=loop.run_forever, name="codetools", daemon=True)
                self._runner.start()
                started.wait()
            self._users += 1
        try:
            yield loop
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and (runner := self._runner):
                    self._runner = None
                    self._loop.call_soon_threadsafe(self._loop.stop)
                    runner.join()


_loops: dict[int, _SharedLoop] = {}


def are_in_use() -> bool:
    """Whether gevent has made threads into greenlets."""
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.is_module_patched("threading"))


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run it with the caller's context variables, while other greenlets go on. Killing the caller cancels it."""
    if (thread := threading.get_native_id()) not in _loops:
        _loops[thread] = _SharedLoop()
    with _loops[thread].running() as loop:
        if _is_called_by_a_task(loop):
            work.close()
            raise RuntimeError("Under gevent, a coroutine cannot use a blocking method. Await the async one instead.")
        ended = threading.Event()

        async def then_tell() -> T:
            try:
                return await work
            finally:
                ended.set()

        outcome = asyncio.run_coroutine_threadsafe(then_tell(), loop)
        try:
            return outcome.result()
        finally:
            if outcome.cancel():  # the run still has to stop its worker and store its outcome
                ended.wait(_CLEANUP_SECONDS)


def _is_called_by_a_task(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether the loop's current task is on this greenlet's stack, and so could never be waited for."""
    frame = (task := asyncio.current_task(loop)) and getattr(task.get_coro(), "cr_frame", None)
    return any(each is frame for each, _ in traceback.walk_stack(None))
