"""Calls the Claude Agent SDK's in-process server as its command-line program would, and prints what came back."""

import asyncio
import json

import claude_agent
import shopping_cart
from mcp import Client

from codetools import create_code_tools
from support.bank import ONE_PAUSE, Bank
from support.images import PNG, SHOW
from support.scripted_provider import SHOPPING


async def main():
    heard = []
    async with Client(claude_agent.options.mcp_servers["shop"]["instance"]) as client:
        names = [each.name for each in (await client.list_tools()).tools]
        results = []
        for step in SHOPPING[:-1]:
            results.append(await client.call_tool(*(step(heard) if callable(step) else step)))
            heard.append(results[-1].content[0].text)
    bank = Bank()
    async with Client(bank.tools().for_claude_agent()["instance"]) as client:
        paused = (await client.call_tool("execute_tools", {"code": ONE_PAUSE})).content[0].text
        await client.call_tool("note", {"text": "kept"})
    async with Client(create_code_tools({"photo": lambda: PNG}).for_claude_agent()["instance"]) as client:
        kinds = [each.type for each in (await client.call_tool("execute_tools", {"code": SHOW})).content]
    total = heard[-1].splitlines()[0]
    seen = {"names": names, "failed": [each.is_error for each in results], "total": total, "kinds": kinds}
    print(json.dumps(seen | {"cart": shopping_cart.cart, "paused": "paused" in paused, "effects": bank.effects}))


asyncio.run(main())
