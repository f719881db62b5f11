"""Recognises a script that a host sends again because it stopped waiting for the reply.

MCP has no idempotency key, and hosts time out after about a minute. So each request gets a key here, and the same
script gets the key of a request that was abandoned. One that is still awaited may be another client's.
"""

import os
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import TypeVar

import anyio

T = TypeVar("T")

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


@dataclass(eq=False)
class Attempt:
    """One request. `key` names its run, and `id` is what a cancellation calls it."""

    script: Hashable
    key: str
    id: Hashable
    began: float = field(default_factory=monotonic)
    answered_at: float | None = None
    is_abandoned: bool = False

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work in a task of its own, so that this one sees a cancellation while writes are still finishing."""
        results: list[T] = []
        is_done = anyio.Event()

        async def do() -> None:
            results.append(await work())
            is_done.set()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(do)
            try:
                await is_done.wait()
            except anyio.get_cancelled_exc_class():
                self.abandon()
                raise
        return results[0]

    def answer(self) -> None:
        self.answered_at = monotonic()

    def abandon(self) -> None:
        self.is_abandoned = True


class Resends:
    """One server's unanswered requests, and those that it has just answered."""

    def __init__(self) -> None:
        self._unanswered: deque[Attempt] = deque(maxlen=_KEPT)
        self._answered: list[Attempt] = []

    async def abandoned(self, script: Hashable) -> Attempt | None:
        """Return an abandoned request with the same script, if there is one."""
        seconds = 0.0
        if any(each.script == script for each in self._unanswered):
            seconds = _CANCEL_SECONDS
        elif any(each.script == script for each in self._just_answered()):
            seconds = _LATE_CANCEL_SECONDS
        until = monotonic() + seconds
        while True:
            for each in self._unanswered:
                if each.script == script and each.is_abandoned and monotonic() - each.began < _KEPT_SECONDS:
                    return each
            if monotonic() >= until:
                return None
            await anyio.sleep(_POLL_SECONDS)

    @contextmanager
    def attempt(self, script: Hashable, key: str | None, request_id: Hashable) -> Iterator[Attempt]:
        """Take over the run with this key, or begin one. The request is abandoned unless the block answers it."""
        attempt = Attempt(script, key or os.urandom(16).hex(), request_id)
        self._forget(attempt.key)
        self._unanswered.append(attempt)
        self._answered = [each for each in self._just_answered() if each.script != script]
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

    def _just_answered(self) -> list[Attempt]:
        earliest = monotonic() - _CROSSING_SECONDS
        return [each for each in self._answered if (each.answered_at or 0) > earliest]
