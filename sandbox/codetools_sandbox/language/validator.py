"""Holds a script against the tables in `rules` and `modules`, and reports every refusal at once."""

import ast
import sys
from collections.abc import Collection, Iterator

from codetools_sandbox.language import hints, rules
from codetools_sandbox.language.modules import IMPORT_HINT, cpython_lacks
from codetools_sandbox.language.reach import Reach, Reachability
from codetools_sandbox.language.tree_index import TreeIndex, span
from codetools_sandbox.outcome import Problem


def refusals(index: TreeIndex, reachability: Reachability, defined: Collection[str]) -> list[Problem]:
    """Return all that the rules refuse, in order. `defined` holds the names that a session's earlier scripts left."""
    found = [*_syntax(index), *_names(index, defined), *_attributes(index), *_imports(index, reachability)]
    return sorted(found, key=lambda problem: problem.span or ()) if found else found


def _syntax(index: TreeIndex) -> Iterator[Problem]:
    for kind, nodes in index.nodes.items():
        if kind.__name__ not in rules.ALLOWED_SYNTAX:
            place = span(nodes[0]) if hasattr(nodes[0], "lineno") else None
            yield Problem(f"Forbidden syntax: {kind.__name__}", "Write it in another way.", place)
    for alias in index.all(ast.alias):
        if getattr(statement := index.up[alias][0], "is_lazy", False) and alias is statement.names[0]:
            yield Problem("Forbidden syntax: lazy import", "Leave out `lazy`: imports cost nothing.", span(statement))
    for node in index.all(ast.Match):
        if type(index.scope(node)) is ast.ClassDef:
            yield Problem("Forbidden syntax: match in a class body", "Move it into a method.", span(node.subject))
    for definition in index.all(ast.ClassDef):
        for keyword in definition.keywords:
            if keyword.arg == "metaclass" and not ast.unparse(keyword.value).endswith("ABCMeta"):
                yield Problem("Forbidden syntax: metaclass", "Use a decorator or __init_subclass__.", span(keyword))


def _names(index: TreeIndex, defined: Collection[str]) -> Iterator[Problem]:
    for name, nodes in index.bindings.items():
        if name[0] == "_" and rules.is_dunder(name) and name not in rules.DEFINABLE_DUNDERS:
            yield Problem(f"Forbidden identifier: {name}", "Scripts cannot define this name.", span(nodes[0]))
    for name, loads in index.loads.items():
        if name in index.bindings or name in defined:
            continue
        if name in rules.WITHHELD_BUILTINS:
            hint = hints.quote_key(name) if index.up[loads[0]][1] == "keys" else rules.WITHHELD_BUILTINS[name]
            yield Problem(f"Forbidden identifier: {name}", hint, span(loads[0]))
        elif rules.is_dunder(name) and name != "__name__":
            hint = rules.DUNDER_HINTS.get(name, rules.DUNDER_HINT)
            yield Problem(f"Forbidden identifier: {name}", hint, span(loads[0]))


def _attributes(index: TreeIndex) -> Iterator[Problem]:
    for node in index.all(ast.Attribute):
        if _is_forbidden(node.attr) and not _only_names_a_class(index, node):
            line, end = node.end_lineno or 0, node.end_col_offset or 0
            place = line, max(0, end - len(node.attr.encode())), line, end
            yield Problem(f"Forbidden attribute: {node.attr}", _attribute_hint(node.attr), place)
    for pattern in index.all(ast.MatchClass):
        for name in pattern.kwd_attrs:
            if name in rules.INTERNAL_ATTRIBUTES or rules.is_dunder(name):
                yield Problem(f"Forbidden attribute: {name}", _attribute_hint(name), span(pattern))


def _is_forbidden(name: str) -> bool:
    return name in rules.INTERNAL_ATTRIBUTES or (
        name[0] == "_" and rules.is_dunder(name) and name not in rules.READABLE_DUNDERS
    )


def _attribute_hint(name: str) -> str:
    if name in rules.INTERNAL_ATTRIBUTES:
        return f'{rules.DUNDER_HINT} A key or a tool by this name is written ["{name}"].'
    return rules.DUNDER_HINTS.get(name, rules.DUNDER_HINT)


def _only_names_a_class(index: TreeIndex, node: ast.Attribute) -> bool:
    """Whether this is `x.__class__.__name__` or `self.__class__`, which compile to the guarded `type(x)`."""
    if node.attr != "__class__" or type(node.ctx) is not ast.Load:
        return False
    parent = index.up[node][0]
    if isinstance(parent, ast.Attribute) and parent.attr in ("__name__", "__qualname__"):
        return True
    return isinstance(node.value, ast.Name) and node.value.id in ("self", "other")


def _imports(index: TreeIndex, reachability: Reachability) -> Iterator[Problem]:
    for alias in index.all(ast.alias):
        statement = index.up[alias][0]
        whole = isinstance(statement, ast.Import)
        module = alias.name if whole else "." * statement.level + (statement.module or "")
        if module == "__future__" and not whole and alias.name in ("annotations", "division", "print_function"):
            continue
        if module.partition(".")[0] == "tools":
            if alias.name == "*":
                hint = "Name the tools to import, or write `await tools.name(...)`."
                yield Problem(f"Forbidden import: {module}.*", hint, span(statement))
        elif module not in index.members:
            is_foreign = module.partition(".")[0] not in (*sys.stdlib_module_names, "")
            if is_foreign and _is_conditional(index, statement):
                continue
            yield Problem(f"Forbidden import: {module}", IMPORT_HINT, span(alias if whole else statement))
        elif not whole and alias.name != "*" and alias.name not in index.members[module]:
            is_handled = cpython_lacks(module, alias.name) and reachability.of(statement) is Reach.DOUBTFUL
            if alias.name[0] == "_" or not (is_handled or _is_conditional(index, statement)):
                yield missing_member(module, alias.name, index.members[module])._replace(span=span(alias))


def _is_conditional(index: TreeIndex, statement: ast.stmt) -> bool:
    """Whether an import is only a fallback, or only for a type checker. The worker refuses it if it is reached."""
    for above, field in index.ancestors(statement):
        if type(above) is ast.If and field == "body" and ast.unparse(above.test).endswith("TYPE_CHECKING"):
            return True
        caught = ast.walk(above.type) if type(above) is ast.ExceptHandler and above.type else ()
        if any(type(node) is ast.Name and node.id in ("ImportError", "ModuleNotFoundError") for node in caught):
            return True
    return False


def missing_member(module: str, name: str, members: Collection[str]) -> Problem:
    hint = hints.MEMBERS.get(f"{module}.{name}") or hints.did_you_mean(name, members)
    return Problem(
        f"Forbidden or unknown module member: {module}.{name}",
        hint or f"Here {module} has: {', '.join(sorted(members))}.",
    )
