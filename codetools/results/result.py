"""What a run gives back."""

from collections import UserList
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from codetools.results.artifacts import Artifact, extract, with_files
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


class Background(NamedTuple):
    """What the reply to a model says beside the result itself. `Result` describes the fields."""

    unmatched: tuple[Sequence[str], Sequence[str]]
    skipped: Callable[[], Collection[str]]
    retry_with: str
    in_session: bool


class LazyCalls(UserList[Call]):
    """A list of calls that makes each when it is first read, so that deciding one of many costs little."""

    def __init__(self, keys: Sequence[Any] = (), show: Callable[[Any], Call] = lambda call: call) -> None:
        self._keys = keys
        self._show = show
        self._shown: dict[int, Call] = {}

    @cached_property
    def data(self) -> list[Call]:  # type: ignore[override]
        return [self._shown.get(at) or self._show(key) for at, key in enumerate(self._keys)]

    def __len__(self) -> int:
        return len(self.data if "data" in vars(self) else self._keys)

    def __getitem__(self, at: Any) -> Any:
        if "data" in vars(self) or not isinstance(at, int):
            return self.data[at]
        at = range(len(self._keys))[at]
        return self._shown.get(at) or self._shown.setdefault(at, self._show(self._keys[at]))

    def __reduce__(self) -> tuple[type, tuple[list[Call]]]:
        return list, (self.data,)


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
        foreseen_all: Whether a copy of a paused run has looked ahead to the script's end. If not, `notes` says why.
        already_decided: The ids of the calls for which `resume` had an answer too late, and another one stands.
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
        foreseen: Callable[[], Sequence[Call]] = tuple,
        foreseen_all: bool = False,
        paused: bool = False,
        notes: Sequence[str] = (),
        unmatched: tuple[Sequence[str], Sequence[str]] = ((), ()),
        skipped: Callable[[], Collection[str]] = tuple,
        max_chars: int = 20_000,
        owner: str | None = None,
        retry_with: str | None = None,
        tables: bool = False,
        in_session: bool = False,
        files: Sequence[tuple[str, bytes]] = (),
    ) -> None:
        """`calls` may be a function, since most callers never look at them. The last arguments shape only `text`.

        Args:
            foreseen: Returns the foreseen calls among `pending`, with handles for any sealed text.
            unmatched: Lines for the writes of earlier runs that this one did not come to: the done, and the unknown.
            skipped: Returns the ids of the calls that were not made, and of which the model must hear.
            retry_with: The id that a retry should name, if not `run_id`. It is empty if there is none.
            tables: Lists of row dicts are shown compactly.
            files: The names and bytes of the script's charts, and of the files that it wrote.
        """
        self.run_id = run_id
        self.value = value
        self.stdout = stdout
        self.error = error
        self.ok = error is None and not paused
        self.notes = list(notes)
        self.owner = owner
        self.foreseen_all = foreseen_all
        self.already_decided: list[str] = []
        self._foreseen = foreseen
        self._tables = tables
        self._files = files
        self._calls = calls
        self._pending = pending
        self._max_chars = max_chars
        self._background = Background(unmatched, skipped, run_id if retry_with is None else retry_with, in_session)

    @property
    def status(self) -> ResultStatus:
        """Whether the script gave a value, failed, or awaits a person."""
        return "failed" if self.error else "ok" if self.ok else "paused"

    @cached_property
    def calls(self) -> list[Call]:
        """Every call that the script asked for, in order."""
        return list(self._calls() if callable(self._calls) else self._calls)

    @property
    def pending(self) -> Sequence[Call]:
        """The calls that await approval, and then those that are foreseen, as an approver is to see them."""
        return self._pending_with_handles() if self._pending is None else self._pending

    def _pending_with_handles(self) -> list[Call]:
        return [*(call for call in self.calls if call.status == "pending"), *self._foreseen()]

    @cached_property
    def artifacts(self) -> list[Artifact]:
        """The images and files in the script's value, then its other charts, and then the files that it wrote."""
        return with_files(self._extracted[1], self._files)

    @cached_property
    def _extracted(self) -> tuple[Any, list[Artifact]]:
        return extract(self.value)

    @cached_property
    def text(self) -> str:
        """What the model reads."""
        from codetools.results.reply import reply
        from codetools.results.tables import compact

        value = compact(self._extracted[0]) if self._tables else self._extracted[0]
        files = self.artifacts[len(self._extracted[1]) :]
        return reply(self, value, self._pending_with_handles(), self._background, self._max_chars, files)

    def as_dict(self, *, for_an_approver: bool = False) -> dict[str, Any]:
        """Give the result as JSON has it: dates and decimals as text, sets and tuples as lists, bytes in Base64.

        Args:
            for_an_approver: The pending calls have sealed text itself, and not its handles.
        """
        from codetools.results.json_form import result_as_json

        return result_as_json(self, self.pending if for_an_approver else self._pending_with_handles())

    def __str__(self) -> str:
        from codetools.results.display import for_terminal

        return for_terminal(self)

    def __repr__(self) -> str:
        from codetools.results.display import summary

        return f"<Result {summary(self)}>"

    def _repr_html_(self) -> str:
        from codetools.results.display import for_notebook

        return for_notebook(self)
