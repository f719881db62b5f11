"""Finds the mistakes that need no schema: undefined names, missing module members and unquoted keys."""

import ast
from collections.abc import Collection, Iterator

from codetools_sandbox.language import hints, rules
from codetools_sandbox.language.reach import Reach, Reachability
from codetools_sandbox.language.tree_index import TreeIndex, span
from codetools_sandbox.language.validator import missing_member
from codetools_sandbox.outcome import Problem

_MOST = 20
_BUILTINS = rules.PLAIN_BUILTINS | rules.GUARDED_BUILTINS
_DISPLAYS = (ast.Dict, ast.List, ast.Tuple, ast.keyword)


def undefined_names(index: TreeIndex, reachability: Reachability, *namespaces: Collection[str]) -> Iterator[Problem]:
    """Find names that are bound nowhere at all. One that is merely out of scope is left for run time."""
    unbound = [
        name
        for name in index.loads
        if name not in index.bindings and not any(name in each for each in namespaces) and not rules.is_dunder(name)
    ]
    for name in unbound[:_MOST]:
        node = min(index.loads[name], key=lambda load: (reachability.of(load), load.lineno))
        if (reach := reachability.of(node)) is Reach.DOUBTFUL or name.startswith("__"):  # a private name is mangled
            continue
        if index.up[node][1] == "keys":
            hint = hints.quote_key(name)
        else:
            known = [*index.bindings, *(each for names in namespaces for each in names if each.isidentifier())]
            is_type = name[0].isupper() and any(each in ("annotation", "returns") for _, each in index.ancestors(node))
            if is_type:  # `order: Order` is no slip for `order`
                known = [each for each in known if each[0].isupper()]
            hint = hints.for_undefined(name, set(known) - rules.WITHHELD_BUILTINS.keys(), index.members)
            if is_type and not hint:
                hint = hints.SIGNATURE_TYPE
        if hint or reach is Reach.SURE:
            yield Problem(f"Undefined name: {name}", hint, span(node), name)


def missing_members(index: TreeIndex, reachability: Reachability) -> Iterator[Problem]:
    for statement in index.all(ast.Import):
        for alias in statement.names:
            module = alias.name if alias.asname else alias.name.partition(".")[0]
            if module not in index.members or not index.only_binding(name := alias.asname or module):
                continue
            for load in index.loads.get(name, ()):
                node, members = index.up[load][0], index.members[module]
                missing = type(node) is ast.Attribute and node.attr not in members and not rules.is_dunder(node.attr)
                if missing and reachability.of(node) is not Reach.DOUBTFUL:
                    problem = missing_member(module, node.attr, members)._replace(span=span(node))
                    if module == "datetime" and node.attr in ("now", "strptime", "fromisoformat", "today", "utcnow"):
                        problem = problem._replace(hint=f"Write datetime.datetime.{node.attr}.")
                    yield problem


def misnamed_errors(index: TreeIndex) -> Iterator[Problem]:
    for handler in () if index.rebinds_tools() else index.all(ast.ExceptHandler):
        if handler.type and ast.unparse(handler.type) == "tools.ToolError":
            yield Problem("tools.ToolError is not an exception", "Write `except ToolError`.", span(handler.type))


def unquoted_keys(
    index: TreeIndex, reachability: Reachability, tool_calls: Collection[ast.Call], defined: Collection[str]
) -> Iterator[Problem]:
    """Find the like of `{id: 1}` in a tool call. Elsewhere a builtin may be meant as a key, but none can be sent."""
    for key in builtin_keys(index):
        holder = next(above for above, _ in index.ancestors(key) if type(above) not in _DISPLAYS)
        if holder in tool_calls and key.id not in defined and reachability.of(holder) is not Reach.DOUBTFUL:
            yield Problem(f"The key {key.id} is Python's builtin, not text", hints.quote_key(key.id), span(key))


def builtin_keys(index: TreeIndex) -> list[ast.Name]:
    keys = [key for display in index.all(ast.Dict) for key in display.keys if type(key) is ast.Name]
    return [key for key in keys if key.id in _BUILTINS and key.id not in index.bindings]
