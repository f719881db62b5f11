"""What is known of a run and its calls. `Record.apply` builds it from entries, for a live run as for a stored one."""

import copy
import hashlib
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any

from codetools.results.call import Call, Decision
from codetools.results.result import Error, LazyCalls, Result
from codetools.runs import entries, states
from codetools.runs.entries import CallEntry, Decided, Entry, Finished, Opened, Requested, Settled, Slot
from codetools.runs.states import CallState, RunState
from codetools_sandbox import wire

_EDITED = "(changed by a person)"
_NOT_MADE = ("unmade", "skipped", "deferred")


class CallRecord:
    """One call of a run. A call that is only foreseen has a number below zero.

    Attributes:
        shown: The arguments that the tool receives, unless they are the request's keywords.
        started: Seconds from the start of the run, or None for a call that has not been made.
        payload: The result, for as long as it is kept in memory.
    """

    __slots__ = (
        *("asked", "at", "decided", "edited", "id", "is_cancelled", "is_write", "number", "owner", "payload"),
        *("requested", "settled", "shown", "slots", "started", "state", "tool"),
    )

    def __init__(self, call_id: str, number: int, requested: Requested, owner: str | None = None) -> None:
        self.owner = owner
        self.id = call_id
        self.number = number
        self.requested = requested
        self.tool = requested.tool
        self.is_write = requested.kind in ("write", "idempotent")
        self.shown = requested.shown
        self.slots: tuple[Slot, ...] = requested.slots
        self.state = CallState.REQUESTED
        self.asked = self.edited = self.is_cancelled = False
        self.decided: Decided | None = None
        self.started: float | None = None
        self.at: float | None = None
        self.settled: Settled | None = None
        self.payload: bytes | None = None

    def apply(self, entry: CallEntry) -> None:
        """Move the call on by one entry. Raises `IllegalTransition`, and then changes nothing."""
        state = states.CALL[self.state].get(type(entry))
        if state is None:
            raise states.IllegalTransition(self.state, entry)
        self.state = state
        if type(entry) is entries.Started:
            self.started = entry.seconds
            self.at = entry.at
            if entry.slot:
                self.slots += (entry.slot,)
        elif type(entry) is Settled:
            self.settled = entry
            self.payload = entry.payload
            self._edit(entry.shown)
            if entry.reach in _NOT_MADE:
                self.started = None
        elif type(entry) is Decided:
            self.decided = entry
            self.at = entry.at
            self._edit(entry.shown)
        elif type(entry) is entries.Asked:
            self.asked = True
        else:
            self.is_cancelled = True

    def _edit(self, shown: bytes | None) -> None:
        if shown:
            self.shown = shown
            self.edited = True

    def drop_payload(self) -> None:
        """Free the memory of the call's result."""
        if self.settled:
            self.settled = self.settled._replace(payload=None)
            self.payload = None

    def borrow(self, payload: bytes | None) -> None:
        """Take the result of the call that is this one's `source`."""
        self.payload = payload

    @property
    def error(self) -> entries.CallError | None:
        return self.settled.error if self.settled else None

    @property
    def source(self) -> str | None:
        return self.settled.source if self.settled else None

    @property
    def reach(self) -> entries.Reach:
        """How far the call has got. One that has started and has no outcome may have had its effect."""
        if self.settled:
            return self.settled.reach
        return "unknown" if self.state is CallState.STARTED else "unmade"

    @property
    def may_have_written(self) -> bool:
        """Whether the call is a write that is done, under way or in doubt."""
        return self.is_write and self.reach in ("done", "unknown")

    @property
    def keeps_its_number(self) -> bool:
        """Whether the call's outcome lets it hold its slots. A failed read does, so that a retry can get its error."""
        return not self.settled or self.reach == "done" or (self.reach == "failed" and not self.is_write)

    @property
    def is_denied(self) -> bool:
        return self.decided is not None and not self.decided.approved

    @property
    def counts_as(self) -> str | None:
        return self.decided.counts_as if self.decided and self.decided.sent else self.requested.counts_as

    def arguments(self) -> dict[str, Any]:
        """Return a new copy of the validated arguments."""
        return _arguments(self.shown, self.requested)

    def public(self, *, unsealed: bool = False) -> Call:
        """Return a copy for users, through which nothing of the record can be changed.

        It has handles for sealed text, unless it is `unsealed`, for a tool's middleware or for an approver.
        """
        call = self._as_call(self.arguments() if unsealed or not self.requested.masked else self._masked())
        call.started = self.started
        call.edited = self.edited
        call.at = _moment(self.at)
        if decided := self.decided:
            call.decision = Decision(decided.approved, decided.by, decided.reason, _moment(decided.at))
        if settled := self.settled:
            call.status = settled.status
            call.error = settled.error and settled.error[0]
            call.metadata = settled.metadata and wire.decode(settled.metadata)
            call.seconds = settled.seconds
            call.reused = settled.source is not None
            call.completed = settled.reach == "done"
        return call

    def as_asked(self) -> Call:
        """Return a copy for users of the call as it was put to a person, whatever has happened since."""
        return self._as_call(_arguments(self.requested.shown, self.requested))

    def as_waiting(self) -> Call:
        """Do as `as_asked` does, with handles for sealed text."""
        return self._as_call(wire.decode(self.requested.masked)) if self.requested.masked else self.as_asked()

    def _masked(self) -> dict[str, Any]:
        masked: dict[str, Any] = wire.decode(self.requested.masked or b"")
        if not self.edited:
            return masked
        before = _arguments(self.requested.shown, self.requested)  # an edit may quote sealed text anywhere
        after = self.arguments()
        changed = {name: _EDITED for name in after if after[name] != before.get(name)}
        return {name: value for name, value in masked.items() if name in after} | changed

    def _as_call(self, arguments: dict[str, Any]) -> Call:
        return Call(
            self.id,
            self.tool,
            arguments,
            read_only=not self.is_write,
            run_id=self.id.partition("-")[0],
            owner=self.owner,
            foreseen=self.number < 0,
            why=self.requested.why,
            untrusted=self.requested.sealed,
        )


