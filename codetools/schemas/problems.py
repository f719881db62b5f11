"""How a rejected value is put into words: every problem with its path, and never a huge value."""

import reprlib
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

Path = tuple[Any, ...]

_MOST_PROBLEMS = 20


class Violation(NamedTuple):
    path: Path
    reason: str

    def __str__(self) -> str:
        where = "".join(
            f".{shorten(step, 60)}" if isinstance(step, str) else f"[{brief(step)}]" for step in self.path
        ).removeprefix(".")
        reason = shorten(self.reason, 400)
        return f"{where}: {reason}" if where else reason


class Invalid(Exception):
    """A value does not fit its schema."""

    def __init__(self, problems: Iterable[Violation]) -> None:
        self.problems = list(dict.fromkeys(problems))

    def __str__(self) -> str:
        shown = [str(problem) for problem in self.problems[:_MOST_PROBLEMS]]
        if more := len(self.problems) - len(shown):
            shown.append(f"and {more} more")
        return "; ".join(shown)


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxstring, self.maxother = 2, 50, 50

    def repr_int(self, x: int, level: int) -> str:
        # repr() refuses an int of more than 4,300 digits.
        return super().repr_int(x, level) if x.bit_length() < 1000 else f"<an int of {x.bit_length()} bits>"


def brief(value: Any) -> str:
    return shorten(_Brief().repr(value), 80)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def missing(path: Path) -> Violation:
    return Violation(path, "required, but missing")


def unexpected(path: Path, known: Collection[str]) -> Violation:
    from difflib import get_close_matches

    if close := get_close_matches(str(path[-1])[:100], known, n=1):
        return Violation(path, f"unexpected (did you mean {close[0]!r}?)")
    return Violation(path, f"unexpected (known: {', '.join(known)})" if known else "unexpected")
