"""Tells which reads of a name are sure to see the value of one binding, where the name is bound more than once."""

import ast
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from codetools_sandbox.language.survey import Survey

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


class Variables:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._reads: dict[str, dict[ast.AST | None, list[ast.Name]]] = {}

    def reads(self, target: ast.Name) -> Sequence[ast.Name]:
        if self._survey.only_binding(target.id):
            return self._survey.loads.get(target.id, ())
        if target.id not in self._reads:
            self._reads[target.id] = self._sort(target.id)
        return self._reads[target.id].get(target, ())

    def _sort(self, name: str) -> dict[ast.AST | None, list[ast.Name]]:
        survey = self._survey
        private: defaultdict[ast.AST, list[ast.AST]] = defaultdict(list)  # by the comprehension that has them
        in_loop: defaultdict[ast.AST, list[ast.AST]] = defaultdict(list)
        shared = []
        for binding in survey.bindings[name]:
            holder, field = next(step for step in survey.ancestors(binding) if step[1] not in ("elts", "value"))
            if type(holder) is ast.comprehension and field == "target":
                private[survey.up[holder][0]].append(binding)
                continue
            shared.append(binding)
            for above, _ in survey.ancestors(binding):
                if type(above) is ast.For:
                    in_loop[above].append(binding)
        if survey.has(ast.Global, ast.Nonlocal):  # a function that the loop calls may bind it
            in_loop.clear()
        reads = defaultdict(list)
        for load in survey.loads.get(name, ()):
            bindings = self._nearest(load, private, in_loop)
            if not bindings and len(shared) == 1 and survey.scope(shared[0]) is survey.scope(load):
                bindings = shared
            reads[bindings[0] if len(bindings) == 1 else None].append(load)
        return reads

    def _nearest(self, load: ast.Name, private: dict[Any, list[Any]], in_loop: dict[Any, list[Any]]) -> list[Any]:
        """The bindings in the nearest comprehension or `for` loop that has the name as its variable."""
        source = None
        for above, field in self._survey.ancestors(load):
            if type(above) is ast.comprehension and field == "iter":
                source = above
            elif above in private and source is not above.generators[0]:  # the first iterable is outside it
                return private[above]
            elif type(above) in _FUNCTIONS and field == "body":  # it may have a variable of its own by the name
                break
            elif field == "body" and above in in_loop and above.target in in_loop[above]:
                return in_loop[above]
        return []
