"""A request that may be cancelled and sent again, and that shows a cancellation at once."""

import os
from collections.abc import Awaitable, Callable, Hashable
from typing import TypeVar

import anyio

T = TypeVar("T")


class Attempt:
    """One sending of a request, by the current task.

    Attributes:
        request: What it shares with its repeats.
        key: The name of its run, which is an earlier attempt's if it takes that one over.
        was_cancelled: Whether its task has been told of a cancellation.
    """

    def __init__(self, request: Hashable, key: str | None) -> None:
        self.request = request
        self.key = key or os.urandom(16).hex()
        self.was_cancelled = False
        self._waiting: anyio.TaskInfo | None = None

    @property
    def is_cut_off(self) -> bool:
        """Whether it was cancelled, even if its task has yet to be told."""
        waiting = self._waiting
        return self.was_cancelled or (waiting is not None and waiting.has_pending_cancellation())

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work in another task. This one only waits, so the work's shields and timeouts cannot mislead it."""
        results: list[T] = []
        errors: list[Exception] = []
        is_done = anyio.Event()

        async def do() -> None:
            try:
                results.append(await work())
            except Exception as error:  # the task group would wrap it
                errors.append(error)
            finally:
                is_done.set()

        self._waiting = anyio.get_current_task()
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(do)
                try:
                    await is_done.wait()
                except anyio.get_cancelled_exc_class():  # now, since the group goes on waiting for the work
                    self.was_cancelled = True
                    raise
        except anyio.get_cancelled_exc_class():
            self.was_cancelled = True
            raise
        finally:
            self._waiting = None
        if errors:
            raise errors[0]
        return results[0]
