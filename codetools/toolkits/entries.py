"""Loads a configuration's entries side by side: MCP servers, APIs, tool services, databases and folders."""

import logging
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import monotonic

from codetools.errors import DefinitionError
from codetools.extras import require
from codetools.integrations.credentials import ForCaller
from codetools.integrations.mcp.config import Credentials, ServerConfig, Unset
from codetools.toolkits.files import files_toolkit
from codetools.toolkits.sql import sql_toolkit
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit

logger = logging.getLogger("codetools.mcp")

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1.0, 300.0

Headers = ForCaller[Mapping[str, str]] | None


def load_entries(configs: Sequence[ServerConfig], credentials: Credentials | None) -> dict[str, Tool | Toolkit]:
    """Make a toolkit of each entry. One that cannot be loaded has no tools, and says why in `problem`."""
    servers = [each for each in configs if each.transport not in _LOADERS]
    if servers:
        require("mcp", "mcp")
    others = [EntryToolkit(each, credentials) for each in configs if each.transport in _LOADERS]
    kits: dict[str, Tool | Toolkit] = {kit.name: kit for kit in others}
    if servers:
        from codetools.integrations.mcp.client import connect

        kits |= connect(servers, credentials)
    for kit in others:
        kit.wait()
    return {each.name: kits[each.name] for each in configs}


class EntryToolkit(Toolkit):
    """The tools of an entry that is no MCP server. They load on a thread, which keeps trying while a server is down."""

    def __init__(self, config: ServerConfig, credentials: Credentials | None) -> None:
        super().__init__(config.name, ())
        self._config = config
        self._headers = credentials and partial(config.ask, credentials)
        self._deadline = monotonic() + config.startup_seconds
        self._tried = threading.Event()
        self._closed = threading.Event()
        self.problem = f'no answer in {config.startup_seconds:g} s; raise its "startup_seconds"'
        threading.Thread(target=self._keep_trying, name=f"codetools-load-{config.name}", daemon=True).start()

    def wait(self) -> None:
        """Wait for the first attempt, for as long as the entry allows."""
        self._tried.wait(max(0, self._deadline - monotonic()))
        if self.problem:
            logger.warning("The source %r is unavailable: %s", self.name, self.problem)

    def close(self) -> None:
        """Stop trying to load the tools. Idle connections close by themselves."""
        self._closed.set()

    def _keep_trying(self) -> None:
        seconds = _FIRST_RETRY_SECONDS
        while True:
            try:
                may_recover = self._load()
            finally:
                self._tried.set()
            if not may_recover or self._closed.wait(seconds):
                return
            seconds = min(2 * seconds, _LAST_RETRY_SECONDS)

    def _load(self) -> bool:
        """Load the tools or set `problem`, and say whether to try again."""
        config = self._config
        try:
            loaded = _LOADERS[config.transport](config, self._headers)
            self.tools = _configured(config, loaded.tools)
        except Exception as error:  # whatever a driver raises must spoil only this entry
            self.problem = config.without_secrets(config.secrets(in_error=True).hide(str(error)))
            return not isinstance(error, Unset) and config.is_remote
        self.guidelines = loaded.guidelines
        self.problem = None
        return False


def _configured(config: ServerConfig, given: Mapping[str, Tool]) -> dict[str, Tool]:
    """Apply an entry's settings. We know which of these tools write, so `read_only` leaves those out."""
    tools = {}
    for name in config.offered(list(given)):
        tool = given[name]
        settings = config.settings(name, {"readOnlyHint": tool.read_only})
        if not config.tool_settings(name).get("read_only", tool.read_only):
            if config.entry.get("read_only"):
                continue
            settings.pop("retries", None)
        tools[name] = tool.replace(**settings) if settings else tool
    return tools


def _path(config: ServerConfig, path: str) -> str:
    return str(config.folder / os.path.expanduser(path))


def _openapi(config: ServerConfig, for_caller: Headers) -> Toolkit:
    require("httpx", "openapi")
    from codetools.integrations.openapi.api import Api

    document = config.value("openapi") if config.is_remote else _path(config, config.value("openapi"))
    api = Api(document, config.value("base_url"), config.headers(), for_caller=for_caller)
    return api.toolkit(config.name, {name: {} for name in api.operations})


def _service(config: ServerConfig, for_caller: Headers) -> Toolkit:
    from codetools.integrations.http import load_service_with

    tools: dict[str, Tool] = {}
    guidelines = []
    for name, found in load_service_with(config.value("service"), config.headers(), for_caller).items():
        if isinstance(found, Toolkit):
            tools |= {f"{name}.{key}": each for key, each in found.tools.items()}
            guidelines += [f"{name}: {found.guidelines}"] * bool(found.guidelines)
        else:
            tools[name] = found
    return Toolkit(config.name, tools, "\n".join(guidelines))


def _sql(config: ServerConfig, _for_caller: Headers) -> Toolkit:
    url = config.value("sql")
    scheme, _, path = url.partition(":///")
    if scheme.startswith("sqlite") and not path.startswith("file:"):
        url = f"{scheme}:///{_path(config, path)}"
    options = {key: config.entry[key] for key in ("max_rows", "allow_superuser") if key in config.entry}
    if seconds := config.settings("select", {}).get("timeout"):
        options["timeout_seconds"] = seconds
    return sql_toolkit(url, name=config.name, **options)


def _files(config: ServerConfig, _for_caller: Headers) -> Toolkit:
    if not (folder := config.value("files")):
        raise DefinitionError('its "files" is empty; name a folder')
    options = {key: config.entry[key] for key in ("max_bytes", "max_results") if key in config.entry}
    return files_toolkit(_path(config, folder), name=config.name, **options)


def _refused(config: ServerConfig, _for_caller: Headers) -> Toolkit:
    raise Unset(config.refusal)


_LOADERS: dict[str, Callable[[ServerConfig, Headers], Toolkit]] = {
    "openapi": _openapi,
    "service": _service,
    "sql": _sql,
    "files": _files,
    "refused": _refused,
}
