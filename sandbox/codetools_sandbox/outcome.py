"""What a worker reports: its protections, the calls that a script contains, and why a script failed."""

from typing import Any, NamedTuple

PROTECTIONS = frozenset({"process", "rlimits", "no_new_privs", "seccomp", "landlock"})

Span = tuple[int, int, int, int]  # line, column, end line, end column; columns count UTF-8 bytes, as in `ast`


class Problem(NamedTuple):
    message: str
    hint: str = ""
    span: Span | None = None
    undefined: str = ""  # a name that the script never defines, which the host may know as a tool


class Failure(NamedTuple):
    kind: str
    problems: tuple[Problem, ...]
    trace: tuple[tuple[int, str], ...] = ()  # the script's own frames, outermost first: line and function
    call: int = -1  # the call whose error went uncaught
    may_be_shape_error: bool = False  # the error is of a sort that a wrong guess at a result's shape causes

    @classmethod
    def of(cls, kind: str, message: str, hint: str = "", span: Span | None = None) -> "Failure":
        return cls(kind, (Problem(message, hint, span),))


def place_of(span: Span) -> str:
    """Write a span as one string, the cheapest form to send: few of a script's many spans are ever read."""
    return "%d %d %d %d" % span  # noqa: UP031


def span_at(place: str) -> Span | None:
    numbers = place[:50].split()
    if len(numbers) != 4 or not all(each.isdecimal() for each in numbers):
        return None
    return int(numbers[0]), int(numbers[1]), int(numbers[2]), int(numbers[3])


UNKNOWN = ...  # in the place of a value that the source does not show


class Argument(NamedTuple):
    """One argument of a tool call in the source. It has a value only where the source shows one."""

    name: str  # empty for a positional value
    place: str
    value: Any = UNKNOWN


class Site(NamedTuple):
    """A tool call as the source shows it, which the host checks against the tool's schema."""

    path: tuple[str, ...]
    place: str
    spread: int  # whether it has * or ** arguments
    sure: int  # whether it is outside any branch
    arguments: tuple[Any, ...]
    keys: tuple[Any, ...] | None = None  # the entries of a dict display that is the only positional value
    fields: tuple[tuple[tuple[str | None, ...], str], ...] = ()  # paths read from the result; None is "an item"
