"""Matches a retry's calls with the effects of the runs before it, so that no write is made twice."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from codetools.runs.entries import Effect
from codetools.runs.record import CallRecord, Record, arguments_of
from codetools.schemas.canonical import canonical
from codetools_sandbox import wire


class Deduplicator:
    """Two calls are the same if the tool would receive the same value, or if the same arguments were sent.

    The first makes spelling irrelevant, and the second a validator that gives another value each time.
    """

    def __init__(self, record: Record, as_sent: Callable[[CallRecord | Effect], dict[str, Any] | None]) -> None:
        """`as_sent` gives a call's arguments by name and before validation, if they still fit its tool."""
        self._effects = effects = record.opened.inherited
        self._used = Counter(call.reused for call in record.calls)
        self._as_sent = as_sent
        self._by_key: dict[tuple[str, ...], deque[int]] = {}
        for index in sorted(range(len(effects)), key=lambda index: not effects[index].completed):
            for key in self._keys(effects[index]):
                self._by_key.setdefault(key, deque()).append(index)

    def take(self, call: CallRecord) -> int | None:
        """Give the index of the effect that the call repeats. A completed one serves once; one in doubt, always."""
        for key in self._keys(call):
            candidates = self._by_key.get(key)
            while candidates and self._used[candidates[0]] > 0:
                candidates.popleft()
            if candidates:
                if self._effects[candidates[0]].completed:
                    self._used[candidates[0]] += 1
                return candidates[0]
        return None

    def give_back(self, index: int) -> None:
        """Let a later call have an effect, since the script cancelled its taker before the result was sent."""
        self._used[index] -= 1
        for key in self._keys(self._effects[index]):
            self._by_key[key].appendleft(index)

    def _keys(self, call: CallRecord | Effect) -> list[tuple[str, ...]]:
        values = [wire.decode(each) for each in call.identities] or [arguments_of(call)]
        keys: list[tuple[str, ...]] = [(call.tool, "validated", canonical(each)) for each in values]
        sent = self._as_sent(call)
        return keys if sent is None else [(call.tool, "sent", canonical(sent)), *keys]
