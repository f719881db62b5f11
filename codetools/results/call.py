"""A tool call as users see it, and the decisions that a person can make about one."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any, Literal

CallStatus = Literal["ok", "error", "denied", "pending", "unknown"]


@dataclass(frozen=True)
class Approve:
    """Lets a call be made.

    Args:
        arguments: Replaces all of the call's arguments. They are validated, and the model is told of the change.
        by: Who decided, for the record. The model is not told.
        more: Also approves so many later calls of this tool, in this run and in a retry that names it.
        within: Those calls' bounds: a JSON Schema for each of some parameters, such as `{"amount": {"maximum": 50}}`.
    """

    arguments: Mapping[str, Any] | None = None
    _: KW_ONLY
    by: str | None = None
    more: int = 0
    within: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.arguments, Mapping | None) or not all(type(key) is str for key in self.arguments or ()):
            raise TypeError(f"arguments is {self.arguments!r:.80}; make it a dict of all the call's arguments.")
        _check_text(by=self.by)
        if type(self.more) is not int or not 0 <= self.more < 2**31:
            raise TypeError(f"more is {self.more!r:.80}; make it a whole number.")
        if self.within is not None:
            from codetools.schemas.bounds import Bounds

            if not isinstance(self.within, Mapping) or not self.more:
                raise TypeError('within bounds later calls; give it as {"amount": {"maximum": 50}}, and with more=.')
            Bounds(self.within)


@dataclass(frozen=True)
class Deny:
    """Stops a call from being made.

    Args:
        reason: Why, in words that the model reads.
        by: Who decided, for the record. The model is not told.
    """

    reason: str | None = None
    _: KW_ONLY
    by: str | None = None

    def __post_init__(self) -> None:
        _check_text(reason=self.reason, by=self.by)


Answer = bool | Approve | Deny
"""What a person may say of a call. True is `Approve()`, and False is `Deny()`."""


@dataclass(frozen=True)
class Decision:
    """What was decided about a call. `at` is in UTC, and is None in a run that was stored without it."""

    approved: bool
    by: str | None = None
    reason: str | None = None
    at: datetime | None = None


@dataclass(slots=True)
class Call:
    """One tool call.

    Attributes:
        id: The call's id, which stays the same when its run is resumed.
        tool: The tool's name.
        arguments: A copy, as plain data, of the validated arguments that the tool receives.
        status: "unknown" means that the call was started and may have had its effect.
        error: The message of a call that failed.
        metadata: What a tool gave beside its result.
        started: Seconds from the start of the run, or None for a call that was not made.
        seconds: How long the call took.
        reused: The call got the outcome of an earlier, identical one, and was not made.
        completed: The tool ran to its end, which it may have done even if its result was then rejected.
        read_only: The tool is marked as having no effect.
        decision: None where nobody was asked.
        edited: A person replaced the arguments that the call was sent with.
        run_id: The id of the call's run.
        owner: Whose run that is, or None for the unscoped wrapper's.
        at: When the call was made or else decided, in UTC. None if it was neither.
        foreseen: The script has yet to ask for the call; a copy that looked ahead has.
        why: What untrusted text has to do with the call's need for approval, if anything.
        untrusted: The parameters that hold sealed text. Only an approver's copy of the call has the text itself.
    """

    id: str
    tool: str
    arguments: dict[str, Any]
    status: CallStatus = "pending"
    error: str | None = None
    metadata: Any = None
    started: float | None = None
    seconds: float = 0.0
    reused: bool = False
    completed: bool = False
    read_only: bool = False
    decision: Decision | None = None
    edited: bool = False
    run_id: str = ""
    owner: str | None = None
    at: datetime | None = None
    foreseen: bool = False
    why: str | None = None
    untrusted: tuple[str, ...] = ()


def _check_text(**values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, str | None):
            raise TypeError(f"{name} is {value!r:.80}; make it a string.")
