"""Recognises a script that a host sends again because it stopped waiting for the reply.

MCP has no idempotency key, and hosts time out after about a minute. So each request gets a key here, and the same
script gets the same key for as long as its reply has not been delivered.
"""

import os
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic

NOTE = (
    "This script was sent before and its reply was not delivered, so this is the outcome of that run, and no call was "
    "repeated. Send it once more to run it afresh."
)

_KEPT, _KEPT_SECONDS = 1000, 3600.0
_TOGETHER_SECONDS = 0.25  # two requests that come so close together are both meant, as in a model's parallel calls


@dataclass
class Attempt:
    key: str = field(default_factory=lambda: f"mcp {os.urandom(16).hex()}")
    began: float = field(default_factory=monotonic)
    was_cancelled: bool = False
    is_resent: bool = False


class Resends:
    """One server's undelivered scripts."""

    def __init__(self) -> None:
        self._undelivered: OrderedDict[Hashable, Attempt] = OrderedDict()

    @contextmanager
    def attempt(self, request: Hashable) -> Iterator[Attempt]:
        """Give the attempt that a request belongs to. Its reply counts as delivered unless the block raises."""
        earlier = self._undelivered.get(request)
        age = monotonic() - earlier.began if earlier else 0.0
        if earlier and age < _KEPT_SECONDS and (earlier.was_cancelled or age > _TOGETHER_SECONDS):
            attempt, earlier.is_resent = earlier, True
        else:
            attempt = Attempt()
        self._keep(request, attempt)
        try:
            yield attempt
        except BaseException:
            attempt.was_cancelled = True
            self._keep(request, attempt)
            raise
        if self._undelivered.get(request) is attempt:
            del self._undelivered[request]

    def _keep(self, request: Hashable, attempt: Attempt) -> None:
        self._undelivered[request] = attempt
        if len(self._undelivered) > _KEPT:
            self._undelivered.popitem(last=False)
