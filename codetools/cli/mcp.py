"""Put any number of tools and MCP servers behind discover_tools and execute_tools, for any MCP host.

  codetools mcp --tools mcp.json                 on standard input and output
  codetools mcp --tools mcp.json --port 8765     at http://127.0.0.1:8765/mcp

Over HTTP, requests carry the token in CODETOOLS_TOKEN. If that is not set, one is made and printed.
"""

import argparse
import io
import os
import secrets
import socket
import sys

import anyio

from codetools.cli import options
from codetools.cli.terminal import UsageError, claim_stdout, remark
from codetools.extras import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_tools(parser, required=True)
    parser.add_argument("--port", type=options.port, help="serve HTTP on this port; 0 takes any free one")
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="another name by which clients reach it"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.port is None and (arguments.host or arguments.allow_host):
        raise UsageError("--host and --allow-host are for HTTP; add --port.")
    require("mcp", "mcp")
    from codetools.integrations.mcp import serving
    from codetools.integrations.mcp.server import build_server

    stdout = claim_stdout().stream
    with options.open_tools(arguments, keep=False) as tools:
        if arguments.port is None:
            if sys.stdin.isatty():
                remark("Waiting for an MCP host on standard input. Ctrl-D ends it; --port serves HTTP.", "dim")
            assert isinstance(stdout, io.TextIOWrapper)
            stdout.reconfigure(encoding="utf-8", newline="\n")
            anyio.run(serving.serve_stdio, build_server(tools), stdout)
            return 0
        host = arguments.host or "127.0.0.1"
        with _listen(host, arguments.port) as listener:
            name = f"[{host}]" if ":" in host else host
            if not (token := os.environ.get("CODETOOLS_TOKEN", "").strip()):
                remark(f"Token: {(token := secrets.token_urlsafe(32))}")
            remark(f"Serving MCP at http://{name}:{listener.getsockname()[1]}/mcp")
            serving.serve_http(serving.http_app(build_server(tools), token, [name, *arguments.allow_host]), listener)
    return 0


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"Cannot listen on {host}:{port}: {error.strerror}. Give another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
