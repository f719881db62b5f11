"""What is known of a run and its calls. `Record.apply` builds it from entries, for a live run as for a stored one."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from codetools.results.call import Call, Decision
from codetools.results.result import Error, LazyCalls, Result
from codetools.runs import entries, states
from codetools.runs.entries import CallEntry, Decided, Entry, Finished, Opened, Requested, Settled, Slot
from codetools.runs.states import CallState, RunState
from codetools_sandbox import wire

_NOT_MADE = ("unmade", "skipped", "deferred")


class CallRecord:
    """One call of a run.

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
    def is_denied(self) -> bool:
        return self.decided is not None and not self.decided.approved

    @property
    def counts_as(self) -> str | None:
        return self.decided.counts_as if self.decided and self.decided.sent else self.requested.counts_as

    def arguments(self) -> dict[str, Any]:
        """Return a new copy of the validated arguments."""
        return _arguments(self.shown, self.requested)

    def public(self) -> Call:
        """Return a copy for users, through which nothing of the record can be changed."""
        call = self._as_call(self.shown)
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
        return self._as_call(self.requested.shown)

    def _as_call(self, shown: bytes | None) -> Call:
        arguments = _arguments(shown, self.requested)
        run_id = self.id.rpartition("-")[0]
        return Call(self.id, self.tool, arguments, read_only=not self.is_write, run_id=run_id, owner=self.owner)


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
        carried: Calls of earlier runs that are stored with this one, and not in runs of their own.
        awaiting: The calls that a person has yet to decide, by number.
        moving: The other calls that have no outcome, by number.
        first_pause: How many calls the run had asked for when it first paused.
        finished: The entry that ended the run, or an empty one with the output so far.
    """

    run_id: str
    state: RunState = RunState.NEW
    opened: Opened = _UNOPENED
    parents: list[str] = field(default_factory=list)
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
    first_pause: int = 0
    finished: Finished = _UNFINISHED
    retried_by: str | None = None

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
        else:
            self._apply_to_the_run(entry)
        self.state = state

    def _apply_to_a_call(self, entry: CallEntry) -> None:
        call = self.calls[entry.call]
        call.apply(entry)
        if call.state is CallState.SETTLED:
            self.moving.pop(call.number, None)
            self.awaiting.pop(call.number, None)
        elif call.state is CallState.ASKED:
            self.awaiting[call.number] = self.moving.pop(call.number)
        elif call.number in self.awaiting:
            self.moving[call.number] = self.awaiting.pop(call.number)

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
            case entries.Entered():
                self.entered = entry
            case entries.Paused():
                self.finished = Finished(self.finished.stdout[: entry.kept] + entry.stdout)
                self.first_pause = self.first_pause or len(self.calls)
            case entries.Retried():
                self.retried_by = entry.run_id

    @property
    def error(self) -> Error | None:
        return Error(*self.finished.error) if self.finished.error else None

    def find(self, call_id: object) -> CallRecord | None:
        """Return the call with this id, if the run has one."""
        number = str(call_id).rpartition("-")[2][:9]
        found = self.calls[int(number) - 1 : int(number)] if number.isdecimal() else []
        return found[0] if found and found[0].id == call_id else None

    def unsettled(self) -> list[CallRecord]:
        """List the calls that have no outcome yet, in order."""
        return [self.calls[number] for number in sorted([*self.moving, *self.awaiting])]

    def result(self, max_chars: int = 20_000, **overrides: Any) -> Result:
        """Return the run's result so far. `overrides` are arguments of `Result` that a live run knows better."""
        # The record may move on, so what can change is copied now. The rest is copied if someone looks.
        calls = self.calls[:]
        awaiting = self.awaiting.copy()
        moving = {number: call.public() for number, call in self.moving.items()}

        def show(number: int) -> Call:
            return calls[number].as_asked() if number in awaiting else moving.get(number) or calls[number].public()

        known = {"stdout": self.finished.stdout, "error": self.error, "notes": self.finished.notes} | overrides
        if "value" not in known and self.finished.value:
            known["value"] = wire.decode(self.finished.value)
        return Result(
            self.run_id,
            calls=lambda: list(map(show, range(len(calls)))),
            pending=LazyCalls(sorted([*moving, *awaiting]), show),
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
