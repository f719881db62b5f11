"""Recognises a script that a host sends again because it stopped waiting for the reply.

MCP has no idempotency key, and hosts time out after about a minute. So each request gets a key here, and the same
script gets the key of a request that was abandoned. One that is still awaited may be another client's.
"""

import os
from collections import deque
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
_CANCEL_SECONDS = 0.25  # a resend may overtake the cancellation that was sent just before it


@dataclass(eq=False)
class Attempt:
    """One request. `key` names its run."""

    request: Hashable
    key: str
    began: float = field(default_factory=monotonic)
    abandoned: anyio.Event = field(default_factory=anyio.Event)
    is_answered: bool = False

    async def notice_cancel(self) -> None:
        """Wait beside the request. Its own task may learn of a cancel only when its writes have finished."""
        try:
            await anyio.sleep_forever()
        finally:
            self.end()

    def answer(self) -> None:
        self.is_answered = True

    def end(self) -> None:
        if not self.is_answered:
            self.abandoned.set()


class Resends:
    """One server's unanswered requests."""

    def __init__(self) -> None:
        self._unanswered: deque[Attempt] = deque(maxlen=_KEPT)

    async def abandoned_key(self, request: Hashable) -> str | None:
        """Return the key of the same request, if one was abandoned."""
        same = [each for each in self._unanswered if each.request == request]
        if same and not any(each.abandoned.is_set() for each in same):
            with anyio.move_on_after(_CANCEL_SECONDS):
                await same[0].abandoned.wait()
        for each in self._unanswered:
            if each.request == request and each.abandoned.is_set() and monotonic() - each.began < _KEPT_SECONDS:
                return each.key
        return None

    @contextmanager
    def attempt(self, request: Hashable, key: str | None) -> Iterator[Attempt]:
        """Take over the run with this key, or begin one. The request is abandoned unless the block answers it."""
        attempt = Attempt(request, key or os.urandom(16).hex())
        self._forget(attempt.key)
        self._unanswered.append(attempt)
        try:
            yield attempt
        finally:
            attempt.end()
            if attempt.is_answered:
                self._forget(attempt.key)

    def _forget(self, key: str) -> None:
        for each in [each for each in self._unanswered if each.key == key]:
            self._unanswered.remove(each)
