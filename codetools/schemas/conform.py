"""Walks a value beside its JSON Schema, to give it the types that the schema declares and to fill in defaults."""

import base64
import copy
import datetime as dt
import math
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any
from uuid import UUID

from codetools.schemas.meaning import FOR_TOOLS, JsonForm, is_decimal, underlying
from codetools.schemas.problems import MOST_SOUGHT, Path, Violation, brief
from codetools.schemas.references import Schema, always_in_force
from codetools.schemas.validator import Validator, item_schema

_SETTLED = frozenset({str, int, bool, type(None)})  # no schema makes these into anything else
_JSON_NAMES = {str: "string", int: "integer", float: "number", list: "array", dict: "object"}


class _Reading(JsonForm):
    """Reads a value as JSON, each container once however many levels ask. A `Decimal` has two readings."""

    def __init__(self, decimal_as_text: bool) -> None:
        self._decimal_as_text = decimal_as_text
        self._read: dict[int, tuple[Any, Any]] = {}  # with the original, whose id must stay its own

    def convert(self, value: Any, depth: int = 0) -> Any:
        if type(value) in _SETTLED:
            return value
        if id(value) not in self._read:
            self._read[id(value)] = value, super().convert(value, depth)
        return self._read[id(value)][1]

    def decimal(self, value: Any) -> Any:
        return str(value) if self._decimal_as_text else super().decimal(value)


class Conformer:
    """Conforms one value."""

    def __init__(self, validator: Validator, *, keeps_decimals: bool = False) -> None:
        """With `keeps_decimals`, a `Decimal` that would become a float stays as it is."""
        self._validator = validator
        self._keeps_decimals = keeps_decimals
        self._readings = _Reading(False), _Reading(True)

    def convert(self, value: Any, schemas: list[Any], path: Path, problems: list[Violation]) -> Any:
        """Give the value in the type that `schemas` declare; where they declare none, the value itself."""
        if type(value) in _SETTLED:
            return value
        nodes = self._in_force(schemas, value)
        if not (types := _declared_types(nodes)):
            return value
        value = underlying(value)
        if isinstance(value, Mapping):
            return self._convert_object(value, nodes, path, problems)
        if isinstance(value, list | tuple | set | frozenset):
            return [
                each if type(each) in _SETTLED else self.convert(each, _items(nodes, index), (*path, index), problems)
                for index, each in enumerate(FOR_TOOLS.order(value))
            ]
        try:
            converted = _convert_scalar(value, types, nodes)
        except ValueError as error:
            if len(problems) < MOST_SOUGHT:
                problems.append(Violation(path, f"{error}, got {brief(value)}"))
            return value
        return value if self._keeps_decimals and is_decimal(value) and type(converted) is float else converted

    def _convert_object(
        self, value: Mapping[Any, Any], nodes: list[Schema], path: Path, problems: list[Violation]
    ) -> dict[str, Any]:
        converted: dict[str, Any] = {}
        for key, each in value.items():
            name = FOR_TOOLS.key(key)
            if name in converted:
                problems.append(Violation((*path, name), "two keys have this one name in JSON"))
            if type(each) not in _SETTLED:
                converted[name] = self.convert(each, self._members(nodes, name), (*path, name), problems)
            elif each is not None or not self._none_means_absent(nodes, name):
                converted[name] = each
        return converted

    def _none_means_absent(self, nodes: list[Schema], name: str) -> bool:
        """Tell whether None stands for leaving it out, as `{"type": "string", "default": null}` suggests."""
        return not any(name in node.get("required", ()) for node in nodes) and any(
            isinstance(member, dict)
            and member.get("default", ...) is None
            and not self._validator.accepts(member, None)
            for member in self._members(nodes, name)
        )

    def with_defaults(self, value: Any, schemas: list[Any], supplying: tuple[int, ...] = ()) -> Any:
        """Copy a valid value, with every default that its own schema accepts."""
        if type(value) not in (dict, list) or not (nodes := self._in_force(schemas, value)):
            return value
        if isinstance(value, list):
            return [self.with_defaults(each, _items(nodes, index), supplying) for index, each in enumerate(value)]
        filled = {
            name: each if type(each) in _SETTLED else self.with_defaults(each, self._members(nodes, name), supplying)
            for name, each in value.items()
        }
        for node in nodes:
            for name, member in node.get("properties", {}).items():
                if name in filled or id(member) in supplying:  # a recursive schema's default would nest for ever
                    continue
                offers = [
                    each["default"] for each in always_in_force(self._validator.root, member) if "default" in each
                ]
                if offers and self._validator.accepts(member, offers[0]):
                    default = offers[0] if type(offers[0]) in _SETTLED else copy.deepcopy(offers[0])
                    filled[name] = self.with_defaults(default, [member], (*supplying, id(member)))
        return filled

    def _in_force(self, schemas: list[Any], value: Any) -> list[Schema]:
        """List every node that applies to this value, given the alternatives that it takes."""
        nodes: list[Schema] = []
        pending = list(schemas)
        for schema in pending:
            for node in always_in_force(self._validator.root, schema):
                if any(node is seen for seen in nodes):
                    continue
                nodes.append(node)
                pending += [self._choose(node[key], value) for key in ("anyOf", "oneOf") if key in node]
                if "if" in node:
                    holds = self._validator.accepts(node["if"], self._readings[0].convert(value))
                    pending.append(node.get("then" if holds else "else"))
        return nodes

    def _choose(self, branches: list[Any], value: Any) -> Any:
        # Text carries a Decimal's digits through any JSON parser, and a number does not.
        for reading in reversed(self._readings) if self._keeps_decimals and is_decimal(value) else self._readings:
            meaning = reading.convert(value)
            for branch in branches:
                if self._validator.accepts(branch, meaning):
                    return branch
        # None fits as it stands. One of the right type may yet, once what is inside has been converted.
        name, root = _JSON_NAMES.get(type(meaning)), self._validator.root
        return next((each for each in branches if name in _declared_types(always_in_force(root, each))), None)

    def _members(self, nodes: list[Schema], name: str) -> list[Any]:
        return [member for node in nodes for member in self._validator.members(node, name)]


