"""The dotted names in a `match` statement, looked up when their case is tried, through the guard."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from codetools_sandbox.worker.abort import refuse
from codetools_sandbox.worker.attributes import FROZEN_DICT
from codetools_sandbox.worker.guards import is_plain
from codetools_sandbox.worker.kinds import is_class

_MATCHES_ITSELF = (bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple, *FROZEN_DICT)


class Pattern:
    __slots__ = ("_keywords", "_lookup", "_positional")

    def __init__(self, lookup: Callable[[], Any], positional: int = 0, keywords: tuple[str, ...] = ()) -> None:
        self._lookup, self._positional, self._keywords = lookup, positional, keywords

    @property
    def value(self) -> Any:
        found = self._lookup()
        if not (self._positional or self._keywords) or not is_class(found):
            return found
        ordered = getattr(found, "__match_args__", None) if self._positional else ()
        if ordered is not None and (type(ordered) is not tuple or any(type(name) is not str for name in ordered)):
            raise TypeError(f"{found.__name__}.__match_args__ must be a tuple of strings")
        return _checker(found, ordered, self._positional, self._keywords)


class _Checker(type):
    """A class that matches what another does, if the attributes that the pattern will read are allowed."""

    real: type
    names: tuple[str, ...]

    def __instancecheck__(cls, subject: Any) -> bool:
        if not isinstance(subject, cls.real):
            return False
        for name in cls.names:
            if not is_plain(type(subject), name):
                if not hasattr(subject, name):
                    return False
                refuse(f"Forbidden attribute: {type(subject).__name__}.{name}", "Leave it out of the pattern.")
        return True


@lru_cache(maxsize=256)
def _checker(real: type, ordered: tuple[str, ...] | None, positional: int, keywords: tuple[str, ...]) -> type:
    members: dict[str, Any] = {"real": real, "names": (*(ordered or ())[:positional], *keywords)}
    if ordered is not None:
        members["__match_args__"] = ordered
    # `case str(text)` binds the subject itself, by a flag that a class can only inherit.
    return _Checker(real.__name__, (int,) if issubclass(real, _MATCHES_ITSELF) else (), members)
