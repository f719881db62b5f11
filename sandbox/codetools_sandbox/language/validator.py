"""Holds a script against the tables in `rules` and `modules`, and reports every refusal at once."""

import ast
import sys
from collections.abc import Collection, Iterator

from codetools_sandbox.language import hints, rules
from codetools_sandbox.language.modules import IMPORT_HINT, cpython_lacks
from codetools_sandbox.language.reach import Reach, Reacher
from codetools_sandbox.language.survey import Survey, span
from codetools_sandbox.outcome import Problem


def refusals(survey: Survey, reacher: Reacher, defined: Collection[str]) -> list[Problem]:
    """`defined` holds the names that earlier scripts of a session left."""
    found = [*_syntax(survey), *_names(survey, defined), *_attributes(survey), *_imports(survey, reacher)]
    return sorted(found, key=lambda problem: problem.span or ()) if found else found


def _syntax(survey: Survey) -> Iterator[Problem]:
    for kind, nodes in survey.nodes.items():
        if kind.__name__ not in rules.ALLOWED_SYNTAX:
            place = span(nodes[0]) if hasattr(nodes[0], "lineno") else None
            yield Problem(f"Forbidden syntax: {kind.__name__}", "Write it in another way.", place)
    for node in survey.all(ast.Match):
        if type(survey.scope(node)) is ast.ClassDef:
            yield Problem("Forbidden syntax: match in a class body", "Move it into a method.", span(node.subject))
    for definition in survey.all(ast.ClassDef):
        for keyword in definition.keywords:
            if keyword.arg == "metaclass" and not ast.unparse(keyword.value).endswith("ABCMeta"):
                yield Problem("Forbidden syntax: metaclass", "Use a decorator or __init_subclass__.", span(keyword))


def _names(survey: Survey, defined: Collection[str]) -> Iterator[Problem]:
    for name, nodes in survey.bindings.items():
        if name[0] == "_" and rules.is_dunder(name) and name not in rules.DEFINABLE_DUNDERS:
            yield Problem(f"Forbidden identifier: {name}", "Scripts cannot define this name.", span(nodes[0]))
    for name, loads in survey.loads.items():
        if name in survey.bindings or name in defined:
            continue
        if name in rules.WITHHELD_BUILTINS:
            hint = hints.quote_key(name) if survey.up[loads[0]][1] == "keys" else rules.WITHHELD_BUILTINS[name]
            yield Problem(f"Forbidden identifier: {name}", hint, span(loads[0]))
        elif rules.is_dunder(name) and name != "__name__":
            hint = rules.DUNDER_HINTS.get(name, rules.DUNDER_HINT)
            yield Problem(f"Forbidden identifier: {name}", hint, span(loads[0]))


def _attributes(survey: Survey) -> Iterator[Problem]:
    for node in survey.all(ast.Attribute):
        if _is_forbidden(node.attr) and not _only_names_a_class(survey, node):
            line, end = node.end_lineno or 0, node.end_col_offset or 0
            place = line, max(0, end - len(node.attr.encode())), line, end
            yield Problem(f"Forbidden attribute: {node.attr}", _attribute_hint(node.attr), place)
    for pattern in survey.all(ast.MatchClass):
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


def _only_names_a_class(survey: Survey, node: ast.Attribute) -> bool:
    """`x.__class__.__name__` and `self.__class__` are everyday Python. They compile to the guarded `type(x)`."""
    if node.attr != "__class__" or type(node.ctx) is not ast.Load:
        return False
    parent = survey.up[node][0]
    if isinstance(parent, ast.Attribute) and parent.attr in ("__name__", "__qualname__"):
        return True
    return isinstance(node.value, ast.Name) and node.value.id in ("self", "other")


def _imports(survey: Survey, reacher: Reacher) -> Iterator[Problem]:
    for alias in survey.all(ast.alias):
        statement = survey.up[alias][0]
        whole = isinstance(statement, ast.Import)
        module = alias.name if whole else "." * statement.level + (statement.module or "")
        if module == "__future__" and not whole and alias.name in ("annotations", "division", "print_function"):
            continue
        if module not in survey.members:
            is_foreign = module.partition(".")[0] not in (*sys.stdlib_module_names, "", "tools")
            if is_foreign and _is_in_reserve(survey, statement):
                continue
            hint = "`tools` is already defined: write `await tools.name(...)`, with no import."
            place = span(alias if whole else statement)
            yield Problem(f"Forbidden import: {module}", hint if module == "tools" else IMPORT_HINT, place)
        elif not whole and alias.name != "*" and alias.name not in survey.members[module]:
            is_handled = cpython_lacks(module, alias.name) and reacher.reach(statement) is Reach.DOUBTFUL
            if alias.name[0] == "_" or not (is_handled or _is_in_reserve(survey, statement)):
                yield missing_member(module, alias.name, survey.members[module])._replace(span=span(alias))


def _is_in_reserve(survey: Survey, statement: ast.stmt) -> bool:
    """Whether an import is only a fallback, or only for a type checker. The worker refuses it if it is reached."""
    for above, field in survey.ancestors(statement):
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
