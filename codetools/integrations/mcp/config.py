"""What a configuration says of each entry: how to reach it, and the settings of its tools."""

import contextlib
import hashlib
import io
import json
import logging
import math
import os
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from codetools.errors import DefinitionError
from codetools.integrations.credentials import (
    Secrets,
    ask,
    checked_headers,
    checked_texts,
    is_credential,
    no_credentials,
)
from codetools.integrations.mcp.hosts import BARE_VARIABLES, REFUSAL, TIMEOUT, parse_file, server_entries, with_timeouts
from codetools.integrations.textfiles import read_text
from codetools.integrations.web import fits_a_header, is_address
from codetools.text.spelling import lookalike
from codetools.tools.context import CallContext
from codetools.tools.tool import Tool

logger = logging.getLogger("codetools.mcp")

# Gives a caller's {"headers": ...} or {"env": ...} for the entry of that name.
Credentials = Callable[[str, CallContext], Mapping[str, Any] | Awaitable[Mapping[str, Any]]]

_SETTINGS = (
    "needs_approval",
    "read_only",
    "idempotent",
    "max_runs",
    "concurrency",
    "rate",
    "retries",
    "timeout",
    "untrusted",
    "sends",
    "takes_untrusted",
    "safe_when",
)
_TRANSPORTS = {"stdio": "stdio", "local": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
# The entries that are no MCP server, each with the further keys that it takes.
_KINDS = {
    "openapi": ("base_url", "headers"),
    "service": ("headers",),
    "sql": ("max_rows", "allow_superuser"),
    "files": ("max_bytes", "max_results"),
}
_FOR_ALL_ENTRIES = (*_SETTINGS, "only", "exclude", "startup_seconds", "trust_annotations")
_FOR_ANY_KIND = ("type", "only", "exclude", "tools", "enabled", "startup_seconds", "trust_annotations")
_ASKS_FOR_APPROVAL = re.compile(r"(?i)[\w-]*(need|requir|ask)[\w-]*(approv|confirm)[\w-]*")
# Safeguards under names that mean nothing here. Passing over one would leave a tool more open than the file says.
_OTHER_SAFEGUARD = re.compile(
    r"(?i)(tools?_?)?(allow(ed)?|den(y|ied)|block(ed)?|include|white|black|filter)_?(list)?|tool_?configuration"
    r"|approval|confirm(ation)?|\w*tools_?approval_?mode|seal(ed)?"
    r"|(rate_?)?limits?|max_?(calls|requests|rows|bytes|results)"
)
# Other hosts' names for our keys. Their lists of allowed tools are safeguards, so they count.
_ALIASES = {
    "serverUrl": "url",
    "httpUrl": "url",
    "transport": "type",
    **dict.fromkeys("includeTools allowedTools enabledTools allowed_tools enabled_tools".split(), "only"),
    **dict.fromkeys("excludeTools disabledTools blockedTools disabled_tools blocked_tools".split(), "exclude"),
    **dict.fromkeys("excludedTools disallowedTools deniedTools denyTools exclude_tools".split(), "exclude"),
    **dict.fromkeys("excluded_tools disallowed_tools denied_tools deny_tools".split(), "exclude"),
    **dict.fromkeys(("needsApproval", "requires_approval", "requiresApproval"), "needs_approval"),
    "readOnly": "read_only",
    "maxRuns": "max_runs",
    "trustAnnotations": "trust_annotations",
    "baseUrl": "base_url",
}
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("command", "url", "cwd", "type", "envFile", "base_url", *_KINDS), (str, "a string")),
    **dict.fromkeys(("args", "only", "exclude"), (list | tuple, "a list")),
    **dict.fromkeys(("env", "headers", "tools", "oauth"), (Mapping, "an object")),
    **dict.fromkeys(("disabled", "enabled", "trust_annotations", "allow_superuser"), (bool, "true or false")),
    **dict.fromkeys(("startup_seconds", "max_rows", "max_bytes", "max_results"), (int | float, "a number")),
}
# Each server is told which configurations are above it, so that one which loads itself stops there.
LINEAGE = "CODETOOLS_STARTED_BY"
_SHORTEST_SECRET = 6  # a shorter value also occurs by chance
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_VARIABLE = r"\$\{([^}]+)\}"
_BARE_VARIABLE = r"(?<![\w$])\$([A-Za-z_]\w*)"


class Unset(Exception):
    """The configuration refers to a value that is not there. That spoils one server, and not the file."""


