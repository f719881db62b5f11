"""A shopping agent on Strands Agents.

It needs strands-agents and credentials for Amazon Bedrock. MODEL chooses the model.
"""

import os

import shopping_cart
from strands import Agent, tool
from strands.models import BedrockModel

from codetools import create_code_tools

MODEL = BedrockModel(model_id=os.environ.get("MODEL", "us.amazon.nova-pro-v1:0"), streaming=False)

tools = create_code_tools(shopping_cart.tools, keep=False)
agent = Agent(MODEL, tools=[tool(each) for each in tools.as_functions(asynchronous=True)], callback_handler=None)
with tools.agent_run():
    result = agent("Put the best headphones under 100 in my cart.")

print(str(result).strip())
