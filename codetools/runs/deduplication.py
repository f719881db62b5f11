"""Matches a retry's calls with the effects of the runs before it, so that no write is made twice."""

from collections import Counter
from collections.abc import Callable
from heapq import heappop, heappush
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
        self._by_key: dict[tuple[str, ...], list[tuple[bool, int]]] = {}
        for index in range(len(effects)):
            self._offer(index)

    def take(self, call: CallRecord) -> int | None:
        """Give the index of the effect that the call repeats. A completed one serves once; one in doubt, always."""
        for key in self._keys(call):
            candidates = self._by_key.get(key)
            while candidates and self._used[candidates[0][1]] > 0:
                heappop(candidates)
            if candidates:
                in_doubt, index = candidates[0]
                if not in_doubt:
                    self._used[index] += 1
                return index
        return None

    def give_back(self, index: int) -> None:
        """Let a later call have an effect, since the script cancelled its taker before the result was sent."""
        self._used[index] -= 1
        self._offer(index)

    def _offer(self, index: int) -> None:
        """Queue an effect under each of its keys: completed ones first, and in the order they were made."""
        effect = self._effects[index]
        for key in self._keys(effect):
            heappush(self._by_key.setdefault(key, []), (not effect.completed, index))

    def _keys(self, call: CallRecord | Effect) -> list[tuple[str, ...]]:
        values = [wire.decode(each) for each in call.identities] or [arguments_of(call)]
        keys: list[tuple[str, ...]] = [(call.tool, "validated", canonical(each)) for each in values]
        sent = self._as_sent(call)
        return keys if sent is None else [(call.tool, "sent", canonical(sent)), *keys]