def sight_of(requested: Requested) -> str:
    """Return a digest of a call's tool and of its arguments, exactly as an approver is shown them."""
    return hashlib.sha256(wire.encode((requested.tool, _arguments(requested.shown, requested)))).hexdigest()[:32]


def _moment(at: float | None) -> datetime | None:
    return None if at is None else datetime.fromtimestamp(at, UTC)


def _arguments(shown: bytes | None, requested: Requested) -> dict[str, Any]:
    arguments: dict[str, Any] = wire.decode(shown) if shown else wire.decode(requested.request)[2]
    return arguments


_CALL_ENTRIES = frozenset({entries.Started, Settled, entries.Asked, Decided, entries.Cancelled})
_UNOPENED = Opened(entries.VERSION)
_UNFINISHED = Finished()


@dataclass(slots=True)
class Record:
    """One run.

    Attributes:
        parents: The runs that this one continues.
        joined_lines: The lines that it has beside those that it was opened with.
        carried: Calls of earlier runs that are stored with this one, and not in runs of their own.
        awaiting: The calls that a person has yet to decide, by number.
        moving: The other calls that have no outcome, by number.
        foreseen: The calls that a copy of the run has asked for, whether or not the run has since.
        expected: Those of them that await a decision and have not come, by number.
        grants: The standing approvals, with what is left of each.
        denied: The names of the calls that a person has denied, which no standing approval covers.
        exposed: Why untrusted text may have reached the script or its model.
        first_pause: How many calls the run had asked for when it first paused.
        finished: The entry that ended the run, or an empty one with the output so far.
    """

    run_id: str
    state: RunState = RunState.NEW
    opened: Opened = _UNOPENED
    parents: list[str] = field(default_factory=list)
    joined_lines: tuple[str, ...] = ()
    carried: list[CallRecord] = field(default_factory=list)
    entered: entries.Entered | None = None
    checked: entries.Checked | None = None
    answers: list[bool] = field(default_factory=list)
    ticks: list[int] = field(default_factory=list)
    has_drawn: bool = False
    calls: list[CallRecord] = field(default_factory=list)
    awaiting: dict[int, CallRecord] = field(default_factory=dict)
    moving: dict[int, CallRecord] = field(default_factory=dict)
    wakes: list[entries.Woken] = field(default_factory=list)
    foreseen: list[CallRecord] = field(default_factory=list)
    expected: dict[int, CallRecord] = field(default_factory=dict)
    looked_ahead: entries.LookedAhead | None = None
    grants: list[entries.Granted] = field(default_factory=list)
    denied: set[str] = field(default_factory=set)
    exposed: str | None = None
    first_pause: int = 0
    _sighted: dict[tuple[str, int], CallRecord] = field(default_factory=dict)  # the foreseen calls
    _granted_with: dict[int, int] = field(default_factory=dict)  # the foreseen call's number, by the grant's index
    _came: dict[int, CallRecord] = field(default_factory=dict)  # the real call for each of those, by its number
    finished: Finished = _UNFINISHED
    retried_by: str | None = None

    @property
    def line(self) -> str:
        """The name that this run shares with its retries alone."""
        return self.opened.lines[0] if self.opened.lines else self.opened.chain

    @property
    def lines(self) -> tuple[str, ...]:
        """The lines that a retry of this run has, if a tool began it."""
        return self.opened.lines + self.joined_lines if self.opened.lines else ()

    @property
    def earlier_attempts(self) -> list[str]:
        """The runs that this one continues only because its tool's call was made again."""
        if self.opened.lines != (self.run_id,):
            return []
        return self.parents[:-1] if self.joined_lines else self.parents

    @property
    def numbering(self) -> str:
        """The chain of the tool's call within which this run numbers its calls, or "" if it numbers them alone."""
        return self.opened.chain if self.opened.attempt else ""

    def apply(self, entry: Any) -> None:
        """Move the run on by one `Entry`. Raises `IllegalTransition`, and then changes nothing."""
        kind = type(entry)
        state = states.RUN[self.state].get(kind)
        if state is None:
            raise states.IllegalTransition(self.state, entry)
        if kind in _CALL_ENTRIES:  # these two are on every call's path, and `match` is slow
            self._apply_to_a_call(entry)
        elif kind is Requested:
            number = len(self.calls)
            self.moving[number] = call = CallRecord(f"{self.run_id}-{number + 1}", number, entry, self.opened.owner)
            self.calls.append(call)
            if entry.sight in self._sighted:
                self._came[self._sighted[entry.sight].number] = call
                self.expected.pop(self._sighted[entry.sight].number, None)
        else:
            self._apply_to_the_run(entry)
        self.state = state

    def _apply_to_a_call(self, entry: CallEntry) -> None:
        call = self.calls[entry.call] if entry.call >= 0 else self.foreseen[-entry.call - 1]
        call.apply(entry)
        if type(entry) is Decided:
            self._update_grants(call, entry)
        if entry.call < 0:
            self.expected.pop(entry.call, None)
        elif call.state is CallState.SETTLED:
            self.moving.pop(call.number, None)
            self.awaiting.pop(call.number, None)
        elif call.state is CallState.ASKED:
            self.awaiting[call.number] = self.moving.pop(call.number)
        elif call.number in self.awaiting:
            self.moving[call.number] = self.awaiting.pop(call.number)

    def _update_grants(self, call: CallRecord, decided: Decided) -> None:
        if not decided.approved:
            self.denied.update(call.requested.names)
        elif decided.under is not None:
            grant = self.grants[decided.under]
            self.grants[decided.under] = grant._replace(more=grant.more - 1)
        elif decided.more:
            facts = decided.more, decided.within, decided.by, call.requested.why is not None and bool(self.exposed)
            if call.number < 0:
                self._granted_with[len(self.grants)] = call.number
            self.grants.append(entries.Granted(call.tool, *facts, call.number))

    def _apply_to_the_run(self, entry: Entry) -> None:
        match entry:
            case entries.Woken():
                self.wakes.append(entry)
            case Opened():
                self.opened = entry
            case entries.Checked():
                self.checked = entry
            case Finished():
                self.finished = entry
            case entries.Ticked():
                self.ticks += entry.readings
            case entries.Drew():
                self.has_drawn = True
            case entries.Answered():
                self.answers.append(entry.answer)
            case entries.Continues():
                self.parents.append(entry.run_id)
                self.joined_lines += entry.lines
            case entries.Entered():
                self.entered = entry
            case entries.Paused():
                self.finished = Finished(self.finished.stdout[: entry.kept] + entry.stdout)
                self.first_pause = self.first_pause or len(self.calls)
            case entries.Retried():
                self.retried_by = entry.run_id
            case entries.Exposed():
                self.exposed = self.exposed or entry.why
            case entries.Granted():
                self.grants.append(entry)
            case entries.Foreseen():
                self._foresee(Requested(*entry.fields))
            case entries.LookedAhead():
                self.looked_ahead = entry
                calls = (self.foreseen[at] for at in entry.expected)
                self.expected = {call.number: call for call in calls if not call.decided}

    def _foresee(self, requested: Requested) -> None:
        count = len(self.foreseen) + 1
        call = CallRecord(f"{self.run_id}-f{count}", -count, requested, self.opened.owner)
        call.apply(entries.Asked(call.number))
        self.foreseen.append(call)
        if requested.sight:
            self._sighted[requested.sight] = call

    def foreseen_as(self, call: CallRecord) -> CallRecord | None:
        """Return the foreseen call that a real one has turned out to be."""
        return self._sighted.get(call.requested.sight) if call.requested.sight else None

    def is_after_grant(self, call: CallRecord, index: int) -> bool:
        """Say whether a call is later than the one, real or foreseen, with which a standing approval was given."""
        if index not in self._granted_with:
            return call.number > self.grants[index].after
        came = self._came.get(self._granted_with[index])
        return came is not None and call.number > came.number

    def grants_in_force(self) -> list[entries.Granted]:
        """List the standing approvals, but for those given with a foreseen call that has not come."""
        waiting = {index for index, number in self._granted_with.items() if number not in self._came}
        return [grant for index, grant in enumerate(self.grants) if index not in waiting]

    def never_came(self) -> list[CallRecord]:
        """List the foreseen calls that a person was asked about, and that the script has not asked for."""
        asked = (call for call in self.foreseen if call.decided or call.number in self.expected)
        return [call for call in asked if call.number not in self._came]

    def copy(self, run_id: str) -> "Record":
        """Return a copy that can go on apart, and whose new calls have ids of their own."""
        twin = Record(**{each.name: copy.copy(getattr(self, each.name)) for each in fields(self)})
        twin.run_id = run_id
        twin.calls = list(map(copy.copy, self.calls))
        twin.awaiting = {number: twin.calls[number] for number in self.awaiting}
        return twin

    @property
    def error(self) -> Error | None:
        return Error(*self.finished.error) if self.finished.error else None

    def find(self, call_id: object) -> CallRecord | None:
        """Return the call with this id, if the run has one. A foreseen one's leads to the real call once it comes."""
        number = str(call_id).rpartition("-")[2][:9]
        calls = self.foreseen if number.startswith("f") else self.calls
        number = number.removeprefix("f")
        found = calls[int(number) - 1 : int(number)] if number.isdecimal() else []
        return self._came.get(found[0].number, found[0]) if found and found[0].id == call_id else None

    def undecided(self) -> list[CallRecord]:
        """List the calls that a person can decide: those that wait, and then those that are foreseen."""
        return [*self.awaiting.values(), *self.expected.values()] if self.awaiting else []

    def unsettled(self) -> list[CallRecord]:
        """List the calls that have no outcome yet, in order."""
        return [self.calls[number] for number in sorted([*self.moving, *self.awaiting])]

    def result(self, max_chars: int = 20_000, **overrides: Any) -> Result:
        """Return the run's result so far. `overrides` are arguments of `Result` that a live run knows better."""
        # The record may move on, so what can change is copied now. The rest is copied if someone looks.
        calls = self.calls[:]
        awaiting = self.awaiting.copy()
        moving = {number: call.public() for number, call in self.moving.items()}

        foreseen = self.foreseen[:]
        expected = list(self.expected) if awaiting else []

        def show(number: int) -> Call:
            if number in awaiting:
                return calls[number].as_waiting()
            return moving.get(number) or calls[number].public()

        def show_to_an_approver(number: int) -> Call:
            if number in moving:
                return moving[number]
            return (calls[number] if number >= 0 else foreseen[-number - 1]).as_asked()

        known = {"stdout": self.finished.stdout, "error": self.error, "notes": self.finished.notes} | overrides
        looked_ahead = self.looked_ahead if awaiting else None
        if looked_ahead and looked_ahead.stopped:
            known["notes"] = [*self.finished.notes, looked_ahead.stopped]
        if self.finished.stopped_for:
            known["retry_with"] = ""  # its error names the run to retry
        if "value" not in known and self.finished.value:
            known["value"] = wire.decode(self.finished.value)
        return Result(
            self.run_id,
            calls=lambda: list(map(show, range(len(calls)))),
            pending=LazyCalls([*sorted([*moving, *awaiting]), *expected], show_to_an_approver),
            foreseen=lambda: [foreseen[-number - 1].as_waiting() for number in expected],
            foreseen_all=looked_ahead is not None and looked_ahead.stopped is None,
            paused=self.state is not RunState.FINISHED,
            unmatched=self.finished.unmatched,
            skipped=lambda: {call.id for call in calls if call.reach == "skipped"},
            max_chars=max_chars,
            owner=self.opened.owner,
            files=self.finished.files,
            tables="pandas" in self.opened.packages,
            in_session=self.opened.session is not None,
            **known,  # type: ignore[arg-type]
        )
