"""A short wait that keeps the core awake. Waking a core that has gone idle can cost more than a whole tool call."""

import os
import socket
from time import perf_counter

_SECONDS = 0.0004
_WITHOUT_WAITING = getattr(socket, "MSG_DONTWAIT", 0)
_WORTHWHILE = bool(_WITHOUT_WAITING) and hasattr(os, "sched_yield")


def spin_for(end: socket.SocketType, size: int) -> bytes | None:
    """What arrives within a moment, or None. Any other process that wants the core gets it."""
    until = perf_counter() + _SECONDS
    while _WORTHWHILE and perf_counter() < until:
        try:
            return end.recv(size, _WITHOUT_WAITING)
        except BlockingIOError:
            os.sched_yield()
    return None
