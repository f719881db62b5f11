"""The reference MCP servers, installed once into a cache of their own, since they pin other versions of the SDK."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

from support.programs import need, unavailable


def reference_servers(folder: Path) -> dict[str, dict[str, object]]:
    """`mcpServers` entries for git, time and the filesystem, working on `folder`."""
    need("git")
    need("node")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "codetools-tests" / "mcp-servers"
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


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        unavailable(f"the reference MCP servers could not be installed: {done.stderr[-500:]}")
