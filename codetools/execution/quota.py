"""Counts calls against each tool's `max_runs`."""

import inspect
import threading
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from codetools.errors import ToolError
from codetools.execution.callbacks import callback_failed
from codetools.schemas.canonical import canonical

if TYPE_CHECKING:
    from codetools.runs.record import CallRecord
    from codetools.tools.arguments import Frozen

_Key = tuple[str, Any]


class Quota:
    """The counts of one script, session or agent run. A call is counted before it is made, so the cap is exact."""

    def __init__(self, extent: str, counted: Mapping[str, _Key] | None = None) -> None:
        """Counts that travel between hosts begin with those `counted` so far, and keep every key as text."""
        self._extent, self._travels = extent, counted is not None
        self._lock = threading.Lock()
        self._keys: dict[str, _Key] = {}
        self._counts: dict[_Key, int] = {}
        if counted:
            self.counted = dict(counted)

    @property
    def counted(self) -> dict[str, _Key]:
        """What each call was counted under, by its id, so that a resumed run counts none twice."""
        return self._keys.copy()

    @counted.setter
    def counted(self, keys: dict[str, _Key]) -> None:
        self._keys, self._counts = keys, Counter(keys.values())

    def count(self, call: "CallRecord", arguments: "Frozen", *, enforce: bool = True) -> None:
        """Count a call, in the place of any earlier count of it. Raises `ToolError`, of kind "limit" past the cap."""
        if (cap := arguments.tool.max_runs) is None:
            return
        value = run_key(arguments)
        try:
            hash(key := (call.tool, canonical(value) if self._travels else value))
        except TypeError:
            key = call.tool, canonical(value)
        with self._lock:
            if (before := self._keys.get(call.id)) and (before == key or not call.edited):
                return
            made = self._counts.get(key, 0)
            if enforce and made >= cap:
                each = f" for {value!r:.80}" if arguments.tool.run_key else ""
                raise ToolError(
                    f"It may run only {cap} time{'s' * (cap != 1)}{each} in one {self._extent}, so "
                    "this call was not made. The host can raise this with the tool's max_runs.",
                    kind="limit",
                )
            if before:
                self._counts[before] -= 1
            self._counts[key], self._keys[call.id] = made + 1, key

    def refund(self, call: "CallRecord") -> None:
        """Give back the place of a call that was not made after all."""
        with self._lock:
            if key := self._keys.pop(call.id, None):
                self._counts[key] -= 1


def run_key(arguments: "Frozen") -> Any:
    """Give what the call is counted under, beside its tool. Raises `ToolError`."""
    if arguments.tool.run_key is None:
        return None
    try:
        value = arguments.tool.run_key(arguments.copy())
    except Exception as error:
        raise callback_failed("run_key", error, "tool") from error
    if inspect.iscoroutine(value):  # each would be a key of its own, and the cap would never apply
        value.close()
        raise ToolError("The call was not made, since run_key is async. The host can make it a plain function.")
    return value
