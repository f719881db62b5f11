"""Finds work that a script is sure not to await, and the ways of awaiting several things that cannot work."""

import ast
from collections.abc import Collection, Iterator, Sequence

from codetools_sandbox.language import hints, rules
from codetools_sandbox.language.reach import Reach, Reacher
from codetools_sandbox.language.survey import Survey, callee, span
from codetools_sandbox.outcome import Problem

_MOST = 50
_COROUTINE_METHODS = ("close", "send", "throw")
_ITERATORS = rules.words("all any dict enumerate frozenset list max min set sorted sum tuple zip")
_READERS = _ITERATORS | rules.words("abs bool float format int len print repr round str")
_REPEATS = (ast.For, ast.AsyncFor, ast.While, ast.FunctionDef, ast.AsyncFunctionDef)


def forgotten(survey: Survey, reacher: Reacher, tool_calls: Collection[ast.Call]) -> Iterator[Problem]:
    own = [
        survey.up[load][0]
        for function in survey.all(ast.AsyncFunctionDef)
        if survey.only_binding(function.name) and not function.decorator_list and not survey.has(ast.Yield)
        for load in survey.loads.get(function.name, ())
        if survey.up[load][1] == "func"
    ]
    lost: dict[tuple[str, ast.AST], bool] = {}  # for each variable, whether nothing awaits what it holds
    for call in (*tool_calls, *own):
        if not (variable := _variable(survey, call)):
            is_lost = _ends_here(survey, call, tool_calls)
        else:
            if (key := (variable, survey.scope(call))) not in lost:
                uses = _possible_reads(survey, *key)
                lost[key] = bool(uses) and all(_ends_here(survey, use, tool_calls) for use in uses)
            is_lost = lost[key]
        if is_lost and reacher.reach(call.func) is not Reach.DOUBTFUL:
            name = ast.unparse(call.func)
            hint = f"Write `await {name}(...)`, and `(await {name}(...))[key]` to index the result."
            yield Problem(f"Missing await: {name}(...) does nothing until it is awaited", hint, span(call))


def _possible_reads(survey: Survey, name: str, home: ast.AST) -> Collection[ast.Name]:
    """The reads of a scope's variable: all but those in other functions that have their own by the name."""
    loads = survey.loads.get(name, ())
    if type(home) is ast.ClassDef:  # it can be read as an attribute
        return ()
    if survey.only_binding(name) or survey.has(ast.Global, ast.Nonlocal, ast.ClassDef):
        return loads
    owners = {
        survey.up[survey.up[each][0]][0] if type(each) is ast.arg else survey.scope(each)
        for each in survey.bindings[name]
        if not any(type(above) is ast.comprehension for above, _ in survey.ancestors(each))
    }
    return [load for load in loads if (scope := survey.scope(load)) is home or scope not in owners]


def _variable(survey: Survey, call: ast.Call) -> str:
    parent, field = survey.up[call]
    targets = parent.targets if type(parent) is ast.Assign else [parent.target] if type(parent) is ast.AnnAssign else []
    return targets[0].id if field == "value" and len(targets) == 1 and type(targets[0]) is ast.Name else ""


def _ends_here(survey: Survey, node: ast.AST, tool_calls: Collection[ast.Call]) -> bool:
    """Whether this use takes the work for its result, or drops it, and so hands it to nothing that could await it."""
    parent, field = survey.up[node]
    kind = type(parent)
    if kind is ast.Await:
        return False
    if kind is ast.Attribute:
        return parent.attr not in _COROUTINE_METHODS and not rules.is_dunder(parent.attr)
    if kind is ast.BoolOp or (kind is ast.IfExp and field != "test"):
        return _ends_here(survey, parent, tool_calls)
    if kind is ast.keyword:
        return survey.up[parent][0] in tool_calls
    if kind is ast.Call:
        name = _builtin(survey, parent)
        return parent in tool_calls or name == "print" or (name in _READERS and len(parent.args) == 1)
    if kind is ast.BinOp or kind is ast.Compare:
        return not survey.has(ast.ClassDef)  # an operator of the script's own may keep it
    if kind is ast.Return:
        return survey.scope(parent) is survey.tree
    if kind is ast.Subscript:
        return field == "value"
    return kind in (ast.Expr, ast.UnaryOp, ast.FormattedValue) or field in ("iter", "test", "ifs", "guard")


def _builtin(survey: Survey, call: ast.Call) -> str:
    return call.func.id if type(call.func) is ast.Name and call.func.id not in survey.bindings else ""


def gathers(survey: Survey) -> list[ast.Call]:
    if any(type(each) is not ast.alias for each in survey.bindings.get("gather", ())):
        return []
    return [
        call
        for call in survey.all(ast.Call)
        if callee(call) == "gather" and ast.unparse(call.func) in ("asyncio.gather", "gather")
    ]


def is_dropped(survey: Survey, gather: ast.Call) -> bool:
    name = _variable(survey, gather)
    return name not in survey.loads if name else type(survey.up[gather][0]) is ast.Expr


def misused_gathers(survey: Survey, reacher: Reacher, calls: Sequence[ast.Call]) -> Iterator[Problem]:
    for call in calls[:_MOST]:
        if not call.args or (reach := reacher.reach(call.func)) is Reach.DOUBTFUL:
            continue
        if type(call.args[0]) in (ast.GeneratorExp, ast.ListComp, ast.List):
            yield Problem("asyncio.gather was given a collection of calls", hints.UNPACK, span(call.args[0]))
        elif reach is Reach.SURE and is_dropped(survey, call) and _gets_no_turn(survey, call):
            hint = "Write `await asyncio.gather(...)`."
            yield Problem("Missing await: the script would end before asyncio.gather(...) had run", hint, span(call))


def _gets_no_turn(survey: Survey, gather: ast.Call) -> bool:
    """Whether the script ends with no later wait, during which the gathered work might finish."""
    if any(type(above) in _REPEATS or type(above) is ast.AsyncWith for above, _ in survey.ancestors(gather)):
        return False
    if any(callee(call) in ("run", "run_until_complete") for call in survey.all(ast.Call)):
        return False
    waits = [node for kind in (ast.Await, ast.AsyncWith, ast.AsyncFor) for node in survey.nodes.get(kind, ())]
    waits += [node.iter for node in survey.all(ast.comprehension) if node.is_async]
    return not any(span(node) > span(gather) and survey.scope(node) is survey.tree for node in waits)


def async_generators(survey: Survey, reacher: Reacher) -> Iterator[Problem]:
    """`sum(await f(x) for x in xs)`: the `await` makes it an async generator, which no builtin can read."""
    for generator in survey.all(ast.GeneratorExp):
        call, field = survey.up[generator]
        if field != "args" or type(call) is not ast.Call or len(call.args) != 1:
            continue
        joins = callee(call) == "join" and type(getattr(call.func, "value", None)) is ast.Constant
        reads = joins or _builtin(survey, call) in _ITERATORS
        if reads and _awaits(generator.elt) and reacher.reach(generator) is not Reach.DOUBTFUL:
            yield Problem(f"{callee(call)}() cannot read a generator that awaits", hints.LIST, span(generator))


def _awaits(node: ast.AST) -> bool:
    if type(node) is ast.GeneratorExp or type(node) is ast.Lambda:
        return False
    return type(node) is ast.Await or any(map(_awaits, ast.iter_child_nodes(node)))
