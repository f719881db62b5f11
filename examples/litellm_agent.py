"""A shopping agent on LiteLLM.

It needs litellm and your provider's key. MODEL chooses the model.
"""

import os
from typing import Any

import litellm
import shopping_cart

from codetools import create_code_tools

MODEL = os.environ.get("MODEL", "openai/gpt-4.1")

tools = create_code_tools(shopping_cart.tools, keep=False)
messages: list[Any] = [{"role": "user", "content": "Put the best headphones under 100 in my cart."}]

with tools.agent_run():
    for _ in range(20):
        reply = litellm.completion(model=MODEL, messages=messages, tools=tools.for_openai())
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            break
        for call in message.tool_calls:
            text = tools.call_sync(call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})

print(message.content)
