from typing import Annotated

import pytest
import trio
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
    tool,
)
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command

from codetools.errors import DefinitionError
from codetools.integrations.context import LANGCHAIN_CONFIG, LANGCHAIN_RUNTIME, providing
from support.calling import call, failure, wrap


def test_each_kind_of_tool_gives_its_own_value():
    @tool
    async def pair(a: int, b: int = 2) -> tuple[int, int]:
        """Pair."""
        return a, b

    class Counter(BaseTool):
        name: str = "count"
        description: str = "Count."
        total: int = 0

        def _run(self, by: int) -> int:
            self.total += by
            return self.total

    counter = Counter()
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}}
    assert trio.run(wrap(pair).execute, {"a": 1}) == (1, 2)
    assert (call(wrap(counter), by=2), counter.total) == (2, 2)
    assert call(wrap(Tool("upper", str.upper, "Upper.")), tool_input="a") == "A"
    assert call(wrap(StructuredTool(name="s", args_schema=schema, func=lambda a: [a])), a=1) == [1]


def test_injected_arguments_come_from_the_host_alone():
    @tool
    def who(
        runtime: ToolRuntime[str, dict],
        config: RunnableConfig,
        user: Annotated[str, InjectedState("user")],
        role: Annotated[str, InjectedToolArg] = "guest",
    ) -> list[str]:
        """Who."""
        return [runtime.context, config["configurable"]["thread"], user, role]

    wrapped = wrap(who)
    assert wrapped.contract.parameters == ()
    assert "for_langchain" in str(failure(wrapped))
    runtime = ToolRuntime({"user": "ann"}, "shop", {}, print, "outer", None)
    with providing(LANGCHAIN_RUNTIME, runtime), providing(LANGCHAIN_CONFIG, {"configurable": {"thread": "7"}}):
        assert call(wrapped) == ["shop", "7", "ann", "guest"]
        assert failure(wrapped, role="admin").kind == failure(wrapped, user="bob").kind == "arguments"


def test_a_call_id_is_supplied_and_a_command_is_not_swallowed():
    @tool
    def update(really: bool, call_id: Annotated[str, InjectedToolCallId]):
        """Update."""
        return Command(update={"a": 1}) if really else call_id

    assert call(wrap(update), really=False).startswith("call_")
    assert "only its graph can apply" in str(failure(wrap(update), really=True))


def test_a_handled_error_is_still_a_failure_and_an_artifact_stays_hidden():
    def fetch(fail: bool):
        """Fetch."""
        if fail:
            raise ToolException("password")
        return "content", "artifact"

    made = StructuredTool.from_function(fetch, handle_tool_error="Sorry.", response_format="content_and_artifact")
    assert (str(failure(wrap(made), fail=True)), call(wrap(made), fail=False)) == ("Sorry.", "content")


def test_what_cannot_work_is_refused():
    @tool
    def injected(user: Annotated[str, InjectedToolArg]):
        """Injected."""

    @tool
    def configured(config: str):
        """Configured."""

    with pytest.raises(DefinitionError, match="injected argument 'user'"):
        wrap(injected)
    with pytest.raises(DefinitionError, match="'config', which LangChain drops"):
        wrap(configured)
