"""A shopping agent on OpenAI's Responses API.

It needs the openai extra and OPENAI_API_KEY. MODEL chooses the model.
"""

import os
from typing import Any

import shopping_cart
from openai import OpenAI

from codetools import create_code_tools

MODEL = os.environ.get("MODEL", "gpt-6.1-sol")

client = OpenAI()
tools = create_code_tools(shopping_cart.tools, keep=False)
items: list[Any] = [{"role": "user", "content": "Put the best headphones under 100 in my cart."}]

with tools.agent_run():
    for _ in range(20):
        response = client.responses.create(model=MODEL, input=items, tools=tools.for_openai_responses())
        items += response.output
        if not (calls := [item for item in response.output if item.type == "function_call"]):
            break
        for call in calls:
            text = tools.call_sync(call.name, call.arguments)
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": text})

print(response.output_text)
