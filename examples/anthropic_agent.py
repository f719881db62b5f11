"""A shopping agent on Anthropic's tool runner.

It needs the anthropic extra and ANTHROPIC_API_KEY. MODEL chooses the model.
"""

import os

import shopping_cart
from anthropic import Anthropic

from codetools import create_code_tools

MODEL = os.environ.get("MODEL", "claude-sonnet-5-6")

tools = create_code_tools(shopping_cart.tools, keep=False)
runner = Anthropic().beta.messages.tool_runner(
    model=MODEL,
    max_tokens=4096,
    max_iterations=20,
    tools=tools.for_anthropic(),
    messages=[{"role": "user", "content": "Put the best headphones under 100 in my cart."}],
)
with tools.agent_run():
    message = runner.until_done()

print("".join(block.text for block in message.content if block.type == "text"))
