"""What a configuration says of each MCP server: how to reach it, and the settings of its tools."""

import contextlib
import hashlib
import io
import json
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from codetools.errors import DefinitionError
from codetools.integrations.credentials import is_credential, may_be_credential
from codetools.integrations.mcp.hosts import BARE_VARIABLES, REFUSAL, parse_file, server_entries
from codetools.integrations.textfiles import read_text
from codetools.integrations.web import fits_a_header, is_address
from codetools.text.spelling import lookalike
from codetools.tools.tool import Tool

_SETTINGS = ("needs_approval", "read_only", "max_runs", "concurrency", "rate", "retries")  # hosts have own timeouts
_TRANSPORTS = {"stdio": "stdio", "local": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
# Other hosts' names for our keys. Their lists of allowed tools are safeguards, so they count.
_ALIASES = {
    "serverUrl": "url",
    "httpUrl": "url",
    "transport": "type",
    **dict.fromkeys("includeTools allowedTools enabledTools allowed_tools enabled_tools".split(), "only"),
    **dict.fromkeys("excludeTools disabledTools blockedTools disabled_tools blocked_tools".split(), "exclude"),
    **dict.fromkeys(("needsApproval", "requires_approval", "requiresApproval"), "needs_approval"),
    "readOnly": "read_only",
    "maxRuns": "max_runs",
    "trustAnnotations": "trust_annotations",
}
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("command", "url", "cwd", "type", "envFile"), (str, "a string")),
    **dict.fromkeys(("args", "only", "exclude"), (list | tuple, "a list")),
    **dict.fromkeys(("env", "headers", "tools", "oauth"), (Mapping, "an object")),
    **dict.fromkeys(("disabled", "enabled", "trust_annotations"), (bool, "true or false")),
    "startup_seconds": (int | float, "a number"),
}
# Each server is told which configurations are above it, so that one which loads itself stops there.
LINEAGE = "CODETOOLS_STARTED_BY"
_SHORTEST_SECRET = 6  # a shorter value also occurs by chance
_VARIABLE = r"\$\{([^}]+)\}"
_BARE_VARIABLE = r"(?<![\w$])\$([A-Za-z_]\w*)"


class Unset(Exception):
    """The configuration refers to a value that is not there. That spoils one server, and not the file."""


