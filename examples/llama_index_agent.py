"""A shopping agent on LlamaIndex.

It needs llama-index-core, llama-index-llms-openai and OPENAI_API_KEY. MODEL chooses the model.
"""

import asyncio
import os

import shopping_cart
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI

from codetools import create_code_tools

MODEL = OpenAI(model=os.environ.get("MODEL", "gpt-4.1"), api_base=os.environ.get("OPENAI_BASE_URL"))


async def main() -> None:
    tools = create_code_tools(shopping_cart.tools, keep=False)
    agent = FunctionAgent(llm=MODEL, tools=tools.as_functions(asynchronous=True), streaming=False)
    with tools.agent_run():
        print(await agent.run("Put the best headphones under 100 in my cart."))


asyncio.run(main())
