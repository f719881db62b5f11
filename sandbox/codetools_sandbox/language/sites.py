"""Describes each tool call in the source, so that the host can check it against a schema that the worker never sees."""

import ast
import contextlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from codetools_sandbox.language.reach import Reach, Reachability
from codetools_sandbox.language.tree_index import TreeIndex, span
from codetools_sandbox.language.variables import Variables
from codetools_sandbox.outcome import place_of

Path = tuple[str | None, ...]

_MUTATORS = frozenset("update setdefault append extend insert setitem __setitem__".split())
_LITERALS = (ast.List, ast.Tuple, ast.Dict, ast.UnaryOp)


def tool_calls(index: TreeIndex) -> dict[ast.Call, tuple[str, ...]]:
    """Every call whose tool the source names, with that name's parts."""
    found = {}
    roots: dict[str, tuple[str, ...]] = {} if index.rebinds_tools() else {"tools": ()}
    for name in index.bindings if "tools" in index.imported else ():
        root = index.tool_path(binding := index.only_binding(name))
        if root is not None and index.scope(binding) is index.tree:
            roots[name] = root
    for load in (load for name in roots for load in index.loads.get(name, ())):
        path = list(roots[load.id])
        for node, field in index.ancestors(load):
            if type(node) is ast.Attribute and not node.attr.startswith("__"):
                path.append(node.attr)
            elif type(node) is ast.Subscript and field == "value" and type(key := _constant(node.slice)) is str:
                path.append(key)
            else:
                if field == "func" and path:
                    found[node] = tuple(path)
                break
    return found


class SiteReader:
    def __init__(self, index: TreeIndex, reachability: Reachability) -> None:
        self._index = index
        self._reachability = reachability

    def sites(self, calls: dict[ast.Call, tuple[str, ...]]) -> tuple[tuple[Any, ...], ...]:
        return tuple(filter(None, map(self._site, calls, calls.values())))

    def _site(self, call: ast.Call, path: tuple[str, ...]) -> tuple[Any, ...] | None:
        """The fields of a `Site`, less those at the end that have their defaults."""
        if (reach := self._reachability.of(call)) is Reach.DOUBTFUL:
            return None
        arguments = [_argument("", node, node) for node in call.args]
        arguments += [_argument(each.arg, each, each.value) for each in call.keywords if each.arg]
        starred = any(type(node) is ast.Starred for node in call.args)
        spread = starred or len(arguments) < len(call.args) + len(call.keywords)
        if starred:
            arguments = arguments[len(call.args) :]
        keys = None
        if len(call.args) == 1 and type(display := call.args[0]) is ast.Dict:
            names = [_constant(key) for key in display.keys]
            if all(type(name) is str for name in names):
                keys = tuple(map(_argument, names, display.keys, display.values))
        awaited = self._index.up[call][0]
        fields = tuple(self._follow(awaited, ())) if type(awaited) is ast.Await else ()
        if fields and self._edits_results:
            fields = ()
        site = path, place_of(span(call.func)), int(spread), int(reach is Reach.SURE), tuple(arguments)
        return (*site, keys, fields[:100]) if keys is not None or fields else site

    def _follow(self, node: ast.AST, path: Path) -> Iterator[tuple[Path, str]]:
        """The fields that the script is sure to read from the value of `node`."""
        index = self._index
        parent, field = index.up[node]
        kind = type(parent)
        if len(path) > 8:
            return
        if field == "value" and (kind is ast.Subscript or kind is ast.Attribute):
            key = parent.attr if kind is ast.Attribute else _constant(parent.slice)
            if type(key) is int:
                yield from self._follow(parent, (*path, None))
            elif type(key) is str and not (kind is ast.Attribute and index.up[parent][1] == "func"):
                is_method = kind is ast.Attribute and hasattr(dict, key)
                if not is_method and self._reachability.of(parent) is Reach.SURE:
                    yield (*path, key), place_of(span(parent))
                yield from self._follow(parent, (*path, key))
        elif field == "iter" or (kind is ast.Assign and len(parent.targets) == 1 and type(node) is not ast.Name):
            target = parent.target if field == "iter" else parent.targets[0]
            if type(target) is ast.Name:
                for load in self._variables.sure_reads(target):
                    yield from self._follow(load, (*path, None) if field == "iter" else path)

    @cached_property
    def _variables(self) -> Variables:
        return Variables(self._index)

    @cached_property
    def _edits_results(self) -> bool:
        """Whether the script may add to a result, whose schema would then no longer tell its fields."""
        index = self._index
        edited = [node.value for node in index.all(ast.Subscript) if type(node.ctx) is ast.Store]
        edited += [node.value for node in index.all(ast.Attribute) if node.attr in _MUTATORS]
        edited += [node.target for node in index.all(ast.AugAssign) if type(node.op) is ast.BitOr]
        return not all(map(self._is_own_container, edited))

    def _is_own_container(self, node: ast.expr) -> bool:
        binding = type(node) is ast.Name and self._index.only_binding(node.id)
        value = getattr(self._index.up[binding][0], "value", None) if binding else None
        if type(value) is ast.Call:
            return ast.unparse(value.func).endswith(("defaultdict", "Counter"))
        return type(value) in (ast.Dict, ast.List, ast.DictComp, ast.ListComp)


def _constant(node: ast.AST | None) -> Any:
    return node.value if type(node) is ast.Constant else None


def _argument(name: str, node: Any, value: ast.expr) -> tuple[Any, ...]:
    if type(value) is ast.Constant and value.value is not ...:
        return name, place_of(span(node)), value.value
    if type(value) in _LITERALS:
        with contextlib.suppress(ValueError, TypeError):
            return name, place_of(span(node)), ast.literal_eval(value)
    return name, place_of(span(node))
