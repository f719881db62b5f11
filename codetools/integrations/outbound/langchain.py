"""`StructuredTool`s for LangChain. In a graph that has a checkpointer, whatever awaits a person is an interrupt."""

from collections.abc import Hashable, Iterator
from typing import Any

from langchain_core.runnables import ensure_config
from langchain_core.tools import StructuredTool, ToolException

from codetools.api.replies import answer
from codetools.api.scope import Scope
from codetools.api.sync import run_sync
from codetools.api.wrapper import CodeTools, scope_of
from codetools.integrations.context import LANGCHAIN_CONFIG, LANGCHAIN_RUNTIME, providing
from codetools.integrations.outbound.calls import Answers, may_write, within
from codetools.integrations.outbound.forms import Form, for_any_provider, forms

try:
    from langgraph.prebuilt import ToolRuntime
except ImportError:

    class ToolRuntime:  # type: ignore[no-redef]
        """Without LangGraph, nothing injects one."""


_RUNTIME = "codetools_runtime"


def export(tools: CodeTools) -> Iterator[StructuredTool]:
    for form in map(for_any_provider, forms(tools)):
        yield _tool(scope_of(tools), form)


class _Tool(StructuredTool):
    def _to_args_and_kwargs(self, tool_input: str | dict[str, Any], tool_call_id: str | None) -> Any:
        """The arguments travel as one dict, or LangChain would take one named `config` for its own."""
        if isinstance(tool_input, str):
            return (dict(zip(self.args, [tool_input], strict=False)), tool_call_id), {}
        arguments = dict(tool_input)
        runtime = arguments.pop(_RUNTIME, None)
        return (arguments, tool_call_id), {_RUNTIME: runtime if isinstance(runtime, ToolRuntime) else None}


def _tool(scope: Scope, form: Form) -> StructuredTool:
    answers = Answers(scope)

    async def respond(arguments: dict[str, Any], call_id: str | None, runtime: Any, *, blocking: bool) -> Any:
        config = ensure_config()
        messages = _messages(runtime)
        contexts = providing(LANGCHAIN_CONFIG, config), providing(LANGCHAIN_RUNTIME, runtime)
        with within(scope, _run_of(config, messages), *contexts):
            key = _key(config, call_id)
            writes = may_write(scope, form.tool)
            alone = bool(messages) and len(getattr(messages[-1], "tool_calls", ())) == 1
            shares_node = not alone and config["metadata"].get("langgraph_path", [""])[0] != "__pregel_push"
            has_checkpoints = runtime and config["configurable"].get("__pregel_checkpointer")
            if key and has_checkpoints and (scope.may_pause() or (writes and shares_node)):
                from codetools.integrations.outbound.langgraph import Interruptible

                call = Interruptible(scope, runtime.tool_call_id, key, blocking, alone)
                reply = await call.answer(form.tool, arguments)
            elif key and writes:
                reply = await answer(scope, form.tool, arguments, key=key)
            else:
                reply = await answers.to(form.tool, arguments)
        if reply.failed:
            raise ToolException(reply.text)
        if _is_chat_completions(messages):
            return reply.text_alone
        images = [{"type": "image", "base64": each.base64, "mime_type": each.mime_type} for each in reply.images]
        return [{"type": "text", "text": reply.text}, *images] if images else reply.text

    # A ToolNode finds where to inject its runtime from these annotations.
    def call(arguments: Any, call_id: Any, codetools_runtime: ToolRuntime = None) -> Any:  # type: ignore[assignment]
        return run_sync(respond, arguments, call_id, codetools_runtime, blocking=True)

    async def call_async(arguments: Any, call_id: Any, codetools_runtime: ToolRuntime = None) -> Any:  # type: ignore[assignment]
        return await respond(arguments, call_id, codetools_runtime, blocking=False)

    return _Tool(
        name=form.name,
        description=form.description,
        args_schema=form.schema,
        func=call,
        coroutine=call_async,
        handle_tool_error=True,
    )


def _key(config: Any, call_id: str | None) -> str | None:
    """Name a call in a graph, whose node is entered again after an interrupt or under a retry policy."""
    place = config["configurable"]
    if call_id and place.get("checkpoint_ns"):
        return f"langgraph {place.get('thread_id')} {place['checkpoint_ns']} {call_id}"
    return None


def _is_chat_completions(messages: list[Any]) -> bool:
    """Say whether the model answered through that API, whose tool messages hold only text."""
    asking = next((each for each in reversed(messages) if getattr(each, "type", None) == "ai"), None)
    return asking is not None and asking.response_metadata.get("finish_reason") in ("tool_calls", "stop", "length")


def _messages(runtime: Any) -> list[Any]:
    state = getattr(runtime, "state", None)
    found = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    return found if isinstance(found, list) else []


def _run_of(config: Any, messages: list[Any]) -> Hashable | None:
    """An agent run is all that follows one message from the user, interrupts included."""
    asked = next((each.id for each in reversed(messages) if getattr(each, "type", None) == "human"), None)
    return (config["configurable"].get("thread_id"), asked) if asked else None
