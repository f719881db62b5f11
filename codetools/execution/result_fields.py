"""Checks the fields that a script reads of a tool's result against the result's schema and classes."""

import contextlib
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

from codetools.schemas.references import resolve
from codetools.text.spelling import nearest, typo_of
from codetools.tools.tool import Tool
from codetools_sandbox.outcome import Problem, Site, span_at


def unknown_fields(name: str, tool: Tool, site: Site) -> Iterator[Problem]:
    """Yield a problem for each field that the script reads of this call's result, and is sure not to find."""
    if not site.fields or not (root := tool.output_schema):
        return

    for path, place in site.fields:
        schema = _plain(root, root)
        for step in path[:-1]:
            schema = _plain(root, schema.get("items") if step is None else schema.get("properties", {}).get(step))
        known, field = schema.get("properties"), str(path[-1])
        if not known or field in known or "patternProperties" in schema or field in schema.get("required", ()):
            continue
        if _is_absent(tool, schema, field):
            close = typo_of(field, known) or nearest(field, known, 1)
            hint = f"{f'Did you mean {close[0]}? ' if close else ''}Its fields are: {', '.join(known):.600}."
            yield Problem(f"Unknown field in the result of {name}: {field:.100}", hint, span_at(place))


def _is_absent(tool: Tool, schema: dict[str, Any], field: str) -> bool:
    """Tell whether a field that this part of the schema does not name is sure to be missing, or is a slip."""
    if (extra := schema.get("additionalProperties")) not in (None, False):
        return False
    classes = [(kind, checked) for kind, checked in _result_classes(tool) if kind.__name__ == schema.get("title")]
    heirs = [heir for kind, _ in classes for heir in _descendants(kind)]
    if any(_may_have(heir, field) for heir in heirs):
        return False
    # A TypedDict is a plain dict, with whatever keys it was given, unless validation has stripped them.
    # A schema that is only shown, as a remote server's is, does not keep other keys out.
    is_enforced = tool.output_schema is tool.contract.output_schema
    is_closed = (extra is False and is_enforced) or (
        classes and all(checked or not issubclass(kind, dict) for kind, checked in classes)
    )
    return bool((is_closed and not heirs) or typo_of(field, schema["properties"]))


def _result_classes(tool: Tool) -> list[tuple[type, bool]]:
    """List the classes in a result that is declared in Python, each with whether pydantic validates the value there."""
    if not tool.contract.declares_result_in_python or tool.output_schema is not tool.contract.output_schema:
        return []
    queue = [tool.contract.result_annotation()]
    found: list[tuple[type, bool]] = []
    for annotation, checked in queue:
        queue += [(each, checked) for each in get_args(annotation)]
        kind = get_origin(annotation) or annotation
        if not isinstance(kind, type) or (kind, checked) in found:
            continue
        if (fields := getattr(kind, "__pydantic_fields__", None)) is not None:
            found.append((kind, checked))
            queue += [(each.annotation, True) for each in fields.values()]
        elif is_dataclass(kind) or hasattr(kind, "__required_keys__"):
            found.append((kind, checked))
            with contextlib.suppress(NameError, TypeError):  # what cannot be resolved stays doubtful
                queue += [(each, checked and not is_dataclass(kind)) for each in get_type_hints(kind).values()]
    return found


def _descendants(kind: type) -> list[type]:
    children: list[type] = kind.__subclasses__()
    return [each for child in children for each in (child, *_descendants(child))]


def _may_have(kind: type, field: str) -> bool:
    fields = {**getattr(kind, "__dataclass_fields__", {}), **getattr(kind, "__pydantic_fields__", {})}
    aliases = [getattr(each, "serialization_alias", None) for each in fields.values()]
    return field in fields or field in aliases or field in getattr(kind, "model_computed_fields", ())


def _plain(root: dict[str, Any], schema: Any) -> dict[str, Any]:
    """Give the schema behind references and an `| None`, or an empty one where it is anything less simple."""
    for _ in range(10):
        if not isinstance(schema, dict) or schema.keys() & {"allOf", "oneOf", "if", "dependentSchemas", "prefixItems"}:
            break
        if "$ref" in schema and "properties" not in schema:
            schema = resolve(root, schema["$ref"])
        elif isinstance(choices := schema.get("anyOf"), list) and "properties" not in schema:
            choices = [each for each in choices if each != {"type": "null"}]
            schema = choices[0] if len(choices) == 1 else None
        elif not schema.keys() & {"$ref", "anyOf"}:
            return schema
    return {}
