"""The Agents SDK's real runner, with its own scripted model."""

import asyncio
import itertools

import pytest
from agents import Agent, RunContextWrapper, Runner, RunState, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from codetools import create_code_tools
from support.bank import LOOP, ONE_PAUSE, PLANTED

numbers = itertools.count()


def agent(tools, *calls):
    steps = [[function_call(*call, call_id=f"call_{next(numbers)}")] for call in calls]
    return Agent(name="A", model=ScriptedModel([*steps, [assistant_message("Done")]]), tools=tools.for_openai_agents())


def run(agent, given="Go", **settings):
    return asyncio.run(Runner.run(agent, given, **settings))


def heard(result):
    return [item["output"] for item in result.to_input_list() if item.get("type") == "function_call_output"]


def test_its_own_tools_get_the_live_context_from_scripts_and_when_kept():
    @function_tool
    def whoami(context: RunContextWrapper[str]) -> str:
        return context.context

    calls = ("execute_tools", {"code": "await tools.whoami()", "retry_of": None}), ("whoami", {})
    assert heard(run(agent(create_code_tools([whoami]), *calls), context="ann")) == ["ann", "ann"]


def test_max_runs_spans_one_agent_run_and_no_more(bank):
    tools, calls = bank.tools(notes=1), [("execute_tools", {"code": "await tools.note('a')"}), ("note", {"text": "b"})]
    for _ in range(2):
        assert "only 1 time in one agent run" in heard(run(agent(tools, *calls)))[1]
    assert bank.effects == ["a", "a"]


@pytest.mark.parametrize("approved", [True, False])
def test_a_kept_tool_interrupts_the_run_which_survives_being_saved(bank, approved):
    tools = bank.tools()
    shopper = agent(tools, ("refund", {"order": 0}), ("refund", {"order": 7}))
    saved = run(shopper).to_state().to_string()
    assert bank.effects == [0]
    state = asyncio.run(RunState.from_string(shopper, saved))
    (state.approve if approved else state.reject)(*state.get_interruptions())
    assert run(shopper, state).final_output == "Done"
    assert bank.effects == [0, 7][: 1 + approved]
    assert tools.store.runs("paused") == []


def test_an_approve_function_decides_in_the_place_of_interruptions(bank):
    result = run(agent(bank.tools(approve=lambda call: False), ("refund", {"order": 7})))
    assert not result.interruptions and "denied" in heard(result)[0]
    assert bank.effects == []


def test_a_paused_script_and_malformed_arguments_reach_the_model_as_text(bank):
    paused, malformed = heard(run(agent(bank.tools(), ("execute_tools", {"code": ONE_PAUSE}), ("note", '{"text":'))))
    assert "await a person's approval" in paused and "not valid JSON" in malformed
    assert bank.effects == ["began"]


@pytest.mark.long
def test_a_paused_script_has_its_foreseen_calls_for_one_resume(bank):
    tools = bank.job()
    run(agent(tools, ("execute_tools", {"code": LOOP})))
    paused = tools.runs.get(tools.store.runs("paused")[0].run_id)
    assert tools.resume_sync(paused.run_id, {call.id: True for call in paused.pending}).ok
    assert bank.effects == list(range(1, 201))


def test_sealed_text_pauses_a_kept_call_since_an_interruption_could_not_show_it(bank):
    chat = bank.mail(needs_approval=True)
    result = run(agent(chat, ("send", {"to": chat.execute_sync("await tools.inbox()").value})))
    assert not result.interruptions and "PLANTED" not in str(result.to_input_list())
    assert chat.runs.get(chat.store.runs("paused")[0].run_id).pending[0].arguments["to"] == PLANTED


def test_always_approve_does_not_cover_a_call_after_untrusted_text_is_read(bank):
    reveal = "execute_tools", {"code": "len(await tools.reveal(await tools.inbox()))"}
    sends = [("send", {"to": name}) for name in ("ann", "bob", "eve")]
    shopper = agent(bank.mail(needs_approval=True), *sends[:2], reveal, sends[2])
    state = run(shopper).to_state()
    state.approve(*state.get_interruptions(), always_approve=True)
    assert "await a person's approval" in heard(run(shopper, state))[-1]
    assert bank.effects == [("ann", 1), ("bob", 1)]
