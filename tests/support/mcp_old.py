"""An MCP server on an older protocol, written without the SDK. It pages its list, and never leaves by itself."""

import json
import os
import signal
import subprocess
import sys
import time


def send(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen(["sleep", "120"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("pids", "grow", "third")]
tools.append({"name": "broken", "inputSchema": {"type": "object", "properties": {"a": {"$ref": "#/absent"}}}})
for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params") or {}
    if method == "initialize":
        offer = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "old", "version": "1"}}
        send(id=request["id"], result=offer | {"protocolVersion": "2024-11-05"})
    elif method == "tools/list":
        at = int(params.get("cursor", 0))
        more = {"nextCursor": str(at + 1)} if at + 1 < len(tools) else {}
        send(id=request["id"], result={"tools": [tools[at]]} | more)
    elif method == "tools/call":
        if params["name"] == "grow":
            tools.append({"name": "grown", "inputSchema": {"type": "object"}})
            send(method="notifications/tools/list_changed")
        send(id=request["id"], result={"content": [{"type": "text", "text": json.dumps([os.getpid(), child.pid])}]})
    elif "id" in request:
        send(id=request["id"], error={"code": -32601, "message": "Method not found"})
time.sleep(120)
