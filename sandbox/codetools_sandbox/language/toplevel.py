"""Turns a script's top level into one `async def`, which may await and return, and whose names stay global."""

import ast
from collections.abc import Collection, Iterator
from itertools import takewhile
from types import CodeType
from typing import Any

from codetools_sandbox.language.rules import DEFERS_ANNOTATIONS
from codetools_sandbox.language.transformer import no_parameters, place
from codetools_sandbox.language.tree_index import TreeIndex, is_main_guard

_START: dict[str, Any] = {"lineno": 1, "col_offset": 0, "end_lineno": 1, "end_col_offset": 0}
_LOOPS = (ast.For, ast.While, ast.comprehension)
_HANDLERS = (ast.Try, ast.TryStar, ast.With, ast.AsyncWith)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def wrap(index: TreeIndex, builtins: Collection[str], *, lasting: bool) -> ast.Module:
    """Return a module that defines the script as a function. `lasting` says that later scripts read its variables."""
    for message, node in _misplaced(index):
        raise SyntaxError(message, ("", node.lineno, node.col_offset + 1, None))
    postponed = any(
        node.module == "__future__" and any(alias.name == "annotations" for alias in node.names)
        for node in index.all(ast.ImportFrom)
    )
    body = index.tree.body
    _return_the_last(body)
    _unannotate(index, evaluate=not (postponed or DEFERS_ANNOTATIONS))
    if names := index.bindings.keys() - (() if lasting else _private_to_top_level(index, builtins)):
        body.insert(0, ast.Global(list(names), **_START))
    main = ast.AsyncFunctionDef(
        name="<module>", args=no_parameters(), body=body or [ast.Pass(**_START)], decorator_list=[], **_START
    )
    vars(main)["type_params"] = []
    future = [ast.ImportFrom("__future__", [ast.alias("annotations", **_START)], 0, **_START)] if postponed else []
    return ast.Module([*future, main], [])


def _misplaced(index: TreeIndex) -> Iterator[tuple[str, Any]]:
    """Find what CPython's compiler would refuse in the script, and cannot see once it is wrapped and rewritten."""
    for node in (*index.all(ast.Yield), *index.all(ast.YieldFrom)):
        if index.scope(node) is index.tree:
            yield "'yield' outside function", node
    for statement in index.all(ast.ImportFrom):
        if statement.names[0].name == "*" and index.scope(statement) is not index.tree:
            yield "import * only allowed at module level", statement
        if _is_future(statement):
            has_docstring = ast.get_docstring(index.tree, clean=False) is not None
            if statement not in takewhile(_is_future, index.tree.body[has_docstring:]):
                yield "from __future__ imports must occur at the beginning of the file", statement


def _is_future(statement: ast.stmt) -> bool:
    return type(statement) is ast.ImportFrom and statement.module == "__future__"


def unnest_names(code: CodeType) -> CodeType:
    """Take the wrapping function out of the qualified names of the script's lambdas and generators."""
    constants = tuple(unnest_names(each) if type(each) is CodeType else each for each in code.co_consts)
    return code.replace(co_consts=constants, co_qualname=code.co_qualname.removeprefix("<module>.<locals>."))


def _return_the_last(block: list[ast.stmt]) -> None:
    if block and type(last := block[-1]) is ast.Expr:
        block[-1] = ast.Return(last.value, **place(last))
    elif block and type(last) is ast.If and is_main_guard(last.test):
        _return_the_last(last.body)


def _unannotate(index: TreeIndex, *, evaluate: bool) -> None:
    """Rewrite a top-level `x: T = v` as `x = v; T`, since a name that is declared global cannot be annotated."""
    blocks = {index.up[node] for node in index.all(ast.AnnAssign) if index.scope(node) is index.tree}
    for parent, field in blocks:
        block: list[ast.stmt] = []
        for node in getattr(parent, field):
            if type(node) is not ast.AnnAssign:
                block.append(node)
                continue
            at = place(node)
            block.append(ast.Assign([node.target], node.value, **at) if node.value else ast.Pass(**at))
            if evaluate:
                block.append(ast.Expr(node.annotation, **at))
        getattr(parent, field)[:] = block


def _private_to_top_level(index: TreeIndex, builtins: Collection[str]) -> Collection[str]:
    """Names that can be fast locals with no visible change: no other scope sees them, and nothing could catch the
    UnboundLocalError that would stand in for a NameError."""
    if not index.has(*_LOOPS) or index.has(*_HANDLERS, ast.Global, ast.Nonlocal):
        return ()
    shared = {
        node.id
        for kind in _SCOPES
        for scope in index.nodes.get(kind, ())
        if index.scope(scope) is index.tree
        for node in ast.walk(scope)
        if type(node) is ast.Name
    }
    return {
        name
        for name, nodes in index.bindings.items()
        if name not in shared and name not in builtins and all(type(node) is ast.Name for node in nodes)
    }
