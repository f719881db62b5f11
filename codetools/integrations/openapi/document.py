"""Reads an OpenAPI document from JSON or YAML, within limits on its size and depth."""

import json
import re
from collections.abc import Mapping
from typing import Any

from codetools.errors import DefinitionError
from codetools.extras import require
from codetools.integrations.json_faults import cause
from codetools.integrations.textfiles import NotText, decode_text
from codetools_sandbox.chunks import items_at

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 128

_TOO_LARGE = f"it is larger than {MAX_BYTES // 2**20} MB, with any YAML aliases written out; split it"
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep, or holds itself; write recursion with $ref"
_BYTES_PER_VALUE = 4
_CONTAINERS = (dict, list, tuple)
# OpenAPI asks for YAML 1.2, in which `on`, `no`, `12:30` and dates are strings. PyYAML's own loaders follow 1.1.
_CONSTANTS: dict[str, Any] = dict.fromkeys(("", "~", "null", "Null", "NULL"))
_CONSTANTS |= dict.fromkeys(("true", "True", "TRUE"), True) | dict.fromkeys(("false", "False", "FALSE"), False)
_NUMBER = re.compile(r"([-+]?[0-9]{1,100})|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]{1,2})?")


def parse(data: bytes) -> Any:
    """Parse JSON or YAML that is within the limits. Raises `DefinitionError`."""
    if len(data) > MAX_BYTES:
        raise DefinitionError(_TOO_LARGE)
    try:
        text = decode_text(data)
        return _from_json(text) if text.lstrip().startswith("{") else within_limits(_from_yaml(text))
    except NotText as error:
        raise DefinitionError(str(error)) from None
    except json.JSONDecodeError as error:
        raise DefinitionError(f"it is not JSON at line {error.lineno}, column {error.colno}: {cause(error)}") from None
    except RecursionError:
        raise DefinitionError(_TOO_DEEP) from None
    except ValueError as error:
        raise DefinitionError(str(error)) from None


def within_limits(document: Any) -> Any:
    """Give back a document whose parts may stand in many places, or raise `DefinitionError` if it is past a limit."""
    if isinstance(document, dict):
        _measure(document, 1, {})
    return document


def check(document: Any) -> None:
    """Raise `DefinitionError` unless this is a document of a known version."""
    if not isinstance(document, dict) or not document.keys() & {"openapi", "swagger"}:
        raise DefinitionError('it has no "openapi" or "swagger" key; give the API\'s JSON or YAML description')
    if not (version := str(document.get("openapi", document.get("swagger")))).startswith(("2", "3")):
        raise DefinitionError(f"its version is {version:.20}; convert it to Swagger 2.0 or OpenAPI 3")
    if not isinstance(document.get("paths"), dict):
        raise DefinitionError('it has no "paths", so there is nothing to call')


def _measure(value: Any, depth: int, measured: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """Give a container's size and height. One that stands in many places is measured once, and counted each time."""
    if depth > MAX_DEPTH:
        raise DefinitionError(_TOO_DEEP)
    if id(value) not in measured:
        size, height = _BYTES_PER_VALUE * len(value), 0
        for each in value.values() if isinstance(value, dict) else value:
            if type(each) is str:
                size += len(each)
            elif isinstance(each, _CONTAINERS):
                inner = _measure(each, depth + 1, measured)
                size, height = size + inner[0], max(height, inner[1] + 1)
        if size > MAX_BYTES or height >= MAX_DEPTH:
            raise DefinitionError(_TOO_LARGE if size > MAX_BYTES else _TOO_DEEP)
        measured[id(value)] = size, height
    return measured[id(value)]


def _from_json(text: str) -> Any:
    """Parse JSON. It has no aliases, so its length bounds its size, and only its depth is left to check."""
    document = json.loads(text)
    if any(isinstance(each, _CONTAINERS) for each in items_at(document, MAX_DEPTH)):
        raise DefinitionError(_TOO_DEEP)
    return document


def _from_yaml(text: str) -> Any:
    """Build plain data from the parser's events, which is several times as fast as a loader, and makes no objects."""
    yaml = require("yaml", "openapi")
    anchors: dict[str, Any] = {}
    unfinished: list[tuple[str | None, list[Any]]] = []
    items: list[Any] = []
    value: Any
    is_mapping, merged = [False], 0
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            kind = type(event)
            if kind is yaml.ScalarEvent:
                is_key = is_mapping[-1] and not len(items) % 2
                anchor, value = event.anchor, _scalar(event.value) if event.implicit[0] and not is_key else event.value
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if len(unfinished) >= MAX_DEPTH:
                    raise DefinitionError(_TOO_DEEP)
                unfinished.append((event.anchor, items))
                is_mapping.append(kind is yaml.MappingStartEvent)
                items = []
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                value = dict(zip(items[::2], items[1::2], strict=True)) if is_mapping.pop() else items
                anchor, items = unfinished.pop()
                if kind is yaml.MappingEndEvent and "<<" in value:
                    bases = value.pop("<<")
                    for base in bases if isinstance(bases, list) else [bases]:
                        value = base | value
                        if (merged := merged + len(value)) * _BYTES_PER_VALUE > MAX_BYTES:
                            raise DefinitionError(_TOO_LARGE)
            elif kind is yaml.AliasEvent:
                if event.anchor not in anchors:
                    raise DefinitionError(f"its alias *{event.anchor:.40} is not defined, or stands inside itself")
                anchor, value = None, anchors[event.anchor]
            else:
                continue
            if anchor:
                anchors[anchor] = value
            items.append(value)
    except yaml.YAMLError as error:
        raise DefinitionError(f"it is not YAML: {' '.join(str(error).split()):.300}") from None
    except TypeError:
        raise DefinitionError("it has a key that is not text, or merges what is not a mapping") from None
    return next((each for each in items if isinstance(each, Mapping)), None)


def _scalar(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if len(text) < 120 and (number := _NUMBER.fullmatch(text)):
        return int(text) if number[1] else float(text)
    return text
