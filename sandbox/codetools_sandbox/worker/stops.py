"""The ends that a script cannot catch: a refusal by a guard, and a limit."""

import os
import sys
from typing import NoReturn

from codetools_sandbox import wire
from codetools_sandbox.frames import EXCEEDED, frame
from codetools_sandbox.worker import channel


class Stop(BaseException):
    def __init__(self, kind: str, message: str, hint: str) -> None:
        super().__init__(message)
        self.kind, self.message, self.hint = kind, message, hint


FATAL = (MemoryError, Stop)
# Made ahead, since there may be no memory to make one with.
_LAST_WORDS = {name: frame(EXCEEDED, wire.encode(name)) for name in ("max_calls", "max_transfer_mb", "memory_mb")}

pending: Stop | None = None  # once set, nothing more leaves the script, whatever swallowed the exception


def stop(kind: str, message: str, hint: str = "") -> NoReturn:
    global pending
    pending = pending or Stop(kind, message, hint)
    raise pending


def refuse(message: str, hint: str = "") -> NoReturn:
    """Not an AttributeError or a TypeError: a script that caught one would carry on to an answer unlike CPython's."""
    stop("runtime", message, hint)


def exceed(limit: str) -> NoReturn:
    channel.send(_LAST_WORDS[limit])
    os._exit(0)


def halt() -> NoReturn:
    """Runs ahead of the script's own handlers, for an exception in `FATAL`."""
    if pending and not isinstance(sys.exception(), MemoryError):
        raise pending
    exceed("memory_mb")
