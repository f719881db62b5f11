"""The OpenAI Agents SDK's `FunctionTool`. Its runner, not the tool, applies the safeguards, so we apply them here."""

import copy
import inspect
import json
import uuid
from typing import Any

from agents import FunctionTool, RunContextWrapper, ToolInputGuardrailData, ToolOutputGuardrailData
from agents import tool as sdk
from agents.exceptions import ToolTimeoutError
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from codetools.errors import DefinitionError, ResultWithheld, ToolError, ToolErrorKind
from codetools.integrations.context import AGENTS_CONTEXT, live
from codetools.integrations.inbound.content import from_data_url
from codetools.integrations.loop import on_asyncio
from codetools.schemas.meaning import as_json
from codetools.tools.tool import Tool


def adapt(tool: Any) -> Tool:
    if reason := _objection(tool):
        label = getattr(tool, "name", type(tool).__name__)
        raise DefinitionError(f"Tool {label!r} {reason}; give it to the agent directly, beside these tools.")

    async def execute(**arguments: Any) -> Any:
        return await on_asyncio(_run(tool, _context(tool, arguments)))

    async def needs_approval(arguments: dict[str, Any]) -> bool:
        context = _context(tool, arguments)
        asking = evaluate_function_tool_approval(tool, context, context.tool_arguments, context.tool_call_id)
        return (await on_asyncio(asking)).outcome != "invoke"

    schema = tool.params_json_schema
    return Tool(
        execute,
        name=tool.name,
        description=tool.description,
        input_schema=_relaxed(schema) if tool.strict_json_schema else schema,
        needs_approval=needs_approval if callable(tool.needs_approval) else tool.needs_approval,
    ).returning(tool.output_json_schema)


def _objection(tool: Any) -> str | None:
    if not isinstance(tool, FunctionTool):
        return "is not a function tool, so only the provider or the SDK's runner can run it"
    if tool.allowed_callers and "programmatic" not in tool.allowed_callers:
        return "has allowed_callers that rule out calls from code"
    if tool._is_agent_tool:
        return "is an agent, whose own requests for approval only the SDK's runner can pass on"
    return None


def _relaxed(node: Any) -> Any:
    """Strict mode lists every parameter as required. Let a script leave out those that are optional in Python."""
    if isinstance(node, list):
        return [_relaxed(each) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: _relaxed(value) for key, value in node.items()}
    if node.get("type") == "object" and "required" in node:
        members = {name: each for name, each in node.get("properties", {}).items() if isinstance(each, dict)}
        for member in members.values():
            if {"type": "null"} in member.get("anyOf", ()):
                member.setdefault("default", None)
        node["required"] = [name for name in node["required"] if "default" not in members.get(name, ())]
    return node


def _context(tool: FunctionTool, arguments: dict[str, Any]) -> ToolContext[Any]:
    return ToolContext.from_agent_context(
        AGENTS_CONTEXT.get() or RunContextWrapper(None),
        f"call_{uuid.uuid4().hex}",
        tool_name=tool.name,
        tool_arguments=json.dumps(as_json(arguments)),
    )


async def _run(tool: FunctionTool, context: ToolContext[Any]) -> Any:
    agent: Any = context.agent
    enabled: Any = tool.is_enabled
    if callable(enabled):
        enabled = enabled(live(AGENTS_CONTEXT, "for_openai_agents"), agent)
    if not (await enabled if inspect.isawaitable(enabled) else enabled):
        raise ToolError(f"{tool.name} is not enabled in this run.", kind="denied")
    await _guard(tool.tool_input_guardrails, ToolInputGuardrailData(context, agent), "denied")
    try:
        output = await _invoke(tool, context)
    except ToolError as error:
        # The runner shows a failure's text to the output guardrails too.
        await _guard(tool.tool_output_guardrails, ToolOutputGuardrailData(context, agent, str(error)), error.kind)
        raise
    try:
        await _guard(tool.tool_output_guardrails, ToolOutputGuardrailData(context, agent, output), "tool")
    except ToolError as error:
        raise ResultWithheld(str(error)) from None
    except Exception as error:
        raise ResultWithheld(f"The tool ran, but a guardrail on its result raised {type(error).__name__}.") from error
    return _plain(output)


def _plain(output: Any) -> Any:
    """Give the SDK's texts, images and files, alone or in a list, as scripts know them."""
    match output:
        case list():
            return [_plain(each) for each in output]
        case tuple() if type(output) is tuple:
            return tuple(map(_plain, output))
        case sdk.ToolOutputText():
            return output.text
        case sdk.ToolOutputImage(image_url=str(url)) | {"type": "image", "image_url": str(url)}:
            return from_data_url(url) or output
        case sdk.ToolOutputFileContent(file_data=str(data)):
            return _file(data, output.filename) or output
        case {"type": "file", "file_data": str(data)}:
            return _file(data, output.get("filename")) or output
    return output


def _file(data: str, name: str | None) -> dict[str, Any] | None:
    return from_data_url(data if data.startswith("data:") else f"data:application/octet-stream;base64,{data}", name)


async def _guard(guardrails: list[Any] | None, data: ToolInputGuardrailData, kind: ToolErrorKind) -> None:
    for guardrail in guardrails or ():
        behavior = (await guardrail.run(data)).behavior
        if behavior["type"] != "allow":
            what = "The tool ran, but its result" if isinstance(data, ToolOutputGuardrailData) else "The call"
            reason = behavior.get("message", guardrail.get_name())
            raise ToolError(f"{what} was stopped by a guardrail: {reason}", kind=kind)


async def _invoke(tool: FunctionTool, context: ToolContext[Any]) -> Any:
    """Raise a failure, which the SDK would return as text, and keep the owner's wording, which may hide details."""
    raising = sdk.set_function_tool_failure_error_function(copy.copy(tool), None)
    raising.timeout_behavior = "raise_exception"
    try:
        return await sdk.invoke_function_tool(function_tool=raising, context=context, arguments=context.tool_arguments)
    except ToolError:
        raise
    except ToolTimeoutError as error:
        words = tool.timeout_error_function(context, error) if tool.timeout_error_function else error
        raise ToolError(str(await words if inspect.isawaitable(words) else words), kind="timeout") from error
    except Exception as error:
        text = await sdk.maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )
        raise ToolError(f"{type(error).__name__}: {error}" if text is None else text) from error
