"""Recognises a script that a host sends again because it stopped waiting for the reply.

MCP has no idempotency key, and hosts time out after about a minute. So each request gets a key here, and the same
script gets the key of a request that was abandoned. One that is still awaited may be another client's.
"""

from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from time import monotonic

import anyio

from codetools.integrations.attempts import Attempt

NOTE = (
    "This script was sent before and its reply was not delivered, so this is the outcome of that run, and no call was "
    "repeated. Send it once more to run it afresh."
)
FORGOTTEN = (
    "Error: This script was sent before, and its reply was not delivered and is no longer kept. It was not run again. "
    "Check what it did before you send it once more."
)

_KEPT, _KEPT_SECONDS = 1000, 3600.0
_CANCEL_SECONDS = 0.25  # a resend may overtake the cancellation that was sent just before it
_CROSSING_SECONDS = 2.0  # a cancellation may cross the reply, which its sender then ignores
_LATE_CANCEL_SECONDS = 0.05  # and be overtaken as well; every quick repeat of a script waits so long
_POLL_SECONDS = 0.01


class Request(Attempt):
    """One request from a host. `id` is what a cancellation calls it."""

    def __init__(self, script: Hashable, key: str | None, request_id: Hashable) -> None:
        super().__init__(script, key)
        self.id = request_id
        self.began = monotonic()
        self.answered_at: float | None = None

    def answer(self) -> None:
        self.answered_at = monotonic()

    def abandon(self) -> None:
        self.was_cancelled = True


class Resends:
    """One server's unanswered requests, and those that it has just answered."""

    def __init__(self) -> None:
        self._unanswered: deque[Request] = deque(maxlen=_KEPT)
        self._answered: list[Request] = []

    async def abandoned(self, script: Hashable) -> Request | None:
        """Return an abandoned request with the same script, if there is one."""
        seconds = 0.0
        if any(each.request == script for each in self._unanswered):
            seconds = _CANCEL_SECONDS
        elif any(each.request == script for each in self._just_answered()):
            seconds = _LATE_CANCEL_SECONDS
        until = monotonic() + seconds
        while True:
            for each in self._unanswered:
                if each.request == script and each.is_cut_off and monotonic() - each.began < _KEPT_SECONDS:
                    return each
            if monotonic() >= until:
                return None
            await anyio.sleep(_POLL_SECONDS)

    @contextmanager
    def attempt(self, script: Hashable, key: str | None, request_id: Hashable) -> Iterator[Request]:
        """Take over the run with this key, or begin one. The request is abandoned unless the block answers it."""
        attempt = Request(script, key, request_id)
        self._forget(attempt.key)
        self._unanswered.append(attempt)
        self._answered = [each for each in self._just_answered() if each.request != script]
        try:
            yield attempt
        finally:
            if attempt.answered_at is None:
                attempt.abandon()
            else:
                self._forget(attempt.key)
                self._answered.append(attempt)

    def cancel(self, request_id: Hashable) -> None:
        """Count a request as abandoned if its cancellation has crossed its reply."""
        for each in self._just_answered():
            if each.id == request_id:
                each.abandon()
                self._unanswered.append(each)

    def _forget(self, key: str) -> None:
        for each in [each for each in self._unanswered if each.key == key]:
            self._unanswered.remove(each)

    def _just_answered(self) -> list[Request]:
        earliest = monotonic() - _CROSSING_SECONDS
        return [each for each in self._answered if (each.answered_at or 0) > earliest]