@dataclass(frozen=True)
class ServerConfig:
    name: str
    transport: str
    entry: Mapping[str, Any] = field(default_factory=dict, repr=False)  # may hold secrets
    folder: Path = Path()
    lineage: str = ""

    @property
    def startup_seconds(self) -> float:
        return float(self.entry.get("startup_seconds", 60))

    def offers(self, tool: str) -> bool:
        return bool(_fitting(self.entry.get("only", ["*"]), tool)) and not _fitting(self.entry.get("exclude", ()), tool)

    @property
    def refusal(self) -> str | None:
        return self.entry.get(REFUSAL)

    def settings(self, tool: str, hints: Mapping[str, Any]) -> dict[str, Any]:
        """Give a tool's settings: from its trusted hints, then the server's, each fitting pattern's, and its own."""
        found, given = {}, self.entry.get("tools", {})
        if self.entry.get("trust_annotations"):
            reads = hints.get("readOnlyHint") is True
            found = {"read_only": reads, "needs_approval": not reads and hints.get("destructiveHint") is not False}
        found |= {key: self.entry[key] for key in _SETTINGS if key in self.entry}
        for name in sorted(_fitting(given, tool), key=lambda name: name == tool):
            found.update(given[name])
        return found

    def absent(self, listed: Collection[str]) -> list[str]:
        """List the names and patterns here that fit none of the server's tools."""
        named = {str(name) for key in ("only", "exclude", "tools") for name in self.entry.get(key, ())} - {"*"}
        return sorted(name for name in named if not any(_fitting([name], tool) for tool in listed))

    def misspelt(self, listed: Collection[str]) -> set[str]:
        """Give the tools that a safeguard seems to be meant for, and misses."""
        given = self.entry.get("tools", {})
        guarded = [name for name in given if given[name].get("needs_approval") or "max_runs" in given[name]]
        unnamed = [tool for tool in listed if tool not in given and self.offers(tool)]
        slips = set(self.absent(listed)).intersection([*guarded, *self.entry.get("exclude", ())])
        return {tool for name in slips if (tool := lookalike(name, unnamed))}

    def environment(self) -> dict[str, str]:
        from dotenv import dotenv_values

        try:
            text = read_text(self.folder / self.value("envFile")) if "envFile" in self.entry else ""
        except OSError as error:
            raise Unset(f'its "envFile" {error.filename} cannot be read ({error.strerror}); check the path') from None
        found = dotenv_values(stream=io.StringIO(text), interpolate=False)  # a secret may hold a `$`
        return {name: value for name, value in found.items() if value is not None} | dict(self.value("env") or {})

    def url(self) -> str:
        if not is_address(url := str(self.value("url")).strip()):
            raise Unset('its "url" cannot be used; write it as http(s)://host:port/path')
        return url

    def headers(self) -> dict[str, str]:
        """Give the headers, without the space or line ending that a pasted secret brings along."""
        headers = {name.strip(): text.strip() for name, text in (self.value("headers") or {}).items()}
        for name, text in headers.items():
            if not fits_a_header(name + text):
                raise Unset(f"its header {name!r} holds a line break or a character outside ASCII; check the value")
        return headers

    def secrets(self) -> list[str]:
        """List the values here that are, or may be, credentials."""
        found = [text for name, text in self._variables().items() if is_credential(name)]
        with contextlib.suppress(Unset, ValueError):  # then the server is not reached, and has nothing to quote
            url = urlsplit(self.value("url") or "")
            sent = [*self.headers().items(), *parse_qsl(url.query), ("password", url.password or "")]
            found += [text for name, text in sent if may_be_credential(name)]
            found += [text for name, text in self.environment().items() if is_credential(name)]
            found.append(str((self.value("oauth") or {}).get("clientSecret", "")))
        return found

    def _variables(self) -> dict[str, str]:
        matches = re.finditer(f"{_VARIABLE}|{_BARE_VARIABLE}", repr(dict(self.entry)))
        names = [(match[1] or match[2]).removeprefix("env:").partition(":-")[0] for match in matches]
        return {name: os.environ.get(name, "").strip() for name in names}

    def without_secrets(self, text: str) -> str:
        """Make a failure fit for the model, with each variable's name for its value and only the host of a URL."""
        for name, value in self._variables().items():
            if len(value) >= _SHORTEST_SECRET:
                text = text.replace(value, f"${{{name}}}")
        return re.sub(r"(https?://)(?:[^\s/]*@)?([^\s/?'\"]+)[^\s'\"]*", r"\1\2", text) if "url" in self.entry else text

    def value(self, key: str) -> Any:
        """Give one key of the entry, with its variables filled in. Raises `Unset`."""
        # In a command, `$NAME` is usually meant for a shell.
        bare = key in ("env", "headers") or BARE_VARIABLES in self.entry
        pattern = f"{_VARIABLE}|{_BARE_VARIABLE}" if bare else _VARIABLE
        return None if key not in self.entry else self._expanded(self.entry[key], pattern)

    def _expanded(self, value: Any, pattern: str) -> Any:
        if isinstance(value, Mapping):
            return {key: self._expanded(each, pattern) for key, each in value.items() if each is not None}
        if isinstance(value, list | tuple):
            return [self._expanded(each, pattern) for each in value]
        return re.sub(pattern, self._variable, json.dumps(value) if isinstance(value, bool) else str(value))

    def _variable(self, match: re.Match[str]) -> str:
        if match[1] is None:
            return os.environ.get(match[2], match[0])
        name, has_default, default = match[1].removeprefix("env:").partition(":-")
        if name.startswith("input:"):
            raise Unset(f"{match[0]} is a prompt that only an editor can show; use ${{VARIABLE}} in its place")
        workspace = self.folder.parent if self.folder.name in (".vscode", ".cursor") else self.folder
        editors = {"workspaceFolder": workspace, "workspaceFolderBasename": workspace.name, "userHome": Path.home()}
        if name in editors or name in ("/", "pathSeparator"):
            return str(editors.get(name, os.sep))
        if name not in os.environ and not has_default:
            raise Unset(f"the environment variable {name} is not set; set it, or write ${{{name}:-default}}")
        return os.environ.get(name) or default


