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
    stumbled: bool = False  # the error is of a sort that a wrong guess at a result's shape causes

    @classmethod
    def of(cls, kind: str, message: str, hint: str = "", span: Span | None = None) -> "Failure":
        return cls(kind, (Problem(message, hint, span),))


class Argument(NamedTuple):
    name: str | None  # None for a positional value
    span: Span
    literal: tuple[Any, ...]  # holds the value, if the source shows it


class Site(NamedTuple):
    """A tool call as the source shows it, which the host checks against the tool's schema."""

    path: tuple[str, ...]
    span: Span
    arguments: tuple[Argument, ...]
    spread: bool  # it has * or ** arguments
    sure: bool  # it does not sit in a branch
    keys: tuple[Argument, ...] | None  # the entries of a dict display that is the only positional value
    fields: tuple[tuple[tuple[str | None, ...], Span], ...]  # paths read from the result; None is "an item"
