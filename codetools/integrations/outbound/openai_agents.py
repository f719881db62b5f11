"""`FunctionTool`s for the OpenAI Agents SDK.

Its interruptions come before a tool starts, so they serve kept tools. A script that pauses gives the paused text.
"""

import json
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from agents import FunctionTool, RunContextWrapper
from agents.tool_context import ToolContext

from codetools.integrations.context import AGENTS_CONTEXT, providing
from codetools.integrations.outbound.calls import MayPause, answer, must_ask, within
from codetools.integrations.outbound.forms import Form, for_openai, forms

if TYPE_CHECKING:
    from codetools.api.wrapper import CodeTools

_runs: dict[int, object] = {}


def export(tools: "CodeTools", may_pause: MayPause) -> Iterator[FunctionTool]:
    for form in map(for_openai, forms(tools)):
        yield _tool(tools, form, may_pause)


def _tool(tools: "CodeTools", form: Form, may_pause: MayPause) -> FunctionTool:
    asks = bool(tools[form.tool].needs_approval) and may_pause()

    async def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], _call_id: str) -> bool:
        with providing(AGENTS_CONTEXT, context):
            return await must_ask(tools, form.tool, arguments)

    async def invoke(context: ToolContext[Any], text: str) -> str:
        approved = asks and context.is_tool_approved(form.name, context.tool_call_id) is True
        with within(tools, _run_of(context), providing(AGENTS_CONTEXT, context)):
            try:
                arguments = json.loads(text or "{}")
            except (ValueError, RecursionError):
                return await tools.call(form.name, text)  # which forgives what it can, and explains the rest
            return (await answer(tools, form.tool, arguments, approved=approved)).text

    return FunctionTool(
        form.name,
        form.description,
        form.schema,
        invoke,
        strict_json_schema=form.strict,
        needs_approval=needs_approval if asks else False,
    )


def _run_of(context: ToolContext[Any]) -> object:
    """A run has no id, but all its contexts share one `usage`, which cannot be hashed and whose `id` may be reused."""
    if (key := id(context.usage)) not in _runs:
        _runs[key] = object()
        weakref.finalize(context.usage, _runs.pop, key, None)
    return _runs[key]
