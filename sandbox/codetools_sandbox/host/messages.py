"""Checks that a decoded frame has the shape that its kind promises. A worker may have sent anything."""

from typing import Any, NamedTuple

from codetools_sandbox.frames import WORKERS_LIMITS
from codetools_sandbox.outcome import Argument, Failure, Problem, Site, Span
from codetools_sandbox.wire import Malformed

_TEXT = frozenset({str})
_SITE_SHAPES = [(tuple, str, int, int, tuple, *rest) for rest in ((), (tuple, tuple), (type(None), tuple))]
_KINDS = ("syntax", "validation", "runtime", "limit")


class Request(NamedTuple):
    path: tuple[str, ...]
    positional: tuple[Any, ...]
    keywords: dict[str, Any]
    body: bytes  # as it was sent: a copy that no tool can change


class Turn(NamedTuple):
    timeout: float | None  # until the script's next timer
    will_move: bool  # it is asleep or spinning, and not merely waiting under a timeout


class Log(NamedTuple):
    """The script's new clock readings, and whether it has drawn a random value or the time."""

    ticks: list[int]
    has_drawn: bool


class Value(NamedTuple):
    value: Any
    body: bytes


class Sites(NamedTuple):
    calls: list[Site]
    runs: bool  # the script has begun; otherwise the worker's own refusal follows


class Question(NamedTuple):
    """Whether there is a tool or toolkit by this name."""

    path: tuple[str, ...]


class Cancelled(NamedTuple):
    """The script no longer waits for the call with this number, and has not seen its result."""

    number: int


Message = Request | Turn | Log | Value | Sites | Question | Cancelled | Failure


def request(content: Any, body: bytes) -> Request:
    if type(content) is tuple and len(content) == 3:
        parts, positional, keywords = content
        if type(positional) is tuple and type(keywords) is dict and _TEXT.issuperset(map(type, keywords)):
            return Request(path(parts), positional, keywords, body)
    raise Malformed("not a call")


def turn(content: Any) -> Turn:
    match content:
        case float() | None as timeout, bool(will_move) if timeout is None or timeout >= 0:
            return Turn(timeout, will_move)
    raise Malformed("not a turn")


def log(content: Any) -> Log:
    match content:
        case list(ticks), bool(has_drawn):
            if len(ticks) % 3 == 0 and all(type(each) is int and 0 <= each < 2**62 for each in ticks):
                return Log(ticks, has_drawn)
    raise Malformed("not a log")


def cancelled(number: Any) -> Cancelled:
    if type(number) is not int or number < 0:
        raise Malformed("not a call's number")
    return Cancelled(number)


def file(content: Any) -> tuple[str, bytes]:
    match content:
        case str(name), bytes(data):
            return name[-1000:], data
    raise Malformed("not a file")


def limit(name: Any) -> str:
    if name not in WORKERS_LIMITS:
        raise Malformed("not a limit")
    return str(name)


def path(parts: Any) -> tuple[str, ...]:
    if type(parts) is not tuple or not _TEXT.issuperset(map(type, parts)):
        raise Malformed("not a name")
    return parts if len(parts) == 1 and len(parts[0]) < 1000 else tuple(part[:1000] for part in parts[:8])


def failure(content: Any) -> Failure:
    match content:
        case str(kind), tuple(problems), tuple(trace), int(call), bool(may_be_shape_error) if (
            kind in _KINDS and problems
        ):
            return Failure(
                kind, tuple(map(_problem, problems[:50])), tuple(map(_step, trace[:8])), call, may_be_shape_error
            )
    raise Malformed("not a failure")


def sites(content: Any) -> Sites:
    match content:
        case tuple(calls), bool(runs):
            return Sites([_site(each) for each in calls], runs)
    raise Malformed("not a list of calls")


def _site(content: Any) -> Site:
    if type(content) is not tuple or tuple(map(type, content)) not in _SITE_SHAPES:
        raise Malformed("not a call")
    parts, place, spread, sure, arguments, keys, fields = Site(*content)
    keys = keys and tuple(map(_argument, keys))
    return Site(path(parts), place, spread, sure, tuple(map(_argument, arguments)), keys, tuple(map(_field, fields)))


def _argument(content: Any) -> Argument:
    if type(content) is not tuple or not 2 <= len(content) <= 3 or not type(content[0]) is type(content[1]) is str:
        raise Malformed("not an argument")
    return Argument(*content)


def _field(content: Any) -> tuple[tuple[str | None, ...], str]:
    match content:
        case tuple(steps), str(place) if 0 < len(steps) < 12 and all(
            step is None or type(step) is str for step in steps
        ):
            return steps, place
    raise Malformed("not a field")


def _problem(content: Any) -> Problem:
    match content:
        case str(message), str(hint), span, str(undefined):
            return Problem(message[:10_000], hint[:4000], None if span is None else _span(span), undefined[:200])
    raise Malformed("not a problem")


def _step(content: Any) -> tuple[int, str]:
    match content:
        case int(line), str(function) if 0 <= line < 2**31:
            return line, function[:100]
    raise Malformed("not a frame")


def _span(content: Any) -> Span:
    match content:
        case int(a), int(b), int(c), int(d) if min(content) >= 0 and max(content) < 2**31:
            return a, b, c, d
    raise Malformed("not a place")
