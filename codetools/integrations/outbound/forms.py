"""A tool as providers accept it. A schema may be loosened here, since the gate checks calls against the real one."""

import copy
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from codetools.api.names import exported_names
from codetools.schemas.references import all_nodes, merged, possibly_in_force, resolve, subschemas
from codetools.tools.catalog import META_TOOLS
from codetools.tools.tool import Tool

OTHERS = "other_arguments"

_REFUSED_AT_THE_TOP = ("allOf", "anyOf", "oneOf", "not", "enum", "const")
_DEFINITION = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")
_PARAMETER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_OPENAI_DESCRIPTION_CHARS = 1024
_MOST_REFERENCES = 200
_MOST_TOOLS = {"OpenAI": 128, "Gemini": 512}


class Form(NamedTuple):
    """`tool` is the name as it was given, and `name` the one that the model sees."""

    tool: str
    name: str
    description: str
    schema: dict[str, Any]
    strict: bool = False


def forms(tools: Mapping[str, Tool], provider: str = "OpenAI") -> list[Form]:
    """Give each tool's form, and warn if there are more than the provider takes. OpenAI takes the fewest."""
    if len(tools) > _MOST_TOOLS.get(provider, len(tools)):
        warnings.warn(
            f"This gives {len(tools)} tools, and {provider} refuses a request with more than {_MOST_TOOLS[provider]}. "
            "Pass keep=False to create_code_tools, and the model reaches them all through the two meta-tools.",
            stacklevel=5,
        )
    return [
        Form(given, name, tools[given].description, _accepted(_unshared(tools[given].input_schema)))
        for given, name in exported_names(tools).items()
    ]


def for_openai(form: Form) -> Form:
    """Make the meta-tools strict. Others are not, since strict mode would change what their parameters mean."""
    schema = form.schema
    if strict := form.tool in META_TOOLS:
        for name in schema["properties"].keys() - schema["required"]:
            schema["properties"][name]["type"] = [schema["properties"][name]["type"], "null"]
        schema["required"] = list(schema["properties"])
    return _with_short_description(form)._replace(strict=strict)


def for_any_provider(form: Form) -> Form:
    """Apply every provider's rules, for a framework behind which any of them may be."""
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
    """Describe in words each parameter whose name has a character that Anthropic refuses."""
    schema = form.schema
    odd = [name for name in schema["properties"] if not _PARAMETER_NAME.fullmatch(name)]
    for name in odd:
        need = "required" if name in schema.get("required", ()) else "optional"
        _add_text(schema, f"It also takes {_json(name)} ({need}): {_json(schema['properties'].pop(name))}")
    if odd:
        schema["required"] = [name for name in schema.get("required", ()) if name not in odd]
        schema["additionalProperties"] = True
    return form


def standalone_parameters(form: Form) -> dict[str, dict[str, Any]]:
    """Give each parameter's schema with no references, for a function's signature.

    A framework drops any argument that a signature does not name, so those of a free-form tool travel in `OTHERS`.
    """
    schema = form.schema
    members = {name: _inlined(member, schema, (), []) for name, member in schema["properties"].items()}
    if _is_free_form(form):
        members[OTHERS] = {"type": "object", "description": "Any further arguments, by name."}
    return members


def with_others_unpacked(form: Form, arguments: dict[str, Any]) -> dict[str, Any]:
    """Give the arguments with those that came in `OTHERS` beside the rest."""
    if not _is_free_form(form) or not isinstance(arguments.get(OTHERS), dict | None):
        return arguments
    named = dict(arguments)
    return (named.pop(OTHERS, None) or {}) | named


def _is_free_form(form: Form) -> bool:
    takes_more = form.schema.get("additionalProperties") or form.schema.get("patternProperties")
    return bool(takes_more) and OTHERS not in form.schema["properties"]


def _inlined(member: Any, root: dict[str, Any], path: tuple[str, ...], followed: list[str]) -> dict[str, Any]:
    """Write a parameter's references out, since it must stand alone. A type is open where it recurs."""
    member = copy.deepcopy(member) if isinstance(member, dict) else {}
    reference = member.pop("$ref", None)
    for key in ("$defs", "definitions", "discriminator"):  # each names definitions that will not be there
        member.pop(key, None)
    for _, each in subschemas(member):
        inlined = _inlined(each, root, path, followed)
        each.clear()
        each.update(inlined)
    if member.get("not") == {}:  # what was left open there would rule out everything
        del member["not"]
    if not reference or reference in path or len(followed) >= _MOST_REFERENCES:
        return member  # type: ignore[no-any-return]
    followed.append(reference)
    target = resolve(root, reference) if reference.startswith("#/") else None
    return merged(_inlined(target, root, (*path, reference), followed), member)


def _unshared(value: Any) -> Any:
    """Copy a schema so that no node stands in two places, where changing one would change the other."""
    if isinstance(value, dict):
        return {key: _unshared(each) for key, each in value.items()}
    return [_unshared(each) for each in value] if isinstance(value, list) else value


def _accepted(schema: dict[str, Any]) -> dict[str, Any]:
    schema.pop("$schema", None)
    schema["type"] = "object"
    properties = schema.setdefault("properties", {})
    _gather_targets(schema)
    if rules := {key: schema.pop(key) for key in _REFUSED_AT_THE_TOP if key in schema}:
        for branch in possibly_in_force(schema, rules):
            for name, member in list(branch.get("properties", {}).items()):
                known = properties.setdefault(name, member)
                properties[name] = known if known == member or _includes(known, member) else {"anyOf": [known, member]}
        _add_text(schema, f"The arguments must also satisfy: {_json(rules)}")
    _give_arrays_items(schema)
    return schema


def _includes(known: Any, member: Any) -> bool:
    return isinstance(known, dict) and member in known.get("allOf", ())


def _gather_targets(root: dict[str, Any]) -> None:
    """Point every reference at a definition, so that none dangles when another part is moved or taken out."""
    referring = [node for _, node in all_nodes(root) if not _DEFINITION.fullmatch(node.get("$ref", "#"))]
    targets = {node["$ref"]: resolve(root, node["$ref"]) for node in referring}
    names: dict[str, str] = {}
    for reference in targets:
        name = f"part{len(names) + 1}"
        while name in root.get("$defs", ()):
            name += "_"
        names[reference] = name
    for node in referring:
        node["$ref"] = f"#/$defs/{names[node['$ref']]}"
    for reference, target in targets.items():
        root.setdefault("$defs", {})[names[reference]] = _unshared(target)


def _give_arrays_items(root: dict[str, Any]) -> None:
    """Give each array a schema for its items, which OpenAI needs, and in which it takes neither `true` nor `false`."""
    for _, node in all_nodes(root):
        if node.get("items") is False:
            most = len(node.get("prefixItems", ()))
            node["maxItems"] = min(most, node.get("maxItems", most))
        if isinstance(node.get("items"), bool) or ("array" in node.get("type", ()) and "items" not in node):
            node["items"] = {}


def _add_text(schema: dict[str, Any], text: str) -> None:
    schema["description"] = f"{schema.get('description', '')}\n\n{text}".lstrip()


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
