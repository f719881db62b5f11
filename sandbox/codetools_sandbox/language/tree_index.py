"""Indexes a script's syntax tree in one walk, for every check to read."""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar

from codetools_sandbox.outcome import Span

Node = TypeVar("Node", bound=ast.AST)
Members = Mapping[str, Collection[str]]  # what each importable module has, on this Python

_BINDING_FIELD = {"arg": "arg", "MatchMapping": "rest"} | dict.fromkeys(
    "FunctionDef AsyncFunctionDef ClassDef ExceptHandler MatchAs MatchStar TypeVar ParamSpec TypeVarTuple".split(),
    "name",
)
_BINDERS = {getattr(ast, name): field for name, field in _BINDING_FIELD.items() if hasattr(ast, name)}


class TreeIndex:
    """Nodes by type, each node's parent and field, and where each name is bound and read, whatever the scope."""

    def __init__(self, tree: ast.Module, members: Members) -> None:
        self.tree = tree
        self.members = members
        self.nodes: defaultdict[type, list[Any]] = defaultdict(list)
        self.up: dict[ast.AST, tuple[Any, str]] = {}
        self.bindings: dict[str, list[Any]] = {}
        self.loads: dict[str, list[ast.Name]] = {}
        self.imported: set[str] = set()
        self._walk()
        for node in self.all(ast.Name):
            (self.loads if type(node.ctx) is ast.Load else self.bindings).setdefault(node.id, []).append(node)
        for kind in _BINDERS.keys() & self.nodes.keys():
            for node in self.nodes[kind]:
                if name := getattr(node, _BINDERS[kind]):
                    self.bindings.setdefault(name, []).append(node)
        for alias in self.all(ast.alias):
            self.imported.add((getattr(self.up[alias][0], "module", None) or alias.name).partition(".")[0])
            starred = members.get(self.up[alias][0].module, ()) if alias.name == "*" else None
            for name in [alias.asname or alias.name.partition(".")[0]] if starred is None else starred:
                self.bindings.setdefault(name, []).append(alias)

    def _walk(self) -> None:
        queue: list[ast.AST] = [self.tree]
        nodes, up, base = self.nodes, self.up, ast.AST
        for node in queue:
            kind = type(node)
            nodes[kind].append(node)
            if kind is ast.Name or kind is ast.Constant:
                continue
            for field in node._fields:
                value = getattr(node, field)
                if type(value) is list:
                    for item in value:
                        if isinstance(item, base):
                            up[item] = node, field
                            queue.append(item)
                elif isinstance(value, base) and field != "ctx":
                    up[value] = node, field
                    queue.append(value)

    def all(self, kind: type[Node]) -> Collection[Node]:
        return self.nodes.get(kind, ())

    def has(self, *kinds: type) -> bool:
        return not self.nodes.keys().isdisjoint(kinds)

    def ancestors(self, node: ast.AST) -> Iterator[tuple[Any, str]]:
        """Each enclosing node, nearest first, with the field through which it holds this one."""
        while step := self.up.get(node):
            yield step
            node = step[0]

    def scope(self, node: ast.AST) -> ast.AST:
        """The function, class or module whose body holds the node."""
        scopes = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef | ast.Module
        return next(above for above, field in self.ancestors(node) if field == "body" and isinstance(above, scopes))

    def tool_path(self, binding: ast.AST) -> tuple[str, ...] | None:
        """The part of `tools` that a binding imports: () for `import tools`. None if it is no such import."""
        if type(binding) is not ast.alias:
            return None
        if type(statement := self.up[binding][0]) is ast.Import:
            parts = binding.name.split(".")[: None if binding.asname else 1]
        else:
            parts = [*(statement.module or "").split("."), binding.name]
        return tuple(parts[1:]) if parts[0] == "tools" and parts[1:] != ["ToolError"] else None

    def rebinds_tools(self) -> bool:
        return any(self.tool_path(each) != () for each in self.bindings.get("tools", ()))

    def only_binding(self, name: str) -> Any:
        found = self.bindings.get(name, ())
        return found[0] if len(found) == 1 else None


def span(node: Any) -> Span:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def callee(call: ast.Call) -> str:
    """The last name of what is called: "gather" for `asyncio.gather(...)` and for `gather(...)`."""
    function = call.func
    return function.attr if type(function) is ast.Attribute else function.id if type(function) is ast.Name else ""


def is_main_guard(test: ast.expr) -> bool:
    if type(test) is not ast.Compare or len(test.ops) != 1 or type(test.ops[0]) is not ast.Eq:
        return False
    return any(
        type(name) is ast.Name and name.id == "__name__" and type(text) is ast.Constant and text.value == "__main__"
        for name, text in ((test.left, test.comparators[0]), (test.comparators[0], test.left))
    )
