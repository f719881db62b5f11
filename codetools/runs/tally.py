"""Counts calls against each tool's `max_runs`."""

import threading
from contextvars import ContextVar
from typing import Any

from codetools.errors import ToolError
from codetools.runs.ledger import canonical
from codetools.tool import Tool

Key = tuple[str, Any]


class Tally:
    """The counts of one script, session or agent run. A call is counted before it is made, so the cap is exact."""

    def __init__(self, scope: str) -> None:
        self.scope = scope
        self._counts: dict[Key, int] = {}
        self._lock = threading.Lock()

    def count(self, name: str, tool: Tool, arguments: dict[str, Any], *, enforce: bool = True) -> Key:
        """Raises `ToolError(kind="limit")`."""
        value = tool.run_key(arguments) if tool.run_key else None
        try:
            hash(key := (name, value))
        except TypeError:
            key = name, canonical(value)
        with self._lock:
            made = self._counts.get(key, 0)
            if enforce and tool.max_runs is not None and made >= tool.max_runs:
                each = f" for {value!r:.80}" if tool.run_key else ""
                raise ToolError(
                    f"It may run only {tool.max_runs} time{'s' * (tool.max_runs != 1)}{each} in one {self.scope}, so "
                    "this call was not made. The host can raise this with the tool's max_runs.",
                    kind="limit",
                )
            self._counts[key] = made + 1
        return key

    def refund(self, key: Key) -> None:
        """For a call that was counted and then not made."""
        with self._lock:
            self._counts[key] -= 1


# The tally of the agent run in progress, for each wrapper that has one, by the wrapper's id.
agent_runs: ContextVar[dict[int, Tally] | None] = ContextVar("agent_runs", default=None)
