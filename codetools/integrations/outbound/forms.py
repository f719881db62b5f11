"""A tool as providers accept it. A schema may be loosened here, since the gate checks calls against the real one."""

import copy
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from codetools.api.names import exported_names
from codetools.schemas.repair import resolve
from codetools.tools.catalog import META_TOOLS
from codetools.tools.tool import Tool

_REFUSED_AT_THE_TOP = ("allOf", "anyOf", "oneOf", "not", "enum", "const")
_PARAMETER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_OPENAI_DESCRIPTION_CHARS = 1024
_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMAS = ("items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf")


class Form(NamedTuple):
    """`tool` is the name as it was given, and `name` the one that the model sees."""

    tool: str
    name: str
    description: str
    schema: dict[str, Any]
    strict: bool = False


def forms(tools: Mapping[str, Tool]) -> list[Form]:
    return [
        Form(given, name, tools[given].description, _accepted(copy.deepcopy(tools[given].input_schema)))
        for given, name in exported_names(tools).items()
    ]


def for_openai(form: Form) -> Form:
    """The meta-tools are strict. Others are not, since strict mode would change what their parameters mean."""
    schema = form.schema
    if strict := form.tool in META_TOOLS:
        for name in schema["properties"].keys() - schema["required"]:
            schema["properties"][name]["type"] = [schema["properties"][name]["type"], "null"]
        schema["required"] = list(schema["properties"])
    return _with_short_description(form)._replace(strict=strict)


def for_any_provider(form: Form) -> Form:
    """For a framework, behind which any of them may be."""
    return _with_short_description(without_odd_parameters(form))


def _with_short_description(form: Form) -> Form:
    description, schema = form.description, form.schema
    if len(description) > _OPENAI_DESCRIPTION_CHARS:
        members = ((name, each) for name, each in schema["properties"].items() if isinstance(each, dict))
        name, holder = next(members, ("parameters", schema))
        pointer = f"\n(This goes on in the description of `{name[:64]}`.)"
        head = description[: _OPENAI_DESCRIPTION_CHARS - len(pointer)]
        head = head.rpartition("\n")[0] or head.rpartition(" ")[0] or head
        _add_text(holder, f"More about this tool:\n{description[len(head) :].lstrip()}")
        description = head + pointer
    return form._replace(description=description)


def without_odd_parameters(form: Form) -> Form:
    """Anthropic refuses most characters in a parameter's name, so such a parameter is described in words instead."""
    schema = form.schema
    odd = [name for name in schema["properties"] if not _PARAMETER_NAME.fullmatch(name)]
    for name in odd:
        need = "required" if name in schema.get("required", ()) else "optional"
        _add_text(schema, f"It also takes {_json(name)} ({need}): {_json(schema['properties'].pop(name))}")
    if odd:
        schema["required"] = [name for name in schema.get("required", ()) if name not in odd]
        schema["additionalProperties"] = True
    return form


def subschemas(schema: dict[str, Any]) -> list[dict[str, Any]]:
    found = [each for key in _MAPS_OF_SCHEMAS for each in schema.get(key, {}).values()]
    for key in _SCHEMAS:
        found += schema[key] if isinstance(schema.get(key), list) else [schema.get(key)]
    return [each for each in found if isinstance(each, dict)]


def _accepted(schema: dict[str, Any]) -> dict[str, Any]:
    schema.pop("$schema", None)
    schema["type"] = "object"
    properties = schema.setdefault("properties", {})
    if rules := {key: schema.pop(key) for key in _REFUSED_AT_THE_TOP if key in schema}:
        for branch in _branches(rules, schema):
            for name, member in branch.get("properties", {}).items():
                known = properties.setdefault(name, member)
                properties[name] = member if known == member else {"anyOf": [known, member]}
        _add_text(schema, f"The arguments must also satisfy: {_json(rules)}")
    _give_arrays_items(schema)
    return schema


def _branches(rules: dict[str, Any], root: dict[str, Any]) -> list[dict[str, Any]]:
    """Every schema that the rules apply to the arguments as a whole. A union of models has only references here."""
    found = subschemas(rules)
    for branch in found:
        inner = [each for key in ("allOf", "anyOf", "oneOf") for each in branch.get(key, ())]
        for each in [*inner, resolve(root, branch["$ref"]) if "$ref" in branch else None]:
            if isinstance(each, dict) and each is not root and not any(each is seen for seen in found):
                found.append(each)
    return found


def _give_arrays_items(schema: dict[str, Any]) -> None:
    if "array" in schema.get("type", ()):
        schema.setdefault("items", {})
    for each in subschemas(schema):
        _give_arrays_items(each)


def _add_text(schema: dict[str, Any], text: str) -> None:
    schema["description"] = f"{schema.get('description', '')}\n\n{text}".lstrip()


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
