"""Signs in to MCP servers, through the official SDK's OAuth client and its store."""

import os
import shlex
from pathlib import Path

from mcp.client.oauth import (
    AuthorizationRequiredError,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
)

from codetools.integrations.mcp.config import ServerConfig, Unset


def token_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "codetools" / "oauth"


async def stored_auth(config: ServerConfig) -> UserAuth | None:
    """Give what sends and refreshes the server's token, if someone has signed in to it. It never opens a browser."""
    if config.own or not token_folder().is_dir() or "authorization" in map(str.lower, config.headers()):
        return None
    if not await _auth(config, ServerSettings()).get_tokens():
        return None
    return await auth_for(config)


async def auth_for(config: ServerConfig) -> UserAuth:
    """Give the server's OAuth client, with the settings under its "oauth" key. Raises `Unset` or `OAuthError`."""
    given = {key.replace("_", "").lower(): value for key, value in (config.value("oauth") or {}).items()}
    client = None
    if "clientid" in given:
        if "clientsecret" in given and "issuer" not in given:
            raise Unset('its "oauth" has a client secret; add the "issuer" that may be sent it')
        issuer = given.get("issuer") or (await _auth(config, ServerSettings()).discover()).authorization_server.issuer
        client = RegisteredClient(issuer=issuer, client_id=given["clientid"], client_secret=given.get("clientsecret"))
    redirect = given.get("redirecturi") or (
        "callbackport" in given and f"http://localhost:{given['callbackport']}/callback"
    )
    listed = given.get("scopes", [])
    settings = ServerSettings(
        client=client,
        scopes=(listed.split() if isinstance(listed, str) else listed) or None,
        redirect_uri=redirect or None,
        allow_fixed_redirect_uri=bool(redirect),
    )
    return _auth(config, settings)


def _auth(config: ServerConfig, settings: ServerSettings) -> UserAuth:
    store, url = FileOAuthStore(token_folder(), encryption_key=None), config.url()
    app = OAuthApp("codetools", store=store, server_settings={url: settings})
    return app.auth(url, user_id="local")


def advice(config: ServerConfig, error: OAuthError | None = None) -> str:
    """Say how to sign in, or nothing if that would not mend this error."""
    if error and not isinstance(error, AuthorizationRequiredError):
        return ""
    challenge = error.challenge if isinstance(error, AuthorizationRequiredError) else None
    scopes = challenge.scopes if challenge and challenge.insufficient_scope else ()
    words = ["codetools", "login", config.name, *(word for scope in scopes for word in ("--scope", scope))]
    return f"the user can sign in with `{shlex.join(words)} --tools FILE`"
