"""Remembers which dicts came from tools, since `hasattr` sees their keys and not those of a script's own dicts.

Nothing is tracked until a script that could ask has arrived.
"""

import gc
import sys
from collections import deque
from typing import Any

from codetools_sandbox.worker.kinds import is_script_class

_CONTAINERS = (dict, list, tuple, deque)
_PLAIN = frozenset({str, int, float, bool, type(None)})
_ALWAYS_SWEPT = 100  # a few dicts may still hold long texts

is_tracking = False
_dicts: dict[int, dict[Any, Any]] = {}  # held, so that no dict of the script's can come by the same id
_swept_at = 0


def start(variables: dict[str, Any]) -> None:
    """Start tracking. The dicts in a session's earlier variables cannot be told apart, so all count as a tool's."""
    global is_tracking
    is_tracking = True
    add([value for name, value in variables.items() if name != "__builtins__"])


def stop() -> None:
    global is_tracking, _swept_at
    is_tracking, _swept_at = False, 0
    _dicts.clear()


def add(result: Any) -> None:
    _sweep()
    level = [result]
    seen: set[int] = set()
    while level:
        holders = {id(each): each for each in level if type(each) not in _PLAIN and _holds_data(type(each))}
        fresh = [each for key, each in holders.items() if key not in seen]
        seen.update(holders)
        _dicts.update({id(each): each for each in fresh if type(each) is dict})
        level = gc.get_referents(*fresh)


def is_from_a_tool(value: Any) -> bool:
    return id(value) in _dicts


def _holds_data(kind: type) -> bool:
    return issubclass(kind, _CONTAINERS) or is_script_class(kind)


def _sweep() -> None:
    """Let go of the dicts that the script has dropped. A parent comes before its children, which it then frees."""
    global _swept_at
    if _ALWAYS_SWEPT < len(_dicts) < 1.25 * _swept_at:
        return
    for key in list(_dicts):
        if sys.getrefcount(_dicts[key]) <= 2:  # the table's reference, and the argument
            del _dicts[key]
    _swept_at = len(_dicts)
