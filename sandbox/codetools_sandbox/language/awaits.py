"""Finds work that a script is sure not to await, and the ways of awaiting several things that cannot work."""

import ast
from collections.abc import Collection, Iterator, Sequence

from codetools_sandbox.language import hints, rules
from codetools_sandbox.language.reach import Reach, Reachability
from codetools_sandbox.language.tree_index import TreeIndex, callee, span
from codetools_sandbox.language.variables import Variable, Variables
from codetools_sandbox.outcome import Problem

_MOST = 50
_COROUTINE_METHODS = ("close", "send", "throw")
_ITERATORS = rules.words("all any dict enumerate frozenset list max min set sorted sum tuple zip")
_READERS = _ITERATORS | rules.words("abs bool float format int len print repr round str")
_REPEATS = (ast.For, ast.AsyncFor, ast.While, ast.FunctionDef, ast.AsyncFunctionDef)


def forgotten(index: TreeIndex, reachability: Reachability, tool_calls: Collection[ast.Call]) -> Iterator[Problem]:
    own = [
        index.up[load][0]
        for function in index.all(ast.AsyncFunctionDef)
        if index.only_binding(function.name) and not function.decorator_list and not index.has(ast.Yield)
        for load in index.loads.get(function.name, ())
        if index.up[load][1] == "func"
    ]
    variables = Variables(index)
    lost: dict[Variable, bool] = {}  # whether nothing awaits what each holds
    for call in (*tool_calls, *own):
        if not (target := _target(index, call)):
            is_lost = _discards(index, call, tool_calls)
        elif type(index.scope(call)) is ast.ClassDef:  # it can be read as an attribute
            is_lost = False
        else:
            if (variable := variables.of(target)) not in lost:
                lost[variable] = bool(variable.reads) and all(
                    _discards(index, use, tool_calls) for use in variable.reads
                )
            is_lost = lost[variable]
        if is_lost and reachability.of(call.func) is not Reach.DOUBTFUL:
            name = ast.unparse(call.func)
            hint = f"Write `await {name}(...)`, and `(await {name}(...))[key]` to index the result."
            yield Problem(f"Missing await: {name}(...) does nothing until it is awaited", hint, span(call))


def _target(index: TreeIndex, call: ast.Call) -> ast.Name | None:
    """Return the lone name to which the call's value is assigned, if there is one."""
    parent, field = index.up[call]
    targets = parent.targets if type(parent) is ast.Assign else [parent.target] if type(parent) is ast.AnnAssign else []
    return targets[0] if field == "value" and len(targets) == 1 and type(targets[0]) is ast.Name else None


def _discards(index: TreeIndex, node: ast.AST, tool_calls: Collection[ast.Call]) -> bool:
    """Whether this use takes the work for its result, or drops it, and so hands it to nothing that could await it."""
    parent, field = index.up[node]
    kind = type(parent)
    if kind is ast.Await:
        return False
    if kind is ast.Attribute:
        return parent.attr not in _COROUTINE_METHODS and not rules.is_dunder(parent.attr)
    if kind is ast.BoolOp or (kind is ast.IfExp and field != "test"):
        return _discards(index, parent, tool_calls)
    if kind is ast.keyword:
        return index.up[parent][0] in tool_calls
    if kind is ast.Call:
        name = _builtin(index, parent)
        return parent in tool_calls or name == "print" or (name in _READERS and len(parent.args) == 1)
    if kind is ast.BinOp or kind is ast.Compare:
        return not index.has(ast.ClassDef)  # an operator of the script's own may keep it
    if kind is ast.Return:
        return index.scope(parent) is index.tree
    if kind is ast.Subscript:
        return field == "value"
    return kind in (ast.Expr, ast.UnaryOp, ast.FormattedValue) or field in ("iter", "test", "ifs", "guard")


def _builtin(index: TreeIndex, call: ast.Call) -> str:
    return call.func.id if type(call.func) is ast.Name and call.func.id not in index.bindings else ""


def gathers(index: TreeIndex) -> list[ast.Call]:
    if any(type(each) is not ast.alias for each in index.bindings.get("gather", ())):
        return []
    return [
        call
        for call in index.all(ast.Call)
        if callee(call) == "gather" and ast.unparse(call.func) in ("asyncio.gather", "gather")
    ]


def is_dropped(index: TreeIndex, gather: ast.Call) -> bool:
    target = _target(index, gather)
    return target.id not in index.loads if target else type(index.up[gather][0]) is ast.Expr


def misused_gathers(index: TreeIndex, reachability: Reachability, calls: Sequence[ast.Call]) -> Iterator[Problem]:
    for call in calls[:_MOST]:
        if not call.args or (reach := reachability.of(call.func)) is Reach.DOUBTFUL:
            continue
        if type(call.args[0]) in (ast.GeneratorExp, ast.ListComp, ast.List):
            yield Problem("asyncio.gather was given a collection of calls", hints.UNPACK, span(call.args[0]))
        elif reach is Reach.SURE and is_dropped(index, call) and _gets_no_turn(index, call):
            hint = "Write `await asyncio.gather(...)`."
            yield Problem("Missing await: the script would end before asyncio.gather(...) had run", hint, span(call))


def _gets_no_turn(index: TreeIndex, gather: ast.Call) -> bool:
    """Whether the script ends with no later wait, during which the gathered work might finish."""
    if any(type(above) in _REPEATS or type(above) is ast.AsyncWith for above, _ in index.ancestors(gather)):
        return False
    if any(callee(call) in ("run", "run_until_complete") for call in index.all(ast.Call)):
        return False
    waits = [node for kind in (ast.Await, ast.AsyncWith, ast.AsyncFor) for node in index.nodes.get(kind, ())]
    waits += [node.iter for node in index.all(ast.comprehension) if node.is_async]
    return not any(span(node) > span(gather) and index.scope(node) is index.tree for node in waits)


def async_generators(index: TreeIndex, reachability: Reachability) -> Iterator[Problem]:
    """Find the like of `sum(await f(x) for x in xs)`, an async generator, which no builtin can read."""
    for generator in index.all(ast.GeneratorExp):
        call, field = index.up[generator]
        if field != "args" or type(call) is not ast.Call or len(call.args) != 1:
            continue
        joins = callee(call) == "join" and type(getattr(call.func, "value", None)) is ast.Constant
        reads = joins or _builtin(index, call) in _ITERATORS
        if reads and _awaits(generator.elt) and reachability.of(generator) is not Reach.DOUBTFUL:
            yield Problem(f"{callee(call)}() cannot read a generator that awaits", hints.LIST, span(generator))


def _awaits(node: ast.AST) -> bool:
    if type(node) is ast.GeneratorExp or type(node) is ast.Lambda:
        return False
    return type(node) is ast.Await or any(map(_awaits, ast.iter_child_nodes(node)))
