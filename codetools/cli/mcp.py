"""Put any number of tools and MCP servers behind discover_tools and execute_tools, for any MCP host.

  codetools mcp --tools mcp.json                 on standard input and output
  codetools mcp --tools mcp.json --port 8765     at http://127.0.0.1:8765/mcp

Over HTTP, requests carry the token in CODETOOLS_TOKEN. If that is not set, one is made and printed.
"""

import argparse
import io
import sys
from contextlib import nullcontext

import anyio

from codetools.cli import options
from codetools.cli.listening import bracketed, choose_token, listen, url_of
from codetools.cli.terminal import UsageError, claim_stdout, remark
from codetools.extras import require

_IDLE_SECONDS = 24 * 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_tools(parser)
    options.add_temporal(parser)
    parser.add_argument("--session", action="store_true", help="let variables last from one script to the next")
    parser.add_argument("--port", type=options.port, help="serve HTTP on this port; 0 takes any free one")
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="another name by which clients reach it"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.port is None and (arguments.host or arguments.allow_host):
        raise UsageError("--host and --allow-host are for HTTP; add --port.")
    if not arguments.tools and arguments.temporal is None:
        raise UsageError("Give --tools with the tools to serve, or --temporal.")
    require("mcp", "mcp")
    from codetools.integrations.mcp import serving
    from codetools.integrations.mcp.server import build_server

    stdout = claim_stdout().stream
    token, made = ("", False) if arguments.port is None else choose_token()
    with (
        options.open_tools(arguments, keep=False) as opened,
        opened.session(idle_seconds=_IDLE_SECONDS) if arguments.session else nullcontext(opened) as tools,
    ):
        if arguments.port is None:
            if sys.stdin.isatty():
                remark("Waiting for an MCP host on standard input. Ctrl-D ends it; --port serves HTTP.", "dim")
            assert isinstance(stdout, io.TextIOWrapper)
            stdout.reconfigure(encoding="utf-8", newline="\n")
            anyio.run(serving.serve_stdio, build_server(tools), stdout)
            return 0
        host = arguments.host or "127.0.0.1"
        with listen(host, arguments.port) as listener:
            if made:
                remark(f"Token: {token}")
            remark(f"Serving MCP at {url_of(listener, host)}/mcp")
            app = serving.http_app(build_server(tools), token, [bracketed(host), *arguments.allow_host])
            serving.serve_http(app, listener)
    return 0
