"""Counts calls against each tool's `max_runs`."""

import inspect
import threading
from contextvars import ContextVar
from typing import Any

from codetools.errors import ToolError
from codetools.runs.deduplication import canonical
from codetools.runs.record import Step
from codetools.tools.arguments import private_copy
from codetools.tools.tool import Tool

_Key = tuple[str, Any]


class Tally:
    """The counts of one script, session or agent run. A call is counted before it is made, so the cap is exact."""

    def __init__(self, scope: str) -> None:
        self.scope = scope
        self._counts: dict[_Key, int] = {}
        self._keys: dict[str, _Key] = {}  # by the call's id, so that a resumed run counts none twice
        self._lock = threading.Lock()

    def count(self, step: Step, tool: Tool, arguments: dict[str, Any], *, enforce: bool = True) -> None:
        """Raises `ToolError`, of kind "limit" for a call past the cap."""
        value = _run_key(tool, arguments)
        try:
            hash(key := (step.tool, value))
        except TypeError:
            key = step.tool, canonical(value)
        with self._lock:
            if step.id in self._keys:
                return
            made = self._counts.get(key, 0)
            if enforce and tool.max_runs is not None and made >= tool.max_runs:
                each = f" for {value!r:.80}" if tool.run_key else ""
                raise ToolError(
                    f"It may run only {tool.max_runs} time{'s' * (tool.max_runs != 1)}{each} in one {self.scope}, so "
                    "this call was not made. The host can raise this with the tool's max_runs.",
                    kind="limit",
                )
            self._counts[key], self._keys[step.id] = made + 1, key

    def forget(self, step: Step) -> None:
        """For a call that was not made after all."""
        with self._lock:
            if key := self._keys.pop(step.id, None):
                self._counts[key] -= 1


def _run_key(tool: Tool, arguments: dict[str, Any]) -> Any:
    if tool.run_key is None:
        return None
    try:
        value = tool.run_key(private_copy(arguments))
    except Exception as error:
        raise ToolError(f"The call was not made, since run_key raised {error!r:.200}") from error
    if inspect.iscoroutine(value):  # each would be a key of its own, and the cap would never apply
        value.close()
        raise ToolError("The call was not made, since run_key is async. The host can make it a plain function.")
    return value


# The tally of the agent run in progress, for each wrapper that has one, by the wrapper's id.
agent_runs: ContextVar[dict[int, Tally] | None] = ContextVar("agent_runs", default=None)
