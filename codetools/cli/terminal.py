"""What commands write: answers on standard output; complaints and the progress line on standard error."""

import json
import os
import sys
import threading
from time import monotonic
from typing import Any, Self, TextIO

from codetools.results.display import printable

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


class UsageError(Exception):
    """The user's mistake. The message names the remedy, and the exit status is 2."""


def _is_capable(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


class Output:
    """A stream that gets colour, and is kept safe from control characters, if it is a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.is_terminal = stream.isatty()
        self._coloured = _is_capable(stream) and not os.environ.get("NO_COLOR")

    def say(self, text: str = "", style: str | None = None, *, end: str = "\n") -> None:
        text = printable(text) if self.is_terminal else text
        self.stream.write(f"\x1b[{_STYLES[style]}m{text}\x1b[0m{end}" if style and self._coloured else text + end)
        self.stream.flush()

    def json(self, value: Any) -> None:
        self.say(json.dumps(value, indent=2))


def claim_stdout() -> Output:
    """Standard output, for the command alone. What tools or their child processes print goes to standard error."""
    sys.stdout.flush()
    encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"  # a pipe gets the same bytes in any locale
    stream = os.fdopen(os.dup(1), "w", encoding=encoding, errors="backslashreplace")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return Output(stream)


def remark(text: str = "", style: str | None = None, *, end: str = "\n") -> None:
    """Say something on standard error."""
    Output(sys.stderr).say(text, style, end=end)


def complain(message: str) -> None:
    remark(f"codetools: {message}", "red")


class Progress:
    """A line on a terminal that appears if the block takes a while, and is gone after it. `label` may be changed."""

    def __init__(self, label: str) -> None:
        self.label = label
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._draw, name="codetools-progress", daemon=True)

    def __enter__(self) -> Self:
        if _is_capable(sys.stderr):
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._thread.is_alive():
            self._thread.join()

    def _draw(self) -> None:
        began = monotonic()
        if self._done.wait(0.5):
            return
        while not self._done.is_set():
            width = (os.get_terminal_size(2).columns or 80) - 1
            line = f"{monotonic() - began:.0f} s  {printable(self.label)}"
            print(f"\r\x1b[K{line[:width]}\r", end="", file=sys.stderr, flush=True)
            self._done.wait(0.2)
        print("\x1b[K", end="", file=sys.stderr, flush=True)
