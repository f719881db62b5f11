"""A shopping agent on the Claude Agent SDK.

It needs the claude-agent extra and ANTHROPIC_API_KEY.
"""

import asyncio

import shopping_cart
from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

from codetools import create_code_tools

tools = create_code_tools(shopping_cart.tools, keep=False)
options = ClaudeAgentOptions(mcp_servers={"shop": tools.for_claude_agent()}, allowed_tools=["mcp__shop"], tools=[])


async def main() -> None:
    async for message in query(prompt="Put the best headphones under 100 in my cart.", options=options):
        if isinstance(message, ResultMessage):
            print(message.result)


if __name__ == "__main__":
    asyncio.run(main())
