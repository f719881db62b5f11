"""Turns a document's schemas into JSON Schema. Each is repaired once, when something first refers to it."""

import logging
import re
import threading
from collections.abc import Collection, Container, Iterable, Mapping
from typing import Any

from codetools.errors import DefinitionError
from codetools.schemas.deferred import Deferred
from codetools.schemas.references import Schema, always_in_force, resolve
from codetools.schemas.repair import KEYWORDS, Repair

logger = logging.getLogger("codetools.openapi")

# A schema with no type, so that bytes reach the request as they are.
BINARY = {"contentMediaType": "application/octet-stream"}

# What is read of a schema. Its extensions, and examples of whole objects, can be most of a document.
_KEYWORDS = (KEYWORDS | {"additionalItems", "dependencies", "nullable"}) - {"$defs", "definitions"}
_MOST_HOPS = 50


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


def is_file(node: Schema) -> bool:
    """Say whether a schema stands for raw content, in Swagger's spelling, 3.0's or 3.1's."""
    if node.get("type") == "file":
        return True
    types = node.get("type", "string")
    if types != "string" and types not in (["string", "null"], ["null", "string"]):
        return False
    is_encoded = node.get("contentEncoding", "binary") != "binary" or node.get("format") in ("byte", "base64")
    return node.get("format") == "binary" or not (is_encoded or is_json(str(node.get("contentMediaType", "/json"))))


def follow(document: Mapping[str, Any], node: Any) -> Any:
    """Give what a parameter, body, response or path stands for, if it is a reference."""
    for _ in range(_MOST_HOPS):
        if not isinstance(node, dict) or "$ref" not in node:
            return node
        target = _target(document, node["$ref"])
        node = (
            target | {key: each for key, each in node.items() if key != "$ref"} if isinstance(target, dict) else target
        )
    raise DefinitionError("its references go round in a circle")


def _target(document: Mapping[str, Any], reference: object) -> Any:
    if not str(reference).startswith("#"):
        raise DefinitionError(
            f"it refers to {reference!r:.200}, which is no readable file in the document's own folder, "
            "and nothing is fetched; bundle the document into one"
        )
    if (target := resolve(document, reference)) is None:
        raise DefinitionError(f"it refers to {reference!r:.200}, which is not in the document")
    return target


def _with_null_type(node: Schema) -> Schema:
    """Respell the alternative `{"nullable": true}`, which is how 3.0 does without a null type."""
    if not isinstance(node.get("anyOf"), list):
        return node
    return node | {"anyOf": [{"type": "null"} if each == {"nullable": True} else each for each in node["anyOf"]]}


class _Dialect(Repair):
    """Reads OpenAPI's dialect. The server has the last word, so what it may well accept is not refused here."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        super().__init__()
        self._document = document

    def node(self, given: Any, pointer: str, base: str) -> Schema | bool:
        if not isinstance(given, dict):
            return super().node(given, pointer, base)
        nullable = True in (given.get("nullable"), given.get("x-nullable"))
        described = {"description": str(given["description"])} if given.get("description") else {}
        if is_file(given):
            is_text = str(given.get("contentMediaType")).startswith("text/")  # which JSON can hold too
            return ({"anyOf": [{"type": "string"}, BINARY]} if is_text else BINARY) | described
        if given.keys() & {"required", "allOf"}:
            given = self._not_requiring(given, self._read_only_names(given))
        if isinstance(given.get("discriminator"), dict):
            given = self._with_tags(given)
        if given.get("format") == "int-or-string" or given.get("x-kubernetes-int-or-string") is True:
            given = given | {"type": ["integer", "string"], "format": None}
        samples = given["examples"] if isinstance(given.get("examples"), list) else [given.get("example")]
        given = {key: each for key, each in given.items() if key in _KEYWORDS}
        if samples := [each for each in samples if isinstance(each, str | int) and len(str(each)) <= 100]:
            given["examples"] = samples
        if "oneOf" in given and "anyOf" not in given:  # published alternatives often overlap
            given["anyOf"] = given.pop("oneOf")
        given = _with_null_type(given)
        if "pattern" in given:
            from codetools.schemas.validator import is_pattern

            if not is_pattern(str(given["pattern"])):
                del given["pattern"]
        node = super().node(given | {"nullable": True} if nullable else given, pointer, base)
        return (
            {"anyOf": [node, {"type": "null"}]} | described if nullable and given.keys() & {"$ref", "allOf"} else node
        )

    def _members(self, schema: Any) -> list[tuple[str, Schema]]:
        """List each property's name beside every node that describes it, through `$ref` and `allOf`."""
        return [
            (name, part)
            for node in always_in_force(self._document, schema)
            if isinstance(node.get("properties"), dict)
            for name, member in node["properties"].items()
            for part in always_in_force(self._document, member)
        ]

    def _read_only_names(self, schema: Schema) -> set[str]:
        return {name for name, part in self._members(schema) if part.get("readOnly") is True}

    def _not_requiring(self, node: Any, names: Collection[str], copying: tuple[str, ...] = ()) -> Any:
        """Copy a node, so that neither it nor a part of it requires these properties."""
        if not names or not isinstance(node, dict):
            return node
        node = dict(node)
        if isinstance(node.get("required"), list):
            node["required"] = [name for name in node["required"] if name not in names]
        if isinstance(target := resolve(self._document, node.get("$ref")), dict) and node["$ref"] not in copying:
            parts = always_in_force(self._document, target)
            required = {name for part in parts if isinstance(part.get("required"), list) for name in part["required"]}
            if required.intersection(names) - self._read_only_names(target):  # others share it, so it is copied here
                node["allOf"] = [target, *node.get("allOf", ())]
                copying = (*copying, node.pop("$ref"))
        for key in ("allOf", "anyOf", "oneOf"):
            if isinstance(node.get(key), list):
                node[key] = [self._not_requiring(each, names, copying) for each in node[key]]
        return node

    def _with_tags(self, node: Schema) -> Schema:
        """Write a discriminator's values into the schemas that they select."""
        name = str(node["discriminator"].get("propertyName"))
        mapping = node["discriminator"].get("mapping") or {}

        def tagged(schema: Schema, values: list[str], *, are_all: bool) -> Schema:
            listed = any(key == name and part.keys() & {"enum", "const"} for key, part in self._members(schema))
            if listed or not values:
                return schema
            tag: Schema = {"enum": values} if are_all else {"anyOf": [{"enum": values}, {"type": "string"}]}
            return schema | {"allOf": [*schema.get("allOf", ()), {"properties": {name: tag}}]}

        def branch(schema: Any) -> Any:
            if not isinstance(schema, dict) or "$ref" not in schema:
                return schema
            title = schema["$ref"].rpartition("/")[2]
            values = [str(value) for value, target in mapping.items() if target in (schema["$ref"], title)]
            # A server need not follow the rule that an unmapped schema goes by its name.
            return tagged(schema, values or [title], are_all=bool(values))

        for key in ("oneOf", "anyOf"):
            if isinstance(node.get(key), list):
                return node | {key: [branch(each) for each in node[key]]}
        return tagged(node, [str(value) for value in mapping], are_all=False)


