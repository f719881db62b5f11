"""How sure it is that a mistake at some place would stop the script. The checks let a doubtful one run."""

import ast
from enum import IntEnum
from functools import cached_property
from typing import Any

from codetools_sandbox.language.rules import DEFERS_ANNOTATIONS
from codetools_sandbox.language.tree_index import TreeIndex, callee, is_main_guard

# A script made only of these has no branch, no handler, and, with no import, no way to collect errors.
_STRAIGHT = {
    *(ast.Module, ast.Expr, ast.Assign, ast.Await, ast.Call, ast.keyword, ast.Name, ast.Constant, ast.Attribute),
    *(ast.Subscript, ast.List, ast.Tuple, ast.Dict, ast.JoinedStr, ast.FormattedValue, ast.BinOp, ast.Add, ast.Mult),
}
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SUPPRESSORS = ("contextlib", "suppress", "contextmanager", "asynccontextmanager", "__exit__", "__aexit__")
# Awaiting what these give raises the error of the work that they were given.
_WRAPPERS = ("gather", "wait_for", "shield", "create_task", "ensure_future", "list", "tuple")


class Reach(IntEnum):
    SURE = 0  # on the script's main line; a loop's body counts
    BRANCH = 1  # depends on data
    DOUBTFUL = 2  # dead code, or code whose errors the script may be handling


