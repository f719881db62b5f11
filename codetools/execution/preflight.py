"""Checks the tool calls in a script's source against the tools' schemas, before any of them is made.

It refuses what is sure to fail. A name that may be fine, such as a tool in a branch or a field of an open schema, is
let by unless it is nearly a known one.
"""

from collections.abc import Iterator, Sequence
from keyword import iskeyword
from typing import Any

from codetools.execution.result_fields import unknown_fields
from codetools.schemas.references import possibly_in_force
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
        elif found := [*_arguments(name, catalog.tools[name], site), *unknown_fields(name, catalog.tools[name], site)]:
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
    if argument.value is not UNKNOWN and (reason := contract.rejects(parameter, argument.value)):
        yield Problem(f"Invalid argument for {name}: {reason}", "", span_at(argument.place))


def _invites_others(root: dict[str, Any]) -> bool:
    """Tell whether the schema says outright that it takes other properties, and is not merely silent about them."""
    nodes = possibly_in_force(root, root)
    return any(node[key] is not False for node in nodes for key in _OTHER_PROPERTIES & node.keys())
