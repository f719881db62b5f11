"""Reads one definition, in whichever shape it was written, into a `Tool`."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from codetools.errors import DefinitionError
from codetools.schemas.problems import brief
from codetools.tools.tool import SpecTool, Tool

# Each argument of Tool, and the keys or attributes that may carry it.
_SPELLINGS = {
    "name": ("name",),
    "description": ("description",),
    "input_schema": ("inputSchema", "input_schema", "parameters"),
    "output_schema": ("outputSchema", "output_schema"),
    "needs_approval": ("needs_approval", "needsApproval", "requires_approval"),
    "read_only": ("read_only", "readOnly"),
    **{name: (name,) for name in ("idempotent", "untrusted", "sends", "takes_untrusted", "safe_when")},
    "max_runs": ("max_runs", "maxRuns"),
    "run_key": ("run_key", "runKey"),
    "defaults": ("defaults",),
    "parse_json": ("parse_json",),
}
_KNOWN_KEYS = {key for keys in _SPELLINGS.values() for key in keys} | {"execute", "function", "spec", "type"}


def is_one_tool(tools: Any) -> bool:
    """Tell whether this is a single definition, rather than a collection of them."""
    if not isinstance(tools, Iterable):
        return True
    if not isinstance(tools, Mapping) or "execute" not in tools:
        return False
    return "spec" in tools or any(isinstance(tools.get(key), str) for key in ("name", "description", "type"))


def read_definition(definition: Any, key: str | None) -> Tool:
    """Read a function, a dict or an object as a tool. `key` is its name in a mapping, which wins over its own."""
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
    """Refuse a key that is nearly a setting. Others are the owner's, but a misspelt `needs_approval` must not pass."""
    for key in definition.keys() - _KNOWN_KEYS:
        from codetools.text.spelling import lookalike

        if close := lookalike(str(key), _KNOWN_KEYS, 0.8):
            raise DefinitionError(f"Tool {label} has the key {key!r}; did you mean {close!r}?")
