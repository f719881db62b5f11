"""Matches a retry's calls with the effects of the runs before it."""

from collections import deque
from collections.abc import Callable
from typing import Any

from codetools.runs.record import Effect, Record, Step, arguments_of

_MASK = "*" * 10  # how pydantic shows every secret, so two that look the same may differ


class Ledger:
    def __init__(self, record: Record, as_sent: Callable[[str, bytes], dict[str, Any] | None]) -> None:
        """`as_sent` gives the arguments in a tool's request, before validation."""
        self._effects = effects = record.inherited
        self._used = {step.reused for step in record.steps}
        self._as_sent = as_sent
        self._by_key: dict[str, deque[int]] = {}
        for index in sorted(range(len(effects)), key=lambda index: not effects[index].completed):
            for key in self._keys(effects[index]):
                self._by_key.setdefault(key, deque()).append(index)

    def take(self, step: Step) -> int | None:
        """The effect that this call repeats. A completed one serves once, and one in doubt stays in doubt."""
        for key in self._keys(step):
            for index in self._by_key.get(key, ()):
                if index not in self._used:
                    if self._effects[index].completed:
                        self._used.add(index)
                    return index
        return None

    def _keys(self, call: Effect | Step) -> list[str]:
        """By validated arguments, so that a default written out makes no difference; and by those that were sent,
        validated or not, so that a default that differs each time, such as a fresh UUID, makes none either."""
        sent = self._as_sent(call.tool, call.request)
        validated = _unmasked(arguments_of(call), sent or {})
        forms = [validated] if sent is None else [validated, {name: validated[name] for name in sent}, sent]
        return [f"{call.tool!r} {number} {canonical(form)}" for number, form in enumerate(forms)]


def _unmasked(shown: Any, sent: Any) -> Any:
    """Puts back what was sent and is not shown, such as a secret, so that calls which differ there stay apart."""
    if type(shown) is dict and type(sent) is dict:
        return sent | {key: _unmasked(value, sent[key]) if key in sent else value for key, value in shown.items()}
    if type(shown) in (list, tuple) and type(sent) in (list, tuple) and len(shown) == len(sent):
        return list(map(_unmasked, shown, sent))
    return sent if _MASK in canonical(shown) else shown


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
