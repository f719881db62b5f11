"""`FunctionTool`s for the OpenAI Agents SDK.

Its interruptions come before a tool starts, so they serve kept tools. A script that pauses gives the paused text.
"""

import json
import os
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agents import FunctionTool, OpenAIChatCompletionsModel, RunContextWrapper, ToolOutputImage, ToolOutputText
from agents.tool_context import ToolContext

from codetools.api.replies import answer
from codetools.api.scope import Scope
from codetools.api.wrapper import CodeTools, scope_of
from codetools.execution.exposure import why_exposed
from codetools.execution.sealing import has_handle
from codetools.integrations.context import AGENTS_CONTEXT, providing
from codetools.integrations.outbound.calls import DENIED, must_ask, timed_out, within
from codetools.integrations.outbound.forms import Form, for_openai, forms
from codetools.runs.journal import with_store

_runs: dict[int, object] = {}


def export(tools: CodeTools) -> Iterator[FunctionTool]:
    for form in map(for_openai, forms(tools)):
        yield _tool(scope_of(tools), form)


def _tool(scope: Scope, form: Form) -> FunctionTool:
    tool = scope.catalog().tools.get(form.tool)
    is_script = form.tool == "execute_tools"
    keys: weakref.WeakKeyDictionary[Any, str | None] = weakref.WeakKeyDictionary()  # to find a run after a timeout
    asks = tool is not None and bool(tool.needs_approval) and scope.may_pause()

    async def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        if context.is_tool_approved(form.name, call_id) is not None:  # nothing is judged again after an answer
            return True
        if has_handle(arguments):  # an interruption would show the handle, and a paused run shows the text
            return False
        with providing(AGENTS_CONTEXT, context):
            return await must_ask(scope, form.tool, arguments)

    async def after_timeout(context: Any, _error: Exception) -> str:
        arguments = json.loads(context.tool_arguments, strict=False) if is_script else {}
        return await timed_out(scope, form.tool, arguments, keys.get(context) or "")

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        approved = context.is_tool_approved(form.name, context.tool_call_id) if asks else None
        if approved is False:
            return DENIED.text
        if approved and context.is_tool_approved(form.name, ""):  # `always_approve`, so nobody has seen this call
            approved = not await _involves_untrusted_text(scope, text)
        key = keys[context] = os.urandom(16).hex() if is_script else None
        with within(scope, _run_of(context), providing(AGENTS_CONTEXT, context)):
            reply = await answer(scope, form.tool, text, approval="granted" if approved else "here", key=key)
        if not _takes_images(getattr(context.run_config, "model", None) or getattr(context.agent, "model", None)):
            return reply.text_alone
        images = [ToolOutputImage(image_url=each.data_url) for each in reply.images]
        return [ToolOutputText(text=reply.text), *images] if images else reply.text

    return FunctionTool(
        form.name,
        form.description,
        form.schema,
        invoke,
        strict_json_schema=form.strict,
        needs_approval=needs_approval if asks else False,
        timeout_error_function=after_timeout,
    )


async def _involves_untrusted_text(scope: Scope, arguments: str) -> bool:
    """Say whether a call's JSON arguments hold sealed text, or its session is exposed."""
    with suppress(ValueError, RecursionError):  # the gate reports these
        if has_handle(json.loads(arguments, strict=False)):
            return True
    store = scope.shared.settings.store
    return await with_store(store, why_exposed, store, scope.context()) is not None


def _takes_images(model: Any) -> bool:
    """Say whether a tool's images reach a model. A Chat Completions tool message holds only text."""
    if type(model).__name__ in ("LitellmModel", "AnyLLMModel") or str(model).startswith(("litellm/", "any-llm/")):
        return any(family in str(getattr(model, "model", model)) for family in ("claude", "gemini"))
    return not isinstance(model, OpenAIChatCompletionsModel)


def _run_of(context: ToolContext[Any]) -> object:
    """A run has no id, but all its contexts share one `usage`, which cannot be hashed and whose `id` may be reused."""
    if (key := id(context.usage)) not in _runs:
        _runs[key] = object()
        weakref.finalize(context.usage, _runs.pop, key, None)
    return _runs[key]
