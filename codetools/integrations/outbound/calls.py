"""Takes the approvals that an SDK collects back to the calls that they were asked for."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

from codetools.api.replies import Reply, answer, shown
from codetools.api.scope import Scope
from codetools.errors import ToolError
from codetools.execution import approval
from codetools.execution.decisions import InvalidEdit
from codetools.execution.direct import Deferred
from codetools.results.call import Answer
from codetools.runs.stores import StoreError
from codetools.tools.arguments import freeze
from codetools_sandbox.language.source import extract_code

DENIED = Reply("Error: The call was denied, and was not made.", failed=True)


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
    try:
        return Reply.of(await scope.resume(run_id, decisions, outlasts_cancel=outlasts_cancel))
    except (LookupError, StoreError, InvalidEdit) as error:
        return lost(str(error))


async def approve_first_pause(scope: Scope, key: str, arguments: dict[str, Any]) -> Reply:
    """Act on a yes that names no calls. One for a second pause could not be told from the first yes sent twice."""
    try:
        record = await scope.read(scope.run_id(key, arguments.get("code"), arguments.get("retry_of")))
    except (LookupError, StoreError) as error:
        return lost(str(error))
    return await resume(
        scope, record.run_id, {call.id: True for call in record.calls[: record.first_pause] if call.asked}
    )


async def is_edited(scope: Scope, run_id: str, code: object) -> bool:
    """Say whether an approver has put another script in the place of the run's."""
    try:
        record = await scope.read(run_id)
    except (LookupError, StoreError):  # resuming it will say so
        return False
    return not isinstance(code, str) or extract_code(code) != record.opened.code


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
