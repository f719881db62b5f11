"""Keeps untrusted text from acting: remembers that a session has read some, and seals it behind handles.

Both are notes in the store, under the session's key. Outside a session, handles are their chain's.
"""

import copy
import inspect
import os
from collections.abc import Callable, Collection
from typing import Any
from urllib.parse import unquote

from codetools.errors import ToolError
from codetools.execution.context import RunContext
from codetools.runs.entries import Guard
from codetools.runs.journal import Note, is_durable
from codetools.runs.stores import Store
from codetools.runs.stores.interface import LASTING_NOTE
from codetools.schemas.references import all_nodes, possibly_in_force
from codetools.tools.contract import Arguments
from codetools.tools.tool import Tool
from codetools.tools.untrusted import Question
from codetools_sandbox import wire
from codetools_sandbox.handles import HANDLE, HANDLE_START

_BATCH_DIGITS = 12  # a handle begins with the name of the note that has its value
_CONTAINERS = (list, tuple, set, frozenset)


def exposure(store: Store, context: RunContext) -> str | None:
    """Say why this caller's model may have read untrusted text, if it may. Raises `StoreError`."""
    if context.session and (why := Note(store, context.session.key, "exposed").read()):
        return str(why)
    if not context.whole.has_untrusted:
        return None
    if context.session is None:
        return "The run is in no session, so nobody knows what its model has read"
    if context.session.is_named and not is_durable(store):
        return "The session is kept only in memory, so nobody knows what its model has read before"
    return None


def expose(store: Store, session_key: str, why: str) -> None:
    """Mark a session as exposed, for good. The first reason stands. Raises `StoreError`."""
    Note(store, session_key, "exposed").write(why, None, LASTING_NOTE)


def guarded(tool: Tool, guard: Guard | None) -> Tool:
    """Return the tool with the rule for approval that it has under this guard."""
    if guard is None:
        return tool

    async def is_unsafe(arguments: Arguments) -> bool:
        if tool.safe_when is None or await _answer(tool.safe_when, copy.deepcopy(arguments)) is not True:
            return True
        return bool(await _answer(tool.needs_approval, arguments))

    changed = copy.copy(tool)
    changed.needs_approval = True if guard == "always" else is_unsafe
    changed.guard = guard
    changed.unguarded = tool
    return changed


async def _answer(rule: Any, arguments: Arguments) -> Any:
    answer = rule(arguments) if callable(rule) else rule
    return await answer if inspect.isawaitable(answer) else answer


def has_handle(value: Any) -> bool:
    """Say whether there is a handle anywhere in a plain value."""
    if type(value) is str:
        return HANDLE_START in value and bool(HANDLE.search(value))
    if isinstance(value, dict):
        return any(map(has_handle, value)) or any(map(has_handle, value.values()))
    return isinstance(value, _CONTAINERS) and any(map(has_handle, value))


