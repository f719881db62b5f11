"""What is known of a run, as its journal's entries tell it.

Format 1. Each entry is a tuple in the sandbox's `wire` format, with calls numbered from 0:

    ("start", 1, code, seed, in a session, effects inherited from earlier runs)
    ("call", tool, the request as sent, the validated arguments if they differ, the tool's fingerprint, read_only)
    ("asked", call)  ("decided", call, approved)  ("started", call, seconds into the run)
    ("settled", call, status, packed result, (message, kind), completed, index of the effect reused, metadata, seconds)
    ("ticks", clock readings)  ("wake", calls requested so far, calls delivered)
    ("paused", output)  ("finished", output, value, (kind, message, line, detail), notes)
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from codetools.results.result import Call, Error, Result
from codetools.runs.stores import StoreError
from codetools_sandbox import wire

VERSION = 1
HOST_STOPPED = "The host stopped during the call, which may have had its effect."


@dataclass(slots=True)
class Step:
    """One call."""

    run_id: str
    number: int
    tool: str
    request: bytes
    shown: bytes | None = None
    fingerprint: str = ""
    read_only: bool = False
    asked: bool = False
    approved: bool | None = None
    started: float | None = None
    status: str = "pending"
    payload: bytes | None = None
    error: tuple[str, str] | None = None
    completed: bool = False
    reused: int | None = None
    metadata: bytes | None = None
    seconds: float = 0.0

    @property
    def id(self) -> str:
        return f"{self.run_id}-{self.number + 1}"

    def arguments(self) -> dict[str, Any]:
        return arguments_of(self)

    def public(self) -> Call:
        error, metadata = self.error and self.error[0], self.metadata and wire.decode(self.metadata)
        timing, flags = (self.started, self.seconds), (self.reused is not None, self.completed, self.read_only)
        return Call(self.id, self.tool, self.arguments(), self.status, error, metadata, *timing, *flags)


class Effect(NamedTuple):
    """A call that an earlier run completed, or that it started and lost track of."""

    id: str
    tool: str
    request: bytes
    shown: bytes | None
    completed: bool
    payload: bytes | None
    error: tuple[str, str] | None

    def public(self) -> Call:
        status = "ok" if self.completed else "unknown"
        return Call(self.id, self.tool, arguments_of(self), status, completed=self.completed)


def arguments_of(call: Step | Effect) -> dict[str, Any]:
    """As validated. They are stored apart from the request only where they differ from its keywords."""
    arguments: dict[str, Any] = wire.decode(call.shown) if call.shown else wire.decode(call.request)[2]
    return arguments


@dataclass(slots=True)
class Record:
    run_id: str
    code: str = ""
    seed: int = 0
    in_session: bool = False
    inherited: list[Effect] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    ticks: list[int] = field(default_factory=list)
    wakes: list[tuple[int, list[int]]] = field(default_factory=list)
    status: str = "running"
    first_pause: int = 0  # how many calls it had requested by then
    stdout: str = ""
    value: bytes | None = None
    error: Error | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, run_id: str, entries: Iterable[Any]) -> "Record":
        record = cls(run_id)
        try:
            for entry in entries:
                record._apply(entry)
        except (wire.Malformed, wire.TooLarge, ValueError, TypeError, IndexError) as error:
            raise StoreError(
                f"The journal of run {run_id} is damaged ({error}). Restore the store from a backup."
            ) from None
        return record

    def _apply(self, entry: Any) -> None:
        match entry:
            case "start", int(version), *_ if version > VERSION:
                raise StoreError(f"Run {self.run_id} is in format {version}, from a newer codetools. Upgrade this one.")
            case "start", _, str(code), int(seed), bool(in_session), inherited:
                self.code, self.seed, self.in_session = code, seed, in_session
                self.inherited = [Effect(*each) for each in inherited]
            case "call", *facts:
                self.steps.append(Step(self.run_id, len(self.steps), *facts))
            case "asked", number:
                self.steps[number].asked = True
            case "decided", number, approved:
                self.steps[number].approved = approved
            case "started", number, seconds:
                self.steps[number].started, self.status = seconds, "running"
            case "settled", number, *outcome:
                step = self.steps[number]
                step.status, step.payload, step.error, step.completed, step.reused, step.metadata, step.seconds = (
                    outcome
                )
                if step.status not in ("ok", "unknown") and not step.seconds:
                    step.started = None  # it was stopped between its intent and the call
            case "ticks", readings:
                self.ticks += readings
            case "wake", count, delivered:
                self.wakes.append((count, delivered))
                self.status = "running"
            case "paused", stdout:
                self.status, self.stdout = "paused", stdout
                self.first_pause = self.first_pause or len(self.steps)
            case "finished", stdout, value, error, notes:
                self.status, self.stdout, self.value, self.notes = "finished", stdout, value, notes
                self.error = error and Error(*error)
            case _:
                raise ValueError("an entry of no known kind")

    def awaiting(self) -> list[Step]:
        """The calls that a person has yet to decide."""
        return [step for step in self.steps if step.asked and step.approved is None and step.status == "pending"]

    def unused(self) -> list[Effect]:
        """The inherited effects that this run did not come to."""
        used = {step.reused for step in self.steps}
        return [effect for index, effect in enumerate(self.inherited) if index not in used]

    def effects(self) -> list[Effect]:
        """What a retry of this run must not repeat."""
        own = [
            Effect(step.id, step.tool, step.request, step.shown, step.completed, step.payload, step.error)
            for step in self.steps
            if not step.read_only and (step.completed or (step.started is not None and step.status in _IN_DOUBT))
        ]
        return own + self.unused()

    def result(self, max_chars: int = 20_000, value: Any = None) -> Result:
        """`value` saves decoding it again."""
        return Result(
            self.run_id,
            value=wire.decode(self.value) if value is None and self.value else value,
            stdout=self.stdout,
            error=self.error,
            calls=self.steps,
            paused=self.status != "finished",
            notes=self.notes,
            earlier=self.unused() if self.inherited else (),
            max_chars=max_chars,
        )


_IN_DOUBT = ("pending", "unknown")
