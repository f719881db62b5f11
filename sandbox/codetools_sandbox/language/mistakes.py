"""Finds the mistakes that need no schema: undefined names, missing module members and unquoted keys."""

import ast
from collections.abc import Collection, Iterator

from codetools_sandbox.language import hints, rules
from codetools_sandbox.language.reach import Reach, Reacher
from codetools_sandbox.language.survey import Survey, span
from codetools_sandbox.language.validator import missing_member
from codetools_sandbox.outcome import Problem

_MOST = 20
_BUILTINS = rules.PLAIN_BUILTINS | rules.GUARDED_BUILTINS
_DISPLAYS = (ast.Dict, ast.List, ast.Tuple, ast.keyword)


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
            hint = hints.quote_key(name)
        else:
            known = [*survey.bindings, *(each for names in namespaces for each in names if each.isidentifier())]
            is_type = name[0].isupper() and any(each in ("annotation", "returns") for _, each in survey.ancestors(node))
            if is_type:  # `order: Order` is no slip for `order`
                known = [each for each in known if each[0].isupper()]
            hint = hints.for_undefined(name, set(known) - rules.WITHHELD_BUILTINS.keys(), survey.members)
            if is_type and not hint:
                hint = hints.SIGNATURE_TYPE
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


def unquoted_keys(
    survey: Survey, reacher: Reacher, tool_calls: Collection[ast.Call], defined: Collection[str]
) -> Iterator[Problem]:
    """`{id: 1}` has a builtin for its key. Elsewhere that may be meant, but no tool can be sent one."""
    for key in builtin_keys(survey):
        holder = next(above for above, _ in survey.ancestors(key) if type(above) not in _DISPLAYS)
        if holder in tool_calls and key.id not in defined and reacher.reach(holder) is not Reach.DOUBTFUL:
            yield Problem(f"The key {key.id} is Python's builtin, not text", hints.quote_key(key.id), span(key))


def builtin_keys(survey: Survey) -> list[ast.Name]:
    keys = [key for display in survey.all(ast.Dict) for key in display.keys if type(key) is ast.Name]
    return [key for key in keys if key.id in _BUILTINS and key.id not in survey.bindings]
