"""`Tool`s for pydantic-ai. Whatever awaits a person becomes one of its deferred approvals."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import anyio
import pydantic_ai as sdk
from pydantic_core import SchemaValidator, core_schema

from codetools.api.replies import Reply, answer
from codetools.api.scope import Scope
from codetools.api.wrapper import CodeTools, scope_of
from codetools.integrations.context import PYDANTIC_AI_CONTEXT, providing
from codetools.integrations.outbound.calls import (
    approve_first_pause,
    ask_again,
    denied,
    deny_and_stop,
    kept_call,
    lost,
    may_write,
    resume,
    timed_out,
    within,
)
from codetools.integrations.outbound.forms import Form, for_any_provider, forms
from codetools.integrations.verdicts import FIELDS, read_verdict, whole_edit
from codetools.results.call import Answer, Deny
from codetools.results.json_form import jsonable
from codetools.runs.record import Record
from codetools.runs.stores import StoreError
from codetools_sandbox.language.source import extract_code

T = TypeVar("T")

_STOPPED = "The script had begun before it was denied. This is its outcome:"

# The SDK's own validator for a JSON Schema passes a list or null too, which then ends the agent's run.
_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())


def export(tools: CodeTools) -> Iterator[sdk.Tool[Any]]:
    for form in map(for_any_provider, forms(tools)):
        yield _tool(scope_of(tools), form)


def _tool(scope: Scope, form: Form) -> sdk.Tool[Any]:
    async def respond(context: sdk.RunContext[Any], arguments: dict[str, Any]) -> Reply:
        kept = scope.catalog().tools.get(form.tool)
        if form.tool == "execute_tools":
            return await _script(scope, context, arguments)
        if kept is not None and (kept.needs_approval or scope.shared.catalog().has_untrusted) and scope.may_pause():
            return await _kept(scope, context, form.tool, arguments)
        return await answer(scope, form.tool, arguments)

    async def call(context: sdk.RunContext[Any], /, **arguments: Any) -> Any:
        deadline = anyio.current_effective_deadline()
        with within(scope, context.run_id, providing(PYDANTIC_AI_CONTEXT, context)):
            try:
                reply = await respond(context, arguments)
            except anyio.get_cancelled_exc_class():
                if anyio.current_time() < deadline or not may_write(scope, form.tool):
                    raise
                # After its `tool_timeout`, the SDK would say only that, and ask the model to try again.
                with anyio.CancelScope(shield=True):
                    reply = Reply(await timed_out(scope, form.tool, arguments, _key(context)), failed=True)
        if reply.failed:
            raise sdk.ToolFailed(reply.text)  # unlike ModelRetry, it does not use up the agent's retries
        images = [sdk.BinaryContent(each.data, media_type=each.mime_type) for each in reply.images]
        return [reply.text, *images] if images else reply.text

    tool = sdk.Tool.from_schema(call, form.name, form.description, form.schema, takes_ctx=True)
    if form.tool == "execute_tools":
        tool.prepare = partial(_record_denials, scope)
    tool.strict = False
    tool.function_schema.validator = _ANY_OBJECT
    return tool


def _key(context: sdk.RunContext[Any], call_id: str | None = None) -> str:
    """Name the SDK's call. Some providers number their calls afresh in each response, so its id alone would not do."""
    asked_at = next((each.timestamp for each in reversed(context.messages) if each.kind == "response"), None)
    turn = asked_at.timestamp() if asked_at else context.run_id
    return f"pydantic-ai {context.conversation_id} {turn} {call_id or context.tool_call_id}"


async def _kept(scope: Scope, context: sdk.RunContext[Any], name: str, arguments: dict[str, Any]) -> Reply:
    """Call a kept tool. The metadata of its approval shows the arguments as they will run, defaults included."""
    seen = None
    note = ""
    sent = jsonable(arguments)
    match context.tool_call_metadata:
        case {"pending": [{"approved": mark} as call]} if mark is not True:
            return denied(call.get("reason"))
        case {"asked": dict(asked), "pending": [{"arguments": dict(shown)} as call]} if shown != asked:
            changed = _changed(asked, shown)
            if changed.keys() & call.get("untrusted", ()):  # it would be plain text, and its echo would reach the model
                return Reply(
                    "Error: The call was not made: a kept tool's sealed text cannot be edited here.", failed=True
                )
            arguments = {key: value for key, value in arguments.items() if key in shown} | changed
            note = f"\n\nA person changed these arguments: {', '.join([*changed, *asked.keys() - shown.keys()])}."
        case {"sent": before, "pending": [{"arguments": shown}]} if before == sent:  # or else it has `override_args`
            seen = shown
    call_id, approved = str(context.tool_call_id), context.tool_call_approved
    reply = await kept_call(scope, name, arguments, _key(context), call_id, approved=approved, seen=seen)
    if reply.pending:
        asked = copy.deepcopy(reply.pending[0]["arguments"])
        raise sdk.ApprovalRequired({"pending": reply.pending, "sent": sent, "asked": asked})
    return reply._replace(text=reply.text + note)


