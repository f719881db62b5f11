"""Adds what only the host knows to a script's failure: the tools' names, their signatures, and what they returned."""

import re
from collections.abc import Mapping, Sequence

from codetools.results.failure import describe
from codetools.results.result import Error
from codetools.results.shape import shape_of
from codetools.runs.record import CallRecord
from codetools.tools.catalog import Catalog
from codetools_sandbox.language.hints import SIGNATURE_TYPE
from codetools_sandbox.outcome import Failure, Problem
from codetools_sandbox.payloads import unpack

_KINDS = {"denied": "denied", "limit": "limit", "timeout": "limit"}
_SIGNATURES, _SHAPES, _SEARCHED = 4, 4, 20


def explain(
    failure: Failure,
    source: str,
    catalog: Catalog,
    calls: Sequence[CallRecord],
    involved: Sequence[str],
    results: Mapping[str, bytes],
) -> Error:
    """Give the error for a failure.

    `involved` names the tools that the check found misused. `results` holds each tool's latest payload.
    """
    involved = list(involved)
    extras = []
    problems = [_with_tool_hint(problem, source, catalog, involved) for problem in failure.problems]
    if 0 <= failure.call < len(calls) and (error := calls[failure.call].error):
        tool = calls[failure.call].tool
        message = error[0] if error[1] == "missing" else f"{tool}: {error[0]}"
        problems[0] = problems[0]._replace(message=f"ToolError: {message}")
        failure = failure._replace(kind=_KINDS.get(error[1], "tool"))
        if error[1] == "arguments" and tool in catalog.tools:
            involved.append(tool)
    if involved:
        from codetools.discovery.replies import fitted

        texts = [fitted(catalog.entry(name), 2000) for name in list(dict.fromkeys(involved))[:_SIGNATURES]]
        extras.append("\n\n".join(["How to call:", *texts]).replace(":\n\n", ":\n", 1))
    if failure.may_be_shape_error and results:
        shapes = {name: shape_of(unpack(packed)) for name, packed in list(results.items())[-_SHAPES:]}
        lines = [f"- {name}: {shape.written(800)}" for name, shape in shapes.items()]
        if any(shape.is_json_text for shape in shapes.values()):
            lines.append(
                "JSON text is a str, with no keys or rows until it is parsed: import json, then json.loads(text)."
            )
        extras.append("\n".join(["What the tools returned:", *lines]))
    return describe(failure._replace(problems=tuple(problems)), source, extras)


def _with_tool_hint(problem: Problem, source: str, catalog: Catalog, involved: list[str]) -> Problem:
    if not (name := problem.undefined):
        return problem
    if name in catalog.kits:
        return problem._replace(hint=f"Toolkits are reached through `tools`: write await tools.{name}.<tool>(...).")
    if name[0].isupper() and _is_in_a_signature(name, source, catalog):
        return problem._replace(hint=SIGNATURE_TYPE)
    exact = catalog.find((name,))
    close = [exact] if exact else catalog.nearest((name,))[:1]
    if close and (exact or not problem.hint or close[0].endswith(f".{name}")):
        involved.append(close[0])
        hint = f"Tools are called through `tools`: did you mean await {catalog.spelling(close[0])}(...)?"
        return problem._replace(hint=hint)
    return problem


def _is_in_a_signature(name: str, source: str, catalog: Catalog) -> bool:
    """Say whether discovery shows a class by this name for one of the tools that the script calls."""
    from codetools.discovery import signature

    paths = list(dict.fromkeys(re.findall(r"\btools\.([\w.]{1,200})\(", source)))[:_SEARCHED]
    called = filter(None, (catalog.find(tuple(path.split("."))) for path in paths))
    return any(f"class {name}(" in signature(catalog.entry(tool)) for tool in called)
