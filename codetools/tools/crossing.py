"""Warns of faults in how a tool's result is declared, before the tool has run to find them out."""

import inspect
import warnings
from collections import abc
from contextlib import suppress
from enum import Enum
from io import IOBase
from numbers import Number
from typing import Annotated, Any, Generic, Literal, get_args, get_origin

from codetools.schemas.references import all_nodes
from codetools.tools.tool import Tool

_BASES = (abc.Sequence, abc.Set, abc.Mapping, abc.MappingView, abc.Iterator, abc.Awaitable, Number, Enum)
_KNOWN_MODULES = {*"collections datetime numpy pandas pathlib pydantic pydantic_core types typing uuid".split()}
# Of a dataclass, a model, a secret and a reply's envelope.
_MARKS = ("__dataclass_fields__", "model_dump", "get_secret_value", "tool_name", "success")


def warn_if_it_cannot_cross(name: str, tool: Tool) -> None:
    if kind := _obstacle(tool.contract.annotated_result()):
        warnings.warn(
            f"The tool {name!r} is declared to return {kind.__name__}, which cannot reach a script. Return plain data, "
            "or give the tool an output_schema, such as a pydantic model that reads the object's attributes.",
            stacklevel=4,
        )


def warn_if_it_seals_nothing(name: str, tool: Tool) -> None:
    """Warn of a name in `untrusted` that the declared result lacks, as a misspelt or an aliased field does."""
    if isinstance(tool.untrusted, bool):
        return
    nodes = [node for _, node in all_nodes(tool.output_schema or {})]
    fields = {field for node in nodes for field in node.get("properties", ())}
    is_open = any(node.get("additionalProperties") for node in nodes)
    if fields and not is_open and (missing := set(tool.untrusted) - fields):
        warnings.warn(
            f"The tool {name!r} has {min(missing)!r} in untrusted, and its result has no such field, so that name "
            f"seals nothing. Scripts see these fields: {', '.join(sorted(fields)):.300}.",
            stacklevel=4,
        )


def _obstacle(annotation: Any) -> type | None:
    """Give a class in the annotation whose instances cannot cross. In doubt there is none."""
    if origin := get_origin(annotation):
        if origin is Literal or origin.__module__.partition(".")[0] not in {"builtins", *_KNOWN_MODULES}:
            return None
        return next(filter(None, map(_obstacle, get_args(annotation)[: 1 if origin is Annotated else None])), None)
    if not isinstance(annotation, type) or annotation in (object, type(None)):
        return None
    with suppress(Exception):  # a metaclass may do anything
        return annotation if issubclass(annotation, IOBase) or not _may_cross(annotation) else None
    return None


def _may_cross(kind: Any) -> bool:
    homes = {base.__module__.partition(".")[0] for base in kind.__mro__ if base is not Generic}
    if homes & _KNOWN_MODULES or inspect.isabstract(kind) or issubclass(kind, _BASES):
        return True
    return any(hasattr(kind, name) or name in getattr(kind, "__annotations__", ()) for name in _MARKS)
