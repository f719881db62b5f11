"""A shopping agent on Google's Agent Development Kit.

It needs google-adk and GEMINI_API_KEY. MODEL chooses the model.
"""

import asyncio
import os

import shopping_cart
from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner

from codetools import create_code_tools

MODEL = os.environ.get("MODEL", "gemini-flash-latest")

tools = create_code_tools(shopping_cart.tools, keep=False)
runner = InMemoryRunner(Agent(name="shopper", model=MODEL, tools=tools.as_functions(asynchronous=True)))
with tools.agent_run():
    events = asyncio.run(runner.run_debug("Put the best headphones under 100 in my cart.", quiet=True))

print(events[-1].content.parts[0].text)
