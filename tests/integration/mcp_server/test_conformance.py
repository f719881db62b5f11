"""The protocol's official test suite, against the client and the server.

Each scenario starts processes of its own, so only the first two of each list run unless CODETOOLS_ALL_SCENARIOS=1.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
import uvicorn

import support
from codetools import create_code_tools, load_tools
from codetools.integrations.mcp.server import build_server
from codetools.integrations.mcp.serving import http_app
from support.mcp_servers import conformance_suite

HERE = Path(support.__file__).parent
MOST = None if os.environ.get("CODETOOLS_ALL_SCENARIOS") == "1" else 2
AS_CLIENT = """
    tools_call auth/scope-step-up initialize sse-retry auth/metadata-default auth/metadata-var1 auth/metadata-var2
    auth/metadata-var3 auth/scope-from-www-authenticate auth/scope-from-scopes-supported
    auth/scope-omitted-when-undefined
    auth/scope-retry-limit auth/token-endpoint-auth-basic auth/token-endpoint-auth-post auth/token-endpoint-auth-none
    auth/pre-registration auth/2025-03-26-oauth-endpoint-fallback auth/resource-mismatch auth/offline-access-scope
    auth/offline-access-not-supported
""".split()
AS_SERVER = """
    dns-rebinding-protection resources-templates-read server-initialize ping tools-list server-sse-multiple-streams
    resources-list resources-read-text resources-read-binary prompts-list prompts-get-simple prompts-get-with-args
    prompts-get-embedded-resource prompts-get-with-image
""".split()


def passes(folder, *words):
    environment = os.environ | {"PYTHONPATH": str(HERE.parent)}
    done = subprocess.run([*conformance_suite(), *words], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and " 0 failed" in done.stdout + done.stderr, (done.stdout + done.stderr)[-3000:]


@pytest.mark.parametrize("scenario", AS_CLIENT[:MOST])
def test_as_client(scenario, tmp_path):
    passes(tmp_path, "client", "--command", f"{sys.executable} -m support.conformance_client", "--scenario", scenario)


@pytest.fixture(scope="module")
def url():
    """The server, behind what adds its token: the suite cannot send one."""
    entry = {"command": sys.executable, "args": [str(HERE / "mcp_conformance_server.py")]}
    with (
        closing(load_tools({"mcpServers": {"a": entry}})["a"]) as kit,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        app = http_app(build_server(create_code_tools([kit])), "token")

        async def with_token(scope, receive, send):
            await app(
                scope | {"headers": [*scope.get("headers", ()), (b"authorization", b"Bearer token")]}, receive, send
            )

        server = uvicorn.Server(uvicorn.Config(with_token, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join()


@pytest.mark.parametrize("scenario", AS_SERVER[:MOST])
def test_as_server(scenario, url, tmp_path):
    passes(tmp_path, "server", "--url", url, "--scenario", scenario)
