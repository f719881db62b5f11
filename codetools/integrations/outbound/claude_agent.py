"""Tools for an in-process MCP server of the Claude Agent SDK."""

from collections.abc import Iterator
from typing import Any

import claude_agent_sdk as sdk

from codetools.api.wrapper import CodeTools, scope_of
from codetools.integrations.outbound.calls import Answers
from codetools.integrations.outbound.forms import Form, for_any_provider, forms


def export(tools: CodeTools) -> Iterator[Any]:
    answers = Answers(scope_of(tools))
    # The SDK's host cuts a long description short, so the rest moves to a parameter, as for OpenAI.
    for form in map(for_any_provider, forms(tools, "Anthropic")):
        yield _tool(answers, form)


def _tool(answers: Answers, form: Form) -> Any:
    async def call(arguments: dict[str, Any]) -> dict[str, Any]:
        reply = await answers.to(form.tool, arguments)
        images = [{"type": "image", "data": each.base64, "mimeType": each.mime_type} for each in reply.images]
        return {"content": [{"type": "text", "text": reply.text}, *images], "is_error": reply.failed}

    return sdk.tool(form.name, form.description, form.schema)(call)
