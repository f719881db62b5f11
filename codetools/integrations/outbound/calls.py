"""Answers the calls that an SDK pauses, enters again or cuts off, so that no write is repeated or unseen."""

import os
import threading
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from time import monotonic
from typing import Any

import anyio

from codetools.api.replies import Reply, answer, shown
from codetools.api.scope import Scope
from codetools.errors import ToolError
from codetools.execution import approval
from codetools.execution.approval import InvalidEdit
from codetools.execution.run import Deferred, request_for
from codetools.results.call import Answer, Deny
from codetools.results.clip import clip_text
from codetools.runs import journal
from codetools.runs.stores import StoreError
from codetools.schemas.canonical import canonical
from codetools.tools.arguments import freeze
from codetools_sandbox import wire

DENIED = Reply("Error: The call was denied, and was not made.", failed=True)

_SENT_AGAIN = "This was sent before and cut off. This is the outcome of that attempt, and no call was repeated."
_WRITE_SENT_AGAIN = Reply(
    "Error: This call was sent before and cut off, and was not repeated. That attempt may have had its effect: "
    "check before you send it again.",
    failed=True,
)
_IN_DOUBT = " The call may have taken effect: check before you repeat it."
_CUT_OFF_KEPT = 100
_UNWINDING_SECONDS = 0.25  # a repeat may come while the call that was cancelled is still storing its run


class Answers:
    """Answers calls for a framework that does not name them, but may cancel one and send it again."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._lock = threading.Lock()
        self._under_way: Counter[Hashable] = Counter()
        self._cut_off: OrderedDict[str, Hashable] = OrderedDict()  # each cancelled script or write, by its key

    async def to(self, name: str, arguments: Any) -> Reply:
        """Make the call. A repeat of a cancelled script gets its outcome, and one of a write is told of the doubt."""
        call = self._identify(name, arguments)
        if call is None:
            return await answer(self._scope, name, arguments)
        is_script = name == "execute_tools"
        until = monotonic() + _UNWINDING_SECONDS
        while call in self._under_way and not self._is_cut_off(call) and monotonic() < until:
            await anyio.sleep(0.005)
        earlier = self._take_key(call)
        if earlier and not is_script:
            return _WRITE_SENT_AGAIN
        key = earlier or os.urandom(16).hex()
        with self._attempt(call, key):
            reply = await answer(self._scope, name, arguments, key=key if is_script else None, key_from="own")
        return reply._replace(text=f"{_SENT_AGAIN}\n\n{reply.text}") if earlier else reply

    @contextmanager
    def _attempt(self, call: Hashable, key: str) -> Iterator[None]:
        """Count a call while it is under way, and keep its key if it is cancelled."""
        with self._lock:
            self._under_way[call] += 1
        try:
            yield
        except anyio.get_cancelled_exc_class():
            with self._lock:
                self._cut_off[key] = call
                if len(self._cut_off) > _CUT_OFF_KEPT:
                    self._cut_off.popitem(last=False)
            raise
        finally:
            with self._lock:
                self._under_way -= Counter([call])

    def _is_cut_off(self, call: Hashable) -> bool:
        with self._lock:
            return call in self._cut_off.values()

    def _identify(self, name: str, arguments: Any) -> Hashable | None:
        """Return what a call shares with its repeats, or None if it can write nothing."""
        if not may_write(self._scope, name) or not isinstance(arguments, Mapping):
            return None
        given = {field: value for field, value in arguments.items() if value is not None}
        try:
            return canonical(wire.decode(request_for(name, given).body))
        except ToolError:
            return None

    def _take_key(self, call: Hashable) -> str | None:
        """Return the key of one cancelled attempt at this call, and forget that attempt."""
        with self._lock:
            for key, cancelled in self._cut_off.items():
                if cancelled == call:
                    del self._cut_off[key]
                    return key
        return None


def denied(reason: str | None) -> Reply:
    """Return the reply to a kept tool's call that a person has denied."""
    return DENIED._replace(text=f"{DENIED.text} Reason: {reason}") if reason else DENIED


def may_write(scope: Scope, name: str) -> bool:
    """Say whether a call to this kept tool or meta-tool can change anything."""
    tool = scope.catalog().tools.get(name)
    return name == "execute_tools" or (tool is not None and not tool.read_only)


async def timed_out(scope: Scope, name: str, arguments: dict[str, Any], key: str) -> str:
    """Tell a model what became of a call that an SDK's timeout has cancelled. A script's writes are listed."""
    if name != "execute_tools":
        return f"Timed out.{_IN_DOUBT if may_write(scope, name) else ''}"
    try:
        result = await scope.resume(_run_id(scope, key, arguments), {})
    except (LookupError, StoreError):
        return "Timed out, and what the script did is not known: check before you repeat it."
    return f"Timed out.\n{result.text}"


