"""Reads tools, in whichever shape they were written, into `Tool`s and `Toolkit`s."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from codetools.errors import DefinitionError
from codetools.schemas.problems import brief
from codetools.tool import SpecTool, Tool, Toolkit

# Each argument of Tool, and the keys or attributes that may carry it.
_SPELLINGS = {
    "name": ("name",),
    "description": ("description",),
    "input_schema": ("inputSchema", "input_schema", "parameters"),
    "output_schema": ("outputSchema", "output_schema"),
    "needs_approval": ("needs_approval", "needsApproval", "requires_approval"),
    "read_only": ("read_only", "readOnly"),
    "max_runs": ("max_runs", "maxRuns"),
    "run_key": ("run_key", "runKey"),
    "defaults": ("defaults",),
}
_KNOWN_KEYS = {key for keys in _SPELLINGS.values() for key in keys} | {"execute", "function", "spec", "type"}

# Readers of other libraries' objects, which the integrations add. Each gives None for an object that is not its own.
ADAPTERS: list[Callable[[Any], Tool | Toolkit | None]] = []


def read_tools(tools: Any) -> dict[str, Tool | Toolkit]:
    """Read a mapping of names to tools, an iterable of tools that carry their names, or one toolkit.

    A mapping's key wins over the name in the definition. A toolkit is kept as it is, because it may be live.
    """
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(tools, Toolkit):
        pairs = [(None, tools)]
    elif (adapted := _adapt(tools)) is not None:
        pairs = [(None, adapted)]
    elif isinstance(tools, str | bytes) or is_one_tool(tools):
        remedy = "pass it to load_tools() first" if isinstance(tools, str) else "put a single tool in a list"
        raise DefinitionError(f"Expected a mapping of names to tools or a list of tools, got {brief(tools)}; {remedy}.")
    elif isinstance(tools, Mapping):
        if unusable := [key for key in tools if not isinstance(key, str) or not key]:
            raise DefinitionError(f"A tool's name must be a non-empty string, not {unusable[0]!r}.")
        pairs = tools.items()
    else:
        pairs = ((None, definition) for definition in tools)

    found: dict[str, Tool | Toolkit] = {}
    for position, (key, definition) in enumerate(pairs):
        tool = _read_tool(definition, key)
        if not (name := key or tool.name):
            raise DefinitionError(f"The tool at position {position} has no name; give it one, or pass a mapping.")
        if name in found:
            raise DefinitionError(f"Two tools are named {name!r}; rename one, or put them in separate toolkits.")
        found[name] = tool
    return found


def _adapt(definition: Any) -> Tool | Toolkit | None:
    for adapter in ADAPTERS:
        if (adapted := adapter(definition)) is not None:
            return adapted
    return None


def is_one_tool(tools: Any) -> bool:
    """Is this a single definition, rather than a collection of them?"""
    if not isinstance(tools, Iterable):
        return True
    if not isinstance(tools, Mapping) or "execute" not in tools:
        return False
    return "spec" in tools or any(isinstance(tools.get(key), str) for key in ("name", "description", "type"))


def _read_tool(definition: Any, key: str | None) -> Tool | Toolkit:
    if (adapted := _adapt(definition)) is not None:
        definition = adapted
    if isinstance(definition, Toolkit):
        return definition
    if isinstance(definition, Tool):
        return definition if key in (None, definition.name) else definition.replace(name=key)

    spec = _field(definition, "spec")
    if inspect.ismethod(spec):
        spec = spec()
    sources = [each for each in (definition, spec, _field(definition, "function")) if each is not None]
    settings = {}
    for setting, spellings in _SPELLINGS.items():
        values = (_field(source, spelling) for source in sources for spelling in spellings)
        if (value := next((each for each in values if each is not None), None)) is not None:
            settings[setting] = value
    if key:
        settings["name"] = key
    label = repr(settings["name"]) if "name" in settings else brief(definition)

    if inspect.isclass(definition) and hasattr(definition, "execute"):
        raise DefinitionError(f"Tool {label} is a class; pass an instance of it.")
    if isinstance(definition, Mapping):
        _refuse_misspellings(definition, label)
    execute = _field(definition, "execute")
    if execute is None and not callable(execute := definition):
        raise DefinitionError(f"Tool {label} has nothing to call; give it an 'execute' function, or pass a function.")
    if inspect.ismethod(execute) and execute.__self__ is definition and not execute.__doc__:
        settings.setdefault("description", inspect.cleandoc(definition.__doc__ or ""))
    return (Tool if spec is None else SpecTool)(execute, **settings)


def _field(source: Any, name: str) -> Any:
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)


def _refuse_misspellings(definition: Mapping[Any, Any], label: str) -> None:
    """Other keys are the owner's business, but a misspelt `needs_approval` must not pass as one of them."""
    for key in definition.keys() - _KNOWN_KEYS:
        from difflib import get_close_matches

        if close := get_close_matches(str(key), _KNOWN_KEYS, n=1, cutoff=0.8):
            raise DefinitionError(f"Tool {label} has the key {key!r}; did you mean {close[0]!r}?")
