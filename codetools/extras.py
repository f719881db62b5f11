"""Imports an optional dependency, or says which release of it to install.

The versions come from this package's own metadata, so pyproject.toml is the one place that states them.
"""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import NamedTuple

_REQUIREMENT = re.compile(r"""(?P<text>(?P<name>[\w.-]+)[^;>]*(?:>=(?P<floor>[\d.]+))?)[^;]*;.*extra == ['"](.+)['"]""")


class MissingExtra(ImportError):
    """A feature needs a library that is not installed, or another release of it."""


class _Requirement(NamedTuple):
    text: str
    name: str
    floor: str
    installed: str | None


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, which the extra of this name provides. Raises `MissingExtra` if it is absent or too old."""
    needs = _requirements(extra)
    for each in [each for each in needs if each.name == module] or needs:
        if each.installed and _numbers(each.installed) < _numbers(each.floor):
            message = f"This needs {each.name} {each.floor} or later, and {each.installed} is installed"
            raise MissingExtra(f"{message}: pip install '{each.text}'", name=module)
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f"This needs {error.name or module!r}, which is not installed"
        raise MissingExtra(f"{message}: {install_command(extra)}", name=error.name) from None


@contextmanager
def adapting(module: str, extra: str) -> Iterator[None]:
    """Require a library, and turn the absence of a part of it that an adapter uses into a `MissingExtra`.

    Adapters read some private members, to find a tool's safeguards. Without one, they must refuse the tool.
    """
    require(module, extra)
    try:
        yield
    except (ImportError, AttributeError) as error:
        is_private = isinstance(error, AttributeError) and (error.name or "").startswith("_")
        if isinstance(error, MissingExtra) or not (is_private or isinstance(error, ImportError)):
            raise
        known = [f"{each.name} {each.floor}" for each in _requirements(extra) if each.floor]
        remedy = f"Use {' or '.join(['a newer codetools', *known])}."
        raise MissingExtra(f"This release of {module} lacks a part that is needed ({error}). {remedy}") from error


def install_command(extra: str) -> str:
    """Return the command that installs an extra's libraries. It names them, since this package is not on PyPI."""
    names = " ".join(f"'{each.text}'" for each in _requirements(extra))
    return f"pip install {names}" if names else f"pip install '.[{extra}]', in a checkout of codetools"


@cache
def _requirements(extra: str) -> list[_Requirement]:
    from importlib import metadata  # slow to import, and most programs need no extra

    def version(name: str) -> str | None:
        return next((each.version for each in metadata.distributions(name=name)), None)

    lines = (metadata.requires("llm-codetools") or ()) if version("llm-codetools") else ()
    found = [match for line in lines if (match := _REQUIREMENT.match(line)) and match[4] == extra]
    return [_Requirement(each["text"], each["name"], each["floor"] or "", version(each["name"])) for each in found]


def _numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)]
