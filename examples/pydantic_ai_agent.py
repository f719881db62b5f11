"""A shopping agent on pydantic-ai.

It needs the pydantic-ai and openai extras and OPENAI_API_KEY. MODEL chooses the model.
"""

import os

import shopping_cart
from pydantic_ai import Agent

from codetools import create_code_tools

MODEL = os.environ.get("MODEL", "openai:gpt-6.1-sol")

tools = create_code_tools(shopping_cart.tools, keep=False)
agent = Agent(MODEL, tools=tools.for_pydantic_ai())
result = agent.run_sync("Put the best headphones under 100 in my cart.")

print(result.output)
