"""What a run gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from codetools.results.artifacts import Artifact, extract
from codetools.results.call import Call

ErrorKind = Literal["syntax", "validation", "runtime", "tool", "denied", "limit", "crash"]
ResultStatus = Literal["ok", "failed", "paused"]


@dataclass(frozen=True)
class Error:
    """Why a script failed. `detail` is the message together with the script's line, a caret and advice."""

    kind: ErrorKind
    message: str
    line: int | None = None
    detail: str = field(default="", repr=False)


class Result:
    """The outcome of a script: its value, its error, or the calls for which it has paused.

    Attributes:
        run_id: The id for `resume` and `retry_of`.
        ok: Whether `status` is "ok".
        value: What the script returned, whole.
        stdout: What the script printed.
        error: Why the script failed, or None.
        notes: Remarks on the run, such as that its session was lost.
        owner: Whose scope the run belongs to, or None for the unscoped wrapper.
    """

    def __init__(
        self,
        run_id: str,
        *,
        value: Any = None,
        stdout: str = "",
        error: Error | None = None,
        calls: Sequence[Call] | Callable[[], Sequence[Call]] = (),
        pending: Sequence[Call] | None = None,
        paused: bool = False,
        notes: Sequence[str] = (),
        earlier: Sequence[Call] = (),
        max_chars: int = 20_000,
        owner: str | None = None,
        retry_with: str | None = None,
        tables: bool = False,
    ) -> None:
        """`calls` may be a function, since most callers never look at them. `earlier` holds the calls of the runs
        before this one that it did not come to. `retry_with` is the id that a retry should name, if not `run_id`.
        With `tables`, the model is shown lists of row dicts compactly."""
        self.run_id = run_id
        self.value = value
        self.stdout = stdout
        self.error = error
        self.ok = error is None and not paused
        self.notes = list(notes)
        self.owner = owner
        self._tables = tables
        self._calls, self._earlier, self._max_chars = calls, earlier, max_chars
        self._pending = pending
        self._retry_with = run_id if retry_with is None else retry_with

    @property
    def status(self) -> ResultStatus:
        """Whether the script gave a value, failed, or awaits a person."""
        return "failed" if self.error else "ok" if self.ok else "paused"

    @cached_property
    def calls(self) -> list[Call]:
        """Every call that the script asked for, in order."""
        return list(self._calls() if callable(self._calls) else self._calls)

    @property
    def pending(self) -> list[Call]:
        """The calls that await approval."""
        return [call for call in (self.calls if self._pending is None else self._pending) if call.status == "pending"]

    @property
    def artifacts(self) -> list[Artifact]:
        """The images and files in the script's value, in order."""
        return self._extracted[1]

    @cached_property
    def _extracted(self) -> tuple[Any, list[Artifact]]:
        return extract(self.value)

    @cached_property
    def text(self) -> str:
        """What the model reads."""
        from codetools.results.reply import reply
        from codetools.results.tables import compact

        value = compact(self._extracted[0]) if self._tables else self._extracted[0]
        return reply(self, value, self._earlier, self._retry_with, self._max_chars)

    def as_dict(self) -> dict[str, Any]:
        """Give the result as JSON has it: dates and decimals as text, sets and tuples as lists, bytes in Base64."""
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