class Reachability:
    """Works out the `Reach` of the places in one script."""

    def __init__(self, index: TreeIndex) -> None:
        self._index = index
        self._functions: dict[ast.AST, Reach] = {}
        self._variables: dict[str, Reach] = {}
        self._is_straight = index.nodes.keys() <= _STRAIGHT and "exit" not in index.loads and "quit" not in index.loads

    def of(self, node: Any) -> Reach:
        """Return a node's reach. A call counts as work whose error comes out where it is awaited."""
        if self._is_straight:
            return Reach.SURE
        level = self._place(node)
        if type(node) is ast.Call and self._collects_errors and type(self._index.up[node][0]) is not ast.Await:
            return max(level, self._awaited(node))
        return level

    def _place(self, node: Any) -> Reach:
        level = Reach.SURE
        line, dead, exits = node.lineno, *self._endings
        for parent, field in self._index.ancestors(node):
            if node in dead:
                return Reach.DOUBTFUL
            if parent in exits and exits[parent] < line:
                level = max(level, Reach.BRANCH)
            if field == "body" and isinstance(parent, ast.FunctionDef | ast.AsyncFunctionDef):
                return max(level, self._function(parent))
            level, node = max(level, self._step(parent, field, node)), parent
        return level

    def _step(self, parent: Any, field: str, child: ast.AST) -> Reach:
        kind = type(parent)
        if kind is ast.Try or kind is ast.TryStar:
            if field == "body" and (parent.handlers or any(type(s) is ast.Return for s in parent.finalbody)):
                return Reach.DOUBTFUL
            return Reach.BRANCH if field in ("handlers", "orelse") else Reach.SURE
        if kind is ast.If or kind is ast.IfExp or kind is ast.While:
            return Reach.SURE if field == "test" else self._branch(parent.test, field == "body", kind is ast.While)
        if kind is ast.BoolOp:
            first = parent.values[0]
            return Reach.SURE if child is first else self._branch(first, type(parent.op) is ast.And, False)
        if kind is ast.For and field == "body":
            return Reach.DOUBTFUL if ast.unparse(parent.iter) in ("[]", "()", "{}", "''", "range(0)") else Reach.SURE
        if kind is ast.With or kind is ast.AsyncWith:
            return Reach.DOUBTFUL if field == "body" and self._may_suppress else Reach.SURE
        if kind is ast.match_case or kind is ast.Lambda or field in ("msg", "orelse"):
            return Reach.BRANCH
        if field in ("elt", "key", "value") and any(each.ifs for each in getattr(parent, "generators", ())):
            return Reach.BRANCH
        if field == "generators" and any(each.ifs for each in parent.generators[: parent.generators.index(child)]):
            return Reach.BRANCH
        if field == "ifs" and child is not parent.ifs[0]:
            return Reach.BRANCH
        if kind.__name__ == "TypeAlias" or field == "bound":
            return Reach.DOUBTFUL
        if field in ("annotation", "returns"):
            is_local = kind is ast.AnnAssign and type(self._index.scope(parent)) in _FUNCTIONS
            if is_local or DEFERS_ANNOTATIONS or "annotations" in self._index.bindings:
                return Reach.DOUBTFUL  # it is not evaluated, or an undefined name in it is no error
        return Reach.SURE

    def _branch(self, test: ast.expr, when_true: bool, loops: bool) -> Reach:
        names = {node.id for node in ast.walk(test) if type(node) is ast.Name}
        if type(test) is ast.Constant:
            return Reach.SURE if bool(test.value) == when_true else Reach.DOUBTFUL
        if is_main_guard(test):
            return Reach.SURE if when_true else Reach.DOUBTFUL
        if not names or self._asks_what_exists(test) or all(map(self._is_constant, names)):
            return Reach.BRANCH if loops else Reach.DOUBTFUL
        return Reach.SURE if loops and when_true else Reach.BRANCH

    def _asks_what_exists(self, test: ast.expr) -> bool:
        """Whether a test asks what exists, with `hasattr`, `"name" in tools` or `TYPE_CHECKING`."""
        for node in ast.walk(test):
            if (name := getattr(node, "id", None) or getattr(node, "attr", None)) in ("hasattr", "TYPE_CHECKING"):
                return True
            if name == "tools" and next(f for _, f in self._index.ancestors(node) if f != "value") != "func":
                return True
        return False

    def _is_constant(self, name: str) -> bool:
        return self._constant(name) is not None

    def _constant(self, name: str) -> ast.Constant | None:
        binding = self._index.only_binding(name)
        statement = self._index.up[binding][0] if binding else None
        if isinstance(statement, ast.Assign | ast.AnnAssign) and type(statement.value) is ast.Constant:
            return statement.value
        return None

    def _truth(self, test: ast.expr) -> bool | None:
        """What a flag or its negation comes to. None for any other test."""
        if type(test) is ast.UnaryOp and type(test.op) is ast.Not:
            return None if (truth := self._truth(test.operand)) is None else not truth
        value = self._constant(test.id) if type(test) is ast.Name else test
        return bool(value.value) if type(value) is ast.Constant else None

    def _function(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> Reach:
        if function not in self._functions:
            self._functions[function] = Reach.DOUBTFUL  # a call from inside itself proves nothing
            uses: list[Any] = self._index.loads.get(function.name, [])
            if type(self._index.up[function][0]) is ast.ClassDef:
                uses = [node for node in self._index.all(ast.Attribute) if node.attr == function.name]
            if not function.decorator_list and len(self._index.bindings[function.name]) == 1:
                is_lazy = type(function) is ast.AsyncFunctionDef or function in self._generators
                self._functions[function] = min((self._use(use, is_lazy) for use in uses), default=Reach.DOUBTFUL)
        return self._functions[function]

    def _use(self, name: ast.expr, is_lazy: bool) -> Reach:
        """Return the reach of one use of a function. If it is passed along, it may run under someone else's `try`."""
        call, field = self._index.up[name]
        if field != "func":
            return Reach.DOUBTFUL
        return self.of(call) if is_lazy else self._place(call)

    def _awaited(self, work: ast.AST) -> Reach:
        """The reach of the place where this work is awaited. It is doubtful if the source does not show one."""
        parent, field = self._index.up[work]
        kind = type(parent)
        if kind is ast.Await:
            return self._place(parent)
        if kind is ast.Starred or field in ("elt", "elts"):
            return self._awaited(parent)
        if kind is ast.Call and field == "args":
            if (name := callee(parent)) in ("run", "run_until_complete") and self._is_asyncio(parent.func):
                return self._place(parent)
            if name in _WRAPPERS and self._is_asyncio(parent.func):
                collects = any(each.arg in ("return_exceptions", None) for each in parent.keywords)
                return Reach.DOUBTFUL if collects else self._awaited(parent)
            if name in ("append", "extend") and type(holder := getattr(parent.func, "value", None)) is ast.Name:
                return self._variable(holder.id)
        elif kind is ast.Assign and len(parent.targets) == 1 and type(parent.targets[0]) is ast.Name:
            return self._variable(parent.targets[0].id)
        return Reach.DOUBTFUL

    def _is_asyncio(self, function: ast.expr) -> bool:
        """Whether a function with one of asyncio's names is not the script's own by that name."""
        name = function.attr if type(function) is ast.Attribute else getattr(function, "id", "")
        return all(type(each) is ast.alias for each in self._index.bindings.get(name, ()))

    def _variable(self, name: str) -> Reach:
        if name not in self._variables:
            self._variables[name] = Reach.DOUBTFUL
            index = self._index
            uses = [use for use in index.loads.get(name, ()) if not _only_fills_or_counts(index.up[use][0])]
            self._variables[name] = max(map(self._awaited, uses), default=Reach.DOUBTFUL)
        return self._variables[name]

    @cached_property
    def _collects_errors(self) -> bool:
        """Whether a call that is not awaited on the spot may have its error handled somewhere else."""
        index = self._index
        return (
            index.has(ast.Try, ast.TryStar)
            or self._may_suppress
            or any(keyword.arg == "return_exceptions" for keyword in index.all(ast.keyword))
            or any(node.attr in ("wait", "cancel") for node in index.all(ast.Attribute))
        )

    @cached_property
    def _may_suppress(self) -> bool:
        return any(name in self._index.bindings for name in _SUPPRESSORS)

    @cached_property
    def _generators(self) -> set[ast.AST]:
        index = self._index
        return {index.scope(node) for node in (*index.all(ast.Yield), *index.all(ast.YieldFrom))}

    @cached_property
    def _endings(self) -> tuple[set[ast.AST], dict[ast.AST, int]]:
        """The statements that a jump cuts off, and the line of the first jump out of each scope and loop."""
        index = self._index
        dead: set[ast.AST] = set()
        exits: dict[ast.AST, int] = {}
        for kind in (ast.Return, ast.Raise, ast.Break, ast.Continue, ast.Expr):
            for jump in self._exits() if kind is ast.Expr else index.nodes.get(kind, ()):
                for last in (jump, *self._switch(jump)):
                    parent, field = index.up[last]
                    if (block := getattr(parent, field))[-1] is not last and last not in dead:
                        dead.update(block[block.index(last) + 1 :])
                left = index.scope(jump)
                if kind is ast.Break or kind is ast.Continue:
                    loops = (each for each, field in index.ancestors(jump) if field == "body" and type(each) in _LOOPS)
                    left = next(loops, left)
                exits[left] = min(exits.get(left, jump.end_lineno), jump.end_lineno)
        return dead, exits

    def _exits(self) -> list[Any]:
        """The statements that call `exit`, `quit` or `sys.exit`."""
        index = self._index
        calls = [call for call in index.all(ast.Call) if callee(call) in ("exit", "quit")]
        if not calls or any(
            type(each) is not ast.alias for n in ("exit", "quit") for each in index.bindings.get(n, ())
        ):
            return []
        holders = [index.up[call][0] for call in calls if ast.unparse(call.func) in ("exit", "quit", "sys.exit")]
        return [each for each in holders if type(each) is ast.Expr]

    def _switch(self, jump: ast.stmt) -> tuple[ast.If, ...]:
        """The `if` around a jump, where what follows is as doubtful as its other branch: `if DRY_RUN: continue`."""
        guard, field = self._index.up[jump]
        if type(guard) is not ast.If or self._truth(guard.test) is (field != "body"):
            return ()
        return (guard,) if self._branch(guard.test, field != "body", False) is Reach.DOUBTFUL else ()


def _only_fills_or_counts(use: ast.AST) -> bool:
    if type(use) is ast.Attribute:
        return use.attr in ("append", "extend")
    return type(use) is ast.Call and callee(use) == "len"
