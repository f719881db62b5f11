"""Keeps untrusted text in the host, and gives scripts and models handles for it.

The text is in notes under its session's key, or outside a session under its chain's.
"""

import copy
import os
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, get_args
from urllib.parse import unquote

from codetools.errors import ToolError, ToolErrorKind
from codetools.runs.entries import Requested, Settled
from codetools.runs.journal import Note, with_store
from codetools.runs.record import CallRecord
from codetools.runs.stores import Store, StoreError
from codetools.schemas.references import all_nodes, possibly_in_force
from codetools.tools.arguments import Pinned
from codetools.tools.contract import Arguments
from codetools.tools.rendering import snapshot
from codetools.tools.tool import Tool
from codetools.tools.untrusted import UNFIT_ANSWER, Question
from codetools_sandbox import wire
from codetools_sandbox.handles import HANDLE, HANDLE_START, TEXT_DIGIT
from codetools_sandbox.host.tasks import in_thread

_BATCH_DIGITS = 12  # a handle begins with the name of the note that has its value
_CONTAINERS = (list, tuple, set, frozenset)


def has_handle(value: Any) -> bool:
    """Say whether there is a handle anywhere in a plain value."""
    if type(value) is bytes:
        return HANDLE_START.encode() in value and has_handle(_text_in(value))
    if type(value) is str:
        return HANDLE_START in value and bool(HANDLE.search(value))
    if isinstance(value, dict):
        return any(map(has_handle, value)) or any(map(has_handle, value.values()))
    return isinstance(value, _CONTAINERS) and any(map(has_handle, value))


def _text_in(data: bytes) -> str | None:
    """Return the text of a text file, to which a script may have written handles."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


class Vault:
    """The sealed values of one session or chain. Its methods may raise `StoreError`."""

    def __init__(self, store: Store, key: str, owner: str | None, earlier: Iterable[str] = ()) -> None:
        """`earlier` has the keys of the vaults of the runs that a retry continues, whose results it may be given."""
        self._store = store
        self._key = key
        self._keys = {key: None} | dict.fromkeys(earlier)
        self._owner = owner
        self._batches: dict[str, dict[str, Any]] = {}

    async def unseal_request(self, entry: Requested, sent: Arguments) -> tuple[Requested, Arguments]:
        """Return a request and its arguments, with the real text in the place of any handles. Raises `ToolError`."""
        masked = snapshot(sent)
        plain = wire.decode(masked)
        sealed = tuple(name for name, value in plain.items() if has_handle([name, value]))
        if not sealed:
            return entry, sent
        real = await with_store(self._store, self.unseal, plain)
        entry = entry._replace(sealed=sealed, masked=masked, real=wire.encode(real))
        return entry, Pinned(real, sent.shown, sent.context) if isinstance(sent, Pinned) else real

    async def seal_result(self, call: CallRecord, tool: Tool, result: Any) -> Any:
        """Return a result as plain data, with a handle for each untrusted part.

        The result of a call with sealed arguments is untrusted whole, but for the choices in an answer to `ask`.
        """
        sealed = call.requested.sealed
        answer = None
        if isinstance(tool, Question) and "answer" not in sealed:
            answer = call.arguments().get("answer") or {}
        fields = () if sealed or isinstance(tool.untrusted, bool) else tool.untrusted
        return await in_thread(partial(self._seal, result, fields, answer or tool.output_schema or {}, answer))

    def _seal(self, result: Any, fields: Collection[str], declared: dict[str, Any], answer: Any) -> Any:
        known_keys = {name for _, node in all_nodes(declared) for name in node.get("properties", ())}
        plain = wire.decode(wire.encode(result))
        if known_keys.isdisjoint(fields) and not _may_have(plain, fields):  # they may be misspelt
            fields = ()
        batch = _Batch(fields, known_keys.union(fields), answer)
        return self._keep(batch, batch.top(plain) if fields else batch.whole(plain, answer))

    async def seal_outcome(self, outcome: Settled) -> Settled:
        """Return an outcome with a handle for its error's message, and with no metadata."""
        outcome = outcome._replace(metadata=None)
        if not outcome.error or outcome.error[0] == UNFIT_ANSWER:
            return outcome
        message, kind = outcome.error
        batch = _Batch((), (), None)
        try:
            handle = await with_store(self._store, self._keep, batch, batch.handle(message))
        except StoreError:
            handle = "lost"
        kind = kind if kind in get_args(ToolErrorKind) else "tool"
        return outcome._replace(error=(f"It failed. The message may quote untrusted text, so it is {handle}", kind))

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
        if type(value) is bytes and has_handle(value):
            return self._as_text(_text_in(value), strict).encode(errors="replace")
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
            stored = (Note(self._store, key, name).read() for key in self._keys)
            self._batches[name] = next(filter(None, stored), {})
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
        digits = self.name + os.urandom(6).hex()[:-1] + (TEXT_DIGIT if type(value) is str else "0")
        self.values[digits] = value
        return f"{HANDLE_START}{digits}{'/' * isinstance(value, dict)}]"

    def top(self, value: Any) -> Any:
        """Seal the named fields, and whatever is in no field at all."""
        if isinstance(value, _CONTAINERS):
            return _in_place_of(value, map(self.top, value))
        return self._named(value) if isinstance(value, dict) else self.whole(value)

    def _named(self, value: Any) -> Any:
        if isinstance(value, bytes) or (isinstance(value, dict) and {"mime_type", "data"} <= value.keys()):
            return self.handle(value)  # an image or a file has text of its own
        if isinstance(value, dict):
            return {key: (self.whole if key in self._fields else self._named)(item) for key, item in value.items()}
        if type(value) is tuple:  # a row or a named tuple, whose fields have lost their names
            return self.top(value)
        return list(map(self._named, value)) if type(value) is list else value

    def whole(self, value: Any, schema: Any = None) -> Any:
        """Seal every scalar but None, and but for what an answer's `schema` releases."""
        nodes = possibly_in_force(self._root, schema) if schema else []
        if value is None or (self._root is not None and _is_released(value, nodes)):
            return value
        if isinstance(value, _CONTAINERS):
            item_schema = _joined(nodes, lambda node: node.get("items"))
            return _in_place_of(value, (self.whole(item, item_schema) for item in value))
        if not isinstance(value, dict) or not all(key in self._known_keys for key in value):
            return self.handle(value)
        return {key: self.whole(item, _property(nodes, key)) for key, item in value.items()}


def _in_place_of(container: Any, items: Iterable[Any]) -> Any:
    """Return the sealed items of a container. Those of a set come as a list, since a sealed value has no hash."""
    return tuple(items) if type(container) is tuple else list(items)


def _may_have(result: Any, fields: Collection[str]) -> bool:
    """Say whether a result has one of these fields, or lists no records and has an empty place where they would be."""
    has_room = has_records = False
    parts = [result]
    for part in parts:
        if isinstance(part, dict):
            if not part.keys().isdisjoint(fields):
                return True
            parts += part.values()
        elif isinstance(part, _CONTAINERS):
            has_records = has_records or any(isinstance(item, dict) for item in part)
            parts += part
        has_room = has_room or part in (None, [], (), {})
    return has_room and not has_records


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
