"""One asyncio loop in a background thread, for what needs asyncio or must outlive its caller's loop."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import os
import sys
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

# Keyed by process: a forked child inherits the loop, but not the thread that runs it.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def submit(work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    """Start `work` on the background loop, with the caller's context variables."""
    if (loop := _loops.get(os.getpid())) is None:
        fresh = asyncio.new_event_loop()
        if (loop := _loops.setdefault(os.getpid(), fresh)) is fresh:
            threading.Thread(target=loop.run_forever, name="codetools-integrations", daemon=True).start()
        else:
            fresh.close()
    context = contextvars.copy_context()
    library = getattr(sys.modules.get("sniffio"), "current_async_library_cvar", None)
    if library:  # or anyio would take this loop for the caller's trio
        context.run(library.set, None)
    return context.run(asyncio.run_coroutine_threadsafe, work, loop)


async def in_background(work: Coroutine[Any, Any, T]) -> T:
    """Await `work` on the background loop, from asyncio or trio. Cancelling the wait cancels the work."""
    future = submit(work)
    if _under_asyncio():
        return await asyncio.wrap_future(future)
    trio = sys.modules["trio"]
    done, token = trio.Event(), trio.lowlevel.current_trio_token()

    def wake(_: object) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    future.add_done_callback(wake)
    try:
        await done.wait()
    finally:
        future.cancel()
    return future.result()


async def on_asyncio(work: Coroutine[Any, Any, T]) -> T:
    """Await an SDK's coroutine: on the caller's loop if that is asyncio, else in the background."""
    return await (work if _under_asyncio() else in_background(work))


def _under_asyncio() -> bool:
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False
