"""How a rejected value is put into words: every problem with its path, and never a huge value."""

import reprlib
from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any, NamedTuple

Path = tuple[Any, ...]

_MOST_PROBLEMS = 20
MOST_SOUGHT = 200  # the search for problems stops here


class Violation(NamedTuple):
    path: Path
    reason: str
    known: Collection[str] = ()  # the names to suggest from, which is done only for a problem that is shown

    def __str__(self) -> str:
        where = "".join(
            f".{shorten(step, 60)}" if isinstance(step, str) else f"[{brief(step)}]" for step in self.path
        ).removeprefix(".")
        reason = shorten(self.reason + self._suggestion(), 400)
        return f"{where}: {reason}" if where else reason

    def _suggestion(self) -> str:
        if not self.known:
            return ""
        from codetools.text.spelling import lookalike, nearest

        name = str(self.path[-1])
        close = next(iter(nearest(name, self.known, 1)), None) or lookalike(name, self.known, 0.6)
        return f" (did you mean {close!r}?)" if close else f" (known: {', '.join(self.known)})"


class Invalid(Exception):
    """A value does not fit its schema."""

    def __init__(self, problems: Iterable[Violation]) -> None:
        self.problems = list(dict.fromkeys(islice(problems, MOST_SOUGHT)))

    def __str__(self) -> str:
        shown = [str(problem) for problem in self.problems[:_MOST_PROBLEMS]]
        if more := len(self.problems) - len(shown):
            shown.append(f"and {more} more" if len(self.problems) < MOST_SOUGHT else "and many more")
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
    return Violation(path, "unexpected", tuple(known))
