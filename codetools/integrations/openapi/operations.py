"""Reads a document's operations into one form, whether it is Swagger 2.0 or OpenAPI 3."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from codetools.errors import DefinitionError
from codetools.integrations.openapi.bodies import JSON, Bodies, preferred, read_bodies, read_swagger_bodies, sent_as
from codetools.integrations.openapi.parameters import Parameter, described, read_parameter, schema_of
from codetools.integrations.openapi.schemas import follow, is_json
from codetools.schemas.references import Schema

READS = ("GET", "HEAD", "QUERY")
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
WITH_HEADERS = "with_headers"

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace", "query")
# These say who is asking, where the request goes or where it ends, so they are never a script's to set.
_OUR_HEADERS = frozenset(
    "accept accept-encoding authorization connection content-length content-type cookie host proxy-authorization "
    "transfer-encoding upgrade".split()
)
# Some APIs, such as Slack's, list their credential as a parameter, and take it from a header just as well.
_TOKEN = re.compile(r"(?i)(x-)?((access|api|auth|oauth|private)[-_]?)?token|(x-)?api[-_]?key")


@dataclass(frozen=True)
class Supplied:
    """What the host puts in every request.

    Attributes:
        names: The place and lower-case name of each parameter.
        signs_in: It sends a credential.
        any_header: A function gives headers, whose names are not known yet.
    """

    names: Collection[tuple[str, str]]
    signs_in: bool
    any_header: bool

    def may_stand_for(self, place: str, name: str) -> bool:
        is_token = self.signs_in and place != "path" and bool(_TOKEN.fullmatch(name))
        return is_token or (self.any_header and place == "header")


@dataclass(frozen=True)
class Operation:
    """One method on one path. `parameters` is by keyword, and the schemas are as the document has them."""

    method: str
    path: str
    description: str
    parameters: Mapping[str, Parameter]
    bodies: Bodies | None
    arguments: Schema
    result: Any
    accept: str
    servers: Any  # its own or its path's, in place of the document's

    @property
    def is_read(self) -> bool:
        return self.method in READS

    @property
    def label(self) -> str:
        return f"{self.method} {self.path}"


def _by_method(item: Any) -> dict[str, Any]:
    if not isinstance(item, dict):
        return {}
    further = item.get("additionalOperations")
    usual = {method.upper(): item[method] for method in _METHODS if method in item}
    return usual | further if isinstance(further, dict) else usual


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
        for method, given in _by_method(item).items():
            derived = "_".join([str(method).lower(), *re.findall(r"[^\W_]+", str(path))])
            name = str((isinstance(given, dict) and given.get("operationId")) or derived)
            name = derived if name in taken else name
            name = f"{name}_{len(taken)}" if name in taken else name
            taken.add(name)
            yield name, method, path


def read_operation(document: Mapping[str, Any], method: str, path: str, supplied: Supplied) -> Operation:
    """Read one operation. Raises `DefinitionError`."""
    try:
        return _read(document, method, path, supplied)
    except (AttributeError, LookupError, TypeError) as error:
        raise DefinitionError(f"a part of it is missing or has the wrong form ({error!r:.100})") from None


def _read(document: Mapping[str, Any], method: str, path: str, supplied: Supplied) -> Operation:
    item = follow(document, document["paths"][path])
    given = _by_method(item)[method]
    if not re.fullmatch(r"[A-Za-z][\w-]*", method, re.ASCII):
        raise DefinitionError(f"{method!r:.40} is not an HTTP method")
    path = "/" + path.partition("#")[0].removeprefix("/")
    # Path parameters come first, in the path's order, and a document need not declare them.
    declared: dict[tuple[str, str], Any] = {
        ("path", name): {"schema": {"type": "string"}} for name in PLACEHOLDER.findall(path)
    }
    for each in [*(item.get("parameters") or ()), *(given.get("parameters") or ())]:
        each = follow(document, each)
        if (key := (each["in"], str(each["name"]))) in declared or each["in"] != "path":
            declared[key] = _optional(each) if supplied.may_stand_for(*key) else each
    swagger = "swagger" in document
    bodies = read_swagger_bodies(document, given, declared) if swagger else read_bodies(document, given)
    parameters, properties, required = {}, {}, []
    fixed = {("query", name.lower()) for name, _ in parse_qsl(path.partition("?")[2])}  # as in /rpc?action=list
    for (place, name), each in declared.items():
        if place in ("body", "formData") or (place == "header" and name.lower() in _OUR_HEADERS):
            continue
        if (place, name.lower()) in supplied.names or (place, name.lower()) in fixed:
            continue
        keyword = name
        while keyword in properties or keyword == WITH_HEADERS or (bodies and keyword == "body"):
            keyword += f"_{place}"
        parameters[keyword] = read_parameter(name, place, each, swagger=swagger)
        properties[keyword] = schema_of(each)
        required += [keyword] * (place == "path" or each.get("required") is True)
    if bodies:
        properties["body"] = _with_optional_token(bodies.schema, supplied)
        required += ["body"] * bodies.is_required
    properties[WITH_HEADERS] = {"type": "boolean"}
    arguments = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    texts = [str(given.get(key) or "").strip() for key in ("summary", "description")]
    texts.append(f"{method} {path}{' (deprecated)' * (given.get('deprecated') is True)}")
    description = "\n\n".join(dict.fromkeys(filter(None, texts)))
    result, accept = _result(document, given, method)
    servers = given.get("servers") or item.get("servers")
    return Operation(method, path, description, parameters, bodies, arguments, result, accept, servers)


def _optional(parameter: Any) -> Any:
    if parameter.get("required") is not True or parameter["in"] == "body":
        return parameter
    return described(parameter, "The host may supply it.", parameter.get("description")) | {"required": False}


def _with_optional_token(schema: Any, supplied: Supplied) -> Any:
    if not isinstance(schema, dict) or not isinstance(schema.get("required"), list):
        return schema
    return schema | {"required": [name for name in schema["required"] if not supplied.may_stand_for("body", str(name))]}


def _result(document: Mapping[str, Any], given: Mapping[str, Any], method: str) -> tuple[Any, str]:
    """Give the schema of a successful reply, or None, and the media types to accept. No call fails for these."""
    if method == "HEAD":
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
                offered.append(kind := preferred(content))
                schema = sent_as(kind, (follow(document, content[kind]) or {}).get("schema", {}))[1]
                schema = {"type": "string"} if kind.startswith("text/") else schema
            schemas += [schema] * (schema not in schemas)
    except (DefinitionError, AttributeError, LookupError, TypeError):
        return None, "*/*"
    schemas = [each for each in schemas if each]
    accept = f"{offered[0]}, */*;q=0.1" if offered and is_json(offered[0]) else "*/*"
    return {"anyOf": schemas} if len(schemas) > 1 else next(iter(schemas), None), accept
