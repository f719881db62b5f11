"""What every ready toolkit takes: `only`, `exclude`, per-tool `settings`, and sizes."""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, TypedDict, Unpack

from codetools.errors import DefinitionError
from codetools.text.spelling import nearest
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
    """Make a toolkit of some of another's tools.

    Args:
        toolkit: The toolkit to choose from, which is left as it is.
        only: Names or patterns, such as `issue*`, of the tools to keep. By default, all.
        exclude: Names or patterns of the tools to leave out.
        settings: Arguments of `Tool`, such as `max_runs`, by name or pattern. A tool's own name wins over a pattern.

    Returns:
        A new toolkit of the same name.

    Raises:
        DefinitionError: A name fits no tool. A misspelt `exclude` would otherwise leave the tool in reach.
    """
    chosen = choose(toolkit.name, toolkit.tools, only=only, exclude=exclude, settings=settings)
    tools = {name: toolkit.tools[name].replace(**own) if own else toolkit.tools[name] for name, own in chosen.items()}
    return Toolkit(toolkit.name, tools, toolkit.guidelines)


def choose(toolkit: str, names: Collection[str], **selection: Unpack[Selection]) -> dict[str, dict[str, Any]]:
    """Give the names that a selection keeps, each with its settings. Raises `DefinitionError` as `select` does."""
    if unknown := selection.keys() - Selection.__optional_keys__:
        raise TypeError(f"Toolkit {toolkit!r} got an unexpected keyword argument {min(unknown)!r}")
    only, settings = selection.get("only"), selection.get("settings") or {}
    if not isinstance(settings, Mapping) or not all(isinstance(each, Mapping) for each in settings.values()):
        raise DefinitionError(f'Toolkit {toolkit!r}: write settings by tool, as in {{"read": {{"max_runs": 5}}}}.')

    def fitting(option: str, patterns: Iterable[str]) -> set[str]:
        found: set[str] = set()
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            fits = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, str(pattern))]
            if not fits and pattern != "*":
                shown = ", ".join(names if len(names) <= 20 else [*nearest(str(pattern), names), "..."])
                raise DefinitionError(f"Toolkit {toolkit!r}: {option} names {pattern!r}, but its tools are {shown}.")
            found.update(fits)
        return found

    kept = fitting("only", "*" if only is None else only) - fitting("exclude", selection.get("exclude") or ())
    chosen: dict[str, dict[str, Any]] = {name: {} for name in names if name in kept}
    for pattern in sorted(settings, key=lambda pattern: (pattern in names, pattern != "*")):
        for name in fitting("settings", pattern) & kept:
            chosen[name].update(settings[pattern])
    return chosen


def check_sizes(least: int = 1, **sizes: object) -> None:
    for name, size in sizes.items():
        if type(size) is not int or size < least:
            raise DefinitionError(f"{name} is {size!r}; make it a whole number, {least} or more.")