@dataclass(frozen=True)
class ServerConfig:
    """One entry. `own` has one caller's headers or variables, which win over the entry's and are never expanded."""

    name: str
    transport: str
    entry: Mapping[str, Any] = field(default_factory=dict, repr=False)  # may hold secrets
    folder: Path = Path()
    lineage: str = ""
    own: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def startup_seconds(self) -> float:
        return float(self.entry.get("startup_seconds", 60))

    @property
    def is_remote(self) -> bool:
        """Whether the entry's tools are listed by a server that we do not start, and that may so come back."""
        if self.transport in _KINDS:
            with contextlib.suppress(Unset):
                return bool(re.match(r"(?!sqlite)[\w+]+://", self.value(self.transport)))
        return self.transport in ("http", "sse")

    async def ask(self, credentials: Credentials, context: CallContext) -> dict[str, str]:
        """Return a caller's variables, for a command, or else headers. Raises `ToolError`."""
        given: object = await ask(partial(credentials, self.name), context)
        key = "env" if self.transport == "stdio" else "headers"
        # Going on without them would make the call with the entry's own credentials.
        if not isinstance(given, Mapping) or given.keys() - {"env", "headers"} or (given and key not in given):
            raise no_credentials(
                f'for {self.name!r} the host\'s function must give {{"{key}": {{...}}}}, or {{}} for none'
            )
        return checked_texts(given.get(key, {}), key) if key == "env" else checked_headers(given.get(key, {}))

    def offered(self, listed: Collection[str]) -> list[str]:
        """List the tools to offer, and warn of each name here that fits none."""
        misspelt = self._misspelt(listed)
        if absent := self._absent(listed):
            meant = f". Left out until that is corrected, as likely meant: {sorted(misspelt)}" if misspelt else ""
            logger.warning("%r lacks tools that its configuration names: %s%s", self.name, absent, meant)
        return [name for name in listed if self._offers(name) and name not in misspelt]

    def _offers(self, tool: str) -> bool:
        return bool(_fitting(self.entry.get("only", ["*"]), tool)) and not _fitting(self.entry.get("exclude", ()), tool)

    @property
    def refusal(self) -> str | None:
        return self.entry.get(REFUSAL)

    def settings(self, tool: str, hints: Mapping[str, Any]) -> dict[str, Any]:
        """Give a tool's settings: from its trusted hints, then the server's, each fitting pattern's, and its own."""
        found = {}
        if self.entry.get("trust_annotations"):
            reads = hints.get("readOnlyHint") is True
            found = {"read_only": reads, "needs_approval": not reads and hints.get("destructiveHint") is not False}
        found |= {key: self.entry[key] for key in _SETTINGS if key in self.entry}
        return found | self.tool_settings(tool)

    def tool_settings(self, tool: str) -> dict[str, Any]:
        """Return what the entry's "tools" say of one tool."""
        found: dict[str, Any] = {}
        given = self.entry.get("tools", {})
        for name in sorted(_fitting(given, tool), key=lambda name: name == tool):
            found.update(given[name])
        return found

    def _absent(self, listed: Collection[str]) -> list[str]:
        """List the names and patterns here that fit none of the server's tools."""
        named = {str(name) for key in ("only", "exclude", "tools") for name in self.entry.get(key, ())} - {"*"}
        return sorted(name for name in named if not any(_fitting([name], tool) for tool in listed))

    def _misspelt(self, listed: Collection[str]) -> set[str]:
        """Give the tools that a safeguard seems to be meant for, and misses."""
        given = self.entry.get("tools", {})
        guarded = [name for name in given if given[name].get("needs_approval") or "max_runs" in given[name]]
        unnamed = [tool for tool in listed if tool not in given and self._offers(tool)]
        slips = set(self._absent(listed)).intersection([*guarded, *self.entry.get("exclude", ())])
        return {tool for name in slips if (tool := lookalike(name, unnamed))}

    def environment(self) -> dict[str, str]:
        from dotenv import dotenv_values

        try:
            text = read_text(self.folder / self.value("envFile")) if "envFile" in self.entry else ""
        except OSError as error:
            raise Unset(f'its "envFile" {error.filename} cannot be read ({error.strerror}); check the path') from None
        found = dotenv_values(stream=io.StringIO(text), interpolate=False)  # a secret may hold a `$`
        from_file = {name: value for name, value in found.items() if value is not None}
        return {**from_file, **(self.value("env") or {}), **(self.own if self.transport == "stdio" else {})}

    def url(self) -> str:
        if not is_address(url := str(self.value("url")).strip()):
            raise Unset('its "url" cannot be used; write it as http(s)://host:port/path')
        if "authorization" in map(str.lower, self.own):  # an HTTP client would send the URL's user in its place
            return re.sub(r"^(\w+://)[^/?#]*@", r"\1", url)
        return url

    def headers(self) -> dict[str, str]:
        """Give the headers, without the space or line ending that a pasted secret brings along."""
        own = {} if self.transport == "stdio" else self.own
        replaced = {name.lower() for name in own}
        headers = {name.strip(): text.strip() for name, text in (self.value("headers") or {}).items()}
        headers = {name: text for name, text in headers.items() if name.lower() not in replaced} | dict(own)
        for name, text in headers.items():
            if not fits_a_header(name + text):
                raise Unset(f"its header {name!r} holds a line break or a character outside ASCII; check the value")
        return headers

    def secrets(self, authorizations: Iterable[str] = (), *, in_error: bool) -> Secrets:
        """Collect the credentials here, with the Authorization headers that OAuth has sent."""
        headers = [("authorization", text) for text in authorizations]
        headers += self.own.items()
        named = list(self._variables().items())
        query = []
        with contextlib.suppress(Unset, ValueError):  # then the server is not reached, and has nothing to quote
            address = self.value(self.transport if self.transport in _KINDS else "url") or ""
            query = parse_qsl(address.partition("?")[2]) if is_address(address) else []
            headers += self.headers().items()
            named += (self.value("oauth") or {}).items()
            arguments = " ".join(self.value("args") or ())
            named += re.findall(r"(?<!\S)--([\w-]+)[= ]([^\s-]\S*)", arguments)
            named += self.environment().items() if self.transport == "stdio" else ()
            for password in _URL_PASSWORD.findall(" ".join([address, arguments, *(str(text) for _, text in named)])):
                if in_error or not password.isalpha():  # "postgres" is also a role's and a database's name
                    named += [("password", password), ("password", unquote(password))]
        named = [(name, text) for name, text in named if is_credential(name) and isinstance(text, str)]
        return Secrets(headers + [pair for pair in named if not _is_path(pair[1])], query, in_error=in_error)

    def _variables(self) -> dict[str, str]:
        matches = re.finditer(f"{_VARIABLE}|{_BARE_VARIABLE}", repr(dict(self.entry)))
        names = [(match[1] or match[2]).removeprefix("env:").partition(":-")[0] for match in matches]
        return {name: os.environ.get(name, "").strip() for name in names}

    def without_secrets(self, text: str) -> str:
        """Make a failure fit for the model, with each variable's name for its value and only the host of a URL."""
        for name, value in self._variables().items():
            if len(value) >= _SHORTEST_SECRET:
                text = text.replace(value, f"${{{name}}}")
        return re.sub(r"(https?://)(?:[^\s/]*@)?([^\s/?'\"]+)[^\s'\"]*", r"\1\2", text) if self.is_remote else text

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


