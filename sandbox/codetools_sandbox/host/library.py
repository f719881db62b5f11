"""Serves a worker, read-only, the modules and data files of its packages, since it can open no file itself."""

import marshal
from functools import cached_property
from importlib.machinery import SourceFileLoader

from codetools_sandbox import installed
from codetools_sandbox.host import zones


class Library:
    """The files of some distributions. A worker may ask for any path, and only one that is listed is ever opened."""

    def __init__(self, records: tuple[str, ...]) -> None:
        self._records = records

    @cached_property
    def _roots(self) -> dict[str, str]:
        return installed.readable(self._records)

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if it is not served."""
        if path.startswith(f"{installed.ZONES}/"):
            return zones.data(path.removeprefix(f"{installed.ZONES}/"))
        try:
            return SourceFileLoader("", path).get_data(path) if self._serves(path) else None
        except OSError:
            return None

    def code(self, path: str) -> bytes | None:
        """Return a module's code, which is compiled and cached as an import would, and is never run here."""
        try:
            is_served = path.endswith(".py") and self._serves(path)
            return marshal.dumps(SourceFileLoader("", path).get_code("")) if is_served else None
        except Exception:  # the worker then compiles the source itself, and meets the same fault
            return None

    def _serves(self, path: str) -> bool:
        return path in self._roots and installed.is_in_place(path, self._roots[path])
