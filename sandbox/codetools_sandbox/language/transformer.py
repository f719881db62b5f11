"""The RestrictedPython policy: sends every attribute access and import through a hook, and changes nothing else.

A hook's name has angle brackets, so no script can spell it:

    x.a             <read>(x, "a")
    x.a(...)        <method>(x, "a")(...)
    x.a = v         <write>(x, "a").a = v           and the same for del
    x.a += v        <update>(x, "a").a += v
    import m        m = <module>("m")
    from m import a a = <member>(<module>("m"), "a")
    gather(...)     <dropped>(gather(...), line)    where nothing reads its value
    case C(a=p)     case <caseN>.value(a=p)         after <caseN> = <pattern>(lambda: C, 0, ("a",))
    try: ...        gains a first handler, `except <fatal>: <reraise>()`, and so does the body of a `with`
"""

import ast
from typing import Any

from RestrictedPython.transformer import RestrictingNodeTransformer

from codetools_sandbox.language import rules
from codetools_sandbox.language.tree_index import Members

LOAD, STORE = ast.Load(), ast.Store()

# In a loop, `x.append(v)` skips the hook when x is exactly a list. The attribute tables allow each of these.
INLINED = {
    name: kind
    for kind, names in {
        "dict": "get items keys values setdefault",
        "list": "append extend pop",
        "set": "add",
        "str": "lower upper strip split startswith endswith replace isdigit isalpha",
    }.items()
    for name in names.split()
}
_TAKE_A_KEY = frozenset({"sorted", "sort", "min", "max", "groupby", "nlargest", "nsmallest"})
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.FunctionDef, ast.Lambda)
_LEAVES = (ast.Name, ast.Constant)
_NOT_NODES = frozenset({"ctx", "op", "ops"})


def place(node: Any) -> dict[str, Any]:
    return {
        "lineno": node.lineno,
        "col_offset": node.col_offset,
        "end_lineno": node.end_lineno,
        "end_col_offset": node.end_col_offset,
    }


def _hook(name: str, at: dict[str, Any], *arguments: Any) -> ast.Call:
    values = [each if isinstance(each, ast.AST) else ast.Constant(each, **at) for each in arguments]
    return ast.Call(ast.Name(f"<{name}>", LOAD, **at), values, [], **at)  # type: ignore[arg-type]


def _assign(name: str, value: ast.expr, at: dict[str, Any]) -> ast.Assign:
    return ast.Assign([ast.Name(name, STORE, **at)], value, **at)


def watch(statement: Any) -> None:
    """Have the worker see to it that the work in this statement's value has finished when the script ends."""
    statement.value = _hook("dropped", place(statement.value), statement.value, statement.lineno)


def no_parameters() -> ast.arguments:
    return ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])


