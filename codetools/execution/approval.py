"""Asks whether a call needs approval and whether it has it."""

import hashlib
import inspect
import json
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from codetools.errors import ToolError
from codetools.results.result import Call
from codetools.tools.arguments import private_copy
from codetools.tools.tool import Tool
from codetools_sandbox.host.tasks import Slots, in_thread

_fingerprints: WeakKeyDictionary[Tool, str] = WeakKeyDictionary()


async def is_needed(tool: Tool, arguments: dict[str, Any]) -> bool:
    if not callable(tool.needs_approval):
        return tool.needs_approval
    try:
        answer = tool.needs_approval(private_copy(arguments))
        return bool(await answer if inspect.isawaitable(answer) else answer)
    except ToolError:
        raise
    except Exception as error:
        raise ToolError(f"The call was not made, since needs_approval raised {error!r:.200}", kind="denied") from error


class Approver:
    """Anything but True is a denial. A plain function may prompt at a terminal, so it is asked one call at a time."""

    def __init__(self, approve: Callable[[Call], Any]) -> None:
        self._approve = approve
        self._turn = Slots(1)
        self._prompting = threading.Lock()  # a prompt outlives a call that is cancelled, and so its turn

    async def ask(self, call: Call) -> bool:
        try:
            if inspect.iscoroutinefunction(self._approve):
                answer = self._approve(call)
            else:
                answer = await self._prompt(call)
            answer = await answer if inspect.isawaitable(answer) else answer
        except Exception as error:
            raise ToolError(f"The call was not made, since approve raised {error!r:.200}", kind="denied") from error
        if type(answer) is not bool:
            raise ToolError(f"The call was not made, since approve gave {answer!r:.80} and not a bool", kind="denied")
        return answer

    async def _prompt(self, call: Call) -> Any:
        wanted = True

        def prompt() -> Any:
            with self._prompting:
                return wanted and self._approve(call)

        try:
            async with self._turn:
                return await in_thread(prompt)
        finally:
            wanted = False


def fingerprint(tool: Tool) -> str:
    """Covers what a person or a model was told about the tool. Its function's code is not part of that."""
    if tool not in _fingerprints:
        facts = tool.description, tool.input_schema, tool.output_schema, bool(tool.needs_approval), tool.read_only
        text = json.dumps(facts, sort_keys=True, default=lambda value: type(value).__name__)
        _fingerprints[tool] = hashlib.sha256(text.encode()).hexdigest()[:16]
    return _fingerprints[tool]
