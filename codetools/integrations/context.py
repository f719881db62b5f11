"""Carries an SDK's live context from the call of `execute_tools` to that SDK's own tools, which a script calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from codetools.errors import ToolError

AGENTS_CONTEXT: ContextVar[Any] = ContextVar("OpenAI Agents ToolContext", default=None)
PYDANTIC_AI_CONTEXT: ContextVar[Any] = ContextVar("pydantic-ai RunContext", default=None)
LANGCHAIN_CONFIG: ContextVar[Any] = ContextVar("LangChain RunnableConfig", default=None)
LANGCHAIN_RUNTIME: ContextVar[Any] = ContextVar("LangGraph ToolRuntime", default=None)


@contextmanager
def providing(variable: ContextVar[Any], context: Any) -> Iterator[None]:
    """Let the tools that are called inside this block see `context`."""
    token = variable.set(context)
    try:
        yield
    finally:
        variable.reset(token)


def live(variable: ContextVar[Any], export: str) -> Any:
    """The context, for a tool that must not run without it."""
    if (context := variable.get()) is None:
        raise ToolError(f"This tool needs the live {variable.name}; run it in an agent, through {export}().")
    return context