async def is_kept(scope: Scope, key: str, arguments: dict[str, Any]) -> bool:
    """Say whether the store still has the run of a script that was sent under this key."""
    try:
        await scope.read(_run_id(scope, key, arguments))
    except (LookupError, StoreError):
        return False
    return True


def _run_id(scope: Scope, key: str, arguments: dict[str, Any]) -> str:
    return scope.run_id(key, arguments.get("code"), arguments.get("retry_of"), arguments.get("again"))


async def kept_call(
    scope: Scope, name: str, arguments: Any, key: str, call_id: str, *, approved: bool = False, seen: Any = None
) -> Reply:
    """Make a kept tool's call, or give it as pending under the SDK's `call_id`.

    It is validated and judged once for each `key`. If it has been `approved`, that recorded value is what runs; but
    where the record was lost and the new one is not what the person has `seen`, it is pending again.
    """
    try:
        return await answer(scope, name, arguments, approval="elsewhere", key=key)
    except Deferred as deferred:
        pending = shown(deferred.call) | {"id": call_id}
        if not approved or seen not in (None, pending["arguments"]):
            return Reply("", pending=[pending])
        return await answer(scope, name, deferred.pinned, approval="granted", key=key)


async def resume(scope: Scope, run_id: str, decisions: Mapping[str, Answer], *, outlasts_cancel: bool = False) -> Reply:
    """Go on with a run. An edit that does not fit decides nothing, and the reply asks again."""
    try:
        result = await scope.resume(run_id, decisions, outlasts_cancel=outlasts_cancel)
    except InvalidEdit as error:
        return await ask_again(scope, run_id, error)
    except (LookupError, StoreError) as error:
        return lost(str(error))
    reply = Reply.of(result)
    if not result.already_decided:
        return reply
    late = clip_text(", ".join(result.already_decided), 400)
    text = f"{reply.text}\n\nTell the user that their answer came too late for {late}, and an earlier one stands."
    return reply._replace(text=text, outlook={**reply.outlook, "already_decided": result.already_decided})


async def ask_again(scope: Scope, run_id: str, fault: ValueError) -> Reply:
    """Return a run's pause with the fault of an answer. Only its approver reads that, as it may quote sealed text."""
    reply = await resume(scope, run_id, {})
    return reply._replace(outlook={**reply.outlook, "error": str(fault)})


async def approve_first_pause(scope: Scope, key: str, arguments: dict[str, Any]) -> Reply:
    """Approve only the first pause, with the calls foreseen there, so that a resent yes cannot approve later ones."""
    try:
        record = await scope.read(_run_id(scope, key, arguments))
    except (LookupError, StoreError) as error:
        return lost(str(error))
    first = [call for call in record.calls[: record.first_pause] if call.asked]
    has_moved = any(call.decided for call in first)
    return await resume(scope, record.run_id, {call.id: True for call in (first if has_moved else record.undecided())})


async def deny_and_stop(scope: Scope, key: str, arguments: dict[str, Any], denial: Deny) -> str:
    """Deny all that a script's run awaits, end the run, and return what the model is to read of it.

    Raises `LookupError` or `StoreError`.
    """
    settings = scope.shared.settings
    record = await scope.read(_run_id(scope, key, arguments))
    denials = {call.id: denial for call in record.undecided()}
    if scope.shared.remote:  # only its workflow adds to such a run, so the script hears of the denial
        reply = await resume(scope, record.run_id, denials)
        while reply.pending:
            reply = await resume(scope, record.run_id, {call["id"]: denial for call in reply.pending})
        return reply.text
    if denials:
        await journal.with_store(settings.store, approval.store_only, settings.store, record.run_id, denials)
    await journal.with_store(settings.store, journal.cancel, settings.store, record)
    return (await scope.read(record.run_id)).result(settings.limits.max_output_chars).text


def lost(reason: str) -> Reply:
    advice = "Calls before its pause were made, so do not send it again: tell the user."
    return Reply(f"Error: The paused script cannot go on. {reason} {advice}", failed=True)


async def must_ask(scope: Scope, name: str, arguments: Any) -> bool:
    """Say whether an SDK must ask a person before it enters this kept tool. If in doubt no: the gate still decides."""
    try:
        return await approval.is_needed(freeze(scope.catalog().tools[name], arguments))
    except (KeyError, ToolError):
        return False


@contextmanager
def within(scope: Scope, run: Hashable | None, *contexts: AbstractContextManager[Any]) -> Iterator[None]:
    """Count calls against the SDK's agent run, if it is known, and provide its contexts."""
    with ExitStack() as stack:
        for context in (nullcontext() if run is None else scope.agent_run(run), *contexts):
            stack.enter_context(context)
        yield
