"""Keeps a connection or a server process for each owner, bounded in number and closed when idle."""

import asyncio
import logging
import os
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Generic, TypeVar

import anyio

from codetools.integrations.loop import submit

logger = logging.getLogger("codetools.credentials")

# Servers commonly drop an idle connection after 5 seconds. A call sent just then would have an unknown outcome.
KEEP_ALIVE_SECONDS = 2.0
_IDLE_SECONDS = 300.0
_SWEEP_SECONDS = 10.0
_POLL_SECONDS = 0.02

T = TypeVar("T")


@dataclass
class _Held(Generic[T]):
    value: T
    users: int = 0
    idle_since: float = 0.0


class PerOwner(Generic[T]):
    """Holds at most `most` values, for callers on any thread or event loop. `close` runs on the background loop."""

    def __init__(self, close: Callable[[T], Awaitable[None]], most: int) -> None:
        self._close = close
        self._most = most
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._held: OrderedDict[tuple[str | None, Hashable], _Held[T]] = OrderedDict()  # the least recently used first
        self._closing: list[Future[None]] = []
        self._is_watched = False

    @asynccontextmanager
    async def use(self, owner: str | None, make: Callable[[], T], version: Hashable = None) -> AsyncIterator[T]:
        """Lend the owner's value. A new `version`, such as a renewed token, gets a new one in its place.

        At the bound, the value that has been idle for longest is closed first. If all are in use, the caller waits.
        """
        if self._pid != os.getpid():  # a forked child must not use its parent's sockets and pipes
            self._start_afresh()
        closing = None
        while (held := self._take((owner, version), make)) is None:
            if closing is None or closing.done():
                closing = self._make_room()
            await anyio.sleep(_POLL_SECONDS)
        try:
            yield held.value
        finally:
            with self._lock:
                held.users -= 1
                held.idle_since = monotonic()

    async def close(self) -> None:
        """Close every value, from the background loop. A later call makes a new one."""
        if self._pid == os.getpid():
            with self._lock:
                for key in list(self._held):
                    self._retire(key)
                closing = list(self._closing)
            await asyncio.gather(*map(asyncio.wrap_future, closing))

    def _take(self, key: tuple[str | None, Hashable], make: Callable[[], T]) -> _Held[T] | None:
        with self._lock:
            if key not in self._held:
                for outdated in [each for each in self._idle() if each[0] == key[0]]:
                    self._retire(outdated)
                self._closing = [each for each in self._closing if not each.done()]
                if len(self._held) + len(self._closing) >= self._most:
                    return None
                self._held[key] = _Held(make())
            if not self._is_watched:
                self._is_watched = True
                submit(self._close_when_idle())
            self._held.move_to_end(key)
            self._held[key].users += 1
            return self._held[key]

    def _make_room(self) -> Future[None] | None:
        with self._lock:
            idle = self._idle()
            return self._retire(idle[0]) if idle else None

    def _idle(self) -> list[tuple[str | None, Hashable]]:
        return [key for key, held in self._held.items() if not held.users]

    def _retire(self, key: tuple[str | None, Hashable]) -> Future[None]:
        self._closing.append(submit(self._close_one(self._held.pop(key).value)))
        return self._closing[-1]

    async def _close_one(self, value: T) -> None:
        try:
            await self._close(value)
        except Exception:
            logger.exception("An owner's connection could not be closed.")

    async def _close_when_idle(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            with self._lock:
                for key in self._idle():
                    if monotonic() - self._held[key].idle_since >= _IDLE_SECONDS:
                        self._retire(key)
                if not self._held:
                    self._is_watched = False
                    return
