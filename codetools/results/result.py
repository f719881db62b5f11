"""What a run gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class Error:
    """Why a script failed. `kind` is "syntax", "validation", "runtime", "tool", "denied", "limit" or "crash".

    `detail` is the message together with the script's line, a caret and advice.
    """

    kind: str
    message: str
    line: int | None = None
    detail: str = field(default="", repr=False)


@dataclass(slots=True)
class Call:
    """One tool call. `status` is "ok", "error", "denied", "pending" or "unknown".

    `arguments` is a copy of the validated arguments, as plain data. `started` is in seconds from the start of the run,
    and is None for a call that was not made. A `reused` call got the result of an earlier run's, and was not made.
    `completed` says that the tool ran to its end, which it may have done even if its result was then rejected.
    """

    id: str
    tool: str
    arguments: dict[str, Any]
    status: str = "pending"
    error: str | None = None
    metadata: Any = None
    started: float | None = None
    seconds: float = 0.0
    reused: bool = False
    completed: bool = False
    read_only: bool = False


class Result:
    """The outcome of a script: its value, its error, or the calls for which it has paused."""

    def __init__(
        self,
        run_id: str,
        *,
        value: Any = None,
        stdout: str = "",
        error: Error | None = None,
        calls: Sequence[Any] = (),
        paused: bool = False,
        notes: Sequence[str] = (),
        earlier: Sequence[Any] = (),
        max_chars: int = 20_000,
    ) -> None:
        self.run_id = run_id
        self.value = value
        self.stdout = stdout
        self.error = error
        self.ok = error is None and not paused
        self.notes = list(notes)
        self._steps, self._earlier = calls, earlier  # made into Calls only if someone looks
        self._max_chars = max_chars

    @cached_property
    def calls(self) -> list[Call]:
        return [step.public() for step in self._steps]

    @property
    def pending(self) -> list[Call]:
        """The calls that await approval."""
        return [call for call in self.calls if call.status == "pending"]

    @cached_property
    def text(self) -> str:
        """What the model reads."""
        from codetools.results.reply import reply

        return reply(self, [effect.public() for effect in self._earlier], self._max_chars)

    def as_dict(self) -> dict[str, Any]:
        """As JSON can hold it: dates and decimals become text, sets and tuples lists, and bytes Base64."""
        from codetools.results.json_form import result_as_json

        return result_as_json(self)

    def __str__(self) -> str:
        from codetools.results.display import for_terminal

        return for_terminal(self)

    def __repr__(self) -> str:
        from codetools.results.display import summary

        return f"<Result {summary(self)}>"

    def _repr_html_(self) -> str:
        from codetools.results.display import for_notebook

        return for_notebook(self)
