"""Checks the calls in a script's source, and the fields that it reads of their results, before any call is made.

It refuses what is sure to fail. A name that may be fine, such as a tool in a branch or a field of an open schema, is
let by unless it is nearly a known one.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from keyword import iskeyword
from typing import Any, get_args, get_origin, get_type_hints

from codetools.execution.sealing import has_handle
from codetools.schemas.references import possibly_in_force, resolve
from codetools.text.spelling import nearest, typo_of
from codetools.tools.catalog import Catalog, is_argument_dict
from codetools.tools.tool import Tool
from codetools_sandbox.outcome import UNKNOWN, Argument, Problem, Site, span_at

_MOST = 20
_OTHER_PROPERTIES = frozenset({"additionalProperties", "unevaluatedProperties", "patternProperties"})


def check(catalog: Catalog, sites: Sequence[Site]) -> tuple[list[Problem], list[str]]:
    """Give the problems, and the names of the tools whose signatures would help."""
    problems: list[Problem] = []
    involved: dict[str, None] = {}
    advised: dict[tuple[str, ...], list[str]] = {}
    for site in sites:
        if len(problems) >= _MOST or len(advised) >= 2 * _MOST:
            break
        if (name := catalog.find(site.path)) is None:
            if site.path not in advised:
                advised[site.path] = catalog.nearest(site.path)
            if site.sure or advised[site.path]:
                message, hint = catalog.unknown(site.path)
                problems.append(Problem(message.removesuffix("."), hint, span_at(site.place)))
                involved.update(dict.fromkeys(advised[site.path][:1]))
        elif found := [*_arguments(name, catalog.tools[name], site), *_unknown_fields(name, catalog.tools[name], site)]:
            problems += found
            involved[name] = None
    return problems, list(involved)


def _arguments(name: str, tool: Tool, site: Site) -> Iterator[Problem]:
    contract = tool.contract
    positional = [each for each in site.arguments if not each.name]
    named = [each for each in site.arguments if each.name]
    complete = not site.spread
    if len(positional) == 1 and (positional[0].value is UNKNOWN or type(positional[0].value) is dict):
        whole = positional.pop()
        if site.keys is not None and _are_arguments(tool, whole, site.keys):
            named += site.keys
        else:
            complete = False  # it may be a dict of arguments, or the first of them
    if len(positional) > len(contract.parameters):
        message = f"Too many positional values for {name}: it takes {len(contract.parameters)}"
        yield Problem(message, "Name each argument.", span_at(positional[-1].place))
    named += [each._replace(name=parameter) for parameter, each in zip(contract.parameters, positional, strict=False)]
    given = {each.name for each in named}
    guessed: set[str] = set()
    for argument in named:
        yield from _argument(name, tool, argument, given, guessed, complete)
    if len(given) < len(named) and site.keys is None:
        yield Problem(f"An argument of {name} is given twice", "Name each argument once.", span_at(site.place))
    if complete and (missing := [each for each in contract.parameters if each in contract.required - given - guessed]):
        yield Problem(f"Missing argument for {name}: {', '.join(missing)}", "", span_at(site.place))


def _are_arguments(tool: Tool, whole: Argument, entries: Sequence[Argument]) -> bool:
    """Tell whether the gate is sure to take this dict display for the arguments, whatever its unknown values."""
    if whole.value is not UNKNOWN:
        return is_argument_dict(tool, whole.value)
    if any(each.name in tool.contract.parameters for each in entries):
        return True
    first = tool.input_schema.get("properties", {}).get(next(iter(tool.contract.parameters), ""), {"type": "null"})
    return isinstance(first, dict) and first.get("type") in ("string", "integer", "number", "boolean", "array", "null")


def _argument(
    name: str, tool: Tool, argument: Argument, given: set[str], guessed: set[str], complete: bool
) -> Iterator[Problem]:
    """Check one argument. `complete` says that `given` holds every argument of the call."""
    contract, parameter = tool.contract, argument.name
    if parameter not in contract.parameters:
        free = [each for each in contract.parameters if each not in given]
        if not contract.accepts_extra:
            close = nearest(parameter, free, 1)
        else:
            close = typo_of(parameter, free) if complete and not _invites_others(tool.input_schema) else []
        if close or not contract.accepts_extra:
            guessed.update(close)
            hint = f"Did you mean {close[0]}?" if close else f"It takes: {', '.join(contract.parameters) or 'nothing'}."
            if close and (iskeyword(close[0]) or not close[0].isidentifier()):
                hint = f'Did you mean **{{"{close[0]}": ...}}?'
            yield Problem(f"Unknown argument for {name}: {parameter:.100}", hint, span_at(argument.place))
            return
    is_known = argument.value is not UNKNOWN and not has_handle(argument.value)
    if is_known and (reason := contract.rejects(parameter, argument.value)):
        yield Problem(f"Invalid argument for {name}: {reason}", "", span_at(argument.place))


def _invites_others(root: dict[str, Any]) -> bool:
    """Tell whether the schema says outright that it takes other properties, and is not merely silent about them."""
    nodes = possibly_in_force(root, root)
    return any(node[key] is not False for node in nodes for key in _OTHER_PROPERTIES & node.keys())


def _unknown_fields(name: str, tool: Tool, site: Site) -> Iterator[Problem]:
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
