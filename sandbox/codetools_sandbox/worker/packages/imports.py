"""Imports in a worker with packages: what is loaded ahead, what comes later from the host, and what scripts may name.

A worker has no executable memory, so the fork server maps each compiled module. Its Python code, and the rest of its
start, can wait until a script needs it.
"""

import contextlib
import ctypes
import importlib
import marshal
import os
import pkgutil
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType, ModuleType
from typing import Any

from codetools_sandbox import installed
from codetools_sandbox.language import modules, validator
from codetools_sandbox.worker import channel, namespace, preload
from codetools_sandbox.worker.packages import disk

# Unless they are named, these are kept out. The others would use them if they could, and they need threads or a screen.
_OPTIONAL = "IPython numba numexpr polars pyarrow pytest tkinter xlsxwriter".split()
_NOT_LOADED = re.compile(
    r"""\.(__\w+|tests?|_?testing|conftest|setup|_pyinstaller|f2py|distutils|sphinxext|clipboard|matplotlylib)$
    | ^matplotlib\.backends\.(?!backend_(agg|mixed|pdf|svg)$)""",
    re.VERBOSE,
)
_NOT_MAPPED = re.compile(r"/(tests?/|(_ctypes_test|_curses|_test|_tkinter|_xx|nis|readline|xx)[^/]*$)")
_SUFFIXES = (*EXTENSION_SUFFIXES, ".py")

_compiled: set[str] = set()  # the paths of the compiled modules that are mapped


class _Hider:
    """Makes packages look as if they were not installed."""

    def __init__(self, names: frozenset[str]) -> None:
        self._names = names

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


class _Loader(SourceFileLoader):
    """Loads a module that the host serves."""

    def get_code(self, fullname: str | None) -> CodeType:
        if code := channel.ask("code", self.path):
            return marshal.loads(code)  # type: ignore[no-any-return]
        try:
            return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)
        except OSError:
            message = f"{fullname} cannot be imported, since {self.path} is missing or is a link"
            raise ImportError(message, name=fullname) from None


class _Finder(PathFinder):
    """Finds modules among the served files, as `PathFinder` does on a disk."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None = None, _: object = None) -> ModuleSpec | None:
        places = [os.path.join(folder, name.rpartition(".")[2]) for folder in path or sys.path]
        stems = [stem for place in places for stem in (f"{place}/__init__", place)]
        for file in (stem + suffix for stem in stems for suffix in _SUFFIXES):
            if file in _compiled or (file in disk.served and file.endswith(".py")):
                loader = (ExtensionFileLoader if file in _compiled else _Loader)(name, file)
                return spec_from_file_location(name, file, loader=loader)
        if portions := [place for place in places if place in disk.folders]:
            spec = ModuleSpec(name, None)
            spec.submodule_search_locations = portions
            return spec
        return None


def hide_all_but(names: Collection[str]) -> None:
    sys.meta_path.insert(0, _Hider(frozenset(_OPTIONAL).difference(names)))


def is_served(name: str) -> bool:
    """Say whether the host serves a top-level package. It does not if that has no `RECORD`, or is made of links."""
    spec = _Finder.find_spec(name)
    file = (spec and spec.origin) or ""
    return file in disk.served and installed.is_in_place(file, disk.served[file])


def load_ahead(name: str) -> None:
    """Import a package with its public submodules. If the host cannot serve the rest later, import that too."""
    package = importlib.import_module(name)
    _import_below(package, wholly=package.__file__ not in disk.served or not is_served(name))
    for folder in getattr(package, "__path__", ()):
        disk.withhold_the_rest(folder)


def _import_below(package: ModuleType, *, wholly: bool) -> None:
    for found in pkgutil.iter_modules(getattr(package, "__path__", ()), f"{package.__name__}."):
        if not _NOT_LOADED.search(found.name) and (wholly or "._" not in found.name):
            with contextlib.suppress(Exception, SystemExit):  # it needs something that is not installed
                module = importlib.import_module(found.name)
                if wholly:
                    _import_below(module, wholly=True)


def import_later() -> None:
    """Map the compiled modules, and have workers import from the host what is not loaded by now."""
    standard = [entry.path for folder in sys.path if folder.endswith("lib-dynload") for entry in os.scandir(folder)]
    for path in (*standard, *disk.served):
        name, dot, suffix = os.path.basename(path).partition(".")
        if dot + suffix in EXTENSION_SUFFIXES and name.isidentifier() and not _NOT_MAPPED.search(path):
            with contextlib.suppress(OSError):  # it needs a library that is not installed
                ctypes.CDLL(path)  # the loader knows it by this path from now on, and will not open it again
                _compiled.add(path)
    finders = [_Finder if each is PathFinder else each for each in sys.meta_path]
    preload.afterwards.append(lambda: vars(sys).update(meta_path=finders))


class _Members(Collection[str]):
    """A module's public names, for the check before a run. Of a module that is not loaded, any name may be one."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __contains__(self, name: Any) -> bool:
        module = sys.modules.get(self._module)
        is_open = module is None or "__getattr__" in vars(module)
        return name[0] != "_" and (is_open or hasattr(module, name) or f"{self._module}.{name}" in namespace.MEMBERS)

    def __iter__(self) -> Iterator[str]:
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ImportError):
            module = importlib.import_module(self._module)
            return iter([name for name in getattr(module, "__all__", vars(module)) if name[0] != "_"])
        return iter(())

    def __len__(self) -> int:
        return sum(1 for _ in self)


def open_to_scripts(names: Sequence[str], standard: Sequence[str]) -> None:
    """Let scripts import these packages and these standard modules, with their public submodules."""
    packages = {*names, *["mpl_toolkits"] * ("matplotlib" in names)}
    known = [name for name in sys.modules if name.partition(".")[0] in packages]
    known += [name for package in packages for name in _served_below(package)]
    opened = {*standard, *(name for name in known if "._" not in name)}
    for name in opened:
        modules.MODULES[name] = ""
        namespace.MEMBERS[name] = _Members(name)
    restricted_module, restricted_member = namespace.BUILTINS["<module>"], namespace.BUILTINS["<member>"]

    def module(name: str) -> Any:
        return importlib.import_module(name) if name in opened else restricted_module(name)

    def member(home: Any, name: str) -> Any:
        if not isinstance(home, ModuleType):
            return restricted_member(home, name)
        if f"{home.__name__}.{name}" in opened and not hasattr(home, name):
            return importlib.import_module(f"{home.__name__}.{name}")
        if not hasattr(home, name):
            raise ImportError(f"cannot import name {name!r} from {home.__name__!r}", name=home.__name__)
        return namespace.BUILTINS["<read>"](home, name)

    namespace.BUILTINS.update({"<module>": module, "<member>": member, "__import__": __import__})
    hint = f"{modules.IMPORT_HINT} They also have these packages: {', '.join(names)}, and {', '.join(standard)}."
    vars(validator)["IMPORT_HINT"] = vars(namespace)["IMPORT_HINT"] = hint


def _served_below(package: str) -> Iterator[str]:
    spec = _Finder.find_spec(package)
    yield from [package] * bool(spec)
    yield from _modules_in(package, (spec and spec.submodule_search_locations) or ())


def _modules_in(package: str, folders: Iterable[str]) -> Iterator[str]:
    for folder in folders:
        for entry in disk.folders.get(folder, ()):
            name = f"{package}.{entry.partition('.')[0]}"
            if "._" not in name and not _NOT_LOADED.search(name) and ("." not in entry or entry.endswith(_SUFFIXES)):
                yield name
                yield from _modules_in(name, [f"{folder}/{entry}"])
