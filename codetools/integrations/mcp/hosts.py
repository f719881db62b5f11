"""Finds the servers in each host's configuration file, and respells each host's keys as ours."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from codetools.errors import DefinitionError
from codetools.integrations.json_faults import cause, without_repeats
from codetools.integrations.textfiles import NotText, read_text

# Why a server must not be started, and whether `$NAME` is a variable in its command too. No file can hold these keys.
REFUSAL, BARE_VARIABLES = "\0refusal", "\0bare variables"

_SERVERS = ("mcpServers", "servers", "context_servers", "mcp_servers")  # most hosts, VS Code, Zed, Codex
_STRING = r'("(?:[^"\\\n]|\\.)*")'
_SANDBOXED = (
    'its "sandboxEnabled" asks for the editor\'s sandbox, which is not available here, so it is not started; '
    "confine it in its own command, as with a container, and take the key out"
)
TIMEOUT = re.compile(
    r"(?i)(?:(?P<start>startup|init|connect|connection)|tool|request|call|read)?_?timeout_?(?P<unit>ms|s|sec|seconds)?"
)
_LEAST_MILLISECONDS = 1000  # a timeout with no unit is in seconds if it is less
_EXTENSION = 'it is provided by an extension of the editor; give it a "command" or a "url"'


def parse_file(path: Path) -> Any:
    """Read TOML, or JSON that may have comments and trailing commas. Raises `DefinitionError`."""
    try:
        text = read_text(path)
        if path.suffix == ".toml":
            return tomllib.loads(text)
        # What is dropped becomes spaces, so that an error's line and column stay true.
        for dropped in (r"//[^\n]*|/\*[\s\S]*?\*/", r",(?=\s*[]}])"):
            text = re.sub(f"{_STRING}|{dropped}", lambda match: match[1] or re.sub(".", " ", match[0]), text)
        return json.loads(text, object_pairs_hook=without_repeats)
    except NotText as error:
        raise DefinitionError(f"{error}.") from None
    except OSError as error:
        raise DefinitionError(f"{path} cannot be read ({error.strerror}); check the path.") from None
    except json.JSONDecodeError as error:
        found = repr(text[error.pos]) if error.pos < len(text) else "the end of the file"
        place = f"line {error.lineno}, column {error.colno}"
        raise DefinitionError(f"{path} is not JSON at {place}: {cause(error)}; found {found}.") from None
    except (ValueError, RecursionError) as error:
        raise DefinitionError(f"{path} cannot be read: {error}. Correct the file.") from None


def server_entries(document: Any, file_name: str) -> dict[str, Callable[[], Any]]:
    """Return a reader of the entry of each server that the host would start. Both raise `DefinitionError`."""
    document = document if isinstance(document, Mapping) else {}
    section = document["mcp"] if isinstance(document.get("mcp"), Mapping) else {}  # in VS Code's and Gemini's settings
    keys = [(holder, key) for holder in (section, document) for key in _SERVERS if key in holder]
    if not keys or not isinstance(servers := keys[0][0][keys[0][1]], Mapping):
        raise DefinitionError('Expected {"mcpServers": {"name": {"command": ...}}}, or the same under "servers".')
    allowed = section.get("allowed", document.get("allowMCPServers"))
    excluded = section.get("excluded", document.get("excludeMCPServers")) or ()
    if not isinstance(allowed, list | None) or not isinstance(excluded, list | tuple):
        raise DefinitionError('Make "allowed" and "excluded" lists of the names of servers.')
    respell = {"context_servers": _from_zed, "mcp_servers": _from_codex}.get(keys[0][1], dict)
    is_gemini = keys[0][1] == "mcpServers" and (file_name == "settings.json" or bool(section))

    def read(name: str) -> Any:
        if not isinstance(servers[name], Mapping):
            return servers[name]
        try:
            entry = _with_notes(respell(servers[name]), is_gemini)
            return _with_permissions(with_timeouts(_with_auth(entry), is_gemini), name, document)
        except DefinitionError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError):
            raise DefinitionError("one of its values has the wrong type.") from None

    excluded = [*excluded, *_listed(document, "disabledMcpServers"), *_listed(document, "disabledMcpjsonServers")]
    return {name: partial(read, name) for name in servers if name not in excluded and (not allowed or name in allowed)}


def _listed(holder: Any, key: str) -> list[str]:
    found = holder.get(key) if isinstance(holder, Mapping) else None
    return [str(each) for each in found] if isinstance(found, list) else []


def with_timeouts(given: Mapping[str, Any], is_gemini: bool = False) -> dict[str, Any]:
    """Respell each host's timeouts as `timeout` and `startup_seconds`, in seconds. Raises `DefinitionError`."""
    entry = {key: value for key, value in given.items() if not TIMEOUT.fullmatch(key)}
    counts_seconds = bool(given.keys() & {"autoApprove", "alwaysAllow"})  # as Cline and Roo Code do, up to an hour
    for key, value in given.items():
        if value is None or not (match := TIMEOUT.fullmatch(key)):
            continue
        if type(value) not in (int, float):
            raise DefinitionError(f"make {key!r} a number of seconds.")
        is_large = value >= _LEAST_MILLISECONDS and not counts_seconds
        in_milliseconds = match["unit"].lower() == "ms" if match["unit"] else is_gemini or is_large
        seconds = value / 1000 if in_milliseconds else value
        ours = "startup_seconds" if match["start"] else "timeout"
        entry[ours] = min(seconds, entry.get(ours, seconds))
    return entry