def _is_path(text: str) -> bool:
    return os.path.isabs(text) and os.path.exists(text)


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
    """List the entries of a configuration that are not disabled. One that is wrong is refused, and spoils no other.

    Raises `DefinitionError` if the whole is wrong, or every entry is.
    """
    entries = server_entries(document, file_name)
    shared = _shared_settings(document)
    found = []
    faults = []
    for name, read in entries.items():
        try:
            given = read()
            if isinstance(given, Mapping) and (given.get("disabled") is True or given.get("enabled") is False):
                continue
            entry = _checked(given, shared)
            found.append(ServerConfig(name, _transport(entry), entry, folder))
        except DefinitionError as error:
            faults.append(f"MCP server {name!r}: {error}")
            found.append(ServerConfig(name, "refused", {REFUSAL: str(error)}))
    if faults and len(faults) == len(found):
        raise DefinitionError(" ".join(faults))
    commands = [(each.name, each.entry.get("command"), each.entry.get("args")) for each in found]
    mark, above = hashlib.sha256(ascii((str(folder), commands)).encode()).hexdigest()[:16], os.environ.get(LINEAGE, "")
    if mark in above.split():
        raise DefinitionError(
            "One of these servers loads this same configuration, which would start it again without end. "
            "Keep the servers in a file of their own, without the entry that runs `codetools mcp`."
        )
    return [replace(each, lineage=f"{above} {mark}".strip()) for each in found]


