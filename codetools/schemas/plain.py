"""The common annotations, handled without pydantic, whose import would be most of a small program's start-up time.

A check here accepts only what pydantic would accept with the same outcome. Whatever it is unsure of goes to pydantic.
"""

import types
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

UNSURE: Any = object()

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class Plain(NamedTuple):
    schema: dict[str, Any]
    check: Callable[[Any], Any]  # gives the validated value, or UNSURE


def plain(annotation: Any) -> Plain | None:
    """Give the way to describe and check this annotation, or None if that takes pydantic."""
    if annotation is Any or annotation is object:
        return Plain({}, lambda value: value)
    if annotation is float:
        return Plain({"type": "number"}, _check_float)
    if isinstance(annotation, type) and annotation in _SCALARS:
        return Plain({"type": _SCALARS[annotation]}, lambda value: value if type(value) is annotation else UNSURE)
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Literal and len(kinds := set(map(type, arguments))) == 1 and (kind := kinds.pop()) in (str, int):
        schema = {"enum": list(arguments), "type": _SCALARS[kind]}
        return Plain(schema, lambda value: value if type(value) is kind and value in arguments else UNSURE)
    if origin is list and (item := plain(arguments[0] if arguments else Any)):
        return _list_of(item)
    if origin is dict and arguments[:1] in ((), (str,)) and (item := plain(arguments[-1] if arguments else Any)):
        return _dict_of(item)
    if origin in (Union, types.UnionType) and len(arguments) == 2 and type(None) in arguments:
        inner = plain(arguments[arguments[0] is type(None)])
        return inner and _optional(inner)
    return None


def _check_float(value: Any) -> Any:
    return value if type(value) is float else float(value) if type(value) is int and abs(value) < 2**53 else UNSURE


def _optional(inner: Plain) -> Plain:
    return Plain(
        {"anyOf": [inner.schema, {"type": "null"}]}, lambda value: value if value is None else inner.check(value)
    )


def _list_of(item: Plain) -> Plain:
    def check(value: Any) -> Any:
        if type(value) is not list:
            return UNSURE
        checked = list(map(item.check, value))
        return UNSURE if any(each is UNSURE for each in checked) else checked

    return Plain({"type": "array", "items": item.schema}, check)


def _dict_of(item: Plain) -> Plain:
    def check(value: Any) -> Any:
        if type(value) is not dict:
            return UNSURE
        checked = {key: item.check(each) if type(key) is str else UNSURE for key, each in value.items()}
        return UNSURE if any(each is UNSURE for each in checked.values()) else checked

    return Plain({"type": "object", "additionalProperties": item.schema or True}, check)
