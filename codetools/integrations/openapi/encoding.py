"""Turns a call's arguments into the parts of a request. Each value is escaped, or refused, so it stays in its place."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote

from codetools.errors import ToolError
from codetools.integrations.openapi.operations import FORM, MULTIPART, PLACEHOLDER, Body, Operation, Parameter, is_json
from codetools.integrations.web import fits_a_header
from codetools.schemas.meaning import JsonForm
from codetools.schemas.references import Schema, possibly_in_force

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C", "tabDelimited": "%09"}
_FILE_KEYS = frozenset({"data", "mime_type", "name", "type"})


class Encoded(NamedTuple):
    """A request without its origin and credentials. `body` is the keywords that httpx takes for it."""

    path: str
    query: str
    headers: dict[str, str]
    cookies: str
    body: dict[str, Any]


class _Lossless(JsonForm):
    def binary(self, value: bytes | bytearray) -> str:
        return value.decode()


_plain = _Lossless().convert


def encode(operation: Operation, arguments: dict[str, Any], schema: Schema, reserved: Collection[str]) -> Encoded:
    """Encode validated arguments. `reserved` has the names of the query parameters that carry credentials.

    Raises `ToolError(kind="arguments")`.
    """
    path, _, fixed_query = operation.path.partition("?")
    segments: dict[str, str] = {}
    query, cookies, headers = [fixed_query] * bool(fixed_query), [], {}
    body: dict[str, Any] = {}
    taken = {*reserved, *(each.name.lower() for each in operation.parameters.values() if each.place == "query")}
    fixed = {name.lower() for name, _ in parse_qsl(fixed_query, keep_blank_values=True)}
    for keyword, value in arguments.items():
        try:
            if (parameter := operation.parameters.get(keyword)) is None:
                assert operation.body
                body = _body(operation.body, value, schema)
            elif parameter.place == "path":
                segments[parameter.name] = _segment(parameter, _plain(value))
            elif value is None:
                continue
            elif parameter.place == "header":
                headers[parameter.name] = _header(_joined(parameter, _plain(value), str))
            elif parameter.place == "query":
                query += _pairs(parameter, _plain(value), taken - {parameter.name.lower()} | fixed)
            else:
                cookies.append(f"{_escaped(parameter.name)}={_joined(parameter, _plain(value), _escaped)}")
        except UnicodeError:
            raise ToolError(f"Invalid arguments: {keyword}: is not valid UTF-8 text", kind="arguments") from None
        except ValueError as error:
            raise ToolError(f"Invalid arguments: {keyword}: {error}", kind="arguments") from None
    if operation.body and "content" in body:
        headers["Content-Type"] = operation.body.media_type
    path, filled_query = (PLACEHOLDER.sub(lambda match: segments[match[1]], each) for each in (path, fixed_query))
    if {".", ".."} & set(path.split("/")):
        raise ToolError("Invalid arguments: they would put . or .. in the path", kind="arguments")
    return Encoded(
        path, "&".join([filled_query, *query[1:]] if fixed_query else query), headers, "; ".join(cookies), body
    )


def _escaped(text: str) -> str:
    return quote(text, safe="")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _joined(parameter: Parameter, value: Any, escape: Callable[[str], str], delimiter: str = ",") -> str:
    if parameter.style == "json":
        return escape(json.dumps(value, separators=(",", ":")))
    delimiter = _DELIMITERS.get(parameter.style, delimiter)
    if isinstance(value, dict):
        between = "=" if parameter.explode else delimiter
        return delimiter.join(f"{escape(key)}{between}{escape(_text(each))}" for key, each in value.items())
    return delimiter.join(escape(_text(each)) for each in (value if isinstance(value, list) else [value]))


def _segment(parameter: Parameter, value: Any) -> str:
    # Many servers undo the escaping of a slash before they resolve the dots.
    if value is None or {".", ".."} & set(re.split(r"[/\\]", _joined(parameter, value, str, "/"))):
        raise ValueError("a path parameter cannot be None, or have . or .. as a step")
    if parameter.style == "matrix":
        return "".join(f";{pair}" for pair in _pairs(parameter, value, ()))
    if parameter.style == "label":
        return "." + _joined(parameter, value, _escaped, "." if parameter.explode else ",")
    if not (text := _joined(parameter, value, _escaped)):
        raise ValueError("a path parameter cannot be empty")
    return text


def _header(text: str) -> str:
    if not fits_a_header(text):
        raise ValueError("a header cannot hold a line break or a character outside ASCII")
    return text.strip()


def _pairs(parameter: Parameter, value: Any, taken: Collection[str]) -> list[str]:
    name = _escaped(parameter.name)
    if parameter.style == "deepObject":
        return list(_bracketed(name, value))
    if parameter.style == "json" or not parameter.explode or not isinstance(value, dict | list):
        return [f"{name}={_joined(parameter, value, _escaped)}"]
    if isinstance(value, list):
        return [f"{name}={_escaped(_text(each))}" for each in value]
    if clashes := [key for key in value if key.lower() in taken]:
        raise ValueError(f"the key {clashes[0]!r} is the name of another parameter")
    members = [(key, each) for key, held in value.items() for each in (held if isinstance(held, list) else [held])]
    return [f"{_escaped(key)}={_escaped(_text(each))}" for key, each in members if each is not None]


def _bracketed(name: str, value: Any) -> Iterator[str]:
    if not isinstance(value, dict | list):
        yield f"{name}={_escaped('' if value is None else _text(value))}"
        return
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _bracketed(f"{name}%5B{_escaped(str(key))}%5D", each)


def _body(body: Body, value: Any, schema: Schema) -> dict[str, Any]:
    if is_json(body.media_type):
        return {"content": json.dumps(_plain(value), ensure_ascii=False).encode()}
    if body.media_type not in (FORM, MULTIPART):
        return {"content": _file(value, "")[1]}
    if not isinstance(value, dict):
        raise ValueError("must be a dict of the form's fields")
    fields = {name: each for name, each in value.items() if each is not None}
    if body.media_type == MULTIPART:
        return {"files": [part for name, each in fields.items() for part in _parts(body, name, each, schema)]}
    pairs = []
    for name, each in _plain(fields).items():
        usual = Parameter(name, "query", "form", True)
        pairs += _pairs(
            body.fields.get(name, usual),
            each,
            {key.lower() for key in fields} - {name.lower()} if isinstance(each, dict) else (),
        )
    return {"content": "&".join(pairs).encode()}


def _parts(
    body: Body, name: str, value: Any, schema: Schema
) -> Iterator[tuple[str, tuple[str | None, bytes, str | None]]]:
    declared, style = body.part_types.get(name), body.fields.get(name)
    takes_files = _takes_files(schema, name)
    if style and not style.explode and not takes_files:
        value = _joined(style, _plain(value), str)
    for each in value if isinstance(value, list | tuple) and not is_json(declared or "") else [value]:
        if isinstance(each, bytes | bytearray) or (takes_files and (not isinstance(each, dict) or "data" in each)):
            filename, data, kind = _file(each, name)
            yield name, (filename, data, kind or declared)
        else:
            kind = declared or ("application/json" if isinstance(each, dict | list) else None)
            yield name, (None, _text(_plain(each)).encode(), kind)


def _takes_files(root: Schema, name: str) -> bool:
    def nodes(schemas: list[Any]) -> list[Schema]:
        return [node for each in schemas if isinstance(each, dict) for node in possibly_in_force(root, each)]

    members = nodes([node.get("properties", {}).get(name) for node in nodes([root["properties"]["body"]])])
    return any("contentMediaType" in node for node in members + nodes([node.get("items") for node in members]))


def _file(value: Any, name: str) -> tuple[str, bytes, str | None]:
    """Give a file's name, content and media type."""
    file = value if isinstance(value, dict) and value.keys() <= _FILE_KEYS else {"data": value}
    if not isinstance(data := file.get("data"), str | bytes | bytearray):
        raise ValueError('a file must be bytes, text, or {"name": ..., "data": bytes}')
    name, kind = str(file.get("name") or name), file.get("mime_type")
    if not name.isprintable():
        raise ValueError("a file's name cannot hold a line break or another control character")
    return name, data.encode() if isinstance(data, str) else bytes(data), _header(str(kind)) if kind else None
