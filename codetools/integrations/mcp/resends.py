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

import anyio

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
    is_left: bool = False  # its request was cancelled, or was answered with a question for a person
    is_resent: bool = False
    is_delivered: bool = False

    async def notice_cancel(self) -> None:
        """Wait beside the request. Its own task may learn of a cancel only when its writes have finished."""
        try:
            await anyio.sleep_forever()
        finally:
            self.is_left = True

    def deliver(self) -> None:
        self.is_delivered = True


class Resends:
    """One server's undelivered scripts."""

    def __init__(self) -> None:
        self._undelivered: OrderedDict[Hashable, Attempt] = OrderedDict()

    @contextmanager
    def attempt(self, request: Hashable) -> Iterator[Attempt]:
        """Give the attempt that a request belongs to. Its reply is delivered if the block calls `deliver`."""
        earlier = self._undelivered.get(request)
        age = monotonic() - earlier.began if earlier else 0.0
        if earlier and age < _KEPT_SECONDS and (earlier.is_left or age > _TOGETHER_SECONDS):
            attempt, earlier.is_resent = earlier, True
        else:
            attempt = Attempt()
        self._keep(request, attempt)
        try:
            yield attempt
        finally:
            attempt.is_left = True
            if not attempt.is_delivered:
                self._keep(request, attempt)
            elif self._undelivered.get(request) is attempt:
                del self._undelivered[request]

    def _keep(self, request: Hashable, attempt: Attempt) -> None:
        self._undelivered[request] = attempt
        if len(self._undelivered) > _KEPT:
            self._undelivered.popitem(last=False)
