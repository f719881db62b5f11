"""Imports an optional dependency, or says how to install it."""

import importlib
from types import ModuleType


class MissingExtra(ImportError):
    """A feature needs an extra that is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, which the extra of this name provides."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs {error.name or module!r}, which is not installed: pip install 'llm-codetools[{extra}]'",
            name=error.name,
        ) from None
