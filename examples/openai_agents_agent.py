"""A shopping agent on the OpenAI Agents SDK.

It needs the openai-agents extra and OPENAI_API_KEY. MODEL chooses the model.
"""

import asyncio
import os

import shopping_cart
from agents import Agent, Runner

from codetools import create_code_tools

MODEL = os.environ.get("MODEL", "gpt-6.1-sol")

tools = create_code_tools(shopping_cart.tools, keep=False)
agent = Agent(name="Shopper", model=MODEL, tools=tools.for_openai_agents())
result = asyncio.run(Runner.run(agent, "Put the best headphones under 100 in my cart."))

print(result.final_output)
