"""Polls a socket for a moment before blocking, since waking an idle core can cost more than a whole tool call."""

import os
import socket
from time import monotonic

_SECONDS = 0.001
_WITHOUT_WAITING = getattr(socket, "MSG_DONTWAIT", 0)
_POSSIBLE = bool(_WITHOUT_WAITING) and hasattr(os, "sched_yield")

# On a busy machine, each yield gives a whole time slice away. So the process then rests from spinning, for so many
# times as long as it lost, and a worker takes over its host's rest.
_REST_FACTOR = 40
_LONGEST_REST = 0.5
resting_until = 0.0


class Spinner:
    """Polls one socket. It backs off after each miss, so that a slow peer costs next to no CPU time."""

    def __init__(self) -> None:
        self._skips = self._penalty = 0

    def receive(self, end: socket.socket, size: int) -> bytes | None:
        """Return what arrives within a millisecond, or None. The core is yielded to any process that wants it."""
        global resting_until
        if self._skips or not _POSSIBLE:
            self._skips -= 1
            return None
        if (now := monotonic()) < resting_until:
            return None
        until = now + _SECONDS
        while now < until:
            try:
                data = end.recv(size, _WITHOUT_WAITING)
            except BlockingIOError:
                os.sched_yield()
            else:
                self._penalty = 0
                return data
            before, now = now, monotonic()
            if now - before > _SECONDS:
                resting_until = now + min(_REST_FACTOR * (now - before), _LONGEST_REST)
        self._skips, self._penalty = self._penalty, min(2 * self._penalty + 1, 100)
        return None
