"""`load_tools`: tools from a Python file or module, a configuration, an OpenAPI document or a tool service."""

import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from codetools.api.exports import Exports
from codetools.errors import DefinitionError
from codetools.extras import require
from codetools.integrations.textfiles import read_text
from codetools.tools.definitions import is_one_tool
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit, read_tools

if TYPE_CHECKING:
    from codetools.api.wrapper import CodeTools
    from codetools.integrations.mcp.config import Credentials

Source = str | os.PathLike[str] | Mapping[str, Any]

_DOCUMENT_URL = re.compile(r"(?i)https?://[^/]+/[^?]*(\.json|\.ya?ml|api-docs|openapi|swagger)(\?.*)?")
_VERSION_KEY = re.compile(r"""(?m)("(openapi|swagger)"|^(openapi|swagger))\s*:\s*["']?\d[\d.]*(-\w+)?["'\s,}]""")
_LARGEST_CONFIGURATION = 16 * 2**20


def load_tools(source: Source, *, credentials: "Credentials | None" = None) -> dict[str, Tool | Toolkit]:
    """Load tools from a file, a module, MCP servers, an OpenAPI document or a tool service.

    Args:
        source: `path.py:name`, `module:name`, an `mcpServers` configuration as a dict or a file, an OpenAPI document
            as a dict, a file or a URL, or the URL of a tool service.
        credentials: For a configuration, a sync or async function of an entry's name and the `CallContext`. It gives
            the caller's `{"headers": {...}}`, or `{"env": {...}}` for a command. If it fails, the call is not made.

    Returns:
        What `create_code_tools` takes. Each entry of a configuration is a toolkit; one that cannot be loaded has no
        tools, and says why in `problem`.

    Raises:
        DefinitionError: The source cannot be found or read, or a tool in it cannot work as written.
    """
    if credentials is not None and not callable(credentials):
        raise DefinitionError("Make credentials a function of an entry's name and the call's context.")
    found = load_source(source, credentials)
    if not isinstance(found, dict):
        raise DefinitionError(f"{source} is a CodeTools already; import it and use it as it is.")
    return found


def load_source(source: Source, credentials: "Credentials | None" = None) -> "dict[str, Tool | Toolkit] | CodeTools":
    """Load as `load_tools` does, but give a `CodeTools` as it is, since wrapping it again would lose its safeguards."""
    given = os.fspath(source) if isinstance(source, os.PathLike) else source
    if (configuration := _configuration(given)) is not None:
        return _load_configuration(configuration, credentials)
    if credentials:
        raise DefinitionError(
            'credentials is for a configuration. Name this source in one, as an "openapi" or "service" entry.'
        )
    if isinstance(given, Mapping):
        return _load_api(given)
    if isinstance(text := given, str):
        if _is_url(text):
            if _DOCUMENT_URL.fullmatch(text):
                return _load_api(text)
            return read_tools(importlib.import_module("codetools.integrations.http").load_service(text))
        path = Path(os.path.expanduser(text))
        if path.suffix == ".py":
            raise DefinitionError(f"Say which name in {text} holds the tools, as in {text}:tools.")
        if _is_api_document(path):
            return _load_api(path)
        if re.fullmatch(r"[\w.-]+:\d+(/.*)?", text):
            raise DefinitionError(f"{text} looks like a service's address; write it as http://{text}.")
        if match := re.fullmatch(r"(.+\.py|\w[\w.]*):([\w.]+)", text):
            return _load_python(match[1], match[2])
    raise DefinitionError(
        f"{source!r} is not a source of tools; give path.py:name, module:name, an mcpServers or OpenAPI file, or a URL."
    )


def _is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _configuration(source: object) -> Path | Mapping[str, Any] | None:
    """Return the source as a configuration's path or dict, if it is one."""
    if isinstance(source, Mapping):
        return None if source.keys() & {"openapi", "swagger"} else source
    if not isinstance(source, str) or _is_url(source):
        return None
    path = Path(os.path.expanduser(source))
    is_file = os.path.isfile(path) or path.suffix in (".json", ".jsonc", ".toml")
    return path if is_file and path.suffix != ".py" and not _is_api_document(path) else None


def _is_api_document(path: Path) -> bool:
    if path.suffix.lower() in (".yaml", ".yml"):
        return True
    try:
        return path.stat().st_size > _LARGEST_CONFIGURATION or _VERSION_KEY.search(read_text(path)) is not None
    except (OSError, ValueError):  # the reader of configurations says what is wrong with it
        return False


def _load_api(source: str | Path | Mapping[str, Any]) -> dict[str, Tool | Toolkit]:
    """Make one toolkit, named after the first word of the API's title."""
    require("httpx", "openapi")
    from codetools.integrations.openapi.api import Api

    api = Api(source)
    name = next((word for word in re.findall(r"[^\W\d_]\w*", api.title.lower()) if word not in ("a", "the")), "api")
    return {name: api.toolkit(name, {key: {} for key in api.operations})}


def _load_configuration(
    source: Path | Mapping[str, Any], credentials: "Credentials | None"
) -> dict[str, Tool | Toolkit]:
    from codetools.integrations.mcp.config import read_file, read_servers
    from codetools.toolkits.entries import load_entries

    configs = read_file(source) if isinstance(source, Path) else read_servers(source, Path.cwd())
    return load_entries(configs, credentials)


def _load_python(place: str, name: str) -> "dict[str, Tool | Toolkit] | CodeTools":
    try:
        found: Any = _import_file(Path(os.path.expanduser(place))) if place.endswith(".py") else _import_module(place)
    except DefinitionError:
        raise
    except SystemExit as error:
        remedy = 'put what it runs under `if __name__ == "__main__":`'
        raise DefinitionError(f"{place} exited ({error.code}) while it was imported; {remedy}.") from None
    except Exception as error:
        raise DefinitionError(f"Importing {place} failed: {type(error).__name__}: {error}") from error
    for step in name.split("."):
        if not hasattr(found, step):
            public = ", ".join(each for each in dir(found) if not each.startswith("_")) or "nothing"
            raise DefinitionError(f"{place} has no {name!r}; it has {public}.")
        found = getattr(found, step)
    if isinstance(found, Exports):
        return cast("CodeTools", found)
    if isinstance(found, Mapping) and "mcpServers" in found:
        return _load_configuration(found, None)
    return read_tools([found] if is_one_tool(found) else found)


def _import_module(name: str) -> ModuleType:
    # An installed command, unlike `python -m`, does not look in the current folder.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise DefinitionError(f"There is no file {path}; check the path.")
    path = path.resolve()
    # Under its own name where that is free, so that a neighbour which imports it gets the same module.
    name = path.stem.replace(".", "_")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    while (origin := _origin(name)) is not None and Path(origin).resolve() != path:
        name += "_"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader  # as for any .py file
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _origin(name: str) -> str | None:
    """Give the file that `import name` would give ("" for a module without one), or None if the name is free."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None) or ""
    spec = importlib.util.find_spec(name)
    return None if spec is None else spec.origin or ""
