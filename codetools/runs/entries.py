"""The entries of a run's journal, in format 3.

A stored entry is a tuple in the sandbox's `wire` format: the name of its class, then its fields in order. Calls are
numbered from 0. `older_formats` reads what earlier releases wrote.
"""

from typing import Any, Literal, NamedTuple, get_args

from codetools.errors import ToolErrorKind
from codetools.results.call import CallStatus
from codetools.results.result import ErrorKind
from codetools.tools.catalog import Filter

VERSION = 3

# The `trace` of a session's run from which the memory store may have dropped what a replay needs.
NO_REPLAY = b"dropped"

CallError = tuple[str, ToolErrorKind]
RunError = tuple[ErrorKind, str, int | None, str]  # the fields of `Error`

# A call's place among identical calls: the digest that they share, and its number among them.
Slot = tuple[str, int]

# "hinted" is a tool that only its MCP server calls a read. "idempotent" is a write that can safely be sent again.
Kind = Literal["read", "hinted", "write", "idempotent"]

# Beside its tool's own rule, a call may need approval "always", or since its run is "exposed" and it is not safe.
Guard = Literal["exposed", "always"]

Reach = Literal[
    "unmade",  # it was invalid, over a limit, or cancelled in time
    "skipped",  # it was denied, refused by a rule, or left by its script; the model is told even if the script succeeds
    "deferred",  # its approval was left to an SDK
    "failed",  # the tool raised an error that leaves no doubt
    "unknown",  # the tool may have had its effect
    "done",  # the tool ran to its end, even if its result was then refused
]


class Opened(NamedTuple):
    """A run begins.

    Attributes:
        chain: What the keys of the run's writes are made from. A retry has that of the run before it.
        direct: The run is one call from outside any script, and its `code` is only for people to read.
        inputs: A payload of the script's variables.
        again: The tools whose earlier results and doubts this run sets aside.
        session: The key of the run's session.
        has_data: The run's scope had `data` of its own, without which the run must not go on.
        is_keyed: The run's id comes from a key that may be sent again at any time.
        dry_run: Every write needs approval, and none is put to the `approve` function.
        looks_ahead: A copy goes on past each pause.
        seals: Untrusted text stays in the host.
        attempt: If a tool has started the run, what it shares with the others of that attempt at the tool's call.
        lines: With `attempt`, the ids of the runs that the tool started and that this one is, or is a retry of.
        adopted_by: The attempt that has sent this retry, or else the last to send one before it.
        files: The files that came with the script.
    """

    version: int
    code: str = ""
    seed: int = 0
    at: float = 0.0
    chain: str = ""
    owner: str | None = None
    filters: tuple[Filter, ...] = ()
    direct: bool = False
    inputs: bytes | None = None
    packages: tuple[str, ...] = ()
    again: tuple[str, ...] = ()
    session: str | None = None
    has_data: bool = False
    is_keyed: bool = False
    dry_run: bool = False
    looks_ahead: bool = False
    seals: bool = False
    files: dict[str, bytes] | None = None
    attempt: str = ""
    lines: tuple[str, ...] = ()
    adopted_by: str = ""


class Continues(NamedTuple):
    """The run goes on from another, whose calls and whose own chain's it must not repeat.

    Attributes:
        lines: Those of the failed run, where a tool's script was stopped for repeating it.
    """

    run_id: str
    lines: tuple[str, ...] = ()


class Entered(NamedTuple):
    """The script is given to its session's worker.

    Attributes:
        afresh: The worker has none of the variables of the session's earlier scripts.
        reseeds: The session has left the last script out.
        inputs: A payload of the session's own variables, where they are new to the worker.
        uploads: The digests of the session's uploads that are new to the worker.
    """

    afresh: bool
    reseeds: bool
    inputs: bytes | None
    inputs_digest: str
    uploads: tuple[str, ...] = ()


class Checked(NamedTuple):
    """The calls in the script's source, which are to these tools, have been checked."""

    tools: tuple[str, ...]
    passed: bool


class Answered(NamedTuple):
    """The script has asked whether a name is `in tools`."""

    answer: bool


class Ticked(NamedTuple):
    """The script has read the clock."""

    readings: list[int]


class Drew(NamedTuple):
    """The script has drawn a random value or the time, which a retry would draw otherwise."""


class Exposed(NamedTuple):
    """Untrusted text may have reached the run's script or its model."""

    why: str