class Policy(RestrictingNodeTransformer):
    """Rewrites allowed syntax. Any other falls to RestrictedPython's `generic_visit`, which refuses it."""

    members: Members  # the compiler sets this
    _class_name = ""
    _repeats = False
    _cases = 0
    _skipped = _NOT_NODES

    def visit(self, node: Any) -> Any:
        return _VISITORS.get(type(node), RestrictingNodeTransformer.generic_visit)(self, node)

    def _children(self, node: Any) -> Any:
        for field in node._fields:
            value = getattr(node, field, None)
            if type(value) is list:
                if value and field != "ops":
                    setattr(node, field, self._each(value))
            elif isinstance(value, ast.AST) and field not in self._skipped and type(value) not in _LEAVES:
                setattr(node, field, self.visit(value))
        return node

    def _each(self, nodes: list[Any]) -> list[Any]:
        visited = []
        for node in nodes:
            if isinstance(node, ast.AST) and type(node) not in _LEAVES:
                node = self.visit(node)
            if type(node) is list:
                visited += node
            else:
                visited.append(node)
        return visited

    def _module(self, node: ast.Module) -> Any:
        """Visit the script, which is the last statement. Before it is at most a future import, which never runs."""
        if len(node.body) > 1:  # postponed annotations are never evaluated, and must keep their text
            self._skipped = _NOT_NODES | {"annotation", "returns"}
        self.visit(node.body[-1])
        return node

    def _loop(self, node: Any) -> Any:
        outer, self._repeats = self._repeats, True
        self._children(node)
        self._repeats = outer
        return node

    def _class(self, node: ast.ClassDef) -> Any:
        body, node.body = node.body, []
        self._children(node)
        outer, self._class_name = self._class_name, node.name.lstrip("_")
        node.body = self._each(body)
        self._class_name = outer
        return node

    def _mangled(self, name: str) -> str:
        if self._class_name and name.startswith("__") and not name.endswith("__"):
            return f"_{self._class_name}{name}"
        return name

    def _attribute(self, node: ast.Attribute, reader: str = "read", writer: str = "write") -> Any:
        at, value, name = place(node), self.visit(node.value), self._mangled(node.attr)
        if type(node.ctx) is not ast.Load:
            return ast.Attribute(_hook(writer, at, value, name), name, node.ctx, **at)
        return _hook("class", at, value) if name == "__class__" else _hook(reader, at, value, name)

    def _augmented(self, node: ast.AugAssign) -> Any:
        if type(node.target) is not ast.Attribute:
            return self._children(node)
        node.target, node.value = self._attribute(node.target, writer="update"), self.visit(node.value)
        return node

    def _callee(self, node: ast.expr) -> Any:
        """Visit what stands for a function, where `d.get` is the method even if `d` has the key "get"."""
        return self._attribute(node, reader="method") if type(node) is ast.Attribute else self.visit(node)

    def _call(self, node: ast.Call) -> Any:
        function, applied = node.func, []
        if type(function) is ast.Name and function.id in ("map", "filter") and node.args:
            applied = [self._callee(node.args.pop(0))]
        node.func, node.args = self._callee(function), applied + self._each(node.args)
        for keyword in node.keywords:
            keyword.value = (self._callee if keyword.arg == "key" else self.visit)(keyword.value)
        if self._repeats and type(function) is ast.Attribute and function.attr in INLINED:
            return _with_shortcut(node, function) if type(function.value) is ast.Name else node
        return node

    def _import(self, node: ast.Import) -> Any:
        at = place(node)
        modules = [(each.asname, each.name if each.asname else each.name.partition(".")[0]) for each in node.names]
        below = [each.name for each in node.names if "." in each.name and each.name in self.members]
        loads = [ast.Expr(_hook("module", at, module), **at) for module in below]  # a package's may not be loaded yet
        return [*loads, *(_assign(name or module, _hook("module", at, module), at) for name, module in modules)]

    def _import_from(self, node: ast.ImportFrom) -> Any:
        at, module = place(node), "." * node.level + (node.module or "")
        if module == "__future__":
            return ast.Pass(**at)  # the compiler has taken note of it
        pairs = [(each.asname or each.name, each.name) for each in node.names]
        if pairs == [("*", "*")]:
            pairs = [(name, name) for name in self.members.get(module, ())]
        reads = [_assign(name, _hook("member", at, _hook("module", at, module), each), at) for name, each in pairs]
        return reads or ast.Expr(_hook("module", at, module), **at)

    def _try(self, node: ast.Try | ast.TryStar) -> Any:
        self._children(node).handlers.insert(0, _fatal_handler(place(node)))
        return node

    def _with(self, node: ast.With | ast.AsyncWith) -> Any:
        at = place(node)
        node.body = [ast.Try(self._children(node).body, [_fatal_handler(at)], [], [], **at)]
        return node

    def _match(self, node: ast.Match) -> Any:
        """Give each pattern an object that does its guarded read, since a pattern has no call to hook into."""
        before: list[ast.stmt] = []
        for case in node.cases:
            for pattern in list(ast.walk(case.pattern)):
                if type(pattern) is ast.MatchClass:
                    pattern.cls = self._deferred(before, pattern.cls, len(pattern.patterns), tuple(pattern.kwd_attrs))
                elif type(pattern) is ast.MatchValue and type(pattern.value) is ast.Attribute:
                    pattern.value = self._deferred(before, pattern.value)
                elif type(pattern) is ast.MatchMapping:
                    pattern.keys = [self._deferred(before, k) if type(k) is ast.Attribute else k for k in pattern.keys]
            case.guard, case.body = case.guard and self.visit(case.guard), self._each(case.body)
        node.subject = self.visit(node.subject)
        return [*before, node]

    def _deferred(self, before: list[ast.stmt], node: ast.expr, *shape: Any) -> ast.Attribute:
        self._cases += 1
        at, name = place(node), f"<case{self._cases}>"
        lookup = ast.Lambda(no_parameters(), self.visit(node), **at)
        before.append(_assign(name, _hook("pattern", at, lookup, *shape), at))
        return ast.Attribute(ast.Name(name, LOAD, **at), "value", LOAD, **at)


