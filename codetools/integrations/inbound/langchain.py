"""LangChain's `BaseTool`, with LangGraph's injected arguments."""

import dataclasses
import inspect
import typing
import uuid
from collections.abc import Callable
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.pydantic import model_json_schema
from pydantic import ValidationError

from codetools.errors import DefinitionError, ResultWithheld, ToolError
from codetools.integrations.context import LANGCHAIN_CONFIG, LANGCHAIN_RUNTIME, live
from codetools.integrations.inbound.content import from_blocks
from codetools.integrations.loop import on_asyncio
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit


def adapt(tool: Any) -> Tool | Toolkit:
    if not isinstance(tool, BaseTool):
        if not hasattr(tool, "get_tools"):
            raise DefinitionError(f"A {type(tool).__name__} is not a LangChain tool or toolkit; pass one of those.")
        return Toolkit(type(tool).__name__, tool.get_tools())
    schema = _schema(tool)
    injected = _injected(tool)
    from_runtime = {name: read for name, note in injected.items() if (read := _runtime_reader(tool, name, note))}
    wants_id = any(_is(note, "InjectedToolCallId") for note in injected.values())
    # With these set, LangChain would return a failure as if it were a result.
    handlers = {"handle_tool_error": False, "handle_validation_error": False}
    raising = tool.model_copy(update=handlers) if tool.handle_tool_error or tool.handle_validation_error else tool

    async def execute(**arguments: Any) -> Any:
        if supplied := arguments.keys() & injected.keys():
            raise ToolError(f"Invalid arguments: {min(supplied)}: unexpected", kind="arguments")
        call_id = f"call_{uuid.uuid4().hex}"
        if from_runtime:
            runtime = dataclasses.replace(live(LANGCHAIN_RUNTIME, "for_langchain"), tool_call_id=call_id)
            arguments |= {name: read(runtime) for name, read in from_runtime.items()}
        # Only a whole call can carry an id, but it turns the result into text, so plain arguments are preferred.
        whole = wants_id or arguments.get("type") == "tool_call"
        call = {"type": "tool_call", "name": tool.name, "id": call_id, "args": arguments} if whole else arguments
        try:
            return _value(tool, await on_asyncio(raising.ainvoke(call, LANGCHAIN_CONFIG.get())))
        except (ToolException, ValidationError) as error:
            handler: Any = tool.handle_tool_error if isinstance(error, ToolException) else tool.handle_validation_error
            text = handler(error) if callable(handler) else handler if isinstance(handler, str) else error
            raise ToolError(str(text)) from error
        except Exception as error:
            if _is(error, "GraphInterrupt"):
                remedy = "a script cannot be interrupted, so use needs_approval"
                raise ToolError(f"{tool.name} called interrupt(); {remedy}.", kind="denied") from None
            raise

    return Tool(execute, name=tool.name, description=tool.description, input_schema=schema)


def _schema(tool: BaseTool) -> dict[str, Any]:
    if isinstance(visible := tool.tool_call_schema, dict):
        schema = visible
    elif tool.args_schema is None and "tool_input" in tool.args:  # the single-input Tool
        schema = {"properties": tool.args, "required": ["tool_input"], "additionalProperties": False}
    else:
        schema = {"additionalProperties": False} | model_json_schema(visible)
    if "config" in schema.get("properties", ()) and isinstance(tool, StructuredTool):
        raise DefinitionError(f"Tool {tool.name!r} has an argument 'config', which LangChain drops; rename it.")
    return schema


def _injected(tool: BaseTool) -> dict[str, Any]:
    """Give the arguments that are not the model's to pass, each with the note that says who passes it."""
    hints = {} if isinstance(tool.args_schema, dict) else dict(get_all_basemodel_annotations(tool.get_input_schema()))
    if hidden := tool._injected_args_keys - hints.keys():
        written = typing.get_type_hints(_function(tool), include_extras=True)
        hints |= {name: written[name] for name in hidden}
    notes = {}
    for name, hint in hints.items():
        for note in (*getattr(hint, "__metadata__", ()), typing.get_origin(hint) or hint):
            if _is(note, "InjectedToolArg") or _is(note, "_DirectlyInjectedToolArg"):
                notes[name] = note
    return notes


def _runtime_reader(tool: BaseTool, name: str, note: Any) -> Callable[[Any], Any] | None:
    if _is(note, "ToolRuntime"):
        return lambda runtime: runtime
    if _is(note, "InjectedStore"):
        return lambda runtime: runtime.store
    if _is(note, "InjectedState"):
        return lambda runtime: _part(runtime.state, getattr(note, "field", None))
    parameter = inspect.signature(_function(tool)).parameters.get(name)
    if not _is(note, "InjectedToolCallId") and (parameter is None or parameter.default is parameter.empty):
        raise DefinitionError(
            f"Tool {tool.name!r} needs the injected argument {name!r}, which a script must not supply; "
            "give it a default, or read it from the ToolRuntime or the config."
        )
    return None


def _function(tool: BaseTool) -> Any:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def _part(state: Any, field: str | None) -> Any:
    return state if field is None else state[field] if isinstance(state, dict) else getattr(state, field)


def _is(thing: Any, class_name: str) -> bool:
    """By name, since LangGraph need not be installed."""
    return any(each.__name__ == class_name for each in (thing if isinstance(thing, type) else type(thing)).__mro__)


def _value(tool: BaseTool, result: Any) -> Any:
    if isinstance(result, ToolMessage):
        if result.status == "error":
            raise ToolError(result.text)
        return from_blocks(result.content)
    if isinstance(result, ToolOutputMixin):
        raise ResultWithheld(
            f"{tool.name} ran, but returned a {type(result).__name__}, which only its graph can apply."
        )
    return from_blocks(result)
