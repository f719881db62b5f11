import asyncio
import dataclasses
import datetime as dt

import pytest
from pydantic_ai import ApprovalRequired, FunctionToolset, ModelRetry, RunContext, RunUsage, Tool, ToolReturn
from pydantic_ai.models.test import TestModel

from codetools.errors import DefinitionError
from codetools.integrations.context import PYDANTIC_AI_CONTEXT, providing
from codetools.tools.toolkit import read_tools
from support.calling import call, failure, wrap


def run_of(user, **more):
    return providing(PYDANTIC_AI_CONTEXT, RunContext(deps=user, model=TestModel(), usage=RunUsage(), **more))


def greet(ctx: RunContext[str], word: str = "Hello") -> str:
    return f"{word} {ctx.deps}"


def test_arguments_are_converted_and_the_return_value_is_unwrapped():
    def year(day: dt.date) -> ToolReturn:
        return ToolReturn(day.year, metadata="private")

    assert call(wrap(Tool(year)), day="2027-01-02") == 2027


def test_a_tool_gets_the_live_context_or_does_not_run():
    assert "for_pydantic_ai" in str(failure(wrap(Tool(greet))))
    with run_of("ann"):
        assert call(wrap(Tool(greet))) == "Hello ann"


def test_approval_is_kept_and_not_inherited_from_the_script():
    def pay(ctx: RunContext[str]) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return "paid"

    with run_of("ann", tool_call_approved=True):
        assert failure(wrap(Tool(pay))).kind == "denied"
        assert failure(wrap(Tool(greet, requires_approval=True))).kind == "denied"


def test_prepare_can_hide_or_narrow_a_tool():
    def prepare(ctx, definition):
        narrow = {"type": "object", "properties": {"word": {"enum": ["Hi"]}}}
        return None if ctx.deps == "guest" else dataclasses.replace(definition, parameters_json_schema=narrow)

    tool = wrap(Tool(greet, prepare=prepare))
    with run_of("guest"):
        assert failure(tool, word="Hi").kind == "denied"
    with run_of("ann"):
        assert (call(tool, word="Hi"), failure(tool, word="Ho").kind) == ("Hi ann", "arguments")


def test_the_argument_validator_runs():
    def never(ctx, word):
        raise ModelRetry(f"Not {word}.")

    with run_of("ann"):
        assert str(failure(wrap(Tool(greet, args_validator=never)))) == "Not Hello."


def test_a_toolset_keeps_its_timeout_order_and_instructions():
    events = []

    async def step(n: int) -> None:
        events.append(n)
        await asyncio.sleep(0)
        events.append(n)

    async def wait() -> None:
        await asyncio.Event().wait()

    async def three_steps():
        await asyncio.gather(*(kit.tools["step"].execute({"n": n}) for n in range(3)))

    kit = read_tools(FunctionToolset([step], id="kit", sequential=True, instructions="In order."))["kit"]
    asyncio.run(three_steps())
    assert (events, kit.guidelines) == ([0, 0, 1, 1, 2, 2], "In order.")
    assert failure(wrap(FunctionToolset([wait], timeout=0.01)).tools["wait"]).kind == "timeout"


@pytest.mark.parametrize("given", [FunctionToolset([greet]).approval_required(), Tool(greet, ui_visibility="private")])
def test_what_cannot_be_honoured_is_refused(given):
    with pytest.raises(DefinitionError, match="to the agent directly"):
        wrap(given)
