"""Reads how one parameter, or one field of a form, is written in a request."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from codetools.errors import DefinitionError
from codetools.integrations.openapi.schemas import is_json

_DEFAULT_STYLES = {"path": "simple", "query": "form", "querystring": "form", "header": "simple", "cookie": "form"}
_COLLECTION_FORMATS = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
_NOT_SCHEMA = frozenset("allowEmptyValue collectionFormat explode in name required style".split())


@dataclass(frozen=True)
class Parameter:
    name: str
    place: str
    style: str  # one of OpenAPI's, "tabDelimited", or "json"
    explode: bool


def read_parameter(name: str, place: str, given: Mapping[str, Any], *, swagger: bool) -> Parameter:
    if place not in _DEFAULT_STYLES:
        raise DefinitionError(f"its parameter {name!r} is in {place!r}, which is no part of a request")
    if swagger:
        form = given.get("collectionFormat", "csv")
        return Parameter(name, place, _COLLECTION_FORMATS.get(form, _DEFAULT_STYLES[place]), form == "multi")
    style = "json" if any(map(is_json, given.get("content") or ())) else given.get("style", _DEFAULT_STYLES[place])
    return Parameter(name, place, style, given.get("explode", style in ("form", "deepObject")) is True)


def schema_of(parameter: Mapping[str, Any]) -> Any:
    if content := parameter.get("content"):
        return described(next(iter(content.values())).get("schema", {}), parameter.get("description"))
    if "schema" in parameter:
        return described(parameter["schema"], parameter.get("description"))
    return {key: each for key, each in parameter.items() if key not in _NOT_SCHEMA}


def described(schema: Any, *texts: Any) -> Any:
    text = " ".join(str(each) for each in texts if each)
    return schema | {"description": text} if text and isinstance(schema, dict) else schema
