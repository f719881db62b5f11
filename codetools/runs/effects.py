"""What earlier runs have done: the table of a chain's calls, and the ledger of a session or an agent run.

A chain is a run with its retries. Nothing here waits, or touches a store.
"""

import hashlib
import re
import threading
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from codetools.results.reply import LISTED, written
from codetools.runs.entries import Slot
from codetools.runs.reads import ReadOrder, Reads
from codetools.runs.record import CallRecord, Record
from codetools.runs.states import RunState
from codetools.schemas.canonical import canonical

GUARD_SECONDS = 3600  # how long a failed run's writes stop a script that does not name it

_POSITION = attrgetter("position")
_DEFINED = re.compile(r"\b(?:def|class) +(\w+)")
_WORD = re.compile(r"\w+")


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def name_of(tool: str, arguments: Any) -> str:
    """Return the digest that calls to this tool share if their arguments are equal, however they are spelled."""
    return digest(f"{tool}\0{canonical(arguments)}")


class Made(NamedTuple):
    """A write that an earlier run made, or may have made, with its position among all of the chain's."""

    call: CallRecord
    position: int
    run_id: str
    run_drew: bool


class Chain:
    """The calls of a chain's finished runs, by their slots.

    Attributes:
        writes: The last write in each slot that is done or unknown.
        keys: The key that each slot's write was last sent with, even if it failed.
        names: The name under which each known form of some arguments has its slots.
        doubts: The slots whose write is unknown, by name.
        runs: When each run began, by its id. An idempotency key gives the same id again once its run is deleted.
        denied: The names of the calls that a person has denied.
        guarded: The names of the writes of failed runs that one of these was stopped for and could not join, by run.
        exposed: Why a run of the chain was exposed, if one was.
        vaults: The keys under which its runs have stored sealed text, but for a session's, which stays in the session.
        size: The bytes of results that this holds.
    """

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.writes: dict[Slot, CallRecord] = {}
        self.keys: dict[Slot, str] = {}
        self.names: dict[str, str] = {}
        self.doubts: defaultdict[str, set[Slot]] = defaultdict(set)
        self.runs: dict[str, float] = {}
        self.denied: set[str] = set()
        self.guarded: dict[str, tuple[str, ...]] = {}
        self.exposed: str | None = None
        self.vaults: set[str] = set()
        self.size = 0
        self.reads = Reads()
        self.read_order = ReadOrder()
        self._by_tool: defaultdict[str, list[Made]] = defaultdict(list)
        self._by_reach: dict[str, list[CallRecord]] = {"done": [], "unknown": []}
        self._unnamed: set[str] = set()  # the tools that a script wrote with, although its source did not call them
        self._functions: dict[str, tuple[str, ...]] = {}  # left in a session, with the tools that their script calls
        self._count = 0
        for record in records:
            self.extend(record)

    def extend(self, record: Record) -> None:
        """Add the calls of the chain's next run."""
        self.runs[record.run_id] = record.opened.at
        self.denied |= record.denied
        if record.finished.stopped_for:
            self.guarded.update([record.finished.stopped_for])
        if record.opened.seals and not record.opened.session:
            self.vaults.add(record.opened.chain)
        self.exposed = self.exposed or record.exposed
        if record.opened.lines:
            self.read_order.add(record)
        named = record.checked.tools if record.checked else ()
        if record.opened.session:
            self._functions |= dict.fromkeys(_DEFINED.findall(record.opened.code), tuple(self.tools_of(record)))
        self.reads.add(record, digest(record.opened.code), self._count + 1)
        for call in (*record.carried, *record.calls):
            self._count += 1
            if not call.slots or call.source:
                continue
            self.size += len(call.payload or b"")
            for name in call.requested.names:
                self.names.setdefault(name, call.slots[0][0])
            for name in call.decided.names if call.decided else ():
                self.names.setdefault(name, call.slots[-1][0])
            if call.is_write:
                self._add_write(Made(call, self._count, record.run_id, record.has_drawn), is_named=call.tool in named)

    def _add_write(self, made: Made, *, is_named: bool) -> None:
        call = made.call
        if call.reach not in self._by_reach:
            self.keys.setdefault(call.slots[0], call.requested.key)
            return
        self._by_tool[call.tool].append(made)
        self._by_reach[call.reach].append(call)
        if not is_named:
            self._unnamed.add(call.tool)
        for slot in call.slots:
            self.writes[slot] = call
            self.keys[slot] = call.requested.key
            self.doubts[slot[0]].discard(slot)
            if call.reach == "unknown":
                self.doubts[slot[0]].add(slot)

    def tools_of(self, record: Record) -> set[str]:
        """Return the tools that a script's source calls, or may call through a function of an earlier attempt."""
        tools = set(record.checked.tools if record.checked else ())
        if self._functions:
            code = record.opened.code
            for name in set(_WORD.findall(code)).difference(_DEFINED.findall(code)):
                tools.update(self._functions.get(name, ()))
        return tools

    def read_for(
        self, call: CallRecord, script: str, tools: Iterable[str], is_ahead: Callable[[CallRecord], bool]
    ) -> CallRecord | None:
        """Return the recorded read that led to the next write which `is_ahead`, among the writes of these tools.

        A tool that an earlier script reached without naming it always counts, since a retry's source need not name it.
        A script that is sent again gets the read that led to its own writes, so that it comes to them.
        """
        if not (reads := self.reads.like(call)):
            return None
        upcoming: list[int] = []
        for tool in self._unnamed.union(tools):
            writes = self.writes_to(tool)
            later = (writes[at] for at in range(bisect_right(writes, reads[0].position, key=_POSITION), len(writes)))
            upcoming += islice((each.position for each in later if is_ahead(each.call)), 1)
        if not upcoming:
            return None
        resent = (read for read in reversed(reads) if read.script == script)
        own = (read for read in resent if read.led_to and is_ahead(read.led_to))
        return next(own, reads[bisect_left(reads, min(upcoming), key=_POSITION) - 1]).origin.call

    def writes_to(self, tool: str) -> Sequence[Made]:
        """Return a tool's done and unknown writes, oldest first."""
        return self._by_tool.get(tool, ())

    def unmatched(self, reach: str, is_matched: Callable[[CallRecord], bool]) -> tuple[str, ...]:
        """Write a line for each of the latest writes with this reach that a retry has not come to."""
        standing = (call for call in reversed(self._by_reach[reach]) if self.writes[call.slots[0]] is call)
        calls = list(islice((call for call in standing if not is_matched(call)), LISTED + 1))
        lines = [written(call.public()) for call in calls[:LISTED]]
        if len(calls) > LISTED:
            lines.append("(and earlier ones)")
        return tuple(reversed(lines))


