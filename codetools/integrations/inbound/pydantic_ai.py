"""pydantic-ai's `Tool` and `FunctionToolset`."""

import asyncio
import dataclasses
import inspect
import threading
import uuid
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, nullcontext
from typing import Any

import pydantic_ai as sdk

from codetools.errors import DefinitionError, ToolError
from codetools.integrations.context import PYDANTIC_AI_CONTEXT, live
from codetools.integrations.inbound.content import from_data_url, media
from codetools.integrations.loop import on_asyncio
from codetools.integrations.mcp.payload import EXTRA
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit


def adapt(given: Any) -> Tool | Toolkit:
    if isinstance(given, sdk.Tool):
        return _adapt_tool(given, _Queue(), None)
    if not all(getattr(type(given), name, None) is getattr(sdk.FunctionToolset, name) for name in _TOOLSET_HOOKS):
        raise DefinitionError(
            f"A {type(given).__name__} decides during a run which tools it has and how they are called; "
            "pass its Tool objects or a plain FunctionToolset, or give it to the agent directly."
        )
    queue = _Queue()
    tools = [_adapt_tool(tool, queue, given.timeout) for tool in given.tools.values()]
    guidelines = "\n".join(each for each in given._instructions if isinstance(each, str))
    return Toolkit(given.id or "toolset", tools, guidelines)


_TOOLSET_HOOKS = ("get_tools", "call_tool", "for_run", "for_run_step", "__aenter__")


class _Queue:
    """Lets sequential tools run one at a time and in order, whichever event loops call them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: Future[None] = Future()
        self._last.set_result(None)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        mine: Future[None] = Future()
        mine.set_running_or_notify_cancel()  # so that a waiter who gives up cannot cancel it
        with self._lock:
            previous, self._last = self._last, mine
        try:
            await asyncio.wrap_future(previous)
            yield
        finally:
            previous.add_done_callback(lambda _: mine.set_result(None))


def _adapt_tool(tool: sdk.Tool[Any], queue: _Queue, default_seconds: float | None) -> Tool:
    if tool.ui_visibility not in (None, "public"):
        raise DefinitionError(
            f"Tool {tool.name!r} has ui_visibility={tool.ui_visibility!r}, and a script's output could show its "
            "results; give it to the agent directly."
        )

    async def run(arguments: dict[str, Any]) -> Any:
        try:
            async with queue.turn() if tool.sequential else nullcontext():
                return await _call(tool, arguments, default_seconds)
        except (sdk.ModelRetry, sdk.ToolFailed) as error:
            raise ToolError(error.message) from error
        except sdk.ApprovalRequired:
            remedy = "give it requires_approval=True, so that approval is asked for first"
            raise ToolError(f"{tool.name} asked for approval while it ran; {remedy}.", kind="denied") from None
        except sdk.CallDeferred:
            raise ToolError(f"{tool.name} deferred its result, which a script cannot wait for.") from None

    async def execute(**arguments: Any) -> Any:
        return await on_asyncio(run(arguments))

    return Tool(
        execute,
        name=tool.name,
        description=tool.description or "",
        input_schema=tool.function_schema.json_schema,
        needs_approval=tool.requires_approval,
    ).returning(tool.function_schema.return_schema)


async def _call(tool: sdk.Tool[Any], arguments: dict[str, Any], default_seconds: float | None) -> Any:
    context = PYDANTIC_AI_CONTEXT.get()
    if tool.takes_ctx or tool.prepare or tool.args_validator:
        # An approval of the script as a whole is not an approval of this call.
        context = dataclasses.replace(
            live(PYDANTIC_AI_CONTEXT, "for_pydantic_ai"),
            tool_name=tool.name,
            tool_call_id=f"call_{uuid.uuid4().hex}",
            tool_call_approved=tool.requires_approval,
            tool_call_metadata=None,
        )
    definition = await tool.prepare_tool_def(context)
    if definition is None:
        raise ToolError(f"{tool.name} is not enabled in this run.", kind="denied")
    if definition.kind == "unapproved" and not tool.requires_approval:
        raise sdk.ApprovalRequired
    if definition.kind == "external":
        raise sdk.CallDeferred
    if tool.prepare:  # it may have narrowed the schema
        Tool(lambda **_: None, input_schema=definition.parameters_json_schema).contract.prepare(arguments)

    function = tool.function_schema
    validated = function.validator.validate_python(arguments, context=context and context.validation_context)
    validator = function.adapt_args_validator(tool.args_validator)
    if validator and inspect.isawaitable(checking := validator(context, **validated)):
        await checking
    seconds = definition.timeout or default_seconds
    try:
        async with asyncio.timeout(seconds) as deadline:
            result = await function.call(validated, context)
    except TimeoutError:
        if deadline.expired():
            raise ToolError(f"{tool.name} timed out after {seconds} seconds.", kind="timeout") from None
        raise
    if not isinstance(result, sdk.ToolReturn):
        return _plain(result)
    value = _plain(result.return_value)
    if not result.content:
        return value
    extra = _plain([result.content] if isinstance(result.content, str) else list(result.content))
    return value | {EXTRA: extra} if isinstance(value, dict) and EXTRA not in value else [value, *extra]


def _plain(value: Any) -> Any:
    """Give the SDK's images and files, at any depth of plain containers, as scripts know them."""
    try:
        return _converted(value)
    except RecursionError:  # the call has been made, so a cyclic result must not make it count as failed
        return value


def _converted(value: Any) -> Any:
    if isinstance(value, sdk.BinaryContent):
        return media(value.media_type, value.data)
    if isinstance(value, sdk.ImageUrl | sdk.DocumentUrl):
        return from_data_url(value.url) or value
    if type(value) is dict:
        return {key: _converted(each) for key, each in value.items()}
    return type(value)(map(_converted, value)) if type(value) in (list, tuple) else value
