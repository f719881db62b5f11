"""Reads an OpenAPI document from JSON or YAML files, within limits on its size and depth."""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from codetools.errors import DefinitionError
from codetools.extras import require
from codetools.integrations.json_faults import cause
from codetools.integrations.textfiles import NotText, decode_text
from codetools.schemas.references import pointer_step

logger = logging.getLogger("codetools.openapi")

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 128

_TOO_LARGE = f"it is larger than {MAX_BYTES // 2**20} MB, with any YAML aliases written out; split it"
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep, or holds itself; write recursion with $ref"
_FILES = "x-codetools-files"  # the key under which a document holds the files that it refers to
_OUTSIDE_REFERENCE = re.compile(r"""\$ref["']?\s*:\s*["']?[^#"'\s]""")
_BYTES_PER_VALUE = 4
_CONTAINERS = (dict, list, tuple)
# OpenAPI asks for YAML 1.2, in which `on`, `no`, `12:30` and dates are strings. PyYAML's own loaders follow 1.1.
_CONSTANTS: dict[str, Any] = dict.fromkeys(("", "~", "null", "Null", "NULL"))
_CONSTANTS |= dict.fromkeys(("true", "True", "TRUE"), True) | dict.fromkeys(("false", "False", "FALSE"), False)
_NUMBER = re.compile(r"([-+]?[0-9]{1,100})|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]{1,2})?")


def read(path: str | os.PathLike[str]) -> Any:
    """Read a document, with the files in and below its folder that it refers to. Raises `DefinitionError`."""
    root = Path(os.path.expanduser(path))
    data = _read_file(root)
    document = parse(data)
    if isinstance(document, dict) and _OUTSIDE_REFERENCE.search(decode_text(data)):
        _Bundle(root.resolve(), document).gather()
    return document


def _read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise DefinitionError(f"it cannot be read ({error.strerror}); give a path, a URL or a dict") from None


class _Bundle:
    """Copies files into the document that refers to them, so that every reference is a pointer into it."""

    def __init__(self, root: Path, document: dict[str, Any]) -> None:
        self._folder = root.parent
        self._document = document
        self._pointers: dict[Path, str | None] = {root: "#"}  # None for a file that cannot be read
        self._pending: list[tuple[Path, Any]] = [(root, document)]
        self._files: list[dict[str, Any]] = []
        self._bytes = 0

    def gather(self) -> None:
        for path, content in self._pending:  # it grows as files are found
            for holder, key in _references(content):
                holder[key] = self._pointer(path, holder[key])
        self._document[_FILES] = self._files

    def _pointer(self, referrer: Path, reference: str) -> str:
        """Return where a reference leads in the bundle, or the reference itself if its file is out of reach."""
        address, _, fragment = reference.partition("#")
        if ":" in address or not unquote(address).isprintable():
            return reference
        path = Path(os.path.realpath(referrer.parent / unquote(address))) if address else referrer
        if path not in self._pointers:
            self._pointers[path] = self._add(path)
        pointer = self._pointers[path]
        return pointer + fragment if pointer else reference

    def _add(self, path: Path) -> str | None:
        if not path.is_relative_to(self._folder) or not os.path.isfile(path):
            return None
        self._bytes += path.stat().st_size
        if self._bytes > MAX_BYTES:
            raise DefinitionError(_TOO_LARGE)
        try:
            content = parse(_read_file(path))
        except DefinitionError as error:
            logger.warning("The OpenAPI document refers to %s, and %s.", path, error)
            return None
        self._pending.append((path, content))
        self._files.append({path.stem: content})
        return f"#/{_FILES}/{len(self._files) - 1}/{pointer_step(path.stem)}"


def _references(content: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield the holder and key of each reference, once even where YAML's aliases repeat it."""
    nodes = [content] if isinstance(content, dict) else []
    seen: set[int] = set()
    for node in nodes:
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, dict):
            if isinstance(node.get("$ref"), str):
                yield node, "$ref"
            if "propertyName" in node and isinstance(mapping := node.get("mapping"), dict):
                yield from ((mapping, key) for key, each in mapping.items() if isinstance(each, str))
        nodes += [each for each in (node.values() if isinstance(node, dict) else node) if type(each) in _CONTAINERS]


def parse(data: bytes) -> Any:
    """Parse JSON or YAML that is within the limits. Raises `DefinitionError`."""
    if len(data) > MAX_BYTES:
        raise DefinitionError(_TOO_LARGE)
    try:
        text = decode_text(data)
        return within_limits(json.loads(text) if text.lstrip().startswith("{") else _from_yaml(text))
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
