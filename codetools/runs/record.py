"""What is known of a run and its calls. `Record.apply` builds it from entries, for a live run as for a stored one."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from codetools.results.call import Call, CallStatus, Decision
from codetools.results.result import Error, Result
from codetools.runs import entries, states
from codetools.runs.entries import CallEntry, CallError, Decided, Effect, Entry, Opened, Woken
from codetools.runs.states import CallState, RunState
from codetools_sandbox import wire


@dataclass(slots=True)
class CallRecord:
    """One call of a run. Its fields come from the entries, which say what they mean."""

    id: str
    number: int
    tool: str
    request: bytes
    shown: bytes | None
    fingerprint: str
    read_only: bool
    identities: tuple[bytes, ...]
    state: CallState = CallState.REQUESTED
    asked: bool = False
    decided: Decided | None = None
    edited: bool = False
    started: float | None = None
    status: CallStatus = "pending"
    payload: bytes | None = None
    error: CallError | None = None
    completed: bool = False
    reused: int | None = None
    metadata: bytes | None = None
    seconds: float = 0.0

    def apply(self, entry: CallEntry, inherited: list[Effect]) -> None:
        """Move the call on by one entry. Raises `IllegalTransition`, and then changes nothing."""
        if (state := states.CALL[self.state].get(type(entry))) is None:
            raise states.IllegalTransition(self.state, entry)
        self.state = state
        if type(entry) is entries.Started:
            self.started = entry.seconds
        elif type(entry) is entries.Settled:
            _, self.status, self.payload, self.error, self.completed, self.reused, self.metadata, self.seconds = entry
            if self.status not in ("ok", "unknown") and not self.seconds:
                self.started = None
            if self.reused is not None and (effect := inherited[self.reused]).edited:
                self._edit(effect.shown, effect.identities)
        elif type(entry) is Decided:
            self.decided = entry
            if entry.edit:
                self._edit(entry.edit[1], entry.edit[2] or (entry.edit[1],))
        else:
            self.asked = True

    def _edit(self, shown: bytes | None, identities: tuple[bytes, ...]) -> None:
        """Take on other arguments. A retry matches the call by the old ones as well as the new."""
        self.identities = tuple(dict.fromkeys((*(self.identities or [wire.encode(arguments_of(self))]), *identities)))
        self.shown, self.edited = shown, True

    @property
    def is_denied(self) -> bool:
        return self.decided is not None and not self.decided.approved

    def public(self) -> Call:
        """Give a copy for users, through which nothing of the record can be changed."""
        decision = None
        if decided := self.decided:
            at = None if decided.at is None else datetime.fromtimestamp(decided.at, UTC)
            decision = Decision(decided.approved, decided.by, decided.reason, at)
        error, metadata = self.error[0] if self.error else None, self.metadata and wire.decode(self.metadata)
        facts = self.started, self.seconds, self.reused is not None, self.completed, self.read_only
        return Call(self.id, self.tool, arguments_of(self), self.status, error, metadata, *facts, decision, self.edited)

    def effect(self) -> Effect | None:
        """Give what a retry must not repeat, if this is a write that was made or may have been."""
        in_doubt = self.started is not None and self.status in ("pending", "unknown")
        if self.read_only or not (self.completed or in_doubt):
            return None
        outcome = self.completed, self.payload, self.error
        return Effect(self.id, self.tool, self.request, self.shown, *outcome, self.identities, self.edited)


def arguments_of(call: CallRecord | Effect) -> dict[str, Any]:
    """Give a new copy of a call's validated arguments."""
    arguments: dict[str, Any] = wire.decode(call.shown) if call.shown else wire.decode(call.request)[2]
    return arguments


_CALL_ENTRIES = (entries.Started, entries.Settled, entries.Asked, Decided)
_UNOPENED = Opened(entries.VERSION, "", 0, False, [])


