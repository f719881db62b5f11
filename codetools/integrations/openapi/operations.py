"""Reads a document's operations into one form, whether it is Swagger 2.0 or OpenAPI 3."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from codetools.errors import DefinitionError
from codetools.integrations.openapi.schemas import follow
from codetools.schemas.references import Schema

METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
FORM, MULTIPART, JSON = "application/x-www-form-urlencoded", "multipart/form-data", "application/json"
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

_DEFAULT_STYLES = {"path": "simple", "query": "form", "header": "simple", "cookie": "form"}
_COLLECTION_FORMATS = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
# These say who is asking, where the request goes or where it ends, so they are never a script's to set.
_OUR_HEADERS = frozenset(
    "accept accept-encoding authorization connection content-length content-type cookie host proxy-authorization "
    "transfer-encoding upgrade".split()
)
_NOT_SCHEMA = frozenset("allowEmptyValue collectionFormat explode in name required style".split())
_FILES = 'A file is bytes, or {"name": "a.png", "data": bytes}.'


@dataclass(frozen=True)
class Parameter:
    name: str
    place: str
    style: str  # one of OpenAPI's, "tabDelimited", or "json"
    explode: bool


@dataclass(frozen=True)
class Body:
    media_type: str
    fields: Mapping[str, Parameter] = field(default_factory=dict)  # a form's fields that have a style of their own
    part_types: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Operation:
    """One method on one path. `parameters` is by keyword, and the schemas are as the document has them."""

    method: str
    path: str
    description: str
    parameters: Mapping[str, Parameter]
    body: Body | None
    arguments: Schema
    result: Any
    accept: str
    servers: Any  # its own or its path's, in place of the document's

    @property
    def is_read(self) -> bool:
        return self.method in ("GET", "HEAD")


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower().endswith(("/json", "+json"))


def listed(document: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Yield the name, method and path of each operation. A path that cannot be read is one, with no method."""
    taken: set[str] = set()
    for path, item in document["paths"].items():
        if str(path).startswith("x-"):
            continue
        try:
            item = follow(document, item)
        except DefinitionError:
            yield str(path), "", path
            continue
        for method in METHODS if isinstance(item, dict) else ():
            if method in item:
                derived = "_".join([method, *re.findall(r"[^\W_]+", str(path))])
                name = str((isinstance(item[method], dict) and item[method].get("operationId")) or derived)
                name = derived if name in taken else name
                name = f"{name}_{len(taken)}" if name in taken else name
                taken.add(name)
                yield name, method, path


def read_operation(
    document: Mapping[str, Any], method: str, path: str, hidden: Collection[tuple[str, str]]
) -> Operation:
    """Read one operation. `hidden` has the place and lower-case name of each parameter that the host supplies.

    Raises `DefinitionError`.
    """
    try:
        return _read(document, method, path, hidden)
    except (AttributeError, LookupError, TypeError) as error:
        raise DefinitionError(f"a part of it is missing or has the wrong form ({error!r:.100})") from None


def _read(document: Mapping[str, Any], method: str, path: str, hidden: Collection[tuple[str, str]]) -> Operation:
    item = follow(document, document["paths"][path])
    given, path = item[method], "/" + path.partition("#")[0].removeprefix("/")
    # Path parameters come first, in the path's order, and a document need not declare them.
    declared: dict[tuple[str, str], Any] = {
        ("path", name): {"schema": {"type": "string"}} for name in PLACEHOLDER.findall(path)
    }
    for each in [*(item.get("parameters") or ()), *(given.get("parameters") or ())]:
        each = follow(document, each)
        if (key := (each["in"], str(each["name"]))) in declared or each["in"] != "path":
            declared[key] = each
    body, body_schema, body_required = (_swagger_body if "swagger" in document else _body)(document, given, declared)
    parameters, properties, required = {}, {}, []
    fixed = {("query", name.lower()) for name, _ in parse_qsl(path.partition("?")[2])}  # as in /rpc?action=list
    for (place, name), each in declared.items():
        if place in ("body", "formData") or (place == "header" and name.lower() in _OUR_HEADERS):
            continue
        if (place, name.lower()) in hidden or (place, name.lower()) in fixed:
            continue
        keyword = name
        while keyword in properties or (body and keyword == "body"):
            keyword += f"_{place}"
        parameters[keyword] = _parameter(name, place, each, "swagger" in document)
        properties[keyword] = _schema_of(each)
        required += [keyword] * (place == "path" or each.get("required") is True)
    if body:
        properties["body"] = body_schema
        required += ["body"] * body_required
    arguments = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    texts = [str(given.get(key) or "").strip() for key in ("summary", "description")]
    texts.append(f"{method.upper()} {path}{' (deprecated)' * (given.get('deprecated') is True)}")
    description = "\n\n".join(dict.fromkeys(filter(None, texts)))
    result, accept = _result(document, given, method)
    servers = given.get("servers") or item.get("servers")
    return Operation(method.upper(), path, description, parameters, body, arguments, result, accept, servers)


def _parameter(name: str, place: str, given: Mapping[str, Any], swagger: bool) -> Parameter:
    if place not in _DEFAULT_STYLES:
        raise DefinitionError(f"its parameter {name!r} is in {place!r}, which is no part of a request")
    if swagger:
        form = given.get("collectionFormat", "csv")
        return Parameter(name, place, _COLLECTION_FORMATS.get(form, _DEFAULT_STYLES[place]), form == "multi")
    style = "json" if any(map(is_json, given.get("content") or ())) else given.get("style", _DEFAULT_STYLES[place])
    return Parameter(name, place, style, given.get("explode", style in ("form", "deepObject")) is True)


