"""What a script prints. It goes to the host at once, so that it survives a kill."""

import builtins
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from codetools_sandbox.frames import PRINT, frame
from codetools_sandbox.worker import abort, channel

_FRAME_BYTES = 60_000
_pieces: list[str] = []
_BUFFER: Any = SimpleNamespace(write=_pieces.append)


class Stream:
    """The script's `sys.stdout` or `sys.stderr`. Both write to its one output, as they would to a terminal."""

    __slots__ = ()
    __module__ = "io"

    def write(self, text: str, /) -> int:
        if not issubclass(type(text), str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        print_(text := str.__str__(text), end="")
        return len(text)

    def writelines(self, lines: Iterable[str], /) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        """Do nothing, since nothing is held back."""

    def isatty(self) -> bool:
        return False


STDOUT, STDERR = Stream(), Stream()


def print_(*values: Any, sep: Any = " ", end: Any = "\n", file: Any = None, flush: Any = False) -> None:
    """Be the script's `print`."""
    if abort.pending:
        raise abort.pending
    try:
        builtins.print(*values, sep=sep, end=end, file=_BUFFER if file is None or type(file) is Stream else file)
    finally:
        data = "".join(_pieces).encode(errors="backslashreplace")
        _pieces.clear()
        for start in range(0, len(data), _FRAME_BYTES):
            channel.send(frame(PRINT, data[start : start + _FRAME_BYTES]))
