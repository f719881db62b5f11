"""Show the whole idea on a built-in SQLite shop, with no key and no network.

The query and the scripts are written in advance, in a model's place. Everything else happens as you watch.
"""

import argparse
import json
import sys
from contextlib import closing
from textwrap import indent

from codetools.api.create import create_code_tools
from codetools.api.wrapper import CodeTools
from codetools.cli.demo_shop import Shop
from codetools.cli.terminal import Output
from codetools.results.result import Result

_QUESTION = "Which three customers in Oslo have spent the most?"
_SEARCH = {"query": "custmer orders", "limit": 3}
_SCRIPT = """\
import asyncio

async def spent(customer):
    orders = await tools.list_orders(customer_id=customer.id)
    baskets = await asyncio.gather(*(tools.get_order_lines(order_id=o.id) for o in orders))
    return sum(line.quantity * line.cents for lines in baskets for line in lines) / 100

customers = await tools.list_customers(city="Oslo")
totals = await asyncio.gather(*map(spent, customers))
ranked = sorted(zip(totals, (c.name for c in customers)), reverse=True)
return {name: total for total, name in ranked[:3]}"""
_REFUSED = 'import os\nreturn os.environ["API_KEY"]'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    output = Output(sys.stdout)

    def show(title: str, text: str, style: str | None = None) -> None:
        output.say(f"\n{title}", "bold")
        output.say(indent(text, "    "), style)

    with closing(Shop()) as shop, create_code_tools(shop.tools(), keep=False) as tools:
        output.say(f'A user asks: "{_QUESTION}"', "bold")
        output.say(
            "The model's part is written in advance. The search, the sandbox and the SQLite shop are real.", "dim"
        )
        found = tools.call_sync("discover_tools", _SEARCH)
        show(f'1. The model searches, typo and all: discover_tools("{_SEARCH["query"]}")', found)
        show("2. It sends one script to execute_tools", _SCRIPT, "cyan")
        result = tools.execute_sync(_SCRIPT)
        show(f"3. The script makes {len(result.calls)} calls, and the model reads only this", result.text, "green")
        refused = tools.execute_sync(_REFUSED)
        show("4. A script that reaches for anything but the tools is refused", refused.text, "red")
        if result.ok:
            show("5. Counted in this run", _savings(tools, found, result))
    return 0 if result.ok and refused.error else 1


def _savings(tools: CodeTools, found: str, result: Result) -> str:
    """Make the script's calls again, one at a time, and count what a model would have written and read."""
    singly = [
        (call.tool, json.dumps(call.arguments), tools.call_sync(call.tool, call.arguments)) for call in result.calls
    ]
    scripted = [
        ("discover_tools", json.dumps(_SEARCH), found),
        ("execute_tools", json.dumps({"code": _SCRIPT}), result.text),
    ]
    before, after = ((len(trips), sum(len(part) for trip in trips for part in trip)) for trips in (singly, scripted))
    rows = {
        "one tool at a time": before,
        "search and script": after,
        "saved": (before[0] - after[0], before[1] - after[1]),
    }
    lines = [f"{label:<20}{trips:>12,}{characters:>12,}" for label, (trips, characters) in rows.items()]
    note = "Characters are the names, arguments and results of calls, each counted once."
    return "\n".join([f"{'':<20}{'round trips':>12}{'characters':>12}", *lines, note])
