"""Turns a document's schemas into JSON Schema. Each is repaired once, when something first refers to it."""

import logging
import re
import threading
from collections.abc import Container, Iterable, Mapping
from typing import Any

from codetools.errors import DefinitionError
from codetools.schemas.deferred import Deferred
from codetools.schemas.references import Schema, resolve
from codetools.schemas.repair import KEYWORDS, Repair

logger = logging.getLogger("codetools.openapi")

# A schema with no type, so that bytes reach the request as they are.
BINARY = {"contentMediaType": "application/octet-stream"}

# What is read of a schema. Its extensions, and examples of whole objects, can be most of a document.
_KEYWORDS = (KEYWORDS | {"additionalItems", "dependencies", "nullable"}) - {"$defs", "definitions"}
_MOST_HOPS = 50
# Most nodes have only these keywords and types.
_USUAL_KEYS = frozenset(
    "additionalProperties anyOf default deprecated description enum format items maximum minimum nullable properties "
    "required title type".split()
)
_USUAL_TYPES = ("string", "object", "integer", "null", "array", "boolean", "number")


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
        raise DefinitionError(f"it refers to {reference!r:.200}, and nothing is fetched; bundle the document into one")
    if (target := resolve(document, reference)) is None:
        raise DefinitionError(f"it refers to {reference!r:.200}, which is not in the document")
    return target


def _is_usual(node: Schema) -> bool:
    """Say whether a node has nothing of OpenAPI's own, or of an older draft's, to translate."""
    return (
        _USUAL_KEYS.issuperset(node)
        and node.get("type", "null") in _USUAL_TYPES
        and node.get("format") != "binary"
        and type(node.get("nullable", False)) is bool
        and ("items" not in node or type(node["items"]) is dict)
    )


def _with_null_type(node: Schema) -> Schema:
    """Respell the alternative `{"nullable": true}`, which is how 3.0 does without a null type."""
    if not isinstance(node["anyOf"], list):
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
        if len(given) == 1 and "$ref" in given:
            self.references.append((referring := {"$ref": str(given["$ref"])}, base))
            return referring
        if "required" in given and isinstance(given["required"], list) and isinstance(given.get("properties"), dict):
            given = given | {"required": self._sendable(given["required"], given["properties"])}
        if "anyOf" in given:
            given = _with_null_type(given)
        return (self.usual_node if _is_usual(given) else self._translated)(given, pointer, base)

    def _translated(self, given: Schema, pointer: str, base: str) -> Schema | bool:
        nullable = True in (given.get("nullable"), given.get("x-nullable"))
        samples = given["examples"] if isinstance(given.get("examples"), list) else [given.get("example")]
        given = {key: each for key, each in given.items() if key in _KEYWORDS}
        if samples := [each for each in samples if isinstance(each, str | int) and len(str(each)) <= 100]:
            given["examples"] = samples
        described = {"description": str(given["description"])} if given.get("description") else {}
        if given.get("type") == "file" or (given.get("format") == "binary" and given.get("type", "string") == "string"):
            return BINARY | described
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

    def _sendable(self, names: list[Any], members: Schema) -> list[Any]:
        return [name for name in names if not self._is_read_only(members.get(name))]

    def _is_read_only(self, member: Any) -> bool:
        if isinstance(member, dict) and "$ref" in member and member.get("readOnly") is not True:
            member = resolve(self._document, member["$ref"])
        return isinstance(member, dict) and member.get("readOnly") is True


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
        return Deferred(lambda: self._completed(outline, used), outline)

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
        except (AttributeError, TypeError):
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