class Requested(NamedTuple):
    """A call is asked for.

    Attributes:
        request: Its path, positional values and keywords, as they were sent.
        shown: The validated arguments, unless they equal those keywords.
        names: Digests of the tool with each form of its arguments. Two calls that share one are identical.
        counts_as: What `max_runs` counts it under, beside its tool.
        slots: Its place among identical calls, and any other that the same write has in the chain.
        key: What the tool gets as `CallContext.key`.
        why: What untrusted text has to do with the call's `guard`, for its approver.
        exposes: The call's outcome is untrusted text that is not sealed.
        sealed: The parameters that were sent with handles. `masked` has them all so, and `real` as they are unsealed.
        sight: A digest of the tool and its exact arguments, and how many such calls came before. It ties a foreseen
            call to the real one.
    """

    tool: str
    request: bytes
    shown: bytes | None = None
    fingerprint: str = ""
    kind: Kind = "write"
    names: tuple[str, ...] = ()
    counts_as: str | None = None
    slots: tuple[Slot, ...] = ()
    key: str = ""
    guard: Guard | None = None
    why: str | None = None
    exposes: bool = False
    sealed: tuple[str, ...] = ()
    masked: bytes | None = None
    real: bytes | None = None
    sight: tuple[str, int] | None = None


class Cancelled(NamedTuple):
    """The script has stopped waiting for a call, and has not seen its outcome."""

    call: int


class Asked(NamedTuple):
    """A call is put to a person, who answers through `resume`."""

    call: int


class Decided(NamedTuple):
    """A person has answered. The first foreseen call has the number -1, and so on down.

    Attributes:
        sent: The arguments that they gave in the place of the call's. The next three are for those, as in `Requested`.
        answer: A digest of what they said, by which the same answer is known if it comes again.
        more: How many later calls of the tool they approve too, if those are `within` these schemas.
        under: The index of the standing approval that has decided the call.
    """

    call: int
    approved: bool
    by: str | None = None
    reason: str | None = None
    at: float | None = None
    sent: bytes | None = None
    shown: bytes | None = None
    names: tuple[str, ...] = ()
    counts_as: str | None = None
    answer: str | None = None
    more: int = 0
    within: dict[str, Any] | None = None
    under: int | None = None


class Granted(NamedTuple):
    """A standing approval: so many `more` calls of a tool, `within` these schemas. A retry is handed what is left.

    Attributes:
        after: The number of the call that it was given with. It covers only later ones.
        knows_exposure: Its approver was told that the run is exposed.
    """

    tool: str
    more: int
    within: dict[str, Any] | None
    by: str | None
    knows_exposure: bool
    after: int = -1


class Foreseen(NamedTuple):
    """A copy of the run that looked ahead has asked for a call that needs approval. `fields` are its `Requested`."""

    fields: tuple[Any, ...]


class LookedAhead(NamedTuple):
    """The run is expected to ask for these foreseen calls, by their indices. `stopped` says why not for more."""

    expected: tuple[int, ...]
    stopped: str | None


class Started(NamedTuple):
    """A call is about to be made, so many seconds into the run. An edited write takes a `slot` for its new value."""

    call: int
    seconds: float
    at: float | None = None
    slot: Slot | None = None


class Settled(NamedTuple):
    """A call has its outcome.

    Attributes:
        source: The id of the call whose outcome this is, if this one was not made. The payload is stored only there.
        shown: That call's arguments, if a person edited them.
    """

    call: int
    status: CallStatus
    reach: Reach
    payload: bytes | None = None
    error: CallError | None = None
    metadata: bytes | None = None
    seconds: float = 0.0
    source: str | None = None
    shown: bytes | None = None


class Woken(NamedTuple):
    """The script, which had asked for so many calls by then, is given the outcomes of these."""

    requested: int
    delivered: list[int]


class Paused(NamedTuple):
    """Nothing can move until a person decides. The output is so many characters of the last pause's, then `stdout`."""

    stdout: str = ""
    kept: int = 0


class Finished(NamedTuple):
    """The run is over.

    Attributes:
        unmatched: Lines for the writes of earlier runs that this one did not come to: the done, and the unknown.
        trace: A digest of the value and the output, if the script's variables are now its session's.
        files: The names and bytes of the script's charts, and of the files that it wrote.
        stopped_for: A failed run that this one was stopped for and could not join, with the names of its writes.
    """

    stdout: str = ""
    value: bytes | None = None
    error: RunError | None = None
    notes: tuple[str, ...] = ()
    unmatched: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    trace: bytes | None = None
    files: tuple[tuple[str, bytes], ...] = ()
    stopped_for: tuple[str, tuple[str, ...]] | None = None


class Retried(NamedTuple):
    """The chain goes on at another run, so that one is what a retry of this one must continue."""

    run_id: str


CallEntry = Cancelled | Asked | Decided | Started | Settled
RunEntry = Opened | Continues | Entered | Checked | Answered | Ticked | Drew | Woken | Paused | Finished | Retried
Entry = RunEntry | Exposed | Granted | Foreseen | LookedAhead | Requested | CallEntry

CLASSES: dict[str, type[Entry]] = {kind.__name__: kind for kind in get_args(Entry)}


def as_tuple(entry: Entry) -> tuple[Any, ...]:
    """Return the entry in its stored form."""
    return type(entry).__name__, *entry


def crashed(why: str, stdout: str = "") -> Finished:
    """Return the entry that ends a run for a reason outside its script."""
    return Finished(stdout, None, ("crash", why, None, why))
