"""Loads third-party packages into a fork server, and opens the guards to their public names.

Such packages can evaluate text and unpickle, so the language wall does not hold around them. The kernel wall is
unchanged: whatever they would read from a file is loaded before it goes up.
"""

import contextlib
import importlib
import io
import os
import pkgutil
import random
import re
import sys
import tempfile
import warnings
from types import ModuleType

from codetools_sandbox.language import modules, validator
from codetools_sandbox.worker import kinds, namespace, proxy, repeatable
from codetools_sandbox.worker.packages import adapters, files

_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),  # a worker has one thread
    "MPLBACKEND": "agg",
    "MPL_IGNORE_SYSTEM_FONTS": "1",
}
# Unless they are named, these are kept out. The others would use them if they could, and they need threads or a screen.
_OPTIONAL = "IPython numba numexpr pyarrow pytest tkinter xlsxwriter".split()
_NOT_LOADED = re.compile(
    r"""\.(__\w+|tests?|_?testing|conftest|setup|_pyinstaller|f2py|distutils|sphinxext|clipboard)$
    | ^matplotlib\.backends\.(?!backend_(agg|mixed|pdf|svg)$)""",
    re.VERBOSE,
)


class _Hider:
    """Makes packages look as if they were not installed."""

    def __init__(self, names: frozenset[str]) -> None:
        self._names = names

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def load(names: tuple[str, ...], folders: list[str]) -> None:
    """Import the packages with all their submodules, since a worker can import nothing."""
    sys.path += [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
    sys.meta_path.insert(0, _Hider(frozenset(_OPTIONAL).difference(names)))
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as empty:  # so that no settings of the user's are read, and no cache is left
        os.environ.update(_ENVIRONMENT, MPLCONFIGDIR=empty)
        for name in names:
            _import_below(importlib.import_module(name))
        for name, adapt in adapters.ADAPTERS.items():
            if name in sys.modules:
                adapt()
    files.install()
    proxy.converters[io.BytesIO] = io.BytesIO.getvalue
    vars(os)["urandom"] = vars(random)["_urandom"] = repeatable.random_bytes
    repeatable.on_begin.append(repeatable.seed_once)
    kinds.has_packages = True
    _make_importable((*names, *["mpl_toolkits"] * ("matplotlib" in names)))
    hint = f"{modules.IMPORT_HINT} They also have these packages: {', '.join(names)}."
    vars(validator)["IMPORT_HINT"] = vars(namespace)["IMPORT_HINT"] = hint


def _import_below(package: ModuleType) -> None:
    for found in pkgutil.iter_modules(getattr(package, "__path__", ()), f"{package.__name__}."):
        if not _NOT_LOADED.search(found.name):
            with contextlib.suppress(Exception, SystemExit):  # it needs something that is not installed
                _import_below(importlib.import_module(found.name))


def _make_importable(names: tuple[str, ...]) -> None:
    for name, module in list(sys.modules.items()):
        if module and name.partition(".")[0] in names and "._" not in name:
            modules.MODULES[name] = ""
            namespace.FACADES[name] = module  # type: ignore[assignment]
            namespace.MEMBERS[name] = frozenset(each for each in vars(module) if each[0] != "_")
