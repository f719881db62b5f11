"""Matches a retry's calls with the effects of the runs before it."""

from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

from codetools.runs.record import Effect, Step
from codetools_sandbox import wire

_MASK = "*" * 10  # how pydantic shows every secret, so two that look the same may differ


class Ledger:
    def __init__(self, effects: Sequence[Effect], used: Collection[int | None]) -> None:
        self._effects = effects
        self._used = set(used)
        self._by_key: dict[str, deque[int]] = {}
        for index in sorted(range(len(effects)), key=lambda index: not effects[index].completed):
            for key in _keys(effects[index]):
                self._by_key.setdefault(key, deque()).append(index)

    def take(self, step: Step) -> int | None:
        """The effect that this call repeats. A completed one serves once, and one in doubt stays in doubt."""
        for key in _keys(step):
            for index in self._by_key.get(key, ()):
                if index not in self._used:
                    if self._effects[index].completed:
                        self._used.add(index)
                    return index
        return None


def _keys(call: Effect | Step) -> list[str]:
    """By validated arguments, so that a default written out makes no difference; and by the request, so that a
    default that differs each time, such as a fresh UUID, makes none either."""
    _, positional, keywords = wire.decode(call.request)
    validated = canonical(wire.decode(call.shown) if call.shown else keywords)
    sent = f"{call.tool!r} sent {canonical([positional, keywords])}"
    return [sent] if _MASK in validated else [f"{call.tool!r} {validated}", sent]


def canonical(value: Any) -> str:
    """The same for equal plain values, whatever the order of their keys, and except that True is not 1."""
    if isinstance(value, dict):
        return "{" + ",".join(sorted(f"{canonical(key)}:{canonical(item)}" for key, item in value.items())) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(canonical, value))}]"
    if isinstance(value, set | frozenset):
        return f"<{','.join(sorted(map(canonical, value)))}>"
    if type(value) is int or (type(value) is float and value.is_integer()):
        return hex(int(value))
    if type(value).__name__ == "Decimal" and "." in (text := format(value, "f")):
        return f"Decimal({text.rstrip('0').rstrip('.')})"
    return f"Decimal({value:f})" if type(value).__name__ == "Decimal" else repr(value)
