"""Checks the tool calls in a script's source against the tools' schemas, before any of them is made.

It refuses only what the gate is sure to refuse. In a branch, an unknown tool is let by unless it is nearly a known one.
"""

from collections.abc import Iterator, Sequence
from keyword import iskeyword
from typing import Any

from codetools.catalog import Catalog, is_argument_dict
from codetools.tool import Tool
from codetools_sandbox.outcome import UNKNOWN, Argument, Problem, Site, span_at

_MOST = 20


def check(catalog: Catalog, sites: Sequence[Site]) -> tuple[list[Problem], list[str]]:
    """The problems, and the names of the tools whose signatures would help."""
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
        elif found := [*_arguments(name, catalog.tools[name], site), *_fields(name, catalog.tools[name], site)]:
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
        yield from _argument(name, tool, argument, given, guessed)
    if len(given) < len(named) and site.keys is None:
        yield Problem(f"An argument of {name} is given twice", "Name each argument once.", span_at(site.place))
    if complete and (missing := [each for each in contract.parameters if each in contract.required - given - guessed]):
        yield Problem(f"Missing argument for {name}: {', '.join(missing)}", "", span_at(site.place))


def _are_arguments(tool: Tool, whole: Argument, entries: Sequence[Argument]) -> bool:
    """Whether the gate is sure to take this dict display for the arguments, whatever its unknown values."""
    if whole.value is not UNKNOWN:
        return is_argument_dict(tool, whole.value)
    if any(each.name in tool.contract.parameters for each in entries):
        return True
    first = tool.input_schema.get("properties", {}).get(next(iter(tool.contract.parameters), ""), {"type": "null"})
    return isinstance(first, dict) and first.get("type") in ("string", "integer", "number", "boolean", "array", "null")


def _argument(name: str, tool: Tool, argument: Argument, given: set[str], guessed: set[str]) -> Iterator[Problem]:
    contract, parameter = tool.contract, argument.name
    if parameter not in contract.parameters and not contract.accepts_extra:
        from codetools.discovery import nearest

        close = nearest(parameter, [each for each in contract.parameters if each not in given], 1)
        guessed.update(close)
        hint = f"Did you mean {close[0]}?" if close else f"It takes: {', '.join(contract.parameters) or 'nothing'}."
        if close and (iskeyword(close[0]) or not close[0].isidentifier()):
            hint = f'Did you mean **{{"{close[0]}": ...}}?'
        yield Problem(f"Unknown argument for {name}: {parameter:.100}", hint, span_at(argument.place))
    elif argument.value is not UNKNOWN and (reason := contract.rejects(parameter, argument.value)):
        yield Problem(f"Invalid argument for {name}: {reason}", "", span_at(argument.place))


def _fields(name: str, tool: Tool, site: Site) -> Iterator[Problem]:
    if not site.fields or not (root := tool.output_schema):
        return
    from codetools.discovery import nearest

    for path, place in site.fields:
        schema = _plain(root, root)
        for step in path[:-1]:
            schema = _plain(root, schema.get("items") if step is None else schema.get("properties", {}).get(step))
        known, field = schema.get("properties"), str(path[-1])
        if not known or field in known or "patternProperties" in schema or field in schema.get("required", ()):
            continue
        close, extra = nearest(field, known, 1), schema.get("additionalProperties")
        # A JSON Schema that is silent about other fields permits them. A Python class has only its own.
        if extra is False or (extra is None and (close or _is_a_class(tool, root))):
            hint = f"{f'Did you mean {close[0]}? ' if close else ''}Its fields are: {', '.join(known):.600}."
            yield Problem(f"Unknown field in the result of {name}: {field:.100}", hint, span_at(place))


def _plain(root: dict[str, Any], schema: Any) -> dict[str, Any]:
    """The schema behind references and an `| None`, or an empty one where it is anything less simple."""
    for _ in range(10):
        if not isinstance(schema, dict) or schema.keys() & {"allOf", "oneOf", "if", "dependentSchemas", "prefixItems"}:
            break
        if isinstance(reference := schema.get("$ref"), str) and "properties" not in schema:
            schema = root if reference.startswith("#") else None
            for part in reference.split("/")[1:]:
                schema = schema.get(part) if isinstance(schema, dict) else None
        elif isinstance(choices := schema.get("anyOf"), list) and "properties" not in schema:
            choices = [each for each in choices if each != {"type": "null"}]
            schema = choices[0] if len(choices) == 1 else None
        elif not schema.keys() & {"$ref", "anyOf"}:
            return schema
    return {}


def _is_a_class(tool: Tool, schema: dict[str, Any]) -> bool:
    return tool.contract.declares_result_in_python and schema is tool.contract.output_schema
