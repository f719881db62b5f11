"""The export methods of `CodeTools`. Each imports its module of `outbound`, and its SDK, when it is called."""

import importlib
from collections.abc import Callable
from typing import Any

from codetools.api.scope import Scope
from codetools.extras import adapting


class Exports:
    """Gives the tools in the form that each SDK wants. The same tools always give the same bytes.

    An export also starts the sandbox in the background, so that the first script does not wait for it.
    """

    _scope: Scope

    def as_functions(self, *, asynchronous: bool = False) -> list[Callable[..., Any]]:
        """Give plain typed functions with docstrings, for any framework that reads those. Each returns text."""
        return self._export("functions", asynchronous)

    def for_openai(self) -> list[Any]:
        """Give `tools=` for Chat Completions. Answer each tool call with `call`."""
        return [{"type": "function", "function": each} for each in self._export("openai")]

    def for_openai_responses(self) -> list[Any]:
        """Give `tools=` for the Responses API. Answer each function call with `call`."""
        return [{"type": "function", **each} for each in self._export("openai")]

    def for_anthropic(self, *, asynchronous: bool = False) -> list[Any]:
        """Give `tools=` for `messages.create` and for the tool runner. An async runner needs `asynchronous`."""
        with adapting("anthropic", "anthropic"):
            return self._export("anthropic", asynchronous)

    def for_gemini(self, *, asynchronous: bool = False) -> list[Any]:
        """Give `tools=` for a `GenerateContentConfig`, as functions. `asynchronous` is for `client.aio`."""
        with adapting("google.genai", "gemini"):
            return self._export("gemini", asynchronous)

    def for_openai_agents(self) -> list[Any]:
        """Give `tools=` for an OpenAI Agents `Agent`."""
        with adapting("agents", "openai-agents"):
            return self._export("openai_agents")

    def for_pydantic_ai(self) -> list[Any]:
        """Give `tools=` for a pydantic-ai `Agent`."""
        with adapting("pydantic_ai", "pydantic-ai"):
            return self._export("pydantic_ai")

    def for_langchain(self) -> list[Any]:
        """Give `tools=` for `create_agent`, `bind_tools` or a `ToolNode`."""
        with adapting("langchain_core", "langchain"):
            return self._export("langchain")

    def for_bedrock(self) -> dict[str, Any]:
        """Give `toolConfig=` for Amazon Bedrock's Converse API. Answer each `toolUse` block with `respond`."""
        return {"tools": self._export("bedrock")}

    def for_claude_agent(self) -> Any:
        """Give an entry for the Claude Agent SDK's `mcp_servers`, which serves the tools in this process."""
        with adapting("claude_agent_sdk", "claude-agent"):
            tools = self._export("claude_agent")
            return importlib.import_module("claude_agent_sdk").create_sdk_mcp_server("codetools", tools=tools)

    def _export(self, module: str, *settings: Any) -> list[Any]:
        exported = list(importlib.import_module(f"codetools.integrations.outbound.{module}").export(self, *settings))
        self._scope.shared.warm_up()
        return exported
