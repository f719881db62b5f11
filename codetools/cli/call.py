"""Call one tool, with the same validation, approval and limits as a call from a script.

codetools call get_order '{"order_id": 7}' --tools shop.py:tools
codetools call git.git_status - --tools mcp.json < arguments.json
"""

import argparse
import json
import sys
from typing import Any

from codetools.api.meta_tools import read_arguments
from codetools.api.sync import run_sync
from codetools.api.wrapper import CodeTools
from codetools.cli import options
from codetools.cli.outcome import report, settle, whole
from codetools.cli.terminal import Output, Progress, UsageError, claim_stdout, remark
from codetools.errors import ApprovalRequired, ToolError
from codetools.integrations.json_faults import without_repeats
from codetools.integrations.textfiles import decode_text
from codetools.results.json_form import jsonable
from codetools_sandbox.values import CannotCross


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tool", metavar="TOOL", help="its name; kit.tool for one in a toolkit or an MCP server")
    parser.add_argument("arguments", nargs="?", default="", metavar="JSON", help="an object, or - for standard input")
    options.add_tools(parser, required=True)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    output = claim_stdout()
    given = read_object(decode_text(sys.stdin.buffer.read()) if arguments.arguments == "-" else arguments.arguments)
    with options.open_tools(arguments) as tools:
        return call_and_report(output, tools, arguments.tool, given, as_json=arguments.json)


def read_object(text: str) -> dict[str, Any]:
    example = """Give one object, quoted for the shell, as in '{"city": "Oslo"}'."""
    try:
        given = json.loads(text.strip() or "{}", object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The arguments are not valid JSON ({error}). {example}") from None
    if not isinstance(given, dict):
        raise UsageError(f"The arguments are not a JSON object. {example}")
    return given


def call_and_report(
    output: Output, tools: CodeTools, name: str, given: dict[str, Any], *, as_json: bool = False
) -> int:
    value, failure = None, None
    try:
        if name == "execute_tools":  # the script's failure is the command's
            with Progress("Running the script"):
                result = tools.execute_sync(**read_arguments(name, given))
            return report(output, tools, settle(tools, result), as_json=as_json)
        with Progress(f"Calling {name}"):
            value = jsonable(run_sync(tools.invoke, name, given))
    except ApprovalRequired as pause:
        return report(output, tools, settle(tools, pause.result), as_json=as_json)
    except ToolError as error:
        failure = {"kind": error.kind, "message": str(error)}
    except CannotCross as error:
        failure = {"kind": "tool", "message": f"It ran, but its result is not plain data: {error.describe('result')}."}
    if as_json:
        output.json({"ok": not failure, "value": value, "error": failure})
    elif failure:
        remark(failure["message"], "red")
    elif value is not None:
        output.say(whole(value), "green")
    return 1 if failure else 0
