"""Runs a coroutine from synchronous code, whether or not this thread has a running event loop."""

import asyncio
import contextvars
import os
import selectors
import sys
import threading
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from codetools.api import greenlets

T = TypeVar("T")

_local = threading.local()


class _OwnLoop:
    """A thread's loop lasts from call to call, so that a tool's connections, which are tied to one, do too."""

    def __init__(self) -> None:
        self.loop, self.pid = _new_loop(), os.getpid()
        weakref.finalize(self, _close, self.loop)


def _new_loop() -> asyncio.AbstractEventLoop:
    """With poll, not epoll, whose state a forked child would share, and would spoil by closing its copy of the loop."""
    return asyncio.SelectorEventLoop(selectors.PollSelector()) if sys.platform == "linux" else asyncio.new_event_loop()


def _close(loop: asyncio.AbstractEventLoop) -> None:
    if not loop.is_running():
        loop.close()


def run_sync(function: Callable[..., Coroutine[Any, Any, T]], *arguments: Any, **keywords: Any) -> T:
    if greenlets.are_in_use():
        return greenlets.run(function(*arguments, **keywords))
    trio = getattr(sys.modules.get("trio"), "lowlevel", None)  # another thread may be importing it
    if _has_running_loop() or (trio and trio.in_trio_run()):
        return _in_another_thread(lambda: function(*arguments, **keywords))
    own = getattr(_local, "own", None)
    if own is None or own.pid != os.getpid():
        own = _local.own = _OwnLoop()
    task = own.loop.create_task(function(*arguments, **keywords), context=_context())
    try:
        return own.loop.run_until_complete(task)
    except BaseException:
        if task.cancel():  # Ctrl-C: the run still has to stop its worker and store its outcome
            own.loop.run_until_complete(asyncio.wait([task]))
        raise


def _has_running_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


def _context() -> contextvars.Context:
    context = contextvars.copy_context()
    library = getattr(sys.modules.get("sniffio"), "current_async_library_cvar", None)
    if library:  # the caller's may say "trio"
        context.run(library.set, None)
    return context


def _in_another_thread(start: Callable[[], Coroutine[Any, Any, T]]) -> T:
    loop, outcome = asyncio.new_event_loop(), Future[T]()
    task = loop.create_task(start(), context=_context())

    def serve() -> None:
        try:
            outcome.set_result(loop.run_until_complete(task))
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=serve, name="codetools", daemon=True)
    thread.start()
    try:
        return outcome.result()
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()