@dataclass(slots=True)
class Record:
    """One run."""

    run_id: str
    state: RunState = RunState.NEW
    opened: Opened = _UNOPENED
    calls: list[CallRecord] = field(default_factory=list)
    ticks: list[int] = field(default_factory=list)
    wakes: list[Woken] = field(default_factory=list)
    first_pause: int = 0  # how many calls it had asked for by then
    stdout: str = ""
    value: bytes | None = None
    error: Error | None = None
    notes: list[str] = field(default_factory=list)
    retried_by: str | None = None
    was_refused: bool = False  # it is a retry that never joined its chain, to which `retried_by` leads back

    def apply(self, entry: Entry) -> None:
        """Move the run on by one entry. Raises `IllegalTransition`, and then changes nothing."""
        if (state := states.RUN[self.state].get(type(entry))) is None:
            raise states.IllegalTransition(self.state, entry)
        if isinstance(entry, _CALL_ENTRIES):  # these two are on every call's path, and `match` is slow
            self.calls[entry.call].apply(entry, self.opened.inherited)
        elif type(entry) is entries.Requested:
            self.calls.append(CallRecord(f"{self.run_id}-{len(self.calls) + 1}", len(self.calls), *entry))
        else:
            self._apply_to_the_run(entry)
        self.state = state

    def _apply_to_the_run(self, entry: Entry) -> None:
        match entry:
            case Woken():
                self.wakes.append(entry)
            case entries.Ticked():
                self.ticks += entry.readings
            case Opened():
                self.opened = entry
            case entries.Paused():
                self.stdout, self.first_pause = entry.stdout, self.first_pause or len(self.calls)
            case entries.Finished():
                self.stdout, self.value, self.notes = entry.stdout, entry.value, entry.notes
                self.error = Error(*entry.error) if entry.error else None
            case entries.Retried():
                self.retried_by, self.was_refused = entry.run_id, self.state is not RunState.FINISHED

    def unsettled(self) -> list[CallRecord]:
        """List the calls that have no outcome yet."""
        return [call for call in self.calls if call.state is not CallState.SETTLED]

    def awaiting(self) -> list[CallRecord]:
        """List the calls that a person has yet to decide."""
        return [call for call in self.calls if call.state is CallState.ASKED]

    def effects(self) -> list[Effect]:
        """List what a retry of this run must not repeat. An inherited effect that served two calls is listed once."""
        first_user = {call.reused: call for call in reversed(self.calls)}
        calls = [call for call in self.calls if call.reused is None or first_user[call.reused] is call]
        return [effect for call in calls if (effect := call.effect())] + self._unused()

    def _unused(self) -> list[Effect]:
        """List the inherited effects that this run did not come to."""
        used = {call.reused for call in self.calls} if self.opened.inherited else ()
        return [effect for index, effect in enumerate(self.opened.inherited) if index not in used]

    def result(self, max_chars: int = 20_000, **overrides: Any) -> Result:
        """Give the run's result so far. `overrides` are arguments of `Result` that a live run knows better."""
        # A call that has not settled may yet change, so it is copied now. The others are copied if someone looks.
        calls, unsettled = self.calls[:], {call.number: call.public() for call in self.unsettled()}
        if "value" not in overrides and self.value:
            overrides["value"] = wire.decode(self.value)

        def public() -> list[Call]:
            return [unsettled.get(call.number) or call.public() for call in calls]

        earlier = [
            Call(
                each.id, each.tool, arguments_of(each), "ok" if each.completed else "unknown", completed=each.completed
            )
            for each in self._unused()
        ]
        known: dict[str, Any] = {"stdout": self.stdout, "error": self.error, "notes": self.notes} | overrides
        return Result(
            self.run_id,
            calls=public,
            pending=list(unsettled.values()),
            paused=self.state is not RunState.FINISHED,
            earlier=earlier,
            max_chars=max_chars,
            owner=self.opened.owner,
            tables="pandas" in self.opened.packages,
            **known,
        )
