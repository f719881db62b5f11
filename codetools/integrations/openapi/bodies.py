"""Reads the bodies that an operation takes, and says which media type suits a script's value."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from codetools.integrations.openapi.parameters import Parameter, described, read_parameter, schema_of
from codetools.integrations.openapi.schemas import essence, follow, is_file, is_json
from codetools.schemas.references import Schema, possibly_in_force

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
JSON = "application/json"
JSON_PATCH = "application/json-patch+json"
_BYTES = "application/octet-stream"

_FILES = 'A file is bytes, or {"name": "a.png", "data": bytes}.'
_PATCH_SCHEMA = {"type": "array", "items": {"type": "object", "required": ["op", "path"]}}


@dataclass(frozen=True)
class Body:
    """One way to send a body. `schema` is as the document has it."""

    media_type: str
    schema: Any
    styles: Mapping[str, Parameter] = field(default_factory=dict)  # of a form's fields that have one of their own
    part_types: Mapping[str, str] = field(default_factory=dict)
    files: Collection[str] = ()  # the fields that take files
    clearable: Collection[str] = ()  # the fields that take "" for nothing

    @property
    def is_raw(self) -> bool:
        return not is_json(self.media_type) and self.media_type not in (FORM, MULTIPART)


class Bodies(NamedTuple):
    """What an operation takes as its body. The first of `ways` is the usual one."""

    ways: Sequence[Body]
    schema: Any
    is_required: bool

    def way_for(self, value: Any) -> Body:
        """Choose the media type that says what this value is."""
        return next((each for each in self.ways[1:] if _calls_for(value, each)), self.ways[0])


def _calls_for(value: Any, body: Body) -> bool:
    if body.media_type == MULTIPART:
        return isinstance(value, dict) and any(value.get(name) is not None for name in body.files)
    if body.is_raw:
        return isinstance(value, bytes | bytearray if is_file(body.schema) else str)
    is_list = isinstance(value, list | tuple) and bool(value)
    return is_list and all(isinstance(each, dict) and each.keys() >= {"op", "path"} for each in value)


def preferred(media_types: Collection[str]) -> str:
    def rank(media_type: str) -> tuple[bool, ...]:
        kind = essence(media_type)
        return kind != JSON, not is_json(kind), kind == JSON_PATCH, kind != MULTIPART, kind != FORM, "*" in kind

    return min(media_types, key=rank)


def sent_as(media_type: str, schema: Any) -> tuple[str, Any]:
    """Return the media type to send, and the schema of what a script passes for it."""
    kind = essence(media_type)
    if kind in (FORM, MULTIPART):
        return kind, schema
    if isinstance(schema, dict) and is_file(schema):
        return _BYTES if "*" in kind or is_json(kind) else media_type, schema
    if is_json(kind) or kind in ("*/*", "application/*"):
        return JSON if "*" in kind else media_type, schema
    is_text = kind.startswith("text/") or kind.endswith(("xml", "yaml"))
    return _BYTES if "*" in kind else media_type, {"type": "string" if is_text else "file"}


def read_bodies(document: Mapping[str, Any], operation: Mapping[str, Any]) -> Bodies | None:
    """Read the `requestBody` of an OpenAPI 3 operation."""
    given = follow(document, operation.get("requestBody")) or {}
    content = {kind: follow(document, each) or {} for kind, each in (given.get("content") or {}).items()}
    return _offered(document, content, given) if content else None


def read_swagger_bodies(
    document: Mapping[str, Any], operation: Mapping[str, Any], declared: Mapping[tuple[str, str], Any]
) -> Bodies | None:
    """Read the `body` or `formData` parameters of a Swagger 2.0 operation."""
    offered = operation.get("consumes") or document.get("consumes") or [JSON]
    for (place, _), each in declared.items():
        if place == "body":
            return _offered(document, dict.fromkeys(offered, each), each)
    form = {name: each for (place, name), each in declared.items() if place == "formData"}
    if not form:
        return None
    files = [name for name, each in form.items() if is_file(each.get("items") or each)]
    is_multipart = bool(files) or (MULTIPART in offered and FORM not in offered)
    required = [name for name, each in form.items() if each.get("required") is True]
    properties = {name: schema_of(each) for name, each in form.items()}
    schema = {"type": "object", "properties": properties, "required": required}
    lists = [name for name, each in form.items() if each.get("type") == "array"]
    styles = {name: read_parameter(name, "query", form[name], swagger=True) for name in lists}
    body = Body(MULTIPART if is_multipart else FORM, schema, styles, files=files)
    return Bodies([body], described(schema, is_multipart and _FILES), bool(required))


def _offered(document: Mapping[str, Any], content: Mapping[str, Any], given: Mapping[str, Any]) -> Bodies:
    """Take the preferred media type, and each other that carries what it cannot: files, a patch or raw content."""
    first = preferred(content)
    usual = _body(document, first, content[first])
    ways = [usual]
    schemas = [usual.schema]
    remarks = [given.get("description")]
    for kind in () if usual.is_raw else [each for each in content if each != first]:
        body = _body(document, kind, content[kind])
        declared = content[kind].get("schema", {})
        is_other = declared != usual.schema
        if essence(kind) == JSON_PATCH and (is_other or "text/json" not in content):  # ASP.NET lists both for any JSON
            ways.append(body)
            schemas.append(declared if is_other else _PATCH_SCHEMA)
            remarks.append(f"A list of operations goes as a JSON Patch, and a dict as {usual.media_type}.")
        elif body.media_type == MULTIPART and body.files:
            ways.append(body)
            schemas += [declared] * is_other
        elif body.is_raw and is_other and follow(document, declared).get("type", "string") == "string":
            ways.append(body)
            schemas += [body.schema] * (body.schema not in schemas)
    remarks += [_FILES for each in ways if each.media_type == MULTIPART]
    schema = {"anyOf": schemas} if len(schemas) > 1 else usual.schema
    return Bodies(ways, described(schema, *remarks), given.get("required") is True)


def _body(document: Mapping[str, Any], kind: str, given: Mapping[str, Any]) -> Body:
    media_type, schema = sent_as(kind, given.get("schema", {}))
    if media_type not in (FORM, MULTIPART):
        return Body(media_type, schema)
    encoding = given.get("encoding") or {}
    styled = [name for name, each in encoding.items() if each.keys() & {"style", "explode"}]
    styles = {name: read_parameter(name, "query", encoding[name], swagger=False) for name in styled}
    types = {name: each.get("contentType", "*") for name, each in encoding.items()}
    members = _members(document, schema)
    return Body(
        media_type,
        schema,
        styles,
        {name: each for name, each in types.items() if not {",", "*"} & set(each)},
        files={name for name, node in members if is_file(node)},
        clearable={name for name, node in members if node.get("enum") == [""]},
    )


def _members(document: Mapping[str, Any], schema: Any) -> list[tuple[str, Schema]]:
    """List each field's name beside every node that may describe it or its items."""

    def nodes(given: Any) -> list[Schema]:
        return possibly_in_force(document, given) if isinstance(given, dict) else []

    fields = [pair for node in nodes(schema) for pair in (node.get("properties") or {}).items()]
    return [
        (name, each) for name, member in fields for node in nodes(member) for each in [node, *nodes(node.get("items"))]
    ]
