"""`Tool`s for pydantic-ai. Whatever awaits a person becomes one of its deferred approvals."""

from collections.abc import Iterator
from typing import Any

import anyio
import pydantic_ai as sdk
from pydantic_core import SchemaValidator, core_schema

from codetools.api.replies import Reply, answer
from codetools.api.scope import Scope
from codetools.api.wrapper import CodeTools, scope_of
from codetools.integrations.context import PYDANTIC_AI_CONTEXT, providing
from codetools.integrations.outbound.calls import (
    approve_first_pause,
    is_edited,
    kept_call,
    lost,
    may_write,
    resume,
    timed_out,
    within,
)
from codetools.integrations.outbound.forms import Form, for_any_provider, forms
from codetools.results.json_form import jsonable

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
        if kept is not None and kept.needs_approval and scope.may_pause():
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
    tool.strict = False
    tool.function_schema.validator = _ANY_OBJECT
    return tool


def _key(context: sdk.RunContext[Any]) -> str:
    """Name the SDK's call. Some providers number their calls afresh in each response, so its id alone would not do."""
    asked_at = next((each.timestamp for each in reversed(context.messages) if each.kind == "response"), None)
    turn = asked_at.timestamp() if asked_at else context.run_id
    return f"pydantic-ai {context.conversation_id} {turn} {context.tool_call_id}"


async def _kept(scope: Scope, context: sdk.RunContext[Any], name: str, arguments: dict[str, Any]) -> Reply:
    """Call a kept tool. The metadata of its approval shows the arguments as they will run, defaults included."""
    seen, sent = None, jsonable(arguments)
    match context.tool_call_metadata:
        case {"sent": before, "pending": [{"arguments": shown}]} if before == sent:  # or else its approver edited it
            seen = shown
    call_id, approved = str(context.tool_call_id), context.tool_call_approved
    reply = await kept_call(scope, name, arguments, _key(context), call_id, approved=approved, seen=seen)
    if reply.pending:
        raise sdk.ApprovalRequired({"pending": reply.pending, "sent": sent})
    return reply


async def _script(scope: Scope, context: sdk.RunContext[Any], arguments: dict[str, Any]) -> Reply:
    """Run a script. An approved one is entered again from the top, and that approves only the calls that were shown."""
    shown = context.tool_call_metadata
    if not context.tool_call_approved or not scope.may_pause():
        reply = await answer(scope, "execute_tools", arguments, key=_key(context))
    elif isinstance(shown, dict) and "run_id" in shown:
        if await is_edited(scope, shown["run_id"], arguments.get("code")):
            return lost("Its approver edited it, and a script that has begun can only be approved or denied.")
        decisions = {call["id"]: call.get("approved", True) for call in shown.get("pending", ())}
        reply = await resume(scope, shown["run_id"], decisions)
    else:
        return await approve_first_pause(scope, _key(context), arguments)
    if reply.pending:
        raise sdk.ApprovalRequired({"run_id": reply.run_id, "pending": reply.pending})
    return reply
