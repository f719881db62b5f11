"""The frames on the channel between a host and a worker: a 4-byte length, a 1-byte kind, a body.

The worker speaks first, and the host only ever answers, so a run is a function of its job and those answers:

    worker                                              host
    HELLO   pid, protections in force               ->
                                                    <-  JOB     the script and its limits
                                                                (before it, any empty ones, to wake the worker)
    SITES   the tool calls in the source            ->          (a session waits for a REPLY: may it run?)
    PRINT   UTF-8 text                              ->
    ASK     a question with a fixed answer          ->  REPLY
    CALL    path, positional values, keywords       ->          (numbered from 0 in each script)
    CANCEL  a call's number                         ->          (the script no longer waits for it)
    LOG     clock readings, and whether it has drawn ->
    TURN    nothing can move; its next timer        ->  REPLY   the calls that have settled
            (an empty body means that it has none)              (before it, any slices of long results)
    FILE    a written file or a chart: name, bytes  ->
    VALUE, FAILED, or EXCEEDED and a limit's name   ->
    CRASHED UTF-8 text, for a fault of the sandbox  ->

What the worker sends is in the `wire` format. What the host sends is trusted, and is plain data in `marshal`'s.
"""

from struct import Struct
from typing import NamedTuple

HEADER = Struct("<IB")
HELLO, JOB, SITES, PRINT, ASK, CALL, TURN, REPLY, VALUE, FAILED, EXCEEDED, CRASHED, CANCEL, LOG, FILE = range(1, 16)
MOST_FILES = 1000  # that one script sends
WORKERS_LIMITS = ("max_calls", "max_transfer_mb", "memory_mb", "wall_seconds")  # those that EXCEEDED may name

# What a host asks of its fork server, each time with a socket: to fork a worker on it, to acknowledge the socket and
# then do so, or to write on it the exit code of the worker with this pid.
REQUEST = Struct("<Bi")
FORK, ACKNOWLEDGE_AND_FORK, EXIT_CODE = range(3)


class Job(NamedTuple):
    source: str
    seed: int
    cpu_seconds: float = 10
    memory_mb: float = 512
    max_calls: int = 2000
    transfer_bytes: int = 2**26
    session: bool = False
    recorded: bool = False  # the run may be replayed, so its clock is logged
    ticks: tuple[int, ...] = ()  # the log so far, when this is a replay
    resting_until: float = 0  # the host's, from `spinning`
    reusable: bool = False  # another script may follow, with none of this one's state
    inputs: tuple[bytes, ...] = ()  # payloads, each a dict of variables
    wall_seconds: float = 300
    has_stand_ins: bool = False  # it may get sealed values or placeholders
    reseeds: bool = False  # the session has left a script out, whose random numbers must not come again
    files: dict[str, bytes] | None = None  # the uploads that are new to the worker


def frame(kind: int, body: bytes) -> bytes:
    return HEADER.pack(len(body), kind) + body
