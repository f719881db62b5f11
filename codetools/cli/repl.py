"""Try tools and scripts by hand. Python runs in the sandbox, and its variables last.

:tools             list the tools
:search QUERY      what discover_tools would say
:call TOOL [JSON]  call a tool; without JSON, it asks for each argument
:help, :quit
"""

import argparse
import ast
import codeop
import contextlib
import io
import json
import sys
import warnings
from typing import Any

from codetools.api.wrapper import CodeTools
from codetools.cli import options
from codetools.cli.call import call_and_report, read_object
from codetools.cli.outcome import report, settle
from codetools.cli.terminal import Output, Progress, UsageError, remark
from codetools.results.display import printable
from codetools.tools.tool import Tool

_IDLE_SECONDS = 7 * 24 * 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_tools(parser)


def run(arguments: argparse.Namespace) -> int:
    output = Output(sys.stdout)
    with options.open_tools(arguments) as tools, tools.session(idle_seconds=_IDLE_SECONDS) as session:
        if sys.stdin.isatty():
            _edit_lines(tools)
            output.say(f"{len(tools.catalog)} tools. Type Python, or :tools, :search, :call, :help or :quit.", "dim")
        elif isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(encoding="utf-8-sig")  # a pipe is read alike in any locale
        while True:
            try:
                line = _input(">>> ")
                if line.strip() in (":quit", ":q", ":exit", "exit", "quit", "exit()", "quit()"):
                    return 0
                if line.strip().startswith(":"):
                    _command(output, session, *line.strip().partition(" ")[::2])
                elif line.partition("#")[0].strip():
                    code = _completed(line)
                    with Progress("Running"):
                        result = session.execute_sync(code)
                    # A paused script would block the session, and could not be resumed once that has ended.
                    report(output, session, settle(session, result, may_pause=False))
            except UsageError as error:
                remark(str(error), "red")
            except KeyboardInterrupt:
                remark("\nInterrupted.", "yellow")
            except EOFError:
                return 0


def _input(prompt: str) -> str:
    return input(printable(prompt) if sys.stdin.isatty() else "")


def _edit_lines(tools: CodeTools) -> None:
    """History, and Tab for the names of tools, where Python has readline."""
    with contextlib.suppress(ImportError):
        import readline

        names = [name for name in tools.catalog if name.isprintable()]
        words = [*names, *(f"tools.{name}" for name in names)]
        readline.set_completer(lambda text, n: [*(each for each in words if each.startswith(text)), None][n])
        readline.parse_and_bind("tab: complete")


def _completed(code: str) -> str:
    """Read on until the statement is whole. The sandbox, and not this, reports what is wrong with it."""
    with contextlib.suppress(EOFError):
        while _is_incomplete(code):
            code += "\n" + _input("... ")
    return code


def _is_incomplete(code: str) -> bool:
    """Decide as `codeop` does, but by parsing alone, so that top-level await and return pass."""
    flags = ast.PyCF_ONLY_AST | codeop.PyCF_DONT_IMPLY_DEDENT | codeop.PyCF_ALLOW_INCOMPLETE_INPUT  # type: ignore[attr-defined]
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(code, "<input>", "single", flags)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return "incomplete input" in str(error)
    return False


def _command(output: Output, tools: CodeTools, command: str, rest: str) -> None:
    name, _, given = rest.strip().partition(" ")
    if command == ":tools":
        for each, tool in tools.catalog.items():
            output.say(each, "cyan", end="  ")
            output.say(tool.description.partition("\n")[0][:100])
    elif command == ":search":
        output.say(tools.call_sync("discover_tools", {"query": rest}))
    elif command == ":call" and name:
        asks = not given and name in tools.catalog
        call_and_report(output, tools, name, _ask_for_arguments(tools.catalog[name]) if asks else read_object(given))
    elif command == ":help":
        output.say(__doc__.strip())
    else:
        raise UsageError("The commands are :tools, :search QUERY, :call TOOL [JSON], :help and :quit.")


def _ask_for_arguments(tool: Tool) -> dict[str, Any]:
    given = {}
    for name, member in tool.input_schema.get("properties", {}).items():
        schema, required = member if isinstance(member, dict) else {}, name in tool.contract.required
        while (text := _input(_prompt(name, schema, required))) or required:
            readings = _readings(text, schema)
            if accepted := [each for each in readings if tool.contract.rejects(name, each) is None]:
                given[name] = accepted[0]
                break
            remark(str(tool.contract.rejects(name, readings[0])), "red")
    return given


def _types(schema: dict[str, Any]) -> list[str]:
    kinds = [each.get("type", "JSON") for each in schema.get("anyOf", [schema]) if isinstance(each, dict)]
    return [name for kind in kinds for name in (kind if isinstance(kind, list) else [kind])]


def _prompt(name: str, schema: dict[str, Any], required: bool) -> str:
    kind = " | ".join(map(str, schema.get("enum") or _types(schema)))
    absent = "" if required else f", default {json.dumps(schema['default'])}" if "default" in schema else ", optional"
    about = f" {schema['description']:.80}" if schema.get("description") else ""
    return f"  {name} ({kind}{absent}){about}: "


def _readings(text: str, schema: dict[str, Any]) -> list[Any]:
    """List what the typed text may mean, likeliest first: 123 is a string where a string is wanted."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return [text]
    return [text, value] if "string" in _types(schema) and not isinstance(value, str) else [value, text]
