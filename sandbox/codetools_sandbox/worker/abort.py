"""Aborts a script in a way that it cannot catch, for a guard's refusal or a limit."""

import os
import sys
from typing import NoReturn

from codetools_sandbox import wire
from codetools_sandbox.frames import EXCEEDED, WORKERS_LIMITS, frame
from codetools_sandbox.worker import channel


class Abort(BaseException):
    """Unwinds the script. Compiled code raises it again ahead of the script's own handlers."""

    def __init__(self, kind: str, message: str, hint: str) -> None:
        super().__init__(message)
        self.kind, self.message, self.hint = kind, message, hint


FATAL = (MemoryError, Abort)
# Made ahead, since there may be no memory to make one with.
_EXCEEDED_FRAMES = {name: frame(EXCEEDED, wire.encode(name)) for name in WORKERS_LIMITS}

pending: Abort | None = None  # once set, nothing more leaves the script, whatever swallowed the exception


def fail(kind: str, message: str, hint: str = "") -> NoReturn:
    """Abort the script with a failure of this kind. The first abort is the one that is reported."""
    global pending
    pending = pending or Abort(kind, message, hint)
    raise pending


def refuse(message: str, hint: str = "") -> NoReturn:
    """Abort the script for a guard. With an error that it could catch, it might reach an answer unlike CPython's."""
    fail("runtime", message, hint)


def exceed(limit: str) -> NoReturn:
    """Tell the host which limit was reached, and exit."""
    channel.send(_EXCEEDED_FRAMES[limit])
    os._exit(0)


def reraise() -> NoReturn:
    """Go on aborting, for an exception in `FATAL`. Compiled code calls this ahead of the script's own handlers."""
    if pending and not isinstance(sys.exception(), MemoryError):
        raise pending
    exceed("memory_mb")
