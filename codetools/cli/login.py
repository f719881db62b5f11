"""Sign in to an MCP server that uses OAuth. Its token is kept, and refreshed when it expires.

codetools login tickets --tools mcp.json
codetools login https://tickets.example.com/mcp
"""

import argparse
import os
from pathlib import Path

import anyio

from codetools.cli.terminal import UsageError, complain, remark
from codetools.extras import require
from codetools.integrations.mcp.config import ServerConfig, Unset, read_file
from codetools.integrations.web import is_address


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("server", help="its name in the --tools file, or its URL")
    parser.add_argument("--tools", metavar="FILE", help="the mcpServers file")
    parser.add_argument("--scope", action="append", default=[], help="ask for this scope too; repeat it for several")
    parser.add_argument("--logout", action="store_true", help="revoke and delete the token instead")


def run(arguments: argparse.Namespace) -> int:
    config = _server(arguments.server, arguments.tools)
    require("mcp", "mcp")
    from mcp.client.oauth import OAuthError

    try:
        remark(anyio.run(_sign_out, config) if arguments.logout else anyio.run(_sign_in, config, arguments.scope))
    except Unset as error:
        raise UsageError(f"MCP server {config.name!r}: {error}.") from None
    except OAuthError as error:
        complain(f"Signing in to {config.name} failed: {error}")
        return 1
    return 0


def _server(name: str, file: str | None) -> ServerConfig:
    if file is None:
        if not is_address(name):
            raise UsageError(f"Say which file names {name!r}, with --tools FILE, or give the server's URL.")
        return ServerConfig(name, "http", {"url": name})
    remote = {each.name: each for each in read_file(Path(os.path.expanduser(file))) if "url" in each.entry}
    if name not in remote:
        raise UsageError(f"{file} has no server {name!r} with a URL; it has {', '.join(remote) or 'none'}.")
    return remote[name]


async def _sign_in(config: ServerConfig, scopes: list[str]) -> str:
    from mcp.client.oauth import Challenge, authorize_in_browser

    from codetools.integrations.mcp.oauth import auth_for, token_folder

    auth = await auth_for(config)
    # As a server's request for more, which adds to the scopes that were granted before.
    more = Challenge(server_url=auth.server_url, params={"error": "insufficient_scope", "scope": " ".join(scopes)})
    await authorize_in_browser(auth, more if scopes else None)
    return f"Signed in to {config.name}. The token is kept in {token_folder()}."


async def _sign_out(config: ServerConfig) -> str:
    from codetools.integrations.mcp.oauth import stored_auth

    if auth := await stored_auth(config):
        await auth.delete_tokens()
    return f"Signed out of {config.name}."
