"""What can be learnt of a user's callable by looking at it."""

import contextlib
import functools
import inspect
import re
import sys
import types
import typing
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from codetools.errors import DefinitionError

_ANYTHING = inspect.Signature([Parameter("keywords", Parameter.VAR_KEYWORD)])
_WRAPPERS = (typing.Annotated, typing.Union, types.UnionType)

# The integrations add these. Each says why a function may not be called bare, or gives None.
REFUSALS: list[Callable[[Any], str | None]] = []


class Callee:
    """Reads a callable's name, docstring and parameters."""

    def __init__(self, function: Callable[..., Any], context_type: type) -> None:
        """A parameter that is annotated with `context_type` is the host's to fill, through `with_context`."""
        self.function = function
        # What a partial has bound, such as an API key, is neither shown to the model nor open to it.
        self.bound: set[str] = set()
        inner: Any = function
        while isinstance(inner, functools.partial):
            self.bound.update(inner.keywords)
            inner = inner.func
        for refusal in REFUSALS:
            if reason := refusal(inner):
                raise DefinitionError(reason)
        code = inner if inspect.isroutine(inner) or inspect.isclass(inner) else inner.__call__
        if inspect.isasyncgenfunction(code):
            raise DefinitionError("it is an async generator; collect the items and return a list")
        self.is_async = inspect.iscoroutinefunction(code) or inspect.iscoroutinefunction(inner)
        self.name: str = getattr(inner, "__name__", "").replace("<lambda>", "")
        self.docstring = inspect.cleandoc(inner.__doc__ or (inspect.isfunction(code) and code.__doc__) or "")
        if not self.docstring and inspect.ismethod(code):
            self.docstring = inspect.getdoc(code) or ""
        self._code = inspect.unwrap(code)
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            signature = _ANYTHING
        self.has_signature = signature is not _ANYTHING
        self.returns = signature.return_annotation
        self.named: dict[str, Parameter] = {}
        self.var_keyword: Parameter | None = None
        self.var_positional = False
        self._for_context: list[tuple[int, Parameter]] = []
        for position, (name, parameter) in enumerate(signature.parameters.items()):
            if parameter.kind is Parameter.VAR_KEYWORD:
                self.var_keyword = parameter
            elif parameter.kind is Parameter.VAR_POSITIONAL:
                self.var_positional = True
            elif name not in self.bound and self._is_annotated_as(parameter, context_type):
                self.bound.add(name)
                self._for_context.append((position, parameter))
            elif name not in self.bound:
                self.named[name] = parameter

    def with_context(self, context: object) -> Callable[..., Any]:
        """Give the function, with the context bound to the parameters that ask for it."""
        if not self._for_context:
            return self.function

        def call(*positional: Any, **keywords: Any) -> Any:
            values = list(positional)
            for position, parameter in self._for_context:
                if parameter.kind is not Parameter.KEYWORD_ONLY and position <= len(values):
                    values.insert(position, context)
                else:
                    keywords[parameter.name] = context
            return self.function(*values, **keywords)

        return call

    def _is_annotated_as(self, parameter: Parameter, kind: type) -> bool:
        if type(parameter.annotation) is types.GenericAlias:  # such as list[str], whatever it holds
            return False
        try:
            annotation = self.resolve(parameter.annotation)
        except DefinitionError:  # it is imported only for the type checker
            return kind.__name__ in re.findall(r"\w+", str(parameter.annotation))
        return annotation is kind or (
            typing.get_origin(annotation) in _WRAPPERS and kind in typing.get_args(annotation)
        )

    def resolve(self, annotation: Any) -> Any:
        """Evaluate one annotation, so that a name which only a type checker knows spoils no other."""
        if annotation is Parameter.empty:
            return Any
        if type(annotation) is type:
            return annotation
        module = sys.modules.get(getattr(self._code, "__module__", None) or "")
        names = getattr(self._code, "__globals__", vars(module) if module else {})
        enclosing = {}
        for index, cell in enumerate(getattr(self._code, "__closure__", None) or ()):
            with contextlib.suppress(ValueError):
                enclosing[self._code.__code__.co_freevars[index]] = cell.cell_contents
        holder = types.SimpleNamespace(__annotations__={"it": annotation})
        try:
            return typing.get_type_hints(holder, names, enclosing, include_extras=True)["it"]
        except Exception as error:
            raise DefinitionError(f"the annotation {annotation!r} cannot be evaluated ({error})") from None
