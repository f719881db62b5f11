"""The reference MCP servers, installed once into a cache of their own, since they pin other versions of the SDK."""

import fcntl
import subprocess
import sys
from pathlib import Path

from support.programs import CACHE, need, unavailable


def reference_servers(folder: Path) -> dict[str, dict[str, object]]:
    """`mcpServers` entries for git, time and the filesystem, working on `folder`."""
    need("git")
    need("node")
    cache = CACHE / "mcp-servers"
    cache.mkdir(parents=True, exist_ok=True)
    programs = cache / "python" / "bin"
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "complete").exists() or not (programs / "python").exists():
            _run(sys.executable, "-m", "venv", "--clear", cache / "python")
            _run(programs / "python", "-m", "pip", "install", "--no-compile", "mcp-server-git", "mcp-server-time")
            _run(need("npm"), "install", "--prefix", cache, "--no-audit", "@modelcontextprotocol/server-filesystem")
            (cache / "complete").touch()
    return {
        "git": {"command": str(programs / "mcp-server-git"), "args": ["--repository", str(folder)]},
        "time": {"command": str(programs / "mcp-server-time"), "args": ["--local-timezone", "UTC"]},
        "files": {"command": str(cache / "node_modules/.bin/mcp-server-filesystem"), "args": [str(folder)]},
    }


def conformance_suite() -> list[str]:
    """The command of the protocol's official test suite, which needs Node.js 22."""
    cache = CACHE / "conformance"
    cache.mkdir(parents=True, exist_ok=True)
    node = need("node")
    if int(subprocess.check_output([node, "--version"], text=True)[1:].partition(".")[0]) < 22:
        unavailable("the MCP conformance suite needs Node.js 22")
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "complete").exists():
            _run(need("npm"), "install", "--prefix", cache, "--no-audit", "@modelcontextprotocol/conformance@0.1.16")
            (cache / "complete").touch()
    return [node, str(cache / "node_modules/.bin/conformance")]


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        unavailable(f"the reference MCP servers could not be installed: {done.stderr[-500:]}")
