"""Reads the `mcpServers` JSON that MCP hosts use."""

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

from codetools.errors import DefinitionError
from codetools.integrations.json_faults import cause, without_repeats
from codetools.integrations.textfiles import NotText, read_text
from codetools.integrations.web import fits_a_header, is_address
from codetools.text.spelling import lookalike
from codetools.tools.tool import Tool

_SETTINGS = ("needs_approval", "read_only", "max_runs")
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
}
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("command", "url", "cwd", "type", "envFile"), (str, "a string")),
    **dict.fromkeys(("args", "only", "exclude"), (list | tuple, "a list")),
    **dict.fromkeys(("env", "headers", "tools"), (Mapping, "an object")),
    **dict.fromkeys(("disabled", "enabled"), (bool, "true or false")),
    "startup_seconds": (int | float, "a number"),
}
# Each server is told which configurations are above it, so that one which loads itself stops there.
LINEAGE = "CODETOOLS_STARTED_BY"
_SHORTEST_SECRET = 6  # a shorter value also occurs by chance
_VARIABLE = r"\$\{([^}]+)\}"
_STRING = r'("(?:[^"\\\n]|\\.)*")'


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

    def settings(self, tool: str) -> dict[str, Any]:
        """The server's, then those of each pattern that fits, then the tool's own."""
        found, given = {key: self.entry[key] for key in _SETTINGS if key in self.entry}, self.entry.get("tools", {})
        for name in sorted(_fitting(given, tool), key=lambda name: name == tool):
            found.update(given[name])
        return found

    def absent(self, listed: Collection[str]) -> list[str]:
        """The names and patterns here that fit none of the server's tools."""
        named = {str(name) for key in ("only", "exclude", "tools") for name in self.entry.get(key, ())} - {"*"}
        return sorted(name for name in named if not any(_fitting([name], tool) for tool in listed))

    def misspelt(self, listed: Collection[str]) -> set[str]:
        """The tools that a safeguard seems to be meant for, and misses."""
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
        """Without the space or line ending that a pasted secret brings along."""
        headers = {name.strip(): text.strip() for name, text in (self.value("headers") or {}).items()}
        for name, text in headers.items():
            if not fits_a_header(name + text):
                raise Unset(f"its header {name!r} holds a line break or a character outside ASCII; check the value")
        return headers

    def without_secrets(self, text: str) -> str:
        """A failure as the model may read it: with each variable's name for its value, and only the host of a URL."""
        for match in re.finditer(_VARIABLE, repr(dict(self.entry))):
            name = match[1].removeprefix("env:").partition(":-")[0]
            if len(value := os.environ.get(name, "").strip()) >= _SHORTEST_SECRET:
                text = text.replace(value, f"${{{name}}}")
        return re.sub(r"(https?://)(?:[^\s/]*@)?([^\s/?'\"]+)[^\s'\"]*", r"\1\2", text) if "url" in self.entry else text

    def value(self, key: str) -> Any:
        """One key of the entry, with its `${...}` filled in. Raises `Unset`."""
        return None if key not in self.entry else self._expanded(self.entry[key])

    def _expanded(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self._expanded(each) for key, each in value.items() if each is not None}
        if isinstance(value, list | tuple):
            return [self._expanded(each) for each in value]
        return re.sub(_VARIABLE, self._variable, json.dumps(value) if isinstance(value, bool) else str(value))

    def _variable(self, match: re.Match[str]) -> str:
        name, has_default, default = match[1].removeprefix("env:").partition(":-")
        if name.startswith("input:"):
            raise Unset(f"{match[0]} is a prompt that only an editor can show; use ${{VARIABLE}} in its place")
        workspace = self.folder.parent if self.folder.name in (".vscode", ".cursor") else self.folder
        if name in ("workspaceFolder", "userHome"):
            return str(workspace if name == "workspaceFolder" else Path.home())
        if name not in os.environ and not has_default:
            raise Unset(f"the environment variable {name} is not set; set it, or write ${{{name}:-default}}")
        return os.environ.get(name) or default


def _fitting(names: Iterable[Any], tool: str) -> list[Any]:
    return [name for name in names if name == tool or fnmatchcase(tool, str(name))]


def read_file(path: Path) -> list[ServerConfig]:
    """Read JSON that may have comments and trailing commas."""
    try:
        text = read_text(path)
    except NotText as error:
        raise DefinitionError(f"{error}.") from None
    except OSError as error:
        raise DefinitionError(f"{path} cannot be read ({error.strerror}); check the path.") from None
    # What is dropped becomes spaces, so that an error's line and column stay true.
    for dropped in (r"//[^\n]*|/\*[\s\S]*?\*/", r",(?=\s*[]}])"):
        text = re.sub(f"{_STRING}|{dropped}", lambda match: match[1] or re.sub(".", " ", match[0]), text)
    try:
        return read_servers(json.loads(text, object_pairs_hook=without_repeats), path.resolve().parent)
    except json.JSONDecodeError as error:
        found = repr(text[error.pos]) if error.pos < len(text) else "the end of the file"
        place = f"line {error.lineno}, column {error.colno}"
        raise DefinitionError(f"{path} is not JSON at {place}: {cause(error)}; found {found}.") from None
    except DefinitionError as error:
        raise DefinitionError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise DefinitionError(f"{path} cannot be read: {error}. Correct the file.") from None


def read_servers(document: Any, folder: Path) -> list[ServerConfig]:
    """The servers that are not disabled."""
    if isinstance(document, Mapping) and isinstance(document.get("mcp"), Mapping):  # VS Code's settings.json
        document = document["mcp"]
    servers = document.get("mcpServers", document.get("servers")) if isinstance(document, Mapping) else None
    if not isinstance(servers, Mapping):
        raise DefinitionError('Expected {"mcpServers": {"name": {"command": ...}}}, or the same under "servers".')
    found = []
    for name, given in servers.items():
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
        if value is None:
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
    shared = {key: entry[key] for key in _SETTINGS if key in entry}
    for tool, settings in [("*", shared), *entry.get("tools", {}).items()]:
        if not isinstance(settings, Mapping):
            raise DefinitionError(f'write the settings of {tool!r} as an object, such as {{"needs_approval": true}}.')
        Tool(lambda **_: None, name=tool).replace(**settings)
    return entry


def _transport(entry: Mapping[str, Any]) -> str:
    named = entry.get("type", "stdio" if "command" in entry else "http")
    if (transport := _TRANSPORTS.get(re.sub("[-_]", "", named.lower()))) is None:
        raise DefinitionError(f'its type is {named!r}; use "stdio", "http" or "sse".')
    if not entry.get("command" if transport == "stdio" else "url"):
        raise DefinitionError('give it a "command" (for stdio) or a "url" (for HTTP).')
    return transport
