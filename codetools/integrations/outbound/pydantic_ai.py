"""`Tool`s for pydantic-ai. Whatever awaits a person becomes one of its deferred approvals."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pydantic_ai as sdk
from pydantic_core import SchemaValidator, core_schema

from codetools.integrations.context import PYDANTIC_AI_CONTEXT, providing
from codetools.integrations.outbound.calls import (
    MayPause,
    Reply,
    answer,
    approve_first_pause,
    carry_on,
    is_edited,
    lost,
    must_ask,
    within,
)
from codetools.integrations.outbound.forms import Form, for_any_provider, forms

if TYPE_CHECKING:
    from codetools.api.wrapper import CodeTools

# The SDK's own validator for a JSON Schema passes a list or null too, which then ends the agent's run.
_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())


def export(tools: "CodeTools", may_pause: MayPause) -> Iterator[sdk.Tool[Any]]:
    for form in map(for_any_provider, forms(tools)):
        yield _tool(tools, form, may_pause)


def _tool(tools: "CodeTools", form: Form, may_pause: MayPause) -> sdk.Tool[Any]:
    async def call(context: sdk.RunContext[Any], /, **arguments: Any) -> str:
        with within(tools, context.run_id, providing(PYDANTIC_AI_CONTEXT, context)):
            if not may_pause():
                reply = await answer(tools, form.tool, arguments)
            elif form.tool == "execute_tools":
                reply = await _script(tools, context, arguments)
            else:
                if (asks := await must_ask(tools, form.tool, arguments)) and not context.tool_call_approved:
                    raise sdk.ApprovalRequired
                reply = await answer(tools, form.tool, arguments, approved=asks)
        if reply.failed:
            raise sdk.ToolFailed(reply.text)  # unlike ModelRetry, it does not use up the agent's retries
        return reply.text

    tool = sdk.Tool.from_schema(call, form.name, form.description, form.schema, takes_ctx=True)
    tool.strict = False
    tool.function_schema.validator = _ANY_OBJECT
    return tool


async def _script(tools: "CodeTools", context: sdk.RunContext[Any], arguments: dict[str, Any]) -> Reply:
    """An approved call is entered again from the top. It approves the calls that were shown, and no later ones."""
    # Some providers number their calls afresh in each response, so the call's id alone would not do.
    asked_at = next((each.timestamp for each in reversed(context.messages) if each.kind == "response"), None)
    turn = asked_at.timestamp() if asked_at else context.run_id
    key = f"pydantic-ai {context.conversation_id} {turn} {context.tool_call_id}"
    shown = context.tool_call_metadata
    if not context.tool_call_approved:
        reply = await answer(tools, "execute_tools", arguments, key=key)
    elif isinstance(shown, dict) and "run_id" in shown:
        if await is_edited(tools, shown["run_id"], arguments.get("code")):
            return lost("Its approver edited it, and a script that has begun can only be approved or denied.")
        decisions = {call["id"]: call.get("approved", True) for call in shown.get("pending", ())}
        reply = await carry_on(tools, shown["run_id"], decisions)
    else:
        return await approve_first_pause(tools, key, arguments)
    if reply.pending:
        raise sdk.ApprovalRequired({"run_id": reply.run_id, "pending": reply.pending})
    return reply
