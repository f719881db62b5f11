"""Loads the tools that an agent's configuration selects, and no others."""

import os
import re
from collections.abc import Iterable
from typing import Any

from codetools.api.create import create_code_tools
from codetools.api.wrapper import CodeTools
from codetools.errors import DefinitionError
from codetools.service.config import AgentConfig, ConfigError, ToolConfig, is_url, sign
from codetools.toolkits.sources import load_tools
from codetools.tools.catalog import Catalog
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit


def selected_tools(config: AgentConfig, services: Iterable[str] = (), **settings: Any) -> CodeTools:
    """`services` are URLs that the caller names, and that so get the token. `settings` go to `create_code_tools`."""
    named = [services] if isinstance(services, str) else list(services)
    sources = {source: _load(source, config, named) for source in dict.fromkeys(each.source for each in config.tools)}
    tools: dict[str, Tool] = {}
    kits: dict[str, tuple[dict[str, Tool], str]] = {}
    for entry in config.tools:
        catalog = sources[entry.source]
        tool = _configured(entry, catalog)
        if kit := catalog.toolkit_of(entry.name):
            kits.setdefault(kit, ({}, catalog.kits[kit].guidelines))[0][entry.name.removeprefix(f"{kit}.")] = tool
        else:
            tools[entry.name] = tool
    if clash := tools.keys() & kits.keys():
        raise ConfigError(f"{min(clash)!r} is both a tool and a toolkit. Select only one of the two.")
    return create_code_tools(tools | {kit: Toolkit(kit, *content) for kit, content in kits.items()}, **settings)


def _configured(entry: ToolConfig, catalog: Catalog) -> Tool:
    if (tool := catalog.tools.get(entry.name)) is None:
        advice = " ".join(catalog.unknown(tuple(entry.name.split(".", 1))))
        raise ConfigError(f"{entry.source} has no tool {entry.name!r}. Correct or remove its entry. ({advice})")
    return tool.replace(description=entry.description or tool.description, defaults=tool.defaults | entry.defaults)


def _load(source: str, config: AgentConfig, named: list[str]) -> Catalog:
    if not is_url(source):
        is_module = re.fullmatch(r"\w[\w.]*(?<!\.py):[\w.]+", source)
        return Catalog(load_tools(source if is_module else config.folder / os.path.expanduser(source)))

    from codetools.integrations.http import Unauthorized, load_service, service_url

    # Anyone can write a URL in a file. It gets the token only on the word of the caller, or of that token's holder.
    url, token = service_url(source), os.environ.get("CODETOOLS_TOKEN", "").strip()
    vouched = url in map(service_url, named) or (
        url in config.signatures and config.signatures[url] == sign(url, token)
    )
    try:
        return Catalog(load_service(url, token=token if vouched else ""))
    except Unauthorized:
        if vouched or not token:
            raise
        raise DefinitionError(
            f"The service at {url} needs a token. CODETOOLS_TOKEN was not sent, since only the file names that URL, "
            f"and no console with this token saved it. If you trust it, add --tools {url} (services= in Python)."
        ) from None
