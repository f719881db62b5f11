"""Turns the entries of journal formats 1 and 2 into today's. Nothing else knows those formats.

Their tags are in lower case. Format 1 lacks the trailing fields that have defaults below. A retry had copies of its
chain's writes, and calls had no slots. A run that was begun in an older format goes on in today's.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from codetools.results.reply import written
from codetools.runs import entries
from codetools.runs.effects import digest, name_of
from codetools.runs.entries import Entry, Reach, Requested, Settled
from codetools.runs.machine import NOT_REACHED
from codetools.runs.record import CallRecord, Record
from codetools_sandbox import wire

SESSION = "lost"  # the key of a session that lived in one worker

_DRAWS = re.compile(r"\b(uuid4|random|time|now|today|utcnow)\b")
_RENAMED: dict[str, type[Entry]] = {"ticks": entries.Ticked, "wake": entries.Woken, "paused": entries.Paused}


class Upgrader:
    """Reads one run's older entries in order. The caller applies what it yields to the record, one at a time."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._taken: Counter[str] = Counter()  # how many slots of each name are in use
        self._refused_for: str | None = None

    def upgrade(self, stored: Any) -> Iterator[Entry]:
        """Yield today's entries for a stored one. Raises `ValueError` or `TypeError` for what is not an entry."""
        record = self._record
        match stored:
            case "start", *fields:
                yield from self._opened(*fields)
            case "call", *fields:
                yield self._requested(*fields)
            case "asked" | "decided", int(number), *_ if record.calls[number].started is not None:
                pass  # format 1 judged a read again after its host had died
            case "asked", int(number):
                yield entries.Asked(number)
            case "decided", *fields:
                yield self._decided(*fields)
            case "started", int(number), seconds:
                yield self._started(record.calls[number], seconds)
            case "settled", *fields:
                yield self._settled(*fields)
            case "retried", str(run_id) if record.state.value != "finished":
                self._refused_for = run_id  # a retry that never joined its chain leads back to it
            case "retried", str(run_id):
                yield entries.Retried(run_id)
            case "finished", stdout, value, error, notes:
                yield entries.Finished(stdout, value, error, tuple(notes), self._unmatched())
                yield from [entries.Retried(self._refused_for)] if self._refused_for else []
            case str(tag), *fields if tag in _RENAMED:
                yield _RENAMED[tag](*fields)
            case _:
                raise ValueError("an entry of no known kind")

    def _opened(
        self,
        version: int,
        code: str,
        seed: int,
        in_session: bool,
        inherited: list[tuple[Any, ...]],
        owner: str | None = None,
        filters: Any = (),
        direct: bool = False,
        inputs: bytes | None = None,
        packages: tuple[str, ...] = (),
    ) -> Iterator[Entry]:
        session = SESSION if in_session else None
        chain = self._record.run_id
        yield entries.Opened(version, code, seed, 0.0, chain, owner, filters, direct, inputs, packages, (), session)
        if _DRAWS.search(code):
            yield entries.Drew()
        self._record.carried.extend(self._carried(*each) for each in inherited)
        self._taken.clear()  # the run's own calls match these in order

    def _carried(
        self,
        call_id: str,
        tool: str,
        request: bytes,
        shown: bytes | None,
        completed: bool,
        payload: bytes | None,
        error: entries.CallError | None,
        identities: tuple[bytes, ...] = (),
        edited: bool = False,
    ) -> CallRecord:
        call = CallRecord(call_id, -1, self._requested(tool, request, shown, "", False, identities))
        call.apply(entries.Started(-1, 0.0))
        status: Any = "error" if error else "ok"
        outcome = Settled(-1, status, "done", payload, error) if completed else Settled(-1, "unknown", "unknown")
        call.apply(outcome._replace(shown=shown if edited else None))
        return call

    def _requested(
        self,
        tool: str,
        request: bytes,
        shown: bytes | None,
        fingerprint: str,
        read_only: bool,
        identities: tuple[bytes, ...] = (),
    ) -> Requested:
        _, positional, keywords = wire.decode(request)
        validated = wire.decode(shown) if shown else keywords
        sent = dict(zip(validated, positional, strict=False)) | keywords  # validated ones are in the tool's order
        forms = [wire.decode(each) for each in identities] or [validated]
        names = tuple(dict.fromkeys(name_of(tool, each) for each in (*reversed(forms), sent)))
        slot = self._next_slot(names[0])
        key = digest(f"{self._record.run_id} {slot}")
        return Requested(tool, request, shown, fingerprint, "read" if read_only else "write", names, None, (slot,), key)

    def _next_slot(self, name: str) -> entries.Slot:
        self._taken[name] += 1
        return name, self._taken[name] - 1

    def _decided(
        self, number: int, approved: bool, by: Any = None, reason: Any = None, at: Any = None, edit: Any = None
    ) -> entries.Decided:
        if not edit:
            return entries.Decided(number, approved, by, reason, at)
        sent, shown, identities = edit
        tool = self._record.calls[number].tool
        names = tuple(name_of(tool, wire.decode(each)) for each in identities or [shown])
        return entries.Decided(number, approved, by, reason, at, sent, shown, names)

    def _started(self, call: CallRecord, seconds: float) -> entries.Started:
        names = call.decided.names if call.decided else ()
        is_other = names and call.slots[0][0] not in names
        return entries.Started(call.number, seconds, None, self._next_slot(names[0]) if is_other else None)

    def _settled(self, *fields: Any) -> Settled:
        outcome = settled(*fields)
        number, reused = fields[0], fields[5]
        name, place = self._record.calls[number].slots[0]
        if outcome.reach not in ("done", "unknown") and self._taken[name] == place + 1:
            self._taken[name] = place
        if reused is None:
            return outcome
        source = self._record.carried[reused]
        return outcome._replace(source=source.id, shown=source.shown if source.edited else None)

    def _unmatched(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        used = {call.source for call in self._record.calls}
        left = [call for call in self._record.carried if call.id not in used]
        done = tuple(written(call.public()) for call in left if call.reach == "done")
        return done, tuple(written(call.public()) for call in left if call.reach != "done")


def settled(
    number: int,
    status: Any,
    payload: bytes | None,
    error: entries.CallError | None,
    completed: bool,
    _reused: int | None,
    metadata: bytes | None,
    seconds: float,
) -> Settled:
    """Return today's form of an older outcome. Temporal's histories hold these outside the journal too."""
    reach = _reach(status, error[0] if error else "", completed, seconds)
    return Settled(number, status, reach, payload, error, metadata, seconds)


def _reach(status: str, message: str, completed: bool, seconds: float) -> Reach:
    if completed:
        return "done"
    if status == "unknown":
        return "unknown"
    if seconds:
        return "failed"
    if message.startswith("Its approval was left to an SDK"):
        return "deferred"
    return "skipped" if status == "denied" or message == NOT_REACHED else "unmade"