class StandInPolicy(Policy):
    """Also has hooks where a sealed value or a placeholder has no special method to speak for it.

    f(x), f"{x}"            <made>(...)                     text made from one is one too; a table is refused
    s % x                   <modulo>(s, x)
    s %= x                  s %= <looked into>(x)
    t[k] = x                <assigned to>(t)[k] = x
    f"{x!r:9}"              f"{<converted>(x, 'r'):9}"
    sorted(x, key=repr)     sorted(x, key=<applied>(repr))  and the same for `map`
    s.join(x)               s.join(<joined>(x))
    isinstance(x, t)        isinstance(<looked at>(x), t)   and the same for `match x`
    x is y                  <compared>(x) is <compared>(y)  or <looked at>, beside True or False
    """

    def visit(self, node: Any) -> Any:
        kind = type(node)
        is_join = kind is ast.Call and getattr(node.func, "attr", "") == "join"
        function = getattr(node.func, "id", "") if kind is ast.Call else ""
        callee = getattr(node.func, "attr", function) if kind is ast.Call else ""
        asks_type = function in ("isinstance", "type", "callable")
        visited = super().visit(node)
        if (is_join or asks_type) and node.args and type(node.args[0]) is not ast.Starred:
            node.args[0] = _hook("joined" if is_join else "looked at", place(node), node.args[0])
        elif function == "map" and len(node.args) == 2:
            node.args[0] = _applied(node.args[0])
        elif callee in _TAKE_A_KEY:
            for keyword in node.keywords:
                keyword.value = _applied(keyword.value)
        elif kind is ast.BinOp and type(node.op) is ast.Mod:
            return _hook("modulo", place(node), node.left, node.right)
        elif kind is ast.AugAssign and type(node.op) is ast.Mod:
            node.value = _hook("looked into", place(node), node.value)
        elif kind is ast.Subscript and type(node.ctx) is ast.Store:
            node.value = _hook("assigned to", place(node), node.value)
        elif kind is ast.FormattedValue and node.format_spec and node.conversion != -1:
            node.value = _hook("converted", place(node), node.value, chr(node.conversion))
            node.conversion = -1
        elif kind is ast.Match:
            node.subject = _hook("looked at", place(node.subject), node.subject)
        elif kind is ast.Compare and any(type(each) in (ast.Is, ast.IsNot) for each in node.ops):
            has_bool = any(type(getattr(each, "value", None)) is bool for each in (node.left, *node.comparators))
            hook = "looked at" if has_bool else "compared"
            node.left = _hook(hook, place(node), node.left)
            node.comparators = [_hook(hook, place(node), each) for each in node.comparators]
        return _hook("made", place(node), visited) if kind in (ast.Call, ast.JoinedStr) else visited


def _applied(function: Any) -> Any:
    makes_text = getattr(function, "id", "") in ("repr", "str", "ascii")
    return _hook("applied", place(function), function) if makes_text else function


def _with_shortcut(guarded: ast.Call, method: ast.Attribute) -> ast.expr:
    at = place(guarded)
    kind = ast.Name(f"<{INLINED[method.attr]}>", LOAD, **at)
    test = ast.Compare(_hook("type", at, method.value), [ast.Is()], [kind], **at)
    if not guarded.keywords and all(type(each) in _LEAVES for each in guarded.args):  # cheap to write twice
        return ast.IfExp(test, ast.Call(method, guarded.args, [], **at), guarded, **at)
    guarded.func = ast.IfExp(test, method, guarded.func, **place(method))
    return guarded


def _fatal_handler(at: dict[str, Any]) -> ast.ExceptHandler:
    return ast.ExceptHandler(ast.Name("<fatal>", LOAD, **at), None, [ast.Expr(_hook("reraise", at), **at)], **at)


_VISITORS: dict[type, Any] = {
    **{getattr(ast, name): Policy._children for name in rules.ALLOWED_SYNTAX if hasattr(ast, name)},
    **dict.fromkeys(_LOOPS, Policy._loop),
    **dict.fromkeys((ast.Try, ast.TryStar), Policy._try),
    **dict.fromkeys((ast.With, ast.AsyncWith), Policy._with),
    ast.Attribute: Policy._attribute,
    ast.AugAssign: Policy._augmented,
    ast.Call: Policy._call,
    ast.ClassDef: Policy._class,
    ast.Import: Policy._import,
    ast.ImportFrom: Policy._import_from,
    ast.Match: Policy._match,
    ast.Module: Policy._module,
}
