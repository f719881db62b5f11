"""Checks the tool calls in a script's source against the tools' schemas, before any of them is made.

It refuses only what the gate is sure to refuse. In a branch, an unknown tool is let by unless it is nearly a known one.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from codetools.catalog import Catalog, is_argument_dict
from codetools.errors import ToolError
from codetools.tool import Tool
from codetools_sandbox.outcome import Argument, Problem, Site

_MOST = 20


def check(catalog: Catalog, sites: Sequence[Site]) -> tuple[list[Problem], list[str]]:
    """The problems, and the names of the tools whose signatures would help."""
    problems: list[Problem] = []
    involved: dict[str, None] = {}
    advised: dict[tuple[str, ...], list[str]] = {}
    for site in sites:
        if len(problems) >= _MOST or len(advised) >= 2 * _MOST:
            break
        if not catalog.has(site.path) or (name := _resolve(catalog, site)) is None:
            if site.path not in advised:
                advised[site.path] = catalog.nearest(site.path)
            if site.sure or advised[site.path]:
                message, hint = catalog.unknown(site.path)
                problems.append(Problem(message.removesuffix("."), hint, site.span))
                involved.update(dict.fromkeys(advised[site.path][:1]))
        elif found := [*_arguments(name, catalog.tools[name], site), *_fields(name, catalog.tools[name], site)]:
            problems += found
            involved[name] = None
    return problems, list(involved)


def _resolve(catalog: Catalog, site: Site) -> str | None:
    try:
        return catalog.resolve(site.path)
    except ToolError:
        return None


def _arguments(name: str, tool: Tool, site: Site) -> Iterator[Problem]:
    contract = tool.contract
    positional = [each for each in site.arguments if each.name is None]
    named = [each for each in site.arguments if each.name is not None]
    complete = not site.spread
    if len(positional) == 1 and (not positional[0].literal or type(positional[0].literal[0]) is dict):
        whole = positional.pop()
        keys = {each.name: each.literal[0] if each.literal else None for each in site.keys or ()}
        if site.keys is not None and (whole.literal or keys.keys() & contract.parameters or _never_a_dict(tool)):
            if is_argument_dict(tool, keys) or (not whole.literal and _never_a_dict(tool)):
                named += site.keys
            else:
                positional.append(whole)
        else:
            complete = False  # it may be a dict of arguments, or the first of them
    if len(positional) > len(contract.parameters):
        message = f"Too many positional values for {name}: it takes {len(contract.parameters)}"
        yield Problem(message, "Name each argument.", positional[-1].span)
    named += [each._replace(name=parameter) for parameter, each in zip(contract.parameters, positional, strict=False)]
    given = {str(each.name) for each in named}
    guessed: set[str] = set()
    for argument in named:
        yield from _argument(name, tool, argument, given, guessed)
    if len(given) < len(named) and site.keys is None:
        yield Problem(f"An argument of {name} is given twice", "Name each argument once.", site.span)
    if complete and (missing := [each for each in contract.parameters if each in contract.required - given - guessed]):
        yield Problem(f"Missing argument for {name}: {', '.join(missing)}", "", site.span)


def _never_a_dict(tool: Tool) -> bool:
    """Whether the first parameter's own schema rules out every dict."""
    first = tool.input_schema.get("properties", {}).get(next(iter(tool.contract.parameters), ""), {"type": "null"})
    return isinstance(first, dict) and first.get("type") in ("string", "integer", "number", "boolean", "array", "null")


def _argument(name: str, tool: Tool, argument: Argument, given: set[str], guessed: set[str]) -> Iterator[Problem]:
    contract, parameter = tool.contract, str(argument.name)
    if parameter not in contract.parameters and not contract.accepts_extra:
        from codetools.discovery import nearest

        close = nearest(parameter, [each for each in contract.parameters if each not in given], 1)
        guessed.update(close)
        hint = f"Did you mean {close[0]}?" if close else f"It takes: {', '.join(contract.parameters) or 'nothing'}."
        yield Problem(f"Unknown argument for {name}: {parameter:.100}", hint, argument.span)
    elif argument.literal and (reason := contract.rejects(parameter, argument.literal[0])):
        yield Problem(f"Invalid argument for {name}: {reason}", "", argument.span)


def _fields(name: str, tool: Tool, site: Site) -> Iterator[Problem]:
    if not site.fields or not (root := tool.output_schema):
        return
    from codetools.discovery import nearest

    for path, span in site.fields:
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
            yield Problem(f"Unknown field in the result of {name}: {field:.100}", hint, span)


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
