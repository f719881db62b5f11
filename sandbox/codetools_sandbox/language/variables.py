"""Groups a name's bindings and reads into variables, by Python's scopes, to tell which reads see which binding."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from codetools_sandbox.language.tree_index import TreeIndex

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(eq=False)
class Variable:
    """One name in one scope. Any of its reads may see any of its bindings."""

    bindings: list[ast.AST] = field(default_factory=list)
    reads: list[ast.Name] = field(default_factory=list)


class Variables:
    """The variables of one script. Each name is resolved when it is first asked about."""

    def __init__(self, index: TreeIndex) -> None:
        self._index = index
        self._by_binding: dict[ast.AST, Variable] = {}
        self._sure_reads: dict[Variable, dict[ast.AST, list[ast.Name]]] = {}
        declarations = (*index.nodes.get(ast.Global, ()), *index.nodes.get(ast.Nonlocal, ()))
        self._declared = {name for statement in declarations for name in statement.names}

    def of(self, target: ast.Name) -> Variable:
        """Return the variable that this target binds."""
        if target not in self._by_binding:
            self._resolve(target.id)
        return self._by_binding[target]

    def sure_reads(self, target: ast.Name) -> Sequence[ast.Name]:
        """Return the reads that can see no other binding than this one."""
        variable = self.of(target)
        if len(variable.bindings) == 1:
            return variable.reads
        if target.id in self._declared:  # a function that a loop calls may bind it
            return ()
        if variable not in self._sure_reads:
            self._sure_reads[variable] = self._reads_by_loop_target(variable)
        return self._sure_reads[variable].get(target, ())

    def _resolve(self, name: str) -> None:
        """Make the name's variables. Where `global`, `nonlocal` or a class blurs its scopes, they count as one."""
        index = self._index
        homes = {binding: self._home(binding) for binding in index.bindings[name]}
        is_blurred = name in self._declared or any(type(home) is ast.ClassDef for home in homes.values())
        variables: defaultdict[ast.AST, Variable] = defaultdict(Variable)
        for binding, home in homes.items():
            variable = variables[index.tree if is_blurred and type(home) not in _COMPREHENSIONS else home]
            variable.bindings.append(binding)
            self._by_binding[binding] = variable
        for read in index.loads.get(name, ()):
            variables[next((scope for scope in self._scopes(read) if scope in variables), index.tree)].reads.append(
                read
            )

    def _home(self, binding: ast.AST) -> ast.AST:
        """Return the comprehension, function, class or module in which this binds its name."""
        holder, part = next(step for step in self._index.ancestors(binding) if step[1] not in ("elts", "value"))
        if type(binding) is ast.arg or (type(holder) is ast.comprehension and part == "target"):
            owner: ast.AST = self._index.up[holder][0]
            return owner
        return self._index.scope(binding)

    def _scopes(self, read: ast.Name) -> Iterator[ast.AST]:
        """Yield the comprehensions and functions whose variables this read can see, nearest first."""
        source = None
        for above, part in self._index.ancestors(read):
            if type(above) is ast.comprehension and part == "iter":
                source = above
            elif type(above) in _COMPREHENSIONS:
                if source is not above.generators[0]:  # the first iterable is evaluated outside
                    yield above
            elif type(above) in _FUNCTIONS and part == "body":
                yield above

    def _reads_by_loop_target(self, variable: Variable) -> dict[ast.AST, list[ast.Name]]:
        """Find the reads in the body of each `for` loop whose target is the loop's only binding of the variable."""
        within: defaultdict[ast.AST, list[ast.AST]] = defaultdict(list)
        for binding in variable.bindings:
            for above, _ in self._index.ancestors(binding):
                if type(above) is ast.For:
                    within[above].append(binding)
        reads: defaultdict[ast.AST, list[ast.Name]] = defaultdict(list)
        for read in variable.reads:
            for above, part in self._index.ancestors(read):
                if part == "body" and type(above) in _FUNCTIONS:  # it may run after the loop
                    break
                if part == "body" and above in within and within[above] == [above.target]:
                    reads[above.target].append(read)
        return reads
