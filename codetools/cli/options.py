"""The options that commands share, and the `CodeTools` that they describe."""

import argparse
import os
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from codetools.api.create import create_code_tools
from codetools.api.wrapper import CodeTools
from codetools.cli.terminal import Progress, UsageError, remark
from codetools.errors import DefinitionError
from codetools.extras import require
from codetools.toolkits.sources import load_source
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit
from codetools_sandbox.limits import Limits

if TYPE_CHECKING:
    from temporalio.client import Client

_LIMITS = [field.name for field in fields(Limits)]
_WRAPPER_OPTIONS = "--limit, --package, --store, --look-ahead, --seal"


def add_tools(parser: argparse.ArgumentParser, *, required: bool = False, runs: bool = True) -> None:
    """Add `--tools`, and for a command that `runs` them, the options of their wrapper."""
    parser.add_argument(
        "--tools",
        action="append",
        default=[],
        required=required,
        metavar="SOURCE",
        help="path.py:name, module:name, an mcpServers file, an OpenAPI document or a tool service's URL; repeatable",
    )
    parser.set_defaults(store=None, limit=[], package=[], temporal=None, look_ahead=False, seal=False)
    if runs:
        parser.add_argument(
            "--package", action="append", default=[], metavar="NAME", help="let scripts import this, such as pandas"
        )
        parser.add_argument("--store", help="keep runs in this SQLite file or postgresql:// database")
        parser.add_argument(
            "--limit", action="append", default=[], metavar="NAME=VALUE", help=f"set one of {', '.join(_LIMITS)}"
        )
        parser.add_argument("--look-ahead", action="store_true", help="at a pause, also ask about the calls to come")
        parser.add_argument("--seal", action="store_true", help="keep untrusted text from scripts and the model")


def add_temporal(parser: argparse.ArgumentParser, *, serves: bool = False) -> None:
    """Add `--temporal` and its queues, for a command that uses the workers' tools or else `serves` its own."""
    parser.add_argument(
        "--temporal", metavar="ADDRESS", help="Temporal's server" + ", whose workers have the tools" * (not serves)
    )
    parser.add_argument("--task-queue", default="codetools", metavar="NAME", help="its task queue (default: codetools)")
    if not serves:
        parser.add_argument(
            "--tool-queue", action="append", default=[], metavar="NAME", help="another queue with tools; repeatable"
        )


async def temporal_client(address: str) -> "Client":
    """Connect to Temporal, with the namespace, TLS and API key of its own client configuration."""
    require("temporalio", "temporal")
    from temporalio.client import Client
    from temporalio.envconfig import ClientConfig

    try:
        configuration = ClientConfig.load_client_connect_config()
        configuration["target_host"] = address
        return await Client.connect(**configuration)
    except (RuntimeError, ValueError) as error:
        raise UsageError(
            f"Cannot connect to Temporal at {address}: {error!s:.300}. Check that it is running."
        ) from None


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write JSON, and nothing else, to standard output")


def port(text: str) -> int:
    """Read the value of a `--port` option."""
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port; give 1 to 65535, or 0 for any free one")
    return int(text)


def read_limits(settings: list[str]) -> Limits:
    values: dict[str, Any] = {}
    for setting in settings:
        name, _, text = setting.partition("=")
        if (name := name.strip().replace("-", "_")) not in _LIMITS:
            raise UsageError(f"--limit {setting} names no limit; give NAME=VALUE with one of {', '.join(_LIMITS)}.")
        try:
            number = float(text)
        except ValueError:
            raise UsageError(f"--limit {setting} needs a number, as in {name}={getattr(Limits(), name)}.") from None
        values[name] = int(number) if number.is_integer() else number
    try:
        return Limits(**values)
    except ValueError as error:
        raise UsageError(str(error)) from None


def _sets_up_a_wrapper(arguments: argparse.Namespace) -> bool:
    switches = arguments.limit, arguments.package, arguments.look_ahead, arguments.seal
    return any(switches) or arguments.store is not None


def open_tools(arguments: argparse.Namespace, **settings: Any) -> CodeTools:
    """Give the tools of Temporal's workers if there is a `--temporal`, and else those of `--tools`."""
    if arguments.temporal is None:
        return open_local_tools(arguments, **settings)
    if arguments.tools or _sets_up_a_wrapper(arguments):
        raise UsageError(
            f"With --temporal, the workers have the tools, limits and runs. Leave out {_WRAPPER_OPTIONS} and --tools."
        )
    from codetools.integrations.loop import submit
    from codetools.temporal import connect

    with Progress(f"Connecting to {arguments.temporal}"):
        client, keep = submit(temporal_client(arguments.temporal)).result(), settings.get("keep", True)
        return submit(connect(client, arguments.task_queue, tool_queues=arguments.tool_queue, keep=keep)).result()


def open_local_tools(arguments: argparse.Namespace, **settings: Any) -> CodeTools:
    """Load and wrap the tools.

    `settings` go to `create_code_tools`, unless the source is a `CodeTools`, which is used as it is.
    """
    limits = read_limits(arguments.limit)
    tools: dict[str, Tool | Toolkit] = {}
    failed = 0
    for source in arguments.tools:
        try:
            with Progress(f"Loading {source}"):
                found = load_source(source)
        except DefinitionError as error:
            failed += 1
            # A source that is down or odd spoils no other. One that is misspelt is the command's own mistake.
            if failed == len(arguments.tools) or not ("://" in source or os.path.isfile(source)):
                raise
            remark(f"codetools: a source is left out: {error}", "yellow")
            continue
        if isinstance(found, CodeTools):
            if len(arguments.tools) > 1 or _sets_up_a_wrapper(arguments):
                raise UsageError(
                    f"{source} is a CodeTools, with tools, limits and a store of its own. "
                    f"Set them there, and leave out {_WRAPPER_OPTIONS} and any other --tools."
                )
            return found
        if twice := tools.keys() & found.keys():
            raise UsageError(f"{source} and an earlier source both have {min(twice)!r}; rename one of them.")
        tools |= found
    for name, kit in tools.items():
        if isinstance(kit, Toolkit) and kit.problem:
            remark(f"codetools: {name} is not available: {kit.problem}", "yellow")
    settings |= {"look_ahead": arguments.look_ahead, "seal": arguments.seal}
    return create_code_tools(tools, limits=limits, store=arguments.store, packages=arguments.package, **settings)
