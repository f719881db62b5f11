"""Writes validated arguments as plain data, the way that the tool will read them and not the way that they dump."""

import dataclasses
import hashlib
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from itertools import repeat
from typing import Any, NamedTuple

from codetools.errors import ToolError
from codetools.results.json_form import jsonable
from codetools.schemas.canonical import canonical
from codetools_sandbox import wire
from codetools_sandbox.values import CannotCross, simplify, take_apart

MASK = "*" * 10
LEFT_OUT: Any = object()  # in the place of what was sent: nothing was, so this is a default
_UNTRACED: Any = object()  # in the place of what was sent: validation has changed the shape, so it cannot be told

_LEAVES = frozenset({str, int, float, bool, bytes, type(None)})
_WHOLE_AS_TEXT = ("fractions", "ipaddress", "pydantic", "zoneinfo")  # packages whose values lose nothing in `str`


class Member(NamedTuple):
    """An attribute of a model or a dataclass, under the key that it is shown by."""

    key: str
    attribute: str  # empty if `value` only stands for it
    value: Any
    sent: Any
    generated: bool = False  # a factory made it, so it may differ from call to call
    private: bool = False


class Renderer:
    """Renders one call's arguments, each value beside what was sent for it.

    Attributes:
        fault: Why the rendering does not show everything that the tool will read, or None.
        stood_in_for: The type of each value that is shown as something else, such as a path as text.
        masked: Whether there was a secret.
        withheld: Whether a secret was masked or a private attribute left out.
        met_generated: Whether a default factory made any of the values.
    """

    def __init__(self, *, private: bool, secrets: bool = False, generated: bool = True) -> None:
        """The flags say what to include: private attributes, a digest of each secret, and what factories made."""
        self.fault: str | None = None
        self.stood_in_for: list[type] = []
        self.masked = self.withheld = self.met_generated = False
        self._private, self._secrets, self._generated = private, secrets, generated

    def render_members(self, found: Iterator[Member]) -> dict[str, Any]:
        """Give the members as a dict."""
        rendered: dict[str, Any] = {}
        for member in found:
            self.met_generated |= member.generated
            self.withheld |= member.private and not self._private
            if (member.private and not self._private) or (member.generated and not self._generated):
                continue
            key = member.key
            while key in rendered:
                self.fault = f"two of its values have the one name {member.key!r:.80}"
                key += " (extra)"
            rendered[key] = self.render(member.value, member.sent)
        return rendered

    def render(self, value: Any, sent: Any) -> Any:
        """Give the value as plain data. Raises `RecursionError` for one that contains itself."""
        if (kind := type(value)) in _LEAVES:
            return value
        if isinstance(value, Enum):
            return self.render(value.value, sent)
        if hasattr(kind, "get_secret_value"):
            return self._secret(value.get_secret_value())
        if getattr(kind, "__pydantic_root_model__", False):
            return self.render(value.root, sent)
        if is_record(value):
            return self.render_members(members(value, sent))
        if isinstance(value, Mapping):
            return self._mapping(value, sent)
        if isinstance(value, list | tuple | deque):
            is_aligned = isinstance(sent, list | tuple) and len(sent) == len(value)
            items = list(map(self.render, value, sent if is_aligned else repeat(_inside(sent))))
            return tuple(items) if isinstance(value, tuple) else items
        if isinstance(value, set | frozenset):
            items = [self.render(each, _inside(sent)) for each in value]
            with suppress(TypeError):  # a frozen model has become a dict
                if len(distinct := frozenset(items) if kind is frozenset else set(items)) == len(items):
                    return distinct
            return sorted(items, key=canonical)
        return self._other(value, sent)

    def _secret(self, secret: Any) -> str:
        self.masked = self.withheld = True
        return hashlib.sha256(canonical(secret).encode()).hexdigest() if self._secrets else MASK

    def _mapping(self, value: Mapping[Any, Any], sent: Any) -> dict[Any, Any]:
        rendered = {}
        for key, item, part in entries_beside(value, sent):
            name = self.render(key, _inside(sent))
            rendered[canonical(name) if isinstance(name, dict | list) else name] = self.render(item, part)
        is_text = all(type(key) is str and key.isascii() for key in rendered)
        if len(rendered if is_text else jsonable(dict.fromkeys(rendered))) < len(value):
            self.fault = "two keys of one of its dicts look the same in JSON"
        return rendered

    def _other(self, value: Any, sent: Any) -> Any:
        with suppress(CannotCross):
            if take_apart(value):
                return value
        self.stood_in_for.append(type(value))
        with suppress(CannotCross):
            return self.render(simplify(value), sent)
        if isinstance(value, re.Pattern):
            return value.pattern
        if type(value).__module__.startswith(_WHOLE_AS_TEXT) or sent is LEFT_OUT:
            return str(value)
        if sent is not None and _is_data(sent):  # a validator made it from that, which serves if its text is no good
            return sent if re.search(r"\.\.\.| at 0x", text := str(value)) else text
        self.fault = f"it holds a {type(value).__name__}, which is not data"
        return str(value)


