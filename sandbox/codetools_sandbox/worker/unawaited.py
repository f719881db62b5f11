"""Tells work that a script forgot to await from work that it gave up on purpose.

A script that says "sent" must not pass for a success if it never waited for the sending. But a call is not forgotten if
the script closed it, if a task that held it was cancelled, or if it was queued on the same line as one that failed.
"""

import gc
from asyncio import Future
from collections import deque
from collections.abc import Collection
from inspect import CORO_CREATED, getcoroutinestate
from types import CellType, CoroutineType
from typing import Any

from codetools_sandbox.language.rules import FILENAME
from codetools_sandbox.outcome import Failure
from codetools_sandbox.worker.proxy import dispatcher, line_of

_COLLECTIONS: tuple[type, ...] = (list, tuple, dict, set, deque)
_HOLDERS = (*_COLLECTIONS, CellType, enumerate, zip, type(iter([])), type(iter(())))
_FEW, _DEEPEST = 8, 3
_GATHER = "Write `await asyncio.gather(*calls)`."


def note(coroutine: Any) -> None:
    """Record a coroutine as forgotten, if it is the script's own and has not started."""
    if (code := coroutine.cr_code).co_filename == FILENAME and is_unstarted(coroutine):
        dispatcher.forgotten = dispatcher.forgotten or (f"A call of {code.co_name}()", code.co_firstlineno)


def is_unstarted(work: Any) -> bool:
    return type(work) is CoroutineType and getcoroutinestate(work) == CORO_CREATED


def give_up(coroutine: Any) -> None:
    """Give up the unstarted work that a cancelled coroutine holds. It stays open, since the script may yet await it."""
    holders: list[tuple[Any, int]] = [(coroutine, 0)] if type(coroutine) is CoroutineType else []
    for holder, depth in holders:
        awaited = holder.cr_await if type(holder) is CoroutineType else None
        for each in gc.get_referents(holder):
            if type(each) is CoroutineType:
                if each is awaited:
                    holders.append((each, 0))
                elif each not in dispatcher.given_up and is_unstarted(each):
                    dispatcher.given_up.add(each)
                    holders.append((each, 0))
            elif type(each) in _HOLDERS and depth < _DEEPEST and not _is_data(each):
                holders.append((each, depth + 1))


def _is_data(holder: Any) -> bool:
    """Whether a long collection holds no coroutines, judged by its first item so that its rows are not all read."""
    if type(holder) not in _COLLECTIONS or len(holder) <= _FEW:
        return False
    first = next(iter(holder.values() if type(holder) is dict else holder))
    return CoroutineType not in map(type, first[:_FEW] if type(first) is tuple else (first,))


def watch(gather: Any, line: int) -> Any:
    """Record a `gather` that nothing will await, so that its work is checked when the script ends."""
    dispatcher.unawaited_gathers.append((gather, line))
    return gather


def note_unfinished(tasks: Collection[Any]) -> None:
    """Record forgotten work among the tasks left when a run ends. The host reports tool calls that have started."""
    left = [task for task in tasks if not task.cancelling()]
    helpers = {id(task) for task in left if _is_the_scripts(task.get_coro())}
    for gather, line in dispatcher.unawaited_gathers:
        if issubclass(type(gather), Future) and not helpers.isdisjoint(map(id, getattr(gather, "_children", ()))):
            dispatcher.abandoned = dispatcher.abandoned or (
                "asyncio.gather(...) was never awaited, so it did not finish",
                line,
            )
    if any(is_unstarted(task.get_coro()) for task in left):
        dispatcher.abandoned = dispatcher.abandoned or ("A task was never awaited, so it did not run", 0)


def _is_the_scripts(work: Any) -> bool:
    return type(work) is CoroutineType and work.cr_code.co_filename == FILENAME


def find_failure(*, look_for_coroutines: bool) -> Failure | None:
    """Return the failure for work that the finished script never awaited, if there is any."""
    if look_for_coroutines:
        for each in gc.get_objects():
            if type(each) is CoroutineType and each not in dispatcher.given_up:
                note(each)
    calls = (
        (proxy, line)
        for call, (proxy, place) in dispatcher.unawaited.items()
        if is_unstarted(call)
        and call not in dispatcher.given_up
        and (line := line_of(place)) not in dispatcher.broken_lines
    )
    if dispatcher.abandoned:
        (message, line), hint = dispatcher.abandoned, _GATHER
    elif first := next(calls, None):
        proxy, line = first
        message, hint = f"{proxy!r}(...) was never awaited, so the call was not made", f"Write `await {proxy!r}(...)`."
    elif dispatcher.forgotten and look_for_coroutines:
        what, line = dispatcher.forgotten
        message, hint = f"{what} was never awaited, so it did not run", _GATHER
    else:
        return None
    return Failure.of("runtime", f"Missing await: {message}", hint, (line, 0, line + 1, 0) if line else None)