async def _script(scope: Scope, context: sdk.RunContext[Any], arguments: dict[str, Any]) -> Reply:
    """Run a script. An approved one is entered again from the top, and that approves only the calls that were shown."""
    shown = context.tool_call_metadata
    if not context.tool_call_approved or not scope.may_pause():
        reply = await answer(scope, "execute_tools", arguments, key=_key(context))
    elif isinstance(shown, dict) and "run_id" in shown:
        reply = await _decide(scope, shown, arguments.get("code"))
    else:
        return await approve_first_pause(scope, _key(context), arguments)
    if reply.pending:
        raise sdk.ApprovalRequired({"run_id": reply.run_id, "pending": reply.pending, **reply.outlook})
    return reply


async def _decide(scope: Scope, shown: dict[str, Any], code: object) -> Reply:
    """Act on an approved request's metadata. With no marks it approves every call, and otherwise only those marked."""
    try:
        record = await scope.read(shown["run_id"])
    except (LookupError, StoreError) as error:
        return lost(str(error))
    if not isinstance(code, str) or extract_code(code) != record.opened.code:
        return lost("Its approver edited it, and a script that has begun can only be approved or denied.")
    calls = shown.get("pending", ())
    if not any("approved" in call for call in calls):
        calls = [call | {"approved": True} for call in calls]
    try:
        decisions = {call["id"]: _answer(call, record, scope) for call in calls if call.get("approved") is not None}
    except ValueError as error:
        return await ask_again(scope, record.run_id, error)
    return await resume(scope, record.run_id, decisions)


def _answer(marked: dict[str, Any], record: Record, scope: Scope) -> Answer:
    """Return the decision on one call of the metadata, with any change to its arguments. Raises `ValueError`."""
    fields = {name: marked.get(name) for name in FIELDS}
    shown: Any = fields["arguments"]
    call = record.find(marked["id"])
    asked = jsonable(call.as_asked().arguments) if call else shown
    if shown == asked or not marked["approved"]:
        del fields["arguments"]
    elif call and isinstance(shown, dict):
        fields["arguments"] = whole_edit(call, scope.catalog(), _changed(asked, shown), shown)
    return read_verdict(fields)


def _changed(asked: dict[str, Any], shown: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in shown.items() if name not in asked or value != asked[name]}


async def _record_denials(scope: Scope, context: sdk.RunContext[Any], definition: T) -> T:
    """End each script whose request has just been denied, and add what it had done to the denial that the model reads.

    The SDK enters no tool for a denial, but it prepares every tool before it next asks the model.
    """
    denials: dict[str, sdk.ToolReturnPart] = {}
    for message in reversed(context.messages):
        if message.kind == "response":
            for call in message.tool_calls:  # a toolset may have renamed the tool, so its name says nothing
                if call.tool_call_id in denials:
                    await _record_denial(scope, context, call, denials[call.tool_call_id])
            break
        returns = [part for part in message.parts if isinstance(part, sdk.ToolReturnPart)]
        denials |= {part.tool_call_id: part for part in returns if part.outcome == "denied"}
    return definition


async def _record_denial(
    scope: Scope, context: sdk.RunContext[Any], call: sdk.ToolCallPart, part: sdk.ToolReturnPart
) -> None:
    reason = str(part.content)
    if _STOPPED in reason:
        return
    key = _key(context, call.tool_call_id)
    with suppress(LookupError):  # it is no script, or it was denied before it began
        outcome = await deny_and_stop(scope, key, call.args_as_dict(), Deny(reason, by=part.answered_by))
        part.content = f"{reason}\n\n{_STOPPED}\n{outcome}"
