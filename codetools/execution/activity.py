"""Counts the runs that are under way, so that their store is not closed beneath them."""

import threading
from collections.abc import Callable


class Activity:
    """A run is under way while it is inside this context manager."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._when_idle: Callable[[], None] | None = None

    def when_idle(self, function: Callable[[], None]) -> None:
        """Call a function now, or once the runs that are under way have ended. No run starts during it."""
        with self._lock:
            if self._running:
                self._when_idle = function
            else:
                function()

    def __enter__(self) -> None:
        with self._lock:
            self._running += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._running -= 1
            if not self._running and (function := self._when_idle):
                self._when_idle = None
                function()
