"""How sure it is that a mistake at some place would stop the script. The checks let a doubtful one run."""

import ast
from enum import IntEnum
from functools import cached_property
from typing import Any

from codetools_sandbox.language.survey import Survey

# A script made only of these has no branch, no handler, and, with no import, no way to collect errors.
_STRAIGHT = {
    *(ast.Module, ast.Expr, ast.Assign, ast.Await, ast.Call, ast.keyword, ast.Name, ast.Constant, ast.Attribute),
    *(ast.Subscript, ast.List, ast.Tuple, ast.Dict, ast.JoinedStr, ast.FormattedValue, ast.BinOp, ast.Add, ast.Mult),
}


class Reach(IntEnum):
    SURE = 0  # on the script's main line; a loop's body counts
    BRANCH = 1  # depends on data
    DOUBTFUL = 2  # dead code, or code whose errors the script may be handling


class Reacher:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._functions: dict[ast.AST, Reach] = {}
        self._is_straight = survey.nodes.keys() <= _STRAIGHT

    def reach(self, node: Any) -> Reach:
        level = Reach.SURE
        if self._is_straight:
            return level
        if self._collects_errors and not self._is_awaited(node):
            return Reach.DOUBTFUL
        line, dead, exits = node.lineno, *self._endings
        for parent, field in self._survey.ancestors(node):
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
        if kind.__name__ == "TypeAlias" or field == "bound":
            return Reach.DOUBTFUL
        if field in ("annotation", "returns") and (kind is ast.AnnAssign or "annotations" in self._survey.bindings):
            return Reach.DOUBTFUL  # it may never be evaluated
        return Reach.SURE

    def _branch(self, test: ast.expr, when_true: bool, loops: bool) -> Reach:
        names = {node.id for node in ast.walk(test) if type(node) is ast.Name}
        if type(test) is ast.Constant:
            return Reach.SURE if bool(test.value) == when_true else Reach.DOUBTFUL
        if names == {"__name__"} and ast.unparse(test) == "__name__ == '__main__'":
            return Reach.SURE if when_true else Reach.DOUBTFUL
        if not names or names & {"hasattr", "tools", "TYPE_CHECKING"} or all(map(self._is_constant, names)):
            return Reach.BRANCH if loops else Reach.DOUBTFUL
        return Reach.SURE if loops and when_true else Reach.BRANCH

    def _is_constant(self, name: str) -> bool:
        binding = self._survey.only_binding(name)
        statement = self._survey.up[binding][0] if binding else None
        return type(statement) is ast.Assign and type(statement.value) is ast.Constant

    def _function(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> Reach:
        if function not in self._functions:
            self._functions[function] = Reach.DOUBTFUL  # a call from inside itself proves nothing
            uses: list[Any] = self._survey.loads.get(function.name, [])
            if type(self._survey.up[function][0]) is ast.ClassDef:
                uses = [node for node in self._survey.all(ast.Attribute) if node.attr == function.name]
            if not function.decorator_list and len(self._survey.bindings[function.name]) == 1:
                self._functions[function] = min(map(self._use, uses), default=Reach.DOUBTFUL)
        return self._functions[function]

    def _use(self, name: ast.expr) -> Reach:
        """A function that is passed along, not called, may be run under someone else's `try`."""
        call, field = self._survey.up[name]
        return self.reach(call) if field == "func" else Reach.DOUBTFUL

    def _is_awaited(self, node: ast.AST) -> bool:
        parent = self._survey.up[node][0]
        return type(node) is not ast.Call or type(parent) is ast.Await

    @cached_property
    def _collects_errors(self) -> bool:
        """Whether a call that is not awaited on the spot may have its error handled somewhere else."""
        survey = self._survey
        return (
            survey.has(ast.Try, ast.TryStar)
            or any(keyword.arg == "return_exceptions" for keyword in survey.all(ast.keyword))
            or any(node.attr in ("wait", "cancel") for node in survey.all(ast.Attribute))
        )

    @cached_property
    def _may_suppress(self) -> bool:
        return any(name in self._survey.bindings for name in _SUPPRESSORS)

    @cached_property
    def _endings(self) -> tuple[set[ast.AST], dict[ast.AST, int]]:
        """The statements that follow a jump, and the line of each scope's first `return`."""
        dead: set[ast.AST] = set()
        exits: dict[ast.AST, int] = {}
        for kind in (ast.Return, ast.Raise, ast.Break, ast.Continue):
            for jump in self._survey.nodes.get(kind, ()):
                parent, field = self._survey.up[jump]
                if (block := getattr(parent, field))[-1] is not jump and jump not in dead:
                    dead.update(block[block.index(jump) + 1 :])
                if kind is ast.Return:
                    scope = self._survey.scope(jump)
                    exits[scope] = min(exits.get(scope, jump.end_lineno), jump.end_lineno)
        return dead, exits


_SUPPRESSORS = ("contextlib", "suppress", "contextmanager", "asynccontextmanager", "__exit__", "__aexit__")