def _with_auth(entry: dict[str, Any]) -> dict[str, Any]:
    """Respell "auth", which is Cursor's OAuth client, and FastMCP's bearer token."""
    auth = entry.pop("auth", None)
    if isinstance(auth, Mapping):
        return {"oauth": auth} | entry
    if isinstance(auth, str) and auth != "oauth":
        return entry | {"headers": {"Authorization": f"Bearer {auth}", **(entry.get("headers") or {})}}
    return entry


def _with_permissions(entry: dict[str, Any], server: str, document: Mapping[str, Any]) -> dict[str, Any]:
    """Add the tools that Claude Code's "permissions" deny or ask about, and that Gemini CLI's "tools" exclude."""

    def tools(verdict: str) -> list[str]:
        rules = [rule.split("__", 2) for rule in _listed(document.get("permissions"), verdict)]
        return [(rule[2:] or ["*"])[0] for rule in rules if rule[:2] in (["mcp", server], ["mcp", "*"])]

    if denied := tools("deny") + _listed(document.get("tools"), "exclude"):
        entry["exclude"] = entry.get("exclude", []) + denied
    for name in tools("ask"):
        settings = entry.get("tools", {})
        entry["tools"] = settings | {name: {**settings.get(name, {}), "needs_approval": True}}
    return entry


def _with_notes(entry: dict[str, Any], is_gemini: bool) -> dict[str, Any]:
    if entry.pop("sandboxEnabled", None):
        entry[REFUSAL] = _SANDBOXED
    if "httpUrl" in entry and is_gemini:
        entry.pop("url", None)
    return entry | {BARE_VARIABLES: True} if is_gemini else entry


def _from_zed(given: Mapping[str, Any]) -> dict[str, Any]:
    entry = dict(given)
    if isinstance(command := entry.get("command"), Mapping):
        entry |= {"command": command["path"], "args": command.get("args"), "env": command.get("env")}
    return entry if entry.get("command") or entry.get("url") else entry | {REFUSAL: _EXTENSION}


def _from_codex(given: Mapping[str, Any]) -> dict[str, Any]:
    entry = dict(given)
    # Codex passes on a listed variable, or sends its header, only if it is set.
    names = [each["name"] if isinstance(each, Mapping) else each for each in entry.pop("env_vars", ())]
    entry["env"] = {name: f"${{{name}}}" for name in names if name in os.environ} | dict(entry.get("env", {}))
    variables = entry.pop("env_http_headers", {})
    entry["headers"] = {**entry.get("headers", {}), **entry.pop("http_headers", {})}
    entry["headers"] |= {header: f"${{{name}}}" for header, name in variables.items() if name in os.environ}
    if name := entry.pop("bearer_token_env_var", None):
        entry["headers"]["Authorization"] = f"Bearer ${{{name}}}"
    if scopes := entry.pop("scopes", None):
        entry["oauth"] = {**entry.get("oauth", {}), "scopes": scopes}
    entry |= _approval(entry.pop("default_tools_approval_mode", None))
    entry["tools"] = {name: dict(own) for name, own in entry.get("tools", {}).items()}
    for own in entry["tools"].values():
        own |= _approval(own.pop("approval_mode", None))
    return entry


def _approval(mode: str | None) -> dict[str, bool]:
    return {} if mode in (None, "auto") else {"needs_approval": mode != "approve"}
