"""The dotted names in a `match` statement, looked up when their case is tried, through the guard."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from codetools_sandbox.worker.abort import refuse
from codetools_sandbox.worker.attributes import FROZEN_DICT
from codetools_sandbox.worker.guards import is_plain
from codetools_sandbox.worker.kinds import is_class

_MATCHES_ITSELF = (bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple, *FROZEN_DICT)
_ABSENT: Any = object()


class Pattern:
    __slots__ = ("_keywords", "_lookup", "_positional")

    def __init__(self, lookup: Callable[[], Any], positional: int = 0, keywords: tuple[str, ...] = ()) -> None:
        self._lookup, self._positional, self._keywords = lookup, positional, keywords

    @property
    def value(self) -> Any:
        found = self._lookup()
        if not (self._positional or self._keywords) or not is_class(found):
            return found
        return _checker(found, self._positional, self._keywords)


class _Checker(type):
    """A class that matches what another does, if the attributes that the pattern will read are allowed."""

    real: type
    positional: int
    keywords: tuple[str, ...]

    def __instancecheck__(cls, subject: Any) -> bool:
        if not isinstance(subject, cls.real):
            return False
        ordered = getattr(cls.real, "__match_args__", _ABSENT) if cls.positional else _ABSENT
        if ordered is not _ABSENT and type(ordered) is not tuple:
            raise TypeError(f"{cls.__name__}.__match_args__ must be a tuple (got {type(ordered).__name__})")
        names = () if ordered is _ABSENT else ordered[: cls.positional]
        for name in (*names, *cls.keywords):
            if type(name) is not str:
                raise TypeError(f"__match_args__ elements must be strings (got {type(name).__name__})")
            if not is_plain(type(subject), name):
                if not hasattr(subject, name):
                    return False
                refuse(f"Forbidden attribute: {type(subject).__name__}.{name}", "Leave it out of the pattern.")
        # CPython reads this next, with none of the script's code in between, so it gets the names that were checked.
        if ordered is not _ABSENT:
            if vars(cls).get("__match_args__") != names:
                type.__setattr__(cls, "__match_args__", names)
        elif "__match_args__" in vars(cls):
            type.__delattr__(cls, "__match_args__")
        return True


@lru_cache(maxsize=256)
def _checker(real: type, positional: int, keywords: tuple[str, ...]) -> type:
    members = {"real": real, "positional": positional, "keywords": keywords}
    # `case str(text)` binds the subject itself, by a flag that a class can only inherit.
    return _Checker(real.__name__, (int,) if issubclass(real, _MATCHES_ITSELF) else (), members)
