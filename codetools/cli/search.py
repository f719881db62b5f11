"""Search your tools, and show what discover_tools would tell a model.

codetools search "cancel an order" --tools shop.py:tools
codetools search --tools mcp.json
"""

import argparse
from dataclasses import asdict

from codetools.cli import options
from codetools.cli.terminal import UsageError, claim_stdout


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="*", metavar="QUERY", help="keywords, a sentence or a name; none lists all")
    options.add_tools(parser, required=True, runs=False)
    parser.add_argument("-n", "--limit", dest="count", type=int, default=5, help="how many tools to show (default: 5)")
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.count < 1:
        raise UsageError(f"--limit is {arguments.count}; make it 1 or more.")
    output, query = claim_stdout(), " ".join(arguments.query)
    with options.open_tools(arguments) as tools:
        if arguments.json:
            output.json([asdict(match) for match in tools.discover(query, arguments.count)])
        else:
            output.say(tools.call_sync("discover_tools", {"query": query, "limit": arguments.count}))
    return 0
