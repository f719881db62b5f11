"""The entries of a run's journal.

A stored entry is a tuple in the sandbox's `wire` format: the entry's tag, then its fields in order. Calls are numbered
from 0. This is format 2. Format 1 lacks `Retried` and every field that has a default, so it is read by the same code.
"""

from typing import Any, NamedTuple

from codetools.errors import ToolErrorKind
from codetools.results.call import CallStatus
from codetools.results.result import ErrorKind
from codetools.tools.catalog import Filter

VERSION = 2

CallError = tuple[str, ToolErrorKind]


class Effect(NamedTuple):
    """A write that an earlier run completed, or started and lost track of. Its fields are as in `CallRecord`."""

    id: str
    tool: str
    request: bytes
    shown: bytes | None
    completed: bool
    payload: bytes | None
    error: CallError | None
    identities: tuple[bytes, ...] = ()
    edited: bool = False


class Opened(NamedTuple):
    """A run begins. A direct run is one call from outside any script, and its `code` is only for people to read.

    `inputs` is a payload of the script's variables, and `packages` are those that it can import.
    """

    version: int
    code: str
    seed: int
    in_session: bool
    inherited: list[Effect]
    owner: str | None = None
    filters: tuple[Filter, ...] = ()
    direct: bool = False
    inputs: bytes | None = None
    packages: tuple[str, ...] = ()


class Requested(NamedTuple):
    """A call is asked for.

    `request` is its path, positional values and keywords as they were sent. `shown` is the validated arguments, unless
    they equal those keywords. `identities` are what a retry matches, where that is more than is shown.
    """

    tool: str
    request: bytes
    shown: bytes | None
    fingerprint: str
    read_only: bool
    identities: tuple[bytes, ...] = ()


class Asked(NamedTuple):
    """A call is put to a person, who answers through `resume`."""

    call: int


class Decided(NamedTuple):
    """A person has answered. `edit` holds the arguments that they gave, then `shown` and `identities` for those."""

    call: int
    approved: bool
    by: str | None = None
    reason: str | None = None
    at: float | None = None
    edit: tuple[bytes, bytes, tuple[bytes, ...]] | None = None


class Started(NamedTuple):
    """A call is about to be made, so many seconds into the run. For a write, this is stored first."""

    call: int
    seconds: float


class Settled(NamedTuple):
    """A call has its outcome. `reused` is the index of the inherited effect that gave it. If no time was taken, the
    call was never made."""

    call: int
    status: CallStatus
    payload: bytes | None
    error: CallError | None
    completed: bool
    reused: int | None
    metadata: bytes | None
    seconds: float


class Ticked(NamedTuple):
    """The script has read the clock."""

    readings: list[int]


class Woken(NamedTuple):
    """The script, which had asked for so many calls by then, is given the outcomes of these."""

    requested: int
    delivered: list[int]


class Paused(NamedTuple):
    """Nothing can move until a person decides."""

    stdout: str


class Finished(NamedTuple):
    """The run is over. `error` has the fields of `Error`."""

    stdout: str
    value: bytes | None
    error: tuple[ErrorKind, str, int | None, str] | None
    notes: list[str]


class Retried(NamedTuple):
    """The chain of retries goes on at another run, so that one is what a retry of this one must inherit from."""

    run_id: str


CallEntry = Asked | Decided | Started | Settled
Entry = Opened | Requested | CallEntry | Ticked | Woken | Paused | Finished | Retried

_TAGS: dict[type[Entry], str] = {
    Opened: "start",
    Requested: "call",
    Asked: "asked",
    Decided: "decided",
    Started: "started",
    Settled: "settled",
    Ticked: "ticks",
    Woken: "wake",
    Paused: "paused",
    Finished: "finished",
    Retried: "retried",
}
_CLASSES = {tag: kind for kind, tag in _TAGS.items()}


class NewerFormat(Exception):
    """A journal was written by a later release. The argument is its format's version."""


def as_tuple(entry: Entry) -> tuple[Any, ...]:
    """Give the entry in its stored form."""
    return _TAGS[type(entry)], *entry


def from_tuple(stored: Any) -> Entry:
    """Read an entry's stored form. Raises `NewerFormat`, or `ValueError` or `TypeError` for what is not an entry."""
    match stored:
        case "start", int(version), *_ if version > VERSION:
            raise NewerFormat(version)
        case "start", int(version), str(code), int(seed), bool(in_session), inherited, *rest:
            return Opened(version, code, seed, in_session, [Effect(*each) for each in inherited], *rest)
        case str(tag), *fields if tag in _CLASSES and tag != "start":
            return _CLASSES[tag](*fields)
    raise ValueError("an entry of no known kind")
