"""Holds a script against the tables in `rules` and `modules`, and reports every refusal at once."""

import ast
from collections.abc import Collection, Iterator

from codetools_sandbox.language import rules
from codetools_sandbox.language.hints import did_you_mean
from codetools_sandbox.language.modules import IMPORTABLE
from codetools_sandbox.language.survey import Survey, span
from codetools_sandbox.outcome import Problem


def refusals(survey: Survey, defined: Collection[str]) -> list[Problem]:
    """`defined` holds the names that earlier scripts of a session left."""
    found = [*_syntax(survey), *_names(survey, defined), *_attributes(survey), *_imports(survey)]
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
            yield Problem(f"Forbidden identifier: {name}", rules.WITHHELD_BUILTINS[name], span(loads[0]))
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


def _imports(survey: Survey) -> Iterator[Problem]:
    for alias in survey.all(ast.alias):
        statement = survey.up[alias][0]
        whole = isinstance(statement, ast.Import)
        module = alias.name if whole else "." * statement.level + (statement.module or "")
        if module == "__future__" and not whole and alias.name in ("annotations", "division", "print_function"):
            continue
        if module not in survey.members:
            hint = f"Scripts can import: {IMPORTABLE}. For files, the network or anything else, use a tool."
            if module == "tools":
                hint = "`tools` is already defined: write `await tools.name(...)`, with no import."
            yield Problem(f"Forbidden import: {module}", hint, span(alias if whole else statement))
        elif not whole and alias.name != "*" and alias.name not in survey.members[module]:
            yield missing_member(module, alias.name, survey.members[module])._replace(span=span(alias))


def missing_member(module: str, name: str, members: Collection[str]) -> Problem:
    hint = did_you_mean(name, members) or f"Here {module} has: {', '.join(sorted(members))}."
    return Problem(f"Forbidden or unknown module member: {module}.{name}", hint)
