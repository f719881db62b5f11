"""The command line. Each command is a module with `add_arguments(parser)` and `run(arguments) -> int`.

A command reports a user's mistake by raising `UsageError`. Only the module of the command in use is imported.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from codetools.cli.terminal import UsageError, complain
from codetools.errors import DefinitionError
from codetools.extras import MissingExtra
from codetools.integrations.textfiles import NotText
from codetools.runs.stores import StoreError

COMMANDS = {
    "demo": "show the whole idea on a built-in shop, with no key and no network",
    "run": "run a script",
    "search": "search the tools, as discover_tools does",
    "call": "call one tool",
    "repl": "try tools and scripts by hand",
    "mcp": "serve the two meta-tools to an MCP host",
    "login": "sign in to an MCP server that uses OAuth",
    "serve": "serve the tools and a console over HTTP",
    "agent": "run a configured agent",
    "runs": "list, show, approve and deny stored runs",
    "worker": "serve tools and run scripts for a Temporal task queue",
    "doctor": "try each of the sandbox's protections on this machine",
}


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 0 for success, 1 for a failed script or call, 2 for wrong usage."""
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["help"] and words[1:]:
        words = [words[1], "--help"]
    if sys.stdin is None:  # it was closed, as some schedulers leave it
        sys.stdin = open(os.devnull)  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # on Windows it would be a code page
    try:
        if not words or words[0] not in COMMANDS:
            return _without_a_command(words)
        command = importlib.import_module(f"{__name__}.{words[0]}")
        parser = argparse.ArgumentParser(
            f"codetools {words[0]}", description=command.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        command.add_arguments(parser)
        return int(command.run(parser.parse_intermixed_args(words[1:])))
    except (UsageError, DefinitionError, MissingExtra, NotText, StoreError) as error:
        complain(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`
        return 141


def _without_a_command(words: list[str]) -> int:
    from importlib.metadata import version

    from codetools.text.spelling import nearest

    if words[:1] == ["--version"]:
        print(f"codetools {version('llm-codetools')}")
    elif not words or words[0] in ("-h", "--help", "help"):
        print(
            "usage: codetools COMMAND [options]\n\n"
            "Code mode for LLM agents: search tools, and call them from sandboxed Python.\n",
            *(f"  {name:<8}{summary}" for name, summary in COMMANDS.items()),
            "\n`codetools COMMAND --help` says more.",
            sep="\n",
            file=sys.stdout if words else sys.stderr,
        )
    else:
        close = nearest(words[0], COMMANDS, 1)
        advice = f"did you mean {close[0]}?" if close else f"begin with one of {', '.join(COMMANDS)}."
        raise UsageError(f"{words[0]!r} is not a command; {advice}")
    return 0 if words else 2
