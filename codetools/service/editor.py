"""The console's view of the agent's file. It can select among the served tools, and can name no other source."""

import hashlib
import threading
from pathlib import Path
from typing import Any

from pydantic import Field

from codetools.service.config import AgentConfig, ConfigError, ModelSettings, Parameter, ToolConfig, sign
from codetools.service.documents import Document
from codetools.service.guards import Access
from codetools.service.listing import short_form
from codetools.service.replies import Refusal
from codetools.tools.catalog import Catalog

_SHORTEST_SECRET = 12  # a shorter token, such as "test", also occurs by chance


class Choice(Document):
    name: str
    description: str = ""
    defaults: dict[str, Any] = Field(default_factory=dict)


class Selection(ModelSettings):
    tools: list[Choice] = Field(default_factory=list)
    remove: list[str] = Field(default_factory=list)
    """The names of tools from other sources that are to go."""
    revision: str = ""
    """As `GET /config` gave it. It is empty while there is no file."""


class Editor:
    def __init__(self, path: Path, access: Access) -> None:
        self._path, self._shown, self._access = path.absolute(), str(path), access
        self._lock = threading.Lock()

    def view(self, catalog: Catalog, url: str) -> dict[str, Any]:
        config = self._load()
        ours, others = _split(config, catalog, url)
        settings = (config or AgentConfig.model_construct(model="")).model_dump(include=set(ModelSettings.model_fields))
        return settings | {
            "tools": [_choice(tool) for tool in ours],
            "revision": _revision(config),
            "others": [_choice(tool) | {"source": tool.source} for tool in others],
            "path": self._shown,
        }

    def save(self, selection: Selection, catalog: Catalog, url: str) -> dict[str, Any]:
        """A tool from another source stays, unless it is removed or one of the same name is selected here."""
        chosen = [_tool(choice, catalog, url) for choice in selection.tools]
        with self._lock:
            before = self._load()
            if selection.revision != _revision(before):
                raise ConfigError(f"{self._shown} has changed since it was read. Reload, and make your change again.")
            dropped = {*selection.remove, *(tool.name for tool in chosen)}
            others = [tool for tool in _split(before, catalog, url)[1] if tool.name not in dropped]
            sources = {tool.source.rstrip("/") for tool in others}
            signatures = {key: each for key, each in before.signatures.items() if key in sources} if before else {}
            config = AgentConfig.read(
                selection.model_dump(include=set(ModelSettings.model_fields))
                | {"tools": chosen + others, "signatures": signatures | {url: sign(url, self._access.token)}}
                | ({"$schema": before.schema_url} if before and before.schema_url else {})
            )
            tokens = self._access.token, self._access.operator_token
            if any(len(token) >= _SHORTEST_SECRET and token in config.text() for token in tokens):
                raise Refusal("arguments", "A field holds the service's token. Remove it: the file is not for secrets.")
            config.save(self._path)
            return self.view(catalog, url)

    def _load(self) -> AgentConfig | None:
        return AgentConfig.load(self._path) if self._path.exists() else None


def _choice(tool: ToolConfig) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "defaults": tool.defaults}


def _revision(config: AgentConfig | None) -> str:
    return hashlib.sha256(repr(config).encode()).hexdigest()[:16] if config else ""


def _split(config: AgentConfig | None, catalog: Catalog, url: str) -> tuple[list[ToolConfig], list[ToolConfig]]:
    """This service's tools, and the rest. An address that a console signed is an earlier one of this service's only if
    all that the file takes from there is served here."""
    if config is None:
        return [], []
    foreign = {tool.source.rstrip("/") for tool in config.tools if tool.name not in catalog.tools}
    urls = {url, *(config.signatures.keys() - foreign)}
    ours = [tool for tool in config.tools if tool.source.rstrip("/") in urls]
    return ours, [tool for tool in config.tools if tool not in ours]


def _tool(choice: Choice, catalog: Catalog, url: str) -> ToolConfig:
    if (tool := catalog.tools.get(choice.name)) is None:
        raise Refusal("missing", f"This service has no tool {choice.name!r:.100}. Deselect it.", tool=choice.name)
    parameters = {
        name: Parameter(type=kind, required=name in tool.contract.required)
        for name, kind in short_form(tool.input_schema).items()
    }
    for name, value in choice.defaults.items():
        if reason := tool.contract.rejects(name, value):
            raise Refusal("arguments", f"A default does not fit: {reason}", tool=choice.name, parameter=name)
        parameters.setdefault(name, Parameter()).default = value
    description = choice.description or tool.description
    return ToolConfig(name=choice.name, description=description, source=url, parameters=parameters)
