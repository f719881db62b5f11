"""An SDK's decisions reach a run on Temporal."""

import pytest
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

pytestmark = [pytest.mark.anyio, pytest.mark.long]


async def test_a_request_that_is_denied_in_pydantic_ai_cannot_be_approved_later(cluster, shop):
    def model(messages, _info):
        script = ToolCallPart("execute_tools", {"code": "await tools.write(1)\nawait tools.refund(2)"}, "c")
        return ModelResponse([script if len(messages) == 1 else TextPart(messages[-1].parts[0].content)])

    tools = await cluster(shop.definitions())
    agent = Agent(FunctionModel(model), tools=tools.for_pydantic_ai(), output_type=[str, DeferredToolRequests])
    paused = await agent.run("Go")
    denial = DeferredToolResults(approvals={"c": False})
    assert "write(n=1" in (await agent.run(message_history=paused.all_messages(), deferred_tool_results=denial)).output
    shown = paused.output.metadata["c"]
    assert (await tools.resume(shown["run_id"], {shown["pending"][0]["id"]: True})).already_decided
    assert shop.made == [1]