def _shared_settings(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that stand beside the entries, and so hold for all. Raises `DefinitionError`."""
    shared = {}
    for spelling, value in document.items():
        key = _ALIASES.get(spelling, str(spelling))
        if spelling == "allowedTools":  # there it names the host's own tools that need no confirmation
            continue
        if key == "read_only":
            raise DefinitionError(f"{spelling!r} cannot say which of a server's tools read; write it in each entry.")
        if key in _FOR_ALL_ENTRIES or TIMEOUT.fullmatch(key):
            shared[spelling] = value
        elif _ASKS_FOR_APPROVAL.fullmatch(key) or (key == "tools" and "needs_approval" in repr(value)):
            raise DefinitionError(f'{key!r} is not honoured beside the servers; write "needs_approval" in an entry.')
        elif _OTHER_SAFEGUARD.fullmatch(key.replace("-", "_")):
            raise DefinitionError(f"{key!r} is not honoured beside the servers; write an entry's own settings.")
        elif close := lookalike(key, [*_SETTINGS, "exclude", "excludeTools", "disabledTools"]):
            raise DefinitionError(f"It has the key {key!r}; did you mean {close!r}?")
    return _respelt(with_timeouts(shared))


def _checked(given: Any, shared: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise DefinitionError('write it as an object with a "command" or a "url".')
    own = _respelt(given)
    entry = {**shared, **own}
    if "exclude" in entry:
        entry["exclude"] = [*shared.get("exclude", ()), *own.get("exclude", ())]
    if "only" in shared and "only" in own:
        raise DefinitionError('"only" stands both in it and beside the servers; keep one.')
    for_all = {key: entry[key] for key in _SETTINGS if key in entry}
    # Which of these tools read is known only when they are loaded.
    assumed = {"read_only": True} if entry.keys() & _KINDS else {"read_only": entry.get("read_only", False)}
    for tool, settings in [("*", for_all), *entry.get("tools", {}).items()]:
        if not isinstance(settings, Mapping):
            raise DefinitionError(f'write the settings of {tool!r} as an object, such as {{"needs_approval": true}}.')
        Tool(lambda **_: None, name=tool).replace(**{**assumed, **settings})
    return entry


def _respelt(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys under our names, and check their types. Raises `DefinitionError`."""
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
        if key not in known and _ASKS_FOR_APPROVAL.search(key):
            raise DefinitionError(f'{key!r} is not honoured here; write "needs_approval": true or false.')
        if key not in known and _OTHER_SAFEGUARD.fullmatch(key.replace("-", "_")):
            ours = '"only", "exclude", "needs_approval", "max_runs" or "rate"'
            raise DefinitionError(f"{key!r} is not honoured here; write an entry's own setting, such as {ours}.")
        if key not in known and "timeout" in key.lower():
            raise DefinitionError(f'{key!r} is not honoured here; write "timeout" or "startup_seconds", in seconds.')
        if key == "exclude":
            value = [*entry.pop(key, ()), *value]
        if key in entry and entry[key] != value:
            raise DefinitionError(f"{spelling!r} and another key both mean {key!r}; keep one.")
        entry[key] = value
        if spelling == "httpUrl" and not given.keys() & {"type", "transport"}:
            entry["type"] = "http"
    return entry


def _transport(entry: Mapping[str, Any]) -> str:
    """Say how the entry is reached: by one of MCP's transports, or as one of `_KINDS`."""
    if REFUSAL in entry:
        return "refused"
    for kind in entry.keys() & _KINDS:
        usual = {kind, *_KINDS[kind], *_FOR_ANY_KIND}
        if strange := sorted(key for key in _TYPES if entry.get(key) and key not in usual):
            raise DefinitionError(f"{strange[0]!r} has no meaning beside {kind!r}; take one of them out.")
        return kind
    if bounds := sorted(entry.keys() & {"max_rows", "max_bytes", "max_results"}):
        raise DefinitionError(f"{bounds[0]!r} cannot bound an MCP server's results; take it out.")
    named = entry.get("type", "stdio" if "command" in entry else "http")
    if (transport := _TRANSPORTS.get(re.sub("[-_]", "", named.lower()))) is None:
        raise DefinitionError(f'its type is {named!r}; use "stdio", "http" or "sse".')
    if not entry.get("command" if transport == "stdio" else "url"):
        kinds = ", ".join(f'"{kind}"' for kind in _KINDS)
        raise DefinitionError(f'give it a "command" (for stdio), a "url" (for HTTP), or one of {kinds}.')
    return transport