class Quota:
    """Counts calls against each tool's `max_runs`. A call is counted before it is made, so the cap is exact.

    Attributes:
        extent: What the counts are for: a script, a session or an agent run.
    """

    def __init__(self, extent: str, counted: dict[str, tuple[str, str]] | None = None) -> None:
        self.extent = extent
        self._lock = threading.Lock()
        self._counted = dict(counted or {})  # by the call's id, so that a resumed run counts none twice
        self._counts = Counter(self._counted.values())

    def counted(self) -> dict[str, tuple[str, str]]:
        return self._counted.copy()

    def count(self, call_id: str, under: tuple[str, str], cap: int | None = None) -> bool:
        """Count a call in the place of any earlier count of it, and say whether the cap allows that."""
        with self._lock:
            before = self._counted.get(call_id)
            if before == under:
                return True
            if cap is not None and self._counts[under] >= cap:
                return False
            if before:
                self._counts[before] -= 1
            self._counts[under] += 1
            self._counted[call_id] = under
            return True

    def refund(self, call_id: str) -> None:
        """Give back the place of a call that was not made after all."""
        if call_id in self._counted:
            with self._lock:
                self._counts[self._counted.pop(call_id)] -= 1


class Failed(NamedTuple):
    """A chain that has failed.

    Attributes:
        acted: When it last made a call.
        names: Those of its writes.
        earlier: Those of failed runs in earlier attempts at its tool's call. They stop only scripts from outside it.
        numbering: Its `Record.numbering`.
    """

    acted: float
    names: set[str]
    earlier: set[str]
    numbering: str


@dataclass
class Ledger:
    """What spans the scripts of a session or an agent run.

    Attributes:
        failed: The chains that have failed, by their newest runs.
        unfinished: The runs that had not ended when they were last seen, and may end elsewhere.
    """

    quota: Quota
    failed: dict[str, Failed] = field(default_factory=dict)
    unfinished: set[str] = field(default_factory=set)

    def add(self, record: Record) -> None:
        """Take in a run as it stands. It does no harm to add one twice."""
        for call in record.calls:
            if call.counts_as is None or call.source:
                continue
            if call.settled and call.started is None:
                self.quota.refund(call.id)
            else:
                self.quota.count(call.id, (call.tool, call.counts_as))
        if record.state is not RunState.FINISHED:
            self.unfinished.add(record.run_id)
            return
        self.unfinished.discard(record.run_id)
        if record.opened.direct:
            return
        run_ids = (*record.parents, record.run_id)
        continued = {run_id: failed for run_id in run_ids if (failed := self.failed.pop(run_id, None))}
        if not record.finished.error:
            return
        earlier = {name for failed in continued.values() for name in failed.earlier}
        for run_id in continued.keys() & record.earlier_attempts:
            earlier |= continued.pop(run_id).names
        chains = [failed.names for failed in continued.values()]
        names = chains.pop() if chains else set()
        names.update(*chains)
        for call in record.calls:
            if call.may_have_written:
                names.update(call.requested.names, call.decided.names if call.decided else ())
                names.update([drawn_name(call.tool)] * record.has_drawn)
        if names or earlier:
            acted = max([record.opened.at, *(call.at for call in record.calls if call.at)])
            self.failed[record.run_id] = Failed(acted, names, earlier, record.numbering)

    def guarded(self, now: float, numbering: str = "") -> dict[str, set[str]]:
        """Return the names of the writes that a new script must not repeat unawares, by the run to retry."""
        for run_id, failed in list(self.failed.items()):
            if now > failed.acted + GUARD_SECONDS:
                self.failed.pop(run_id, None)
        return {
            run_id: failed.names | failed.earlier if failed.earlier and failed.numbering != numbering else failed.names
            for run_id, failed in list(self.failed.items())
        }

    def joinable(self, record: Record) -> set[str]:
        """Return the failed runs that number their calls as this one does, so that one retry can continue both."""
        return {run_id for run_id, failed in list(self.failed.items()) if failed.numbering == record.numbering}


def drawn_name(tool: str) -> str:
    """Return the name that stands for any write to this tool by a run that has drawn."""
    return f"drawn {tool}"
