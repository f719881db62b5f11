"""Asks whether a call needs approval, and asks the `approve` function for it."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic
from typing import Any

from codetools.errors import ToolError
from codetools.execution.callbacks import callback_failed
from codetools.execution.settings import ApproveFunction
from codetools.results.call import Answer, Call
from codetools.tools.arguments import Frozen
from codetools_sandbox.host.tasks import Slots, Threads


async def is_needed(arguments: Frozen) -> bool:
    """Say whether a person must decide this call. Raises `ToolError` if they could not be shown all of it."""
    answer: Any = arguments.tool.needs_approval
    try:
        answer = answer(arguments.copy()) if callable(answer) else answer
        needed = bool(await answer if inspect.isawaitable(answer) else answer)
    except ToolError:
        raise
    except Exception as error:
        raise callback_failed("needs_approval", error, "denied") from error
    if needed and arguments.fault:
        raise ToolError(
            f"Invalid arguments: the call needs approval and cannot be shown as it would run, since {arguments.fault}. "
            "Send plain data, with each value under one name.",
            kind="arguments",
        )
    return needed


class Approver:
    """The user's `approve` function. A plain one may prompt at a terminal, so it is asked one call at a time."""

    def __init__(self, approve: ApproveFunction, threads: Threads) -> None:
        self._approve, self._threads = approve, threads
        self._turn = Slots(1)

    async def ask(self, call: Call) -> Answer:
        """Give its answer. Raises `ToolError`, of kind "denied", if it raises or says anything else."""
        answer: object
        try:
            if inspect.iscoroutinefunction(self._approve):
                answer = self._approve(call)
            else:  # a prompt outlives a call that is cancelled, and keeps its turn
                await self._turn.acquire()
                answer = await self._threads.run(partial(self._approve, call), self._turn.release)
            answer = await answer if inspect.isawaitable(answer) else answer
        except Exception as error:
            raise callback_failed("approve", error, "denied") from error
        if not isinstance(answer, Answer):
            message = f"The call was not made, since approve gave {answer!r:.80} and not a bool, Approve or Deny"
            raise ToolError(message, kind="denied")
        return answer


class Stopwatch:
    """Measures how long at least one of a run's calls has waited for `approve`, which counts against no limit."""

    def __init__(self) -> None:
        self.waiting: set[int] = set()
        self._since = self._total = 0.0

    @contextmanager
    def running(self, number: int) -> Iterator[None]:
        """Time the wait of the call with this number."""
        self._lap()
        self.waiting.add(number)
        try:
            yield
        finally:
            self._lap()
            self.waiting.discard(number)

    def take(self) -> float:
        """Give the seconds since this was last called."""
        if self.waiting:
            self._lap()
        total, self._total = self._total, 0.0
        return total

    def _lap(self) -> None:
        now = monotonic()
        self._total += now - self._since if self.waiting else 0.0
        self._since = now