def _fitting(names: Iterable[Any], tool: str) -> list[Any]:
    return [name for name in names if name == tool or fnmatchcase(tool, str(name))]


def read_file(path: Path) -> list[ServerConfig]:
    """List the servers of a host's file that are not disabled. Raises `DefinitionError`."""
    document = parse_file(path)
    try:
        return read_servers(document, path.resolve().parent, path.name)
    except DefinitionError as error:
        raise DefinitionError(f"{path}: {error}") from None


def read_servers(document: Any, folder: Path, file_name: str = "") -> list[ServerConfig]:
    """List the servers of a configuration that are not disabled. Raises `DefinitionError`."""
    found = []
    for name, given in server_entries(document, file_name).items():
        try:
            entry = _checked(given)
            if not entry.get("disabled") and entry.get("enabled", True):
                found.append(ServerConfig(name, _transport(entry), entry, folder))
        except DefinitionError as error:
            raise DefinitionError(f"MCP server {name!r}: {error}") from None
    commands = [(each.name, each.entry.get("command"), each.entry.get("args")) for each in found]
    mark, above = hashlib.sha256(ascii((str(folder), commands)).encode()).hexdigest()[:16], os.environ.get(LINEAGE, "")
    if mark in above.split():
        raise DefinitionError(
            "One of these servers loads this same configuration, which would start it again without end. "
            "Keep the servers in a file of their own, without the entry that runs `codetools mcp`."
        )
    return [replace(each, lineage=f"{above} {mark}".strip()) for each in found]


def _checked(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise DefinitionError('write it as an object with a "command" or a "url".')
    entry: dict[str, Any] = {}
    for spelling, value in given.items():
        key = "only" if spelling == "tools" and isinstance(value, list) else _ALIASES.get(spelling) or spelling
        if value is None or (key == "oauth" and isinstance(value, bool)):
            continue
        if key in _TYPES and not isinstance(value, _TYPES[key][0]):
            raise DefinitionError(f"make {spelling!r} {_TYPES[key][1]}.")
        if key in ("args", "env", "headers", "only", "exclude"):
            members = value.values() if isinstance(value, Mapping) else value
            if any(isinstance(each, Mapping | list | tuple) or (each is None and key == "args") for each in members):
                raise DefinitionError(f"make each value in {spelling!r} a string.")
        if key == "startup_seconds" and not 0 < value < math.inf:
            raise DefinitionError(f"make {spelling!r} a positive, finite number.")
        known = [*_TYPES, *_SETTINGS, *_ALIASES]
        if key not in known and (close := lookalike(key, known)):
            raise DefinitionError(f"it has the key {key!r}; did you mean {close!r}?")
        if key not in known and re.search("(?i)(need|requir|ask).*(approv|confirm)", key):
            raise DefinitionError(f'{key!r} is not honoured here; write "needs_approval": true or false.')
        if key in entry and entry[key] != value:
            raise DefinitionError(f"{spelling!r} and another key both mean {key!r}; keep one.")
        entry[key] = value
        if spelling == "httpUrl" and not given.keys() & {"type", "transport"}:
            entry["type"] = "http"
    shared = {key: entry[key] for key in _SETTINGS if key in entry}
    for tool, settings in [("*", shared), *entry.get("tools", {}).items()]:
        if not isinstance(settings, Mapping):
            raise DefinitionError(f'write the settings of {tool!r} as an object, such as {{"needs_approval": true}}.')
        Tool(lambda **_: None, name=tool).replace(**settings)
    return entry


def _transport(entry: Mapping[str, Any]) -> str:
    if REFUSAL in entry:
        return "refused"
    named = entry.get("type", "stdio" if "command" in entry else "http")
    if (transport := _TRANSPORTS.get(re.sub("[-_]", "", named.lower()))) is None:
        raise DefinitionError(f'its type is {named!r}; use "stdio", "http" or "sse".')
    if not entry.get("command" if transport == "stdio" else "url"):
        raise DefinitionError('give it a "command" (for stdio) or a "url" (for HTTP).')
    return transport
