"""What a user does, for the conformance suite: load the server, sign in when told to, and call each tool."""

import json
import os
import re
import sys
import tempfile
from pathlib import Path

import httpx

from codetools import create_code_tools, load_tools
from codetools.cli import main
from support.browser import COMMAND

url, given = sys.argv[1], json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
entry = {"url": url}
if "client_id" in given:
    metadata = httpx.get(url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp"), trust_env=False).json()
    issuer = metadata["authorization_servers"][0]
    entry["oauth"] = {"clientId": given["client_id"], "clientSecret": given["client_secret"], "issuer": issuer}

with tempfile.TemporaryDirectory() as folder:
    os.environ |= {"XDG_CONFIG_HOME": folder, "BROWSER": COMMAND}
    (file := Path(folder, "mcp.json")).write_text(json.dumps({"mcpServers": {"app": entry}}))
    for _ in range(3):
        kit = load_tools(file)["app"]
        with create_code_tools([kit]) as tools:
            arguments = {"add_numbers": {"a": 1, "b": 2}}
            said = [kit.problem or "", *(tools.call_sync(f"app.{name}", arguments.get(name, {})) for name in kit.tools)]
        kit.close()
        print(said)
        advice = re.search(r"`codetools (login .*?) --tools FILE`", " ".join(said))
        if not advice or main([*advice[1].split(), "--tools", str(file)]):
            break
