"""pydantic-ai's real agent, with its own scripted model."""

import uuid

import pytest
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext, Tool, ToolApproved
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from codetools import create_code_tools
from support.bank import ONE_PAUSE, TWO_PAUSES


def agent(tools, *calls):
    def model(messages, _info):
        turn = sum(isinstance(message, ModelResponse) for message in messages)
        return ModelResponse([ToolCallPart(*calls[turn], uuid.uuid4().hex) if turn < len(calls) else TextPart("Done")])

    return Agent(FunctionModel(model), tools=tools.for_pydantic_ai(), output_type=[str, DeferredToolRequests])


def heard(result):
    return [part.content for each in result.all_messages() for part in each.parts if isinstance(part, ToolReturnPart)]


def decide(agent, result, approved=True, metadata=False):
    approvals = {call.tool_call_id: approved for call in result.output.approvals}
    results = DeferredToolResults(approvals=approvals, metadata=result.output.metadata if metadata else {})
    return agent.run_sync(message_history=result.all_messages(), deferred_tool_results=results)


def test_its_own_tools_get_the_live_context():
    def whoami(context: RunContext[str]) -> str:
        return context.deps

    shopper = agent(
        create_code_tools([Tool(whoami)]), ("execute_tools", {"code": "await tools.whoami()"}), ("whoami", {})
    )
    assert heard(shopper.run_sync("Go", deps="ann")) == ["ann", "ann"]


def test_max_runs_spans_one_agent_run_and_failures_use_up_no_retries(bank):
    shopper = agent(bank.tools(notes=1), *[("execute_tools", {"code": "await tools.note('a')"})] * 5)
    for _ in range(2):
        assert "only 1 time in one agent run" in heard(shopper.run_sync("Go"))[4]
    assert bank.effects == ["a", "a"]


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize(
    ("call", "before"), [(("refund", {"order": 1}), []), (("execute_tools", {"code": ONE_PAUSE}), ["began"])]
)
def test_a_call_is_deferred_until_a_person_decides(bank, call, before, approved):
    shopper = agent(bank.tools(), call)
    paused = shopper.run_sync("Go")
    assert bank.effects == before
    assert decide(shopper, paused, approved).output == "Done"
    assert bank.effects == before + [1] * approved


def test_metadata_carries_a_script_through_restarts_with_a_decision_for_each_call(bank, tmp_path):
    def restarted():
        return agent(bank.tools(store=tmp_path / "runs.db"), ("execute_tools", {"code": TWO_PAUSES}))

    first = restarted().run_sync("Go")
    [shown] = first.output.metadata.values()
    assert [call["arguments"] for call in shown["pending"]] == [{"order": 1}, {"order": 2}]
    shown["pending"][0]["approved"] = False
    second = decide(restarted(), first, metadata=True)
    decide(restarted(), first, metadata=True)  # the same yes, sent twice, approves nothing more
    assert bank.effects == ["began", 2]
    assert "refunded 3" in heard(decide(restarted(), second, metadata=True))[0]
    assert bank.effects == ["began", 2, 3]


def test_without_metadata_a_yes_decides_only_the_first_pause_and_never_starts_the_script_again(bank, tmp_path):
    def restarted(store):
        return agent(bank.tools(store=store), ("execute_tools", {"code": TWO_PAUSES}))

    first = restarted(tmp_path / "runs.db").run_sync("Go")
    assert "cannot go on" in heard(decide(restarted(None), first))[0]
    for _ in range(2):
        assert "await a person's approval" in heard(decide(restarted(tmp_path / "runs.db"), first))[0]
    assert sorted(map(str, bank.effects)) == ["1", "2", "began"]


@pytest.mark.parametrize("arguments", ["[1]", "null", '{"code":'])
def test_arguments_that_are_no_object_do_not_end_the_run(arguments):
    assert agent(create_code_tools({}), ("execute_tools", arguments)).run_sync("Go").output == "Done"


@pytest.mark.parametrize("metadata", [True, False])
def test_a_script_that_its_approver_edits_does_not_go_on_as_it_was(bank, metadata):
    shopper = agent(bank.tools(), ("execute_tools", {"code": ONE_PAUSE}))
    edit = ToolApproved(override_args={"code": "await tools.refund(2)"})
    assert "cannot go on" in heard(decide(shopper, shopper.run_sync("Go"), edit, metadata))[0]
    assert bank.effects == ["began"]


def test_a_yes_without_metadata_reaches_a_sessions_script(bank):
    shopper = agent(bank.tools().session(), ("execute_tools", {"code": ONE_PAUSE}))
    decide(shopper, shopper.run_sync("Go"))
    assert bank.effects == ["began", 1]
