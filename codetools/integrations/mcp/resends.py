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

_KEPT, _KEPT_SECONDS = 1000, 3600.0
_CANCEL_SECONDS = 0.25  # a resend may overtake the cancellation that was sent just before it
_CROSSING_SECONDS = 2.0  # a cancellation may cross the reply, which its sender then ignores
_LATE_CANCEL_SECONDS = 0.05  # and be overtaken as well; every quick repeat of a script waits so long


@dataclass(eq=False)
class Attempt:
    """One request. `key` names its run, and `id` is what a cancellation calls it."""

    request: Hashable
    key: str
    id: Hashable
    began: float = field(default_factory=monotonic)
    abandoned: anyio.Event = field(default_factory=anyio.Event)
    answered_at: float | None = None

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
                self.abandoned.set()
                raise
        return results[0]

    def answer(self) -> None:
        self.answered_at = monotonic()


class Resends:
    """One server's unanswered requests, and those that it has just answered."""

    def __init__(self) -> None:
        self._unanswered: deque[Attempt] = deque(maxlen=_KEPT)
        self._answered: list[Attempt] = []

    async def abandoned_key(self, request: Hashable) -> str | None:
        """Return the key of the same request, if one was abandoned."""
        same = [each for each in self._unanswered if each.request == request]
        if same and not any(each.abandoned.is_set() for each in same):
            with anyio.move_on_after(_CANCEL_SECONDS):
                await same[0].abandoned.wait()
        elif any(each.request == request for each in self._just_answered()):
            await anyio.sleep(_LATE_CANCEL_SECONDS)
        for each in self._unanswered:
            if each.request == request and each.abandoned.is_set() and monotonic() - each.began < _KEPT_SECONDS:
                return each.key
        return None

    @contextmanager
    def attempt(self, request: Hashable, key: str | None, request_id: Hashable) -> Iterator[Attempt]:
        """Take over the run with this key, or begin one. The request is abandoned unless the block answers it."""
        attempt = Attempt(request, key or os.urandom(16).hex(), request_id)
        self._forget(attempt.key)
        self._unanswered.append(attempt)
        self._answered = [each for each in self._just_answered() if each.request != request]
        try:
            yield attempt
        finally:
            if attempt.answered_at is None:
                attempt.abandoned.set()
            else:
                self._forget(attempt.key)
                self._answered.append(attempt)

    def cancel(self, request_id: Hashable) -> None:
        """Count a request as abandoned if its cancellation has crossed its reply."""
        for each in self._just_answered():
            if each.id == request_id:
                each.abandoned.set()
                self._unanswered.append(each)

    def _just_answered(self) -> list[Attempt]:
        earliest = monotonic() - _CROSSING_SECONDS
        return [each for each in self._answered if (each.answered_at or 0) > earliest]

    def _forget(self, key: str) -> None:
        for each in [each for each in self._unanswered if each.key == key]:
            self._unanswered.remove(each)