class Schemas:
    """The schemas of one document. Those that it gives share their definitions."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        self._document = document
        self._names: dict[str, str] = {}  # by reference
        self._references: dict[str, str] = {}  # by name
        self._definitions: dict[str, tuple[Schema | bool, list[str]]] = {}  # by name, with the names that each uses
        self._sound: set[str] = set()  # the names from which everything in reach has been read
        self._lock = threading.RLock()

    def arguments(self, schema: Schema) -> Deferred:
        """Give the schema of an operation's arguments. Raises `DefinitionError` if a part of it cannot be read."""
        outline, used = self._repaired(schema, "#")
        assert isinstance(outline, dict)
        self._sound.update(self._reach(used, self._sound))
        return Deferred(lambda: self._completed(outline, used), outline, keeps_nulls="body")

    def result(self, schema: Any, operation: str) -> Deferred:
        """Give the schema of an operation's result. It is only shown, so one that cannot be read is left open."""

        def build() -> Schema:
            try:
                node, used = self._repaired(schema, "#")
                return self._completed(node, used) if isinstance(node, dict) else {}
            except DefinitionError as error:
                logger.warning("The result of %s is not described: %s.", operation, error)
                return {}

        return Deferred(build)

    def _completed(self, node: Schema, used: list[str]) -> Schema:
        definitions = {name: self._definitions[name][0] for name in self._reach(used, ())}
        return node | {"$defs": definitions} if definitions else node

    def _reach(self, used: Iterable[str], known: Container[str]) -> list[str]:
        """Read every definition that these lead to, other than through `known`, and list their names."""
        names = [name for name in used if name not in known]
        seen = set(names)
        for name in names:
            if name not in self._definitions:
                reference = self._references[name]
                self._definitions[name] = self._repaired(_target(self._document, reference), reference)
            for each in self._definitions[name][1]:
                if each not in seen and each not in known:
                    seen.add(each)
                    names.append(each)
        return names

    def _repaired(self, given: Any, place: str) -> tuple[Schema | bool, list[str]]:
        dialect = _Dialect(self._document)
        try:
            node = dialect.node(given, place, "")
        except (AttributeError, TypeError, RecursionError):
            raise DefinitionError(f"the schema at {place} is malformed") from None
        used: dict[str, None] = {}
        for holder, _ in dialect.references:
            name = self._name(place if holder["$ref"] == "#" else holder["$ref"])
            holder["$ref"], used[name] = f"#/$defs/{name}", None
        return node, list(used)

    def _name(self, reference: str) -> str:
        with self._lock:  # a result's schema is read on whichever thread first needs it
            if reference not in self._names:
                name = stem = re.sub(r"[^A-Za-z0-9_]", "_", reference.rpartition("/")[2]) or "Part"
                if name in self._references:
                    name = f"{stem}-{len(self._references)}"
                self._names[reference], self._references[name] = name, reference
            return self._names[reference]
