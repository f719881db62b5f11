"""The ends that a script cannot catch: a refusal by a guard, and a limit."""

import os
import sys
from typing import NoReturn

from codetools_sandbox import wire
from codetools_sandbox.frames import FAILED, frame
from codetools_sandbox.limits import Limits
from codetools_sandbox.outcome import Failure
from codetools_sandbox.worker import channel


class Stop(BaseException):
    def __init__(self, kind: str, message: str, hint: str) -> None:
        super().__init__(message)
        self.kind, self.message, self.hint = kind, message, hint


FATAL = (MemoryError, Stop)

limits = Limits()
pending: Stop | None = None  # once set, nothing more leaves the script, whatever swallowed the exception
_last_words = b""


def begin(new_limits: Limits) -> None:
    global limits, pending, _last_words
    limits, pending = new_limits, None
    _last_words = frame(FAILED, wire.encode(Failure.of("limit", limits.exceeded("memory_mb"))))


def stop(kind: str, message: str, hint: str = "") -> NoReturn:
    global pending
    pending = pending or Stop(kind, message, hint)
    raise pending


def refuse(message: str, hint: str = "") -> NoReturn:
    """Not an AttributeError or a TypeError: a script that caught one would carry on to an answer unlike CPython's."""
    stop("runtime", message, hint)


def exceed(limit: str) -> NoReturn:
    stop("limit", limits.exceeded(limit))


def halt() -> NoReturn:
    """Runs ahead of the script's own handlers, for an exception in `FATAL`."""
    if pending and not isinstance(sys.exception(), MemoryError):
        raise pending
    out_of_memory()


def out_of_memory() -> NoReturn:
    channel.send(_last_words)
    os._exit(0)
