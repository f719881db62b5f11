"""What every ready toolkit takes: `only`, `exclude`, per-tool `settings`, and sizes."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from codetools.errors import DefinitionError
from codetools.tools.toolkit import Toolkit


class Selection(TypedDict, total=False):
    """For a toolkit's `**selection: Unpack[Selection]`."""

    only: Iterable[str] | None
    exclude: Iterable[str] | None
    settings: Mapping[str, Mapping[str, Any]] | None


def select(
    toolkit: Toolkit,
    *,
    only: Iterable[str] | None = None,
    exclude: Iterable[str] | None = (),
    settings: Mapping[str, Mapping[str, Any]] | None = None,
) -> Toolkit:
    """A toolkit of some of these tools. `settings` maps a tool's name to arguments of `Tool`, such as `max_runs`.

    A name that the toolkit lacks is an error: a misspelt `exclude` would otherwise leave the tool in reach.
    """
    tools, settings = toolkit.tools, settings or {}
    kept, dropped = _names(tools if only is None else only), _names(exclude or ())
    if not isinstance(settings, Mapping) or not all(isinstance(each, Mapping) for each in settings.values()):
        raise DefinitionError(f'Toolkit {toolkit.name!r}: write settings by tool, as in {{"read": {{"max_runs": 5}}}}.')
    for option, names in (("only", kept), ("exclude", dropped), ("settings", set(settings))):
        if unknown := names - tools.keys():
            raise DefinitionError(
                f"Toolkit {toolkit.name!r}: {option} names {min(unknown)!r}, but its tools are {', '.join(tools)}."
            )
    chosen = {
        name: tool.replace(**settings[name]) if name in settings else tool
        for name, tool in tools.items()
        if name in kept and name not in dropped
    }
    return Toolkit(toolkit.name, chosen, toolkit.guidelines)


def check_sizes(least: int = 1, **sizes: object) -> None:
    for name, size in sizes.items():
        if type(size) is not int or size < least:
            raise DefinitionError(f"{name} is {size!r}; make it a whole number, {least} or more.")


def _names(names: Iterable[str]) -> set[str]:
    return {names} if isinstance(names, str) else set(names)
