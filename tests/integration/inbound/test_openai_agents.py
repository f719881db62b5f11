import asyncio
import datetime as dt
from typing import Annotated

import pytest
import trio
from agents import (
    Agent,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    WebSearchTool,
    function_tool,
    tool_input_guardrail,
    tool_output_guardrail,
)
from pydantic import AfterValidator

from codetools import create_code_tools
from codetools.errors import DefinitionError
from codetools.integrations.context import AGENTS_CONTEXT, providing
from codetools.tools.toolkit import Toolkit
from support.calling import call, failure, wrap


def book(ctx: RunContextWrapper[str], day: dt.date, seats: int = 2, note: str | None = None) -> dict:
    """Book a table."""
    return {"user": ctx.context, "day": day, "seats": seats, "note": note}


def test_a_tool_keeps_its_defaults_types_and_context():
    tool = Toolkit("kit", [function_tool(book)]).tools["book"]
    assert (tool.description, tool.contract.required) == ("Book a table.", {"day"})
    with providing(AGENTS_CONTEXT, RunContextWrapper("ann")):
        booked = trio.run(tool.execute, {"day": dt.date(2027, 1, 2)})
    assert booked == {"user": "ann", "day": dt.date(2027, 1, 2), "seats": 2, "note": None}


def test_approval_is_kept():
    async def large(ctx, arguments, call_id):
        return arguments["text"] == "all"

    def clear(text: str) -> str:
        return text

    def clear_folded(text: Annotated[str, AfterValidator(str.lower)]) -> str:
        return text

    assert failure(wrap(function_tool(clear, needs_approval=True)), text="a").kind == "denied"
    tool = wrap(function_tool(clear, needs_approval=large))
    assert (call(tool, text="a"), failure(tool, text="all").kind) == ("a", "denied")
    assert failure(wrap(function_tool(clear_folded, needs_approval=large)), text="ALL").kind == "denied"


def test_is_enabled_is_asked_at_each_call():
    tool = wrap(function_tool(book, is_enabled=lambda ctx, agent: ctx.context != "guest"))
    assert "for_openai_agents" in str(failure(tool, day="2027-01-02"))
    with providing(AGENTS_CONTEXT, RunContextWrapper("guest")):
        assert failure(tool, day="2027-01-02").kind == "denied"
    with providing(AGENTS_CONTEXT, RunContextWrapper("ann")):
        assert call(tool, day="2027-01-02")["user"] == "ann"
    assert failure(wrap(function_tool(book, is_enabled=False)), day="2027-01-02").kind == "denied"


def test_guardrails_stop_the_call_or_withhold_the_result():
    ran, verdict = [], ToolGuardrailFunctionOutput

    @tool_input_guardrail
    def polite(data):
        return verdict.reject_content("Be polite.") if "rude" in data.context.tool_arguments else verdict.allow()

    @tool_output_guardrail
    def discreet(data):
        return verdict.raise_exception() if "secret" in data.output else verdict.allow()

    @function_tool(tool_input_guardrails=[polite], tool_output_guardrails=[discreet])
    def say(text: str) -> str:
        ran.append(text)
        return text

    assert "Be polite." in str(failure(wrap(say), text="rude"))
    assert "secret" not in str(failure(wrap(say), text="secret"))
    assert call(wrap(say), text="hello") == "hello"
    assert ran == ["secret", "hello"]


def test_a_failure_is_raised_in_its_owners_words():
    def fail() -> str:
        raise ValueError("password")

    assert "password" not in str(failure(wrap(function_tool(fail))))
    assert str(failure(wrap(function_tool(fail, failure_error_function=lambda ctx, error: "Sorry.")))) == "Sorry."
    assert "password" in str(failure(wrap(function_tool(fail, failure_error_function=None))))


def test_the_timeout_is_kept():
    @function_tool(timeout=0.01)
    async def wait() -> None:
        await asyncio.Event().wait()

    assert failure(wrap(wait)).kind == "timeout"


@pytest.mark.parametrize(
    "tool", [WebSearchTool(), function_tool(book, allowed_callers=["direct"]), Agent("a").as_tool("a", "A.")]
)
def test_what_cannot_be_honoured_is_refused(tool):
    with pytest.raises(DefinitionError, match="give it to the agent directly"):
        wrap(tool)


def test_a_call_whose_result_a_guardrail_stopped_is_not_made_again_by_a_retry():
    sent, refusing = [], tool_output_guardrail(lambda _: ToolGuardrailFunctionOutput.reject_content("No."))

    @function_tool(tool_output_guardrails=[refusing])
    def send(to: str) -> None:
        sent.append(to)

    tools = create_code_tools([send])
    failed = tools.execute_sync("await tools.send('a')")
    assert "stopped by a guardrail" in tools.execute_sync("await tools.send('a')", retry_of=failed.run_id).text
    assert sent == ["a"]


def test_a_timeout_is_raised_in_its_owners_words():
    @function_tool(timeout=0.01, timeout_error_function=lambda context, error: "Too slow.")
    async def wait() -> None:
        await asyncio.Event().wait()

    assert str(failure(wrap(wait))) == "Too slow."
