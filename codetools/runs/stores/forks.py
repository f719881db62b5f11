"""Keeps `os.fork()` from copying a held mutex, a half-used connection or a claim into the child."""

import os
import threading
import weakref


class ForkSafe:
    """State under a `mutex` that every fork waits for. Never take one such mutex while holding another."""

    def __init__(self) -> None:
        self.mutex = threading.Lock()
        with _registering:
            _live.add(self)

    def before_fork(self) -> None:
        """Runs in the parent, with the mutex held."""

    def in_child(self) -> None:
        """Runs in the child, with the mutex held."""


_registering = threading.Lock()
_live: weakref.WeakSet[ForkSafe] = weakref.WeakSet()
_stopped: list[ForkSafe] = []


def _stop() -> None:
    _registering.acquire()
    for state in list(_live):
        state.mutex.acquire()
        _stopped.append(state)
        state.before_fork()


def _resume() -> None:
    while _stopped:
        _stopped.pop().mutex.release()
    _registering.release()


def _resume_child() -> None:
    try:
        for state in _stopped:
            state.in_child()
    finally:
        _resume()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop, after_in_parent=_resume, after_in_child=_resume_child)
