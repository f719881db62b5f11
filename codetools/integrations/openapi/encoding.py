"""Turns a call's arguments into the parts of a request. Each value is escaped, or refused, so it stays in its place."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote

from codetools.errors import ToolError
from codetools.integrations.openapi.bodies import FORM, JSON, Body
from codetools.integrations.openapi.operations import PLACEHOLDER, Operation
from codetools.integrations.openapi.parameters import Parameter
from codetools.integrations.openapi.schemas import is_json
from codetools.integrations.web import fits_a_header, plain, write_json
from codetools.schemas.json_text import parsed
from codetools.schemas.nulls import without_nulls
from codetools.schemas.references import Schema

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C", "tabDelimited": "%09"}
_FILE_KEYS = frozenset({"data", "mime_type", "name", "type"})

_Part = tuple[str, tuple[str | None, bytes, str | None]]


@dataclass(frozen=True)
class Encoded:
    """A request without its origin and credentials.

    Attributes:
        body: The keywords that httpx takes for the body.
        left_out: The names of the empty values for which the request has no spelling.
    """

    path: str = ""
    query: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    cookies: str = ""
    media_type: str = ""
    body: dict[str, Any] = field(default_factory=dict)
    left_out: Collection[str] = ()

    @property
    def notes(self) -> list[str]:
        return [f"{name} was not sent, since the operation takes no such empty value there." for name in self.left_out]


def encode(operation: Operation, arguments: dict[str, Any], schema: Schema, reserved: Collection[str]) -> Encoded:
    """Encode validated arguments. `reserved` has the names of the query parameters that carry credentials.

    Raises `ToolError(kind="arguments")`.
    """
    path, _, fixed_query = operation.path.partition("?")
    segments: dict[str, str] = {}
    query: list[str] = []
    cookies: list[str] = []
    headers: dict[str, str] = {}
    left_out: list[str] = []
    body = Encoded()
    taken = {*reserved, *(each.name.lower() for each in operation.parameters.values() if each.place == "query")}
    fixed = {name.lower() for name, _ in parse_qsl(fixed_query, keep_blank_values=True)}
    for keyword, value in arguments.items():
        try:
            if (parameter := operation.parameters.get(keyword)) is None:
                assert operation.bodies
                way = operation.bodies.way_for(value)
                is_update = operation.method in ("PUT", "PATCH") or "patch" in way.media_type
                meant = value if is_update else _without_absent(way, value, schema)
                left_out += _lost(value, meant, "body")
                body = _body(way, meant)
            elif parameter.place == "path":
                segments[parameter.name] = _segment(parameter, plain(value))
            elif value is None:
                continue
            elif parameter.place == "header":
                headers[parameter.name] = _header(_joined(parameter, plain(value), str))
            elif parameter.place == "cookie":
                cookies.append(_cookie(parameter, plain(value)))
            elif parameter.place == "querystring" and (parameter.style == "json" or not isinstance(value, dict)):
                query.append(_joined(parameter, plain(value), _escaped))
            elif pairs := _pairs(parameter, plain(value), taken - {parameter.name.lower()} | fixed):
                query += pairs
            else:
                left_out.append(keyword)
        except UnicodeError:
            raise ToolError(f"Invalid arguments: {keyword}: is not valid UTF-8 text", kind="arguments") from None
        except ValueError as error:
            raise ToolError(f"Invalid arguments: {keyword}: {error}", kind="arguments") from None
    path, fixed_query = (PLACEHOLDER.sub(lambda match: segments[match[1]], each) for each in (path, fixed_query))
    if {".", ".."} & set(path.split("/")):
        raise ToolError("Invalid arguments: they would put . or .. in the path", kind="arguments")
    whole_query = "&".join(filter(None, [fixed_query, *query]))
    left_out += [f"body.{name}" for name in body.left_out]
    return Encoded(path, whole_query, headers, "; ".join(cookies), body.media_type, body.body, left_out)


def _escaped(text: str) -> str:
    return quote(text, safe="")


def _text(value: Any) -> str:
    if value is None:
        raise ValueError("holds None, which only JSON can say. Leave it out")
    return value if isinstance(value, str) else write_json(value).decode()


def _json_text(value: Any) -> str:
    """Write a field that is declared as JSON. Text that is already a JSON object or array goes as it is."""
    is_written = isinstance(value, str) and isinstance(parsed(value), dict | list)
    return str(value) if is_written else write_json(value).decode()


def _ascii(json_text: str) -> str:
    """Escape the characters of JSON that a header cannot hold."""
    return re.sub(r"[^\x00-\x7e]", lambda match: json.dumps(match[0])[1:-1], json_text)


def _joined(parameter: Parameter, value: Any, escape: Callable[[str], str], delimiter: str = ",") -> str:
    if parameter.style == "json":
        return escape(_ascii(write_json(value).decode()))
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


def _cookie(parameter: Parameter, value: Any) -> str:
    if parameter.style != "cookie":
        return f"{_escaped(parameter.name)}={_joined(parameter, value, _escaped)}"
    text = _header(_joined(parameter, value, str))
    if ";" in text:
        raise ValueError("a cookie cannot hold a semicolon")
    return f"{_escaped(parameter.name)}={text}"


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
    if value in (None, [], {}):
        yield f"{name}="  # which clears it
    elif isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}%5B{_escaped(str(key))}%5D", each)
    else:
        yield f"{name}={_escaped(_text(value))}"


def _without_absent(body: Body, value: Any, schema: Schema) -> Any:
    """Leave out each None that can only mean "not given", as `cursor=None` does in a search."""
    trimmed = without_nulls({"body": value}, schema).get("body")
    if trimmed is value or not isinstance(value, dict):
        return trimmed
    deep = [name for name, each in body.styles.items() if each.style == "deepObject"]
    return trimmed | {name: each for name, each in value.items() if name in body.clearable or name in deep}


def _lost(value: Any, trimmed: Any, path: str) -> Iterator[str]:
    """Yield the path of each member that `trimmed` lacks."""
    if trimmed is value:
        return
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(value, dict) and key not in trimmed:
            yield f"{path}.{key}"
        else:
            yield from _lost(each, trimmed[key], f"{path}.{key}")


def _body(body: Body, value: Any) -> Encoded:
    if is_json(body.media_type):
        return Encoded(media_type=body.media_type, body={"content": write_json(value)})
    if body.is_raw:
        return Encoded(media_type=body.media_type, body={"content": _raw(value, body.media_type)})
    if not isinstance(value, dict):
        raise ValueError("must be a dict of the form's fields")
    fields: dict[str, list[Any]]
    if body.media_type == FORM:
        fields = {name: _field(body, name, each, value) for name, each in plain(value).items()}
        content: dict[str, Any] = {"content": "&".join(pair for each in fields.values() for pair in each).encode()}
    else:
        fields = {name: list(_parts(body, name, each)) for name, each in value.items()}
        content = {"files": [part for each in fields.values() for part in each]}
    return Encoded(media_type=body.media_type, body=content, left_out=[name for name in fields if not fields[name]])


def _raw(value: Any, media_type: str) -> bytes:
    """Return a raw body, with text in the charset that its media type declares."""
    declared = re.search(r'(?i);\s*charset="?([\w.:-]+)', media_type)
    if not declared or not isinstance(value, str):
        return _file(value, "")[1]
    try:
        return value.encode(declared[1])
    except (LookupError, UnicodeError):
        raise ValueError(f"cannot be written in {declared[1]}, which the operation takes") from None


def _field(body: Body, name: str, value: Any, names: Collection[str]) -> list[str]:
    """Write one field of a URL-encoded form. A dict with no style of its own goes as JSON, as OpenAPI says."""
    style = body.styles.get(name)
    if not style and (isinstance(value, dict) or is_json(body.part_types.get(name, ""))):
        return [f"{_escaped(name)}={_escaped(_json_text(value))}"]
    if value is None or (value in ([], {}) and name in body.clearable):
        return [f"{_escaped(name)}="]
    others = {str(each).lower() for each in names} - {name.lower()}
    return _pairs(style or Parameter(name, "query", "form", True), value, others)


def _parts(body: Body, name: str, value: Any) -> Iterator[_Part]:
    declared = body.part_types.get(name)
    style = body.styles.get(name)
    takes_files = name in body.files
    if is_json(declared or "") and not takes_files and not isinstance(value, bytes | bytearray):
        yield name, (None, _json_text(value).encode(), declared)
        return
    if value is None:
        return
    if style and not style.explode and not takes_files:
        value = _joined(style, plain(value), str)
    for each in value if isinstance(value, list | tuple) else [value]:
        if _is_file(each, takes_files):
            filename, data, kind = _file(each, name)
            yield name, (filename, data, kind or declared)
        else:
            kind = declared or (JSON if isinstance(each, dict | list) else None)
            yield name, (None, _text(plain(each)).encode(), kind)


def _is_file(value: Any, takes_files: bool) -> bool:
    if isinstance(value, dict):
        return "data" in value and (takes_files or isinstance(value["data"], bytes | bytearray))
    return takes_files or isinstance(value, bytes | bytearray)


def _file(value: Any, name: str) -> tuple[str, bytes, str | None]:
    """Give a file's name, content and media type."""
    file = value if isinstance(value, dict) and value.keys() <= _FILE_KEYS else {"data": value}
    if not isinstance(data := file.get("data"), str | bytes | bytearray):
        raise ValueError('a file must be bytes, text, or {"name": ..., "data": bytes}')
    name, kind = str(file.get("name") or name), file.get("mime_type")
    if not name.isprintable():
        raise ValueError("a file's name cannot hold a line break or another control character")
    return name, data.encode() if isinstance(data, str) else bytes(data), _header(str(kind)) if kind else None