def _schema_of(parameter: Mapping[str, Any]) -> Any:
    if content := parameter.get("content"):
        return _described(next(iter(content.values())).get("schema", {}), parameter.get("description"))
    if "schema" in parameter:
        return _described(parameter["schema"], parameter.get("description"))
    return {key: each for key, each in parameter.items() if key not in _NOT_SCHEMA}


def _described(schema: Any, *texts: Any) -> Any:
    text = " ".join(str(each) for each in texts if each)
    return schema | {"description": text} if text and isinstance(schema, dict) else schema


def _preferred(media_types: Collection[str]) -> str:
    def rank(media_type: str) -> tuple[bool, ...]:
        kind = media_type.partition(";")[0].strip()
        return kind != JSON, not is_json(kind), kind != MULTIPART, kind != FORM, "*" in kind

    return min(media_types, key=rank)


def _sent_as(media_type: str, schema: Any) -> tuple[str, Any]:
    """Give the media type to send, and the schema of what a script passes for it."""
    kind = media_type.partition(";")[0].strip().lower()
    is_binary = isinstance(schema, dict) and schema.get("format") == "binary"
    if kind in (FORM, MULTIPART):
        return kind, schema
    if is_binary:
        return "application/octet-stream" if "*" in kind or is_json(kind) else media_type, schema
    if is_json(kind) or kind in ("*/*", "application/*"):
        return JSON if "*" in kind else media_type, schema
    is_text = kind.startswith("text/") or kind.endswith(("xml", "yaml"))
    return "application/octet-stream" if "*" in kind else media_type, {"type": "string" if is_text else "file"}


def _body(document: Mapping[str, Any], given: Mapping[str, Any], _declared: object) -> tuple[Body | None, Any, bool]:
    body = follow(document, given.get("requestBody")) or {}
    if not (content := body.get("content")):
        return None, None, False
    # Where a form is offered beside JSON, only the form can carry a file.
    has_files = "'binary'" in repr(follow(document, (content.get(MULTIPART) or {}).get("schema")))
    chosen = content[offered := MULTIPART if has_files else _preferred(content)] or {}
    media_type, schema = _sent_as(offered, chosen.get("schema", {}))
    encoding = chosen.get("encoding") or {}
    fields = {
        name: _parameter(name, "query", each, False)
        for name, each in encoding.items()
        if each.keys() & {"style", "explode"}
    }
    types = {
        name: kind for name, each in encoding.items() if not {",", "*"} & set(kind := each.get("contentType", "*"))
    }
    schema = _described(schema, body.get("description"), media_type == MULTIPART and _FILES)
    return Body(media_type, fields, types), schema, body.get("required") is True


def _swagger_body(
    document: Mapping[str, Any], given: Mapping[str, Any], declared: Mapping[tuple[str, str], Any]
) -> tuple[Body | None, Any, bool]:
    offered = given.get("consumes") or document.get("consumes") or [JSON]
    for (place, _), each in declared.items():
        if place == "body":
            media_type, schema = _sent_as(_preferred(offered), each.get("schema", {}))
            return Body(media_type), _described(schema, each.get("description")), each.get("required") is True
    if not (form := {name: each for (place, name), each in declared.items() if place == "formData"}):
        return None, None, False
    multipart = any(each.get("type") == "file" for each in form.values()) or (
        MULTIPART in offered and FORM not in offered
    )
    required = [name for name, each in form.items() if each.get("required") is True]
    schema = {
        "type": "object",
        "properties": {name: _schema_of(each) for name, each in form.items()},
        "required": required,
    }
    fields = {name: _parameter(name, "query", each, True) for name, each in form.items() if each.get("type") == "array"}
    return Body(MULTIPART if multipart else FORM, fields), _described(schema, multipart and _FILES), bool(required)


def _result(document: Mapping[str, Any], given: Mapping[str, Any], method: str) -> tuple[Any, str]:
    """Give the schema of a successful reply, or None, and the media types to accept. No call fails for these."""
    if method == "head":
        return {"type": "object", "additionalProperties": {"type": "string"}}, "*/*"
    schemas: list[Any] = []
    offered: list[str] = []
    try:
        replies = {str(status): each for status, each in (given.get("responses") or {}).items()}
        for status in sorted(status for status in replies if status.startswith("2")):
            reply = follow(document, replies[status]) or {}
            content = reply.get("content") or {}
            if "schema" in reply:
                content = dict.fromkeys(given.get("produces") or document.get("produces") or [JSON], reply)
            if not content:
                schema: Any = {"type": "null"} if status == "204" else {}
            else:
                offered.append(kind := _preferred(content))
                schema = _sent_as(kind, (content[kind] or {}).get("schema", {}))[1]
                schema = {"type": "string"} if kind.startswith("text/") else schema
            schemas += [schema] * (schema not in schemas)
    except (DefinitionError, AttributeError, LookupError, TypeError):
        return None, "*/*"
    schemas = [each for each in schemas if each]
    accept = f"{offered[0]}, */*;q=0.1" if offered and is_json(offered[0]) else "*/*"
    return {"anyOf": schemas} if len(schemas) > 1 else next(iter(schemas), None), accept