def is_record(value: Any) -> bool:
    """Say whether the value is a pydantic model or a dataclass."""
    return hasattr(type(value), "__pydantic_fields__") or hasattr(type(value), "__dataclass_fields__")


def entries_beside(value: Mapping[Any, Any], sent: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Yield each key and item of a mapping, with what was sent for the item."""
    if not isinstance(sent, Mapping):
        return ((key, item, _inside(sent)) for key, item in value.items())
    if len(sent) == len(value) and sent.keys().isdisjoint(value):  # validation has converted the keys
        return zip(value, value.values(), sent.values(), strict=True)
    return ((key, item, sent.get(key, _UNTRACED)) for key, item in value.items())


def members(record: Any, sent: Any, parameters: Collection[str] = ()) -> Iterator[Member]:
    """Yield what a tool can read from a model or a dataclass. A field that is one of `parameters` has that name.

    What a dump would leave out is yielded too, unless it still has its default, which is the host's own to keep.
    """
    kind = type(record)
    declared: dict[str, Any] = getattr(kind, "__dataclass_fields__", {}) | getattr(kind, "__pydantic_fields__", {})
    stored = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else declared
    for name, field in declared.items():
        names = _names(name, field)
        key = next((each for each in names if each in parameters), getattr(field, "alias", None) or name)
        part = next((sent[each] for each in names if each in sent), LEFT_OUT) if type(sent) is dict else _inside(sent)
        if name not in stored:
            yield from _init_variable(key, kind.__dataclass_fields__[name], part)
        elif (value := getattr(record, name, LEFT_OUT)) is not LEFT_OUT:
            is_set = name in record.model_fields_set if hasattr(kind, "model_fields") else part is not LEFT_OUT
            is_static = not is_set and not callable(field.default_factory)
            if key in parameters and is_static and not is_atom(value) and _is_default(value, field):
                yield Member(key, "", dumped(value), LEFT_OUT)
            elif is_set or key in parameters or not getattr(field, "exclude", False) or not _is_default(value, field):
                has_factory = callable(field.default_factory) or getattr(field, "init", None) is False
                part = _UNTRACED if is_set and part is LEFT_OUT else part
                yield Member(
                    key, name, value, part, has_factory and not is_set and (is_atom(value) or _varies(value, field))
                )
    for name, value in (getattr(record, "__pydantic_extra__", None) or {}).items():
        yield Member(name, name, value, sent.get(name, _UNTRACED) if type(sent) is dict else _UNTRACED)
    undeclared = {name: value for name, value in getattr(record, "__dict__", {}).items() if name not in declared}
    for name, value in (undeclared | (getattr(record, "__pydantic_private__", None) or {})).items():
        declaration = getattr(kind, "__private_attributes__", {}).get(name)
        if _is_data(value) and not (declaration and _is_default(value, declaration)):
            yield Member(name, name, value, _UNTRACED, private=True)


def is_atom(value: Any) -> bool:
    """Say whether the value has no parts that a validator could have filled in place."""
    return not isinstance(value, list | dict | set | deque) and not is_record(value)


def _init_variable(key: str, field: "dataclasses.Field[Any]", sent: Any) -> Iterator[Member]:
    """An `InitVar` is not kept, so what was sent for it stands in. A `ClassVar` is not an argument at all."""
    if sent is not LEFT_OUT and "InitVar" in (annotation := str(field.type)):
        from pydantic import Secret

        yield Member(key, "", Secret(sent) if "Secret" in annotation and sent is not _UNTRACED else sent, sent)


def _names(name: str, field: Any) -> list[str]:
    """List the keys under which a field may be sent."""
    alias = getattr(field, "validation_alias", None) or getattr(field, "alias", None)
    return [each for each in (*getattr(alias, "choices", [alias]), name) if isinstance(each, str)]


def _is_default(value: Any, field: Any) -> bool:
    with suppress(Exception):  # the factory and the comparison are the user's code
        return bool(value == (field.default_factory() if callable(field.default_factory) else field.default))
    return False


def _varies(container: Any, field: Any) -> bool:
    """Say whether a field's factory fills its container differently each time, which a validator need not have."""
    with suppress(Exception):
        return bool(container) and not is_record(container) and bool(field.default_factory() != field.default_factory())
    return False


def _inside(sent: Any) -> Any:
    return LEFT_OUT if sent is LEFT_OUT else _UNTRACED


def _is_data(value: Any) -> bool:
    try:
        wire.encode(value)
    except CannotCross:
        return False
    return True


def snapshot(value: Any) -> bytes:
    """Encode any value, with text in the place of whatever is not data. Raises `ToolError` for a cyclic one."""
    try:
        return wire.encode(value, convert=_plain_or_text)
    except CannotCross as error:
        raise ToolError(f"Invalid arguments: {error.describe('arguments')}", kind="arguments") from None


def dumped(value: Any) -> Any:
    """Give any value as plain data, with each model as it dumps."""
    return wire.decode(snapshot(value))


def _plain_or_text(value: Any) -> Any:
    with suppress(Exception):  # a serializer may raise anything, and so may `str`
        return simplify(value)
    with suppress(Exception):
        return str(value)
    return f"<{type(value).__name__}>"
