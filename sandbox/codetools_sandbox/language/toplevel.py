"""Turns a script's top level into one `async def`, which may await and return, and whose names stay global."""

import ast
from collections.abc import Collection
from typing import Any

from codetools_sandbox.language.survey import Survey, is_main_guard
from codetools_sandbox.language.transformer import no_parameters, place

_START: dict[str, Any] = {"lineno": 1, "col_offset": 0, "end_lineno": 1, "end_col_offset": 0}
_LOOPS = (ast.For, ast.While, ast.comprehension)
_HANDLERS = (ast.Try, ast.TryStar, ast.With, ast.AsyncWith)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def wrap(survey: Survey, builtins: Collection[str], *, lasting: bool) -> ast.Module:
    """`lasting` says that later scripts will read this one's variables."""
    for node in (*survey.all(ast.Yield), *survey.all(ast.YieldFrom)):
        if survey.scope(node) is survey.tree:
            raise SyntaxError("'yield' outside function", ("", node.lineno, node.col_offset + 1, None))
    postponed = any(
        node.module == "__future__" and any(alias.name == "annotations" for alias in node.names)
        for node in survey.all(ast.ImportFrom)
    )
    body = survey.tree.body
    _return_the_last(body)
    _unannotate(survey, postponed)
    if names := survey.bindings.keys() - (() if lasting else _private_to_top_level(survey, builtins)):
        body.insert(0, ast.Global(list(names), **_START))
    main = ast.AsyncFunctionDef(
        name="<module>", args=no_parameters(), body=body or [ast.Pass(**_START)], decorator_list=[], **_START
    )
    vars(main)["type_params"] = []
    future = [ast.ImportFrom("__future__", [ast.alias("annotations", **_START)], 0, **_START)] if postponed else []
    return ast.Module([*future, main], [])


def _return_the_last(block: list[ast.stmt]) -> None:
    if block and type(last := block[-1]) is ast.Expr:
        block[-1] = ast.Return(last.value, **place(last))
    elif block and type(last) is ast.If and is_main_guard(last.test):
        _return_the_last(last.body)


def _unannotate(survey: Survey, postponed: bool) -> None:
    """A name that is declared global cannot be annotated, so `x: T = v` becomes `x = v; T`."""
    blocks = {survey.up[node] for node in survey.all(ast.AnnAssign) if survey.scope(node) is survey.tree}
    for parent, field in blocks:
        block: list[ast.stmt] = []
        for node in getattr(parent, field):
            if type(node) is not ast.AnnAssign:
                block.append(node)
                continue
            at = place(node)
            block.append(ast.Assign([node.target], node.value, **at) if node.value else ast.Pass(**at))
            if not postponed:
                block.append(ast.Expr(node.annotation, **at))
        getattr(parent, field)[:] = block


def _private_to_top_level(survey: Survey, builtins: Collection[str]) -> Collection[str]:
    """Names that can be fast locals with no visible change: no other scope sees them, and nothing could catch the
    UnboundLocalError that would stand in for a NameError."""
    if not survey.has(*_LOOPS) or survey.has(*_HANDLERS, ast.Global, ast.Nonlocal):
        return ()
    shared = {
        node.id
        for kind in _SCOPES
        for scope in survey.nodes.get(kind, ())
        if survey.scope(scope) is survey.tree
        for node in ast.walk(scope)
        if type(node) is ast.Name
    }
    return {
        name
        for name, nodes in survey.bindings.items()
        if name not in shared and name not in builtins and all(type(node) is ast.Name for node in nodes)
    }
