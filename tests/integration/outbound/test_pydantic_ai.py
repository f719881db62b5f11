"""pydantic-ai's real agent, with its own scripted model."""

import uuid

import pytest
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext, Tool, ToolApproved, ToolDenied
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from codetools import create_code_tools
from support.bank import BRANCHING, FORWARD, LOOP, ONE_PAUSE, PLANTED, TWO_PAUSES


def agent(tools, *calls, read=None):
    def model(messages, _info):
        if read is not None:
            read.append(str(messages[-1].parts[-1].content))
        assert "PLANTED" not in str([part for message in messages for part in message.parts])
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
    shown["pending"][1]["approved"] = True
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


def shown(result):
    [metadata] = result.output.metadata.values()
    return metadata


@pytest.mark.parametrize(("mark", "made"), [(True, [1]), (False, []), (None, []), ("no", [])])
def test_marking_one_call_approves_no_other(bank, mark, made):
    shopper = agent(bank.tools(), ("execute_tools", {"code": TWO_PAUSES}))
    paused = shopper.run_sync("Go")
    shown(paused)["pending"][0]["approved"] = mark
    again = shown(decide(shopper, paused, metadata=True))
    assert (bank.effects, again["pending"][-1]["arguments"]) == (["began", *made], {"order": 2})
    assert ("error" in again) == (mark == "no")


def test_an_edit_a_name_and_a_standing_approval_take_effect(bank):
    tools = bank.job()
    shopper = agent(tools, ("execute_tools", {"code": BRANCHING}))
    paused = shopper.run_sync("Go")
    assert "line 2" in shown(paused)["notes"][0]
    shown(paused)["pending"][0].update(arguments={"order": 7}, by="kim", more=9, within={"order": {"maximum": 50}})
    assert shown(decide(shopper, paused, metadata=True))["pending"][0]["arguments"] == {"order": 99}
    assert (bank.effects, [call.decision.by for call in tools.runs.calls()]) == ([7, 2, 3], ["kim"] * 3)


@pytest.mark.parametrize(("mark", "made"), [({"approved": False}, []), ({"arguments": {"order": 3}}, [3])])
def test_a_kept_tools_mark_or_edit_takes_effect(bank, mark, made):
    shopper = agent(bank.tools(), ("refund", {"order": 9}))
    paused = shopper.run_sync("Go")
    shown(paused)["pending"][0].update(mark)
    assert ("changed" if made else "denied") in heard(decide(shopper, paused, metadata=True))[0]
    assert bank.effects == made


@pytest.mark.parametrize("metadata", [True, False])
def test_one_yes_approves_the_foreseen_calls_too(bank, metadata):
    shopper = agent(bank.job(), ("execute_tools", {"code": LOOP}))
    assert decide(shopper, shopper.run_sync("Go"), metadata=metadata).output == "Done"
    assert bank.effects == list(range(1, 201))


def test_a_yes_that_is_resent_without_metadata_approves_nothing_that_was_foreseen_later(bank):
    code = "if await tools.refund(1):\n    await tools.refund(2)\n    await tools.refund(3)"
    shopper = agent(bank.job(), ("execute_tools", {"code": code}))
    paused = shopper.run_sync("Go")
    for _ in range(2):
        decide(shopper, paused)
    assert bank.effects == [1]


@pytest.mark.parametrize("in_session", [False, True])
def test_a_denial_of_the_whole_request_is_recorded_ends_the_script_and_says_what_was_done(bank, tmp_path, in_session):
    def restarted():
        tools = bank.tools(store=tmp_path / "runs.db")
        return tools.session(id="chat") if in_session else tools

    script = (
        "execute_tools",
        {"code": "await tools.note('began')\ntry: await tools.refund(1)\nfinally: await tools.note('on')"},
    )
    paused = agent(restarted(), script).run_sync("Go")
    read = []
    decide(agent(restarted(), script, read=read), paused, ToolDenied("Too much."))
    assert read[0].startswith("Too much.") and 'note(text="began")' in read[0]
    ended = restarted().resume_sync(shown(paused)["run_id"], {shown(paused)["pending"][0]["id"]: True})
    assert (ended.calls[1].status, ended.calls[1].decision.reason) == ("denied", "Too much.")
    assert ended.already_decided and bank.effects == ["began"]


def test_an_edit_keeps_sealed_text_which_the_model_never_reads(bank):
    shopper = agent(bank.mail(), ("execute_tools", {"code": FORWARD}))
    paused = shopper.run_sync("Go")
    [call] = shown(paused)["pending"]
    assert (call["arguments"]["to"], call["untrusted"]) == (PLANTED, ["to"])
    call["arguments"]["copies"] = 2
    assert decide(shopper, paused, metadata=True).output == "Done"
    assert bank.effects == [(PLANTED, 2)]


@pytest.mark.parametrize("copies", [1, 2])
def test_a_kept_tool_that_is_given_sealed_text_is_deferred_with_the_text(bank, copies):
    chat = bank.mail()
    shopper = agent(chat, ("send", {"to": chat.execute_sync("await tools.inbox()").value}))
    paused = shopper.run_sync("Go")
    [call] = shown(paused)["pending"]
    assert call["arguments"]["to"] == PLANTED and call["why"]
    call["arguments"]["copies"] = copies
    assert decide(shopper, paused, metadata=True).output == "Done"
    assert bank.effects == [(PLANTED, copies)]


def test_an_edit_to_a_kept_tools_sealed_text_is_refused(bank):
    chat = bank.mail()
    shopper = agent(chat, ("send", {"to": chat.execute_sync("await tools.inbox()").value}))
    paused = shopper.run_sync("Go")
    shown(paused)["pending"][0]["arguments"]["to"] += "!"
    assert "cannot be edited" in heard(decide(shopper, paused, metadata=True))[0]
    assert bank.effects == []
