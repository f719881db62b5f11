"""Signing in, expiry and refresh, against the SDK's own authorization server on loopback."""

import json
import secrets
import socket
import stat
import subprocess
import sys
import threading
import time

import pytest
import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

from codetools import load_tools
from support.browser import COMMAND
from support.calling import call, failure


class Provider:
    """Keeps what the SDK's endpoints hand out. A refresh token works once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh, self.refreshes = {}, {}, {}, {}, 0

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        given = params.model_dump(exclude={"state", "scopes"})
        code = secrets.token_hex()
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 99, client_id=client.client_id, **given
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[], resource=self.resource)
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def exchange_refresh_token(self, client, token, scopes):
        self.refreshes += 1
        return await self.exchange_authorization_code(client, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()


@pytest.fixture
def provider(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, provider = f"http://127.0.0.1:{listener.getsockname()[1]}", Provider()
        provider.resource = f"{url}/mcp"
        auth = AuthSettings(
            issuer_url=url,
            validate_token_resource=True,
            resource_server_url=provider.resource,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        app = MCPServer("tickets", auth_server_provider=provider, auth=auth)
        app.add_tool(lambda: "pong", name="ping")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
        monkeypatch.setenv("BROWSER", COMMAND)
        (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"tickets": {"url": provider.resource}}}))
        server = uvicorn.Server(uvicorn.Config(app.streamable_http_app(), log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield provider
        server.should_exit = True
        thread.join()


def test_signing_in_expiry_refresh_and_signing_out(provider, tmp_path):
    def login(*more):
        assert run("login", "tickets", "--tools", "mcp.json", *more) == 0

    kit = load_tools("mcp.json")["tickets"]
    kit.close()
    assert "codetools login tickets" in kit.problem
    login()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (tmp_path / "codetools/oauth").iterdir()] == [0o600]

    kit = load_tools("mcp.json")["tickets"]
    try:
        ping = kit.tools["ping"]
        assert (call(ping), provider.refreshes) == ("pong", 0)
        for token in provider.access.values():
            token.expires_at = 1
        assert (call(ping), provider.refreshes) == ("pong", 1)

        provider.access.clear()
        provider.refresh.clear()
        refused = failure(ping)
        assert refused.kind == "tool" and "codetools login tickets" in str(refused)
        login()
        assert call(ping) == "pong"
        login("--logout")
        assert "codetools login tickets" in str(failure(ping))
    finally:
        kit.close()


def run(*words):
    return subprocess.run([sys.executable, "-m", "codetools", *words]).returncode