def _items(nodes: list[Schema], index: int) -> list[Any]:
    return [item_schema(node, index) for node in nodes]


def _declared_types(nodes: list[Schema]) -> set[str | None]:
    types: set[str | None] = set()
    for node in nodes:
        if "type" in node:
            types.update(node["type"] if isinstance(node["type"], list) else [node["type"]])
        elif "enum" in node or "const" in node:
            types.update(_JSON_NAMES.get(type(each)) for each in node.get("enum", [node.get("const")]))
        elif "properties" in node:
            types.add("object")
        elif "items" in node or "prefixItems" in node:
            types.add("array")
    return types


def _convert_scalar(value: Any, types: set[str | None], nodes: list[Schema]) -> Any:
    if is_decimal(value):
        fits_float = value.is_finite() and math.isfinite(float(value))
        if "integer" in types and fits_float and value == value.to_integral_value():
            return int(value)
        if "string" in types and not ("number" in types and fits_float):
            return str(value)
        value = float(value) if fits_float else math.nan
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("JSON has no such number")
        return int(value) if "integer" in types and "number" not in types and value.is_integer() else value
    if isinstance(value, bytes | bytearray):
        if any(node.get("contentEncoding") == "base64" or node.get("format") in ("byte", "base64") for node in nodes):
            return base64.b64encode(value).decode()
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise ValueError("must be text, and these bytes are not UTF-8") from None
    if isinstance(value, dt.date | dt.time | dt.timedelta | UUID | PurePath):
        return FOR_TOOLS.scalar(value)
    if value is None or isinstance(value, str | int):
        return value
    raise ValueError(f"a {type(value).__name__} has no meaning in JSON")
