"""The shapes of what tools with no declared result have given, which searches show in the place of a type."""

import threading
from collections import OrderedDict
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from codetools.results.shape import Shape

_KEPT = 2000  # pairs of an owner and a tool
_LONGEST = 1500


class ObservedShapes:
    """A wrapper's shapes. Each belongs to one owner, and those longest unused are dropped."""

    def __init__(self) -> None:
        self._shapes: OrderedDict[tuple[str | None, str], Shape] = OrderedDict()
        self._lock = threading.Lock()

    def learn(self, owner: str | None, tool: str, result: Any) -> None:
        """Merge in a result's shape. It never raises, since the call has been made."""
        from codetools.results.shape import shape_of  # late, to keep it out of a program's start-up

        with suppress(Exception):
            with self._lock:
                if (known := self._shapes.get((owner, tool))) and known.has_scalar(result):
                    return self._shapes.move_to_end((owner, tool))
            shape = shape_of(result)
            with self._lock:
                known = self._shapes.pop((owner, tool), None)
                self._shapes[owner, tool] = known.including(shape) if known else shape
                if len(self._shapes) > _KEPT:
                    self._shapes.popitem(last=False)

    def forget(self, owner: str) -> None:
        with self._lock:
            self._shapes = OrderedDict(each for each in self._shapes.items() if each[0][0] != owner)

    def written(self, owner: str | None, tool: str) -> str:
        """Write what this owner has seen of a tool's results, which is empty before its first."""
        with self._lock:
            shape = self._shapes.get((owner, tool))
        return shape.written(_LONGEST) if shape else ""
