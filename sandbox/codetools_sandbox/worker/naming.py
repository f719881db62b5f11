"""Gives a guarded function the name and the repr of the one that it replaces, as scripts and their errors show them."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

_NAMES = ("__name__", "__qualname__", "__doc__")


class BuiltIn:
    """Makes a function act like one that is written in C, which has another repr and does not bind as a method."""

    __slots__ = ("__call__", "__dict__", "_real")

    def __init__(self, function: Callable[..., Any], real: object) -> None:
        self.__call__, self._real = function, real
        vars(self).update({name: getattr(real, name) for name in _NAMES if hasattr(real, name)})

    def __repr__(self) -> str:
        return repr(self._real)

    def __reduce__(self) -> str:
        return "itself"  # for any text, `copy` gives the object back


BuiltIn.__name__ = BuiltIn.__qualname__ = type(len).__name__
BuiltIn.__module__ = "builtins"


def named_like(real: object, function: Any) -> Any:
    """Return a copy of the function with the names of the real one."""
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    for name in _NAMES:
        if type(text := getattr(real, name, None)) is str:
            setattr(copy, name, text)
    return copy


def in_place_of(real: Any, replacement: Any) -> Any:
    """Return what a script gets for a builtin or a module's member that the worker replaces."""
    if isinstance(replacement, type):
        replacement.__name__ = replacement.__qualname__ = real.__name__
        replacement.__module__ = real.__module__
    if type(replacement) is not FunctionType:
        return replacement
    function = named_like(real, replacement)
    return function if type(real) is FunctionType else BuiltIn(function, real)
