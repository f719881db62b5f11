"""Finds the mistakes that need no schema: undefined names, missing module members and a forgotten `await`."""

import ast
from collections.abc import Collection, Iterator

from codetools_sandbox.language import hints, rules
from codetools_sandbox.language.reach import Reach, Reacher
from codetools_sandbox.language.survey import Survey, span
from codetools_sandbox.language.validator import missing_member
from codetools_sandbox.outcome import Problem

_MOST = 20
_COROUTINE_METHODS = ("close", "send", "throw")


def undefined_names(survey: Survey, reacher: Reacher, *namespaces: Collection[str]) -> Iterator[Problem]:
    """Names that are bound nowhere at all. One that is merely out of scope is left for run time."""
    unbound = [
        name
        for name in survey.loads
        if name not in survey.bindings and not any(name in each for each in namespaces) and not rules.is_dunder(name)
    ]
    for name in unbound[:_MOST]:
        node = min(survey.loads[name], key=lambda load: (reacher.reach(load), load.lineno))
        if (reach := reacher.reach(node)) is Reach.DOUBTFUL or name.startswith("__"):  # a private name is mangled
            continue
        if survey.up[node][1] == "keys":
            hint = f'Python quotes the keys of a dict: {{"{name}": ...}}.'
        else:
            known = [*survey.bindings, *(each for names in namespaces for each in names if each.isidentifier())]
            hint = hints.for_undefined(name, set(known) - rules.WITHHELD_BUILTINS.keys(), survey.members)
        if hint or reach is Reach.SURE:
            yield Problem(f"Undefined name: {name}", hint, span(node), name)


def missing_members(survey: Survey, reacher: Reacher) -> Iterator[Problem]:
    for statement in survey.all(ast.Import):
        for alias in statement.names:
            module = alias.name if alias.asname else alias.name.partition(".")[0]
            if module not in survey.members or not survey.only_binding(name := alias.asname or module):
                continue
            for load in survey.loads.get(name, ()):
                node, members = survey.up[load][0], survey.members[module]
                missing = type(node) is ast.Attribute and node.attr not in members and not rules.is_dunder(node.attr)
                if missing and reacher.reach(node) is not Reach.DOUBTFUL:
                    problem = missing_member(module, node.attr, members)._replace(span=span(node))
                    if module == "datetime" and node.attr in ("now", "strptime", "fromisoformat", "today", "utcnow"):
                        problem = problem._replace(hint=f"Write datetime.datetime.{node.attr}.")
                    yield problem


def misnamed_errors(survey: Survey) -> Iterator[Problem]:
    for handler in () if "tools" in survey.bindings else survey.all(ast.ExceptHandler):
        if handler.type and ast.unparse(handler.type) == "tools.ToolError":
            yield Problem("tools.ToolError is not an exception", "Write `except ToolError`.", span(handler.type))


def forgotten_awaits(survey: Survey, reacher: Reacher, tool_calls: Collection[ast.Call]) -> Iterator[Problem]:
    own = [
        survey.up[load][0]
        for function in survey.all(ast.AsyncFunctionDef)
        if survey.only_binding(function.name) and not function.decorator_list and not survey.has(ast.Yield)
        for load in survey.loads.get(function.name, ())
        if survey.up[load][1] == "func"
    ]
    for call in (*tool_calls, *own):
        if _is_never_awaited(survey, call) and reacher.reach(call.func) is not Reach.DOUBTFUL:
            name = ast.unparse(call.func)
            hint = f"Write `await {name}(...)`, and `(await {name}(...))[key]` to index the result."
            yield Problem(f"Missing await: {name}(...) does nothing until it is awaited", hint, span(call))


def _is_never_awaited(survey: Survey, call: ast.Call) -> bool:
    parent = survey.up[call][0]
    if type(parent) is ast.Assign and len(parent.targets) == 1 and type(target := parent.targets[0]) is ast.Name:
        loads = survey.loads.get(target.id, ())
        return bool(loads and survey.only_binding(target.id)) and all(_needs_a_value(survey, use) for use in loads)
    at_top = type(parent) is ast.Return and survey.scope(parent) is survey.tree
    return type(parent) is ast.Expr or at_top or _needs_a_value(survey, call)


def _needs_a_value(survey: Survey, node: ast.AST) -> bool:
    parent, field = survey.up[node]
    if type(parent) is ast.Attribute:
        return parent.attr not in _COROUTINE_METHODS and not rules.is_dunder(parent.attr)
    return field == "iter" or (field == "value" and type(parent) in (ast.Subscript, ast.FormattedValue))
