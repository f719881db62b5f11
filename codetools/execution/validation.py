"""Makes a call's frozen value, from a request, a person's edit or a journal, and says what identifies it."""

import hashlib
import inspect
import json
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from codetools.errors import ToolError
from codetools.execution.outcomes import callback_failed
from codetools.runs.effects import name_of
from codetools.runs.entries import Kind
from codetools.runs.record import CallRecord, Record
from codetools.schemas.canonical import canonical
from codetools.tools.arguments import Frozen, freeze, restore
from codetools.tools.catalog import Catalog, bind
from codetools.tools.contract import Arguments
from codetools.tools.rendering import Renderer
from codetools.tools.tool import Tool
from codetools_sandbox import wire
from codetools_sandbox.host.messages import Request
from codetools_sandbox.host.tasks import Threads

LARGE_REQUEST = 10_000  # bytes; anything longer is validated in a thread, so that the event loop goes on

_WORDING = frozenset({"$comment", "description", "example", "examples", "title"})
_BY_NAME = frozenset({"$defs", "definitions", "dependentSchemas", "patternProperties", "properties"})
_DATA = frozenset({"const", "default", "enum"})

_fingerprints: WeakKeyDictionary[Tool, str] = WeakKeyDictionary()


class Validator:
    """Validates in this process. Each method raises `ToolError` for arguments that do not fit."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    async def foresee(self, catalog: Catalog, requests: Sequence[Request]) -> None:
        """Take note of requests that are about to come, for a validator that does better with them together."""

    async def freeze(self, name: str, tool: Tool, sent: Arguments, size: int = 0) -> Frozen:
        """Validate new arguments, which came in a request of `size` bytes."""
        return freeze(tool, sent) if size < LARGE_REQUEST else await self._threads.run(partial(freeze, tool, sent))

    async def restore(self, call: CallRecord, tool: Tool, *, legacy: bool) -> Frozen:
        """Return the value that is recorded for a call."""
        work = partial(restore, tool, sent_for(call, tool), call.arguments(), legacy=legacy)
        return work() if len(call.requested.request) < LARGE_REQUEST else await self._threads.run(work)


def sent_for(call: CallRecord, tool: Tool) -> Arguments:
    """Return a recorded call's arguments before validation: a person's if they edited it, and else the request's."""
    if call.decided and call.decided.sent:
        edit: Arguments = wire.decode(call.decided.sent)
        return edit
    if call.requested.real:
        real: Arguments = wire.decode(call.requested.real)
        return real
    return bind(tool, *wire.decode(call.requested.request)[1:])


def kind_of(tool: Tool) -> Kind:
    if tool.read_only:
        return "read"
    if tool.read_only_hint:
        return "hinted"
    return "idempotent" if tool.idempotent else "write"


def names_of(name: str, arguments: Frozen) -> tuple[str, ...]:
    """Return a digest for each form of a call's arguments: as the tool receives them, and as they were sent.

    The first makes spelling irrelevant, and the second a validator that gives another value each time.
    """
    if arguments.shown is None:
        return (name_of(name, arguments.sent),)
    forms = [wire.decode(each) for each in reversed(arguments.identities or [arguments.shown])]
    forms.append(Renderer(private=True, secrets=True).render(arguments.sent, None))
    return tuple(dict.fromkeys(name_of(name, each) for each in forms))


def counts_as(arguments: Frozen) -> str | None:
    """Return what `max_runs` counts a call under, beside its tool. Raises `ToolError`."""
    if arguments.tool.max_runs is None:
        return None
    if arguments.tool.run_key is None:
        return ""
    value = run_key(arguments)
    text = canonical(value)
    return str(hash(value)) if text == object.__repr__(value) else text


def run_key(arguments: Frozen) -> Any:
    """Return the tool's `run_key` for a call, if it has one. Raises `ToolError`."""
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


def fingerprint(tool: Tool) -> str:
    """Return a digest of the tool's schemas and flags. Its wording and its function's code are not part of that."""
    if tool not in _fingerprints:
        _fingerprints[tool] = _digest(tool, _unworded(tool.input_schema), _unworded(tool.output_schema))
    return _fingerprints[tool]


def changed_tool(record: Record, catalog: Catalog) -> str | None:
    """Say which of the tools that the run has called is gone or has changed, if any."""
    for name, then in dict.fromkeys((call.tool, call.requested.fingerprint) for call in record.calls):
        if not then:
            continue
        tool = catalog.tools.get(name)
        if tool is None:
            return f"The tool {name} is gone since the run called it"
        # Journal format 1 took the wording in too.
        if then != fingerprint(tool) and then != _digest(tool, tool.description, tool.input_schema, tool.output_schema):
            return f"The tool {name} has changed since the run called it"
    return None


def _digest(tool: Tool, *parts: Any) -> str:
    facts = *parts, bool(tool.needs_approval), tool.read_only
    text = json.dumps(facts, sort_keys=True, default=lambda value: type(value).__name__)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _unworded(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_unworded, node))
    if not isinstance(node, dict):
        return node
    return {key: _unworded_keyword(key, value) for key, value in node.items() if key not in _WORDING}


def _unworded_keyword(key: str, value: Any) -> Any:
    if key in _BY_NAME and isinstance(value, dict):
        return {name: _unworded(each) for name, each in value.items()}
    return value if key in _DATA else _unworded(value)