class Vault:
    """The sealed values of one session or chain. Its methods block on the store, and may raise `StoreError`."""

    def __init__(self, store: Store, key: str, owner: str | None) -> None:
        self._store = store
        self._key = key
        self._owner = owner
        self._batches: dict[str, dict[str, Any]] = {}

    def seal_result(self, tool: Tool, result: Any, *, schema: Any = None, whole: bool = False) -> Any:
        """Return a result as plain data, with a handle for each untrusted part.

        Args:
            schema: That of an answer to `ask`, whose booleans and members of an `enum` are not sealed.
            whole: The result comes from sealed arguments, so all of it is untrusted.
        """
        schema = (schema or {}) if isinstance(tool, Question) else None
        fields = () if isinstance(tool.untrusted, bool) else tool.untrusted
        declared = (schema if schema is not None else tool.output_schema) or {}
        known = {name for _, node in all_nodes(declared) for name in node.get("properties", ())}
        batch = _Batch(fields, known.union(fields), schema)
        plain = wire.decode(wire.encode(result))
        return self._keep(batch, batch.whole(plain, schema) if whole or not fields else batch.top(plain))

    def seal(self, text: str) -> str:
        """Return a handle for some text."""
        batch = _Batch((), (), None)
        return str(self._keep(batch, batch.handle(text)))

    def _keep(self, batch: "_Batch", sealed: Any) -> Any:
        if batch.values:
            Note(self._store, self._key, batch.name).write(batch.values, self._owner)
        return sealed

    def unseal(self, value: Any, *, strict: bool = True) -> Any:
        """Return a plain value with the real values for its handles. If `strict`, an unknown one raises `ToolError`."""
        if isinstance(value, dict):
            return {self._as_text(key, strict): self.unseal(item, strict=strict) for key, item in value.items()}
        if type(value) in _CONTAINERS:
            return type(value)(self.unseal(item, strict=strict) for item in value)
        if type(value) is str and (alone := HANDLE.fullmatch(value)):
            return self._value_of(alone[0], alone[1], alone[2], strict)
        return self._as_text(value, strict)

    def _as_text(self, text: Any, strict: bool) -> Any:
        if type(text) is not str:
            return text
        return HANDLE.sub(lambda found: str(self._value_of(found[0], found[1], found[2], strict)), text)

    def _value_of(self, handle: str, digits: str, steps: str | None, strict: bool) -> Any:
        name = digits[:_BATCH_DIGITS]
        if name not in self._batches:
            self._batches[name] = Note(self._store, self._key, name).read() or {}
        try:
            value = self._batches[name][digits]
            for step in map(unquote, (steps or "").split("/")[1:-1]):
                value = value[step] if isinstance(value, dict) else value[int(step)]
        except (LookupError, TypeError, ValueError):
            if not strict:
                return handle
            message = f"Invalid arguments: {handle} is not a sealed value of this session, or has no such part"
            raise ToolError(message, kind="arguments") from None
        return copy.deepcopy(value)


class _Batch:
    """Seals the parts of one result. A dict with a key that its tool does not declare is sealed as one value."""

    def __init__(self, fields: Collection[str], known_keys: Collection[str], schema: Any) -> None:
        self.name = os.urandom(_BATCH_DIGITS // 2).hex()
        self.values: dict[str, Any] = {}
        self._fields = fields
        self._known_keys = known_keys
        self._root = schema

    def handle(self, value: Any) -> str:
        digits = self.name + os.urandom(6).hex()
        self.values[digits] = value
        return f"{HANDLE_START}{digits}{'/' * isinstance(value, dict)}]"

    def top(self, value: Any) -> Any:
        """Seal the named fields, and whatever is in no field at all."""
        if isinstance(value, _CONTAINERS):
            return [self.top(item) for item in value]
        return self._named(value) if isinstance(value, dict) else self.whole(value)

    def _named(self, value: Any) -> Any:
        if isinstance(value, bytes) or (isinstance(value, dict) and {"mime_type", "data"} <= value.keys()):
            return self.handle(value)  # an image or a file has text of its own
        if isinstance(value, dict):
            return {key: (self.whole if key in self._fields else self._named)(item) for key, item in value.items()}
        return type(value)(map(self._named, value)) if type(value) in (list, tuple) else value

    def whole(self, value: Any, schema: Any = None) -> Any:
        """Seal every scalar but None, and but for what an answer's `schema` releases."""
        nodes = possibly_in_force(self._root, schema) if schema else []
        if value is None or (self._root is not None and _is_released(value, nodes)):
            return value
        if isinstance(value, _CONTAINERS):
            return [self.whole(item, _joined(nodes, lambda node: node.get("items"))) for item in value]
        if not isinstance(value, dict) or not all(key in self._known_keys for key in value):
            return self.handle(value)
        return {key: self.whole(item, _property(nodes, key)) for key, item in value.items()}


def _is_released(value: Any, nodes: list[dict[str, Any]]) -> bool:
    """Say whether a part of an answer is one of the choices that the script's author wrote."""
    members = (each for node in nodes for each in (*node.get("enum", ()), *[node.get("const")]))
    is_boolean = any("boolean" in node.get("type", ()) for node in nodes) and type(value) is bool
    return is_boolean or any(type(each) is type(value) and each == value for each in members)


def _property(nodes: list[dict[str, Any]], key: str) -> Any:
    return _joined(nodes, lambda node: node.get("properties", {}).get(key))


def _joined(nodes: list[dict[str, Any]], part: Callable[[dict[str, Any]], Any]) -> Any:
    parts = [each for each in map(part, nodes) if isinstance(each, dict)]
    return {"anyOf": parts} if parts else None
