"""Pools whose workers have third-party packages. Each set of packages has a fork server of its own."""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec

from codetools_sandbox.host.library import Library
from codetools_sandbox.host.pool import Pool

_DATA_EXTRA = {"matplotlib", "numpy", "openpyxl", "pandas"}
# Scripts that have the first can import the others too.
_BRINGS = {
    **dict.fromkeys(("matplotlib", "pandas", "scipy", "sklearn"), "numpy"),
    "seaborn": "matplotlib numpy pandas",
    "statsmodels": "numpy pandas",
}
# Distributions that the first uses where they are installed, though it does not require them.
_HELPERS = {
    "pandas": "beautifulsoup4 html5lib jinja2 lxml odfpy openpyxl pytz pyxlsb scipy tabulate tzdata xlrd",
    "openpyxl": "defusedxml lxml pillow",
    "plotly": "numpy pandas statsmodels",
    "seaborn": "scipy statsmodels",
}
_THREADS = (
    "it needs threads, and a worker has only one. Use it in a tool, or hand its table in: "
    'inputs={"table": pandas.read_parquet(path)}, with packages=["pandas"]'
)
_REFUSED = {
    **dict.fromkeys(("dask", "datafusion", "duckdb", "polars", "pyarrow", "ray", "vaex"), _THREADS),
    **dict.fromkeys(("jax", "numba", "tensorflow"), "it compiles machine code, which no worker can run. Use a tool"),
    **dict.fromkeys(("kaleido", "pyspark"), "it starts a process, which no worker can. Use it in a tool"),
}


def checked(given: object) -> tuple[str, ...]:
    """Return the names of the packages that scripts can import. Raises ValueError, with the remedy."""
    if not isinstance(given, list | tuple | set | frozenset) or not all(type(each) is str for each in given):
        raise ValueError(f'packages is {given!r:.80}; make it a list of names, such as ["numpy", "pandas"].')
    names = sorted({*given, *(each for name in given for each in _BRINGS.get(name, "").split())})
    if names and sys.platform != "linux":
        raise ValueError("packages needs seccomp, which only Linux has. Leave it out, or run in a Linux container.")
    for name in names:
        if not name.isidentifier() or name.startswith(("_", "codetools")) or name in ("tools", "RestrictedPython"):
            raise ValueError(f"packages has {name!r:.80}; give a package's top-level name, as an import would.")
        if name in sys.stdlib_module_names:
            raise ValueError(f"packages has {name!r}, which is a standard module; only other packages can be added.")
        if name in _REFUSED:
            raise ValueError(f"packages has {name!r}, which cannot work in a script: {_REFUSED[name]}.")
        if not find_spec(name):
            remedy = (
                "pip install 'llm-codetools[data]'" if name in _DATA_EXTRA else "install it, or check its import name"
            )
            raise ValueError(f"packages has {name!r}, which is not installed: {remedy}")
    return tuple(names)


def prelude(names: tuple[str, ...]) -> str:
    """Return the Python with which a fork server loads these packages, from where this process would."""
    arguments = names, _folders(names), _records(names)
    return f"from codetools_sandbox.worker import packages\npackages.load(*{arguments!a})\n"


@cache
def pool_for(names: tuple[str, ...]) -> Pool:
    """Return the pool that every wrapper with these packages shares."""
    return Pool(prelude(names), library=Library(_records(names)))


def _folders(names: tuple[str, ...]) -> list[str]:
    homes = [os.path.dirname(each) for name in names for each in _places(find_spec(name))]
    return list(dict.fromkeys(map(os.path.abspath, [*filter(os.path.isabs, sys.path), *homes])))


def _places(spec: ModuleSpec | None) -> list[str]:
    return list(spec.submodule_search_locations or [spec.origin or ""]) if spec else []


@cache
def _records(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the `RECORD` of each distribution that has one of these packages, and of each that those use."""
    installed = dict(reversed([each for folder in _folders(names) for each in _distributions(folder)]))
    wanted = [owner for name in names for owner in _owners(name, installed)]
    found: dict[str, str] = {}
    while wanted:
        name = _normal(wanted.pop())
        if name in installed and name not in found and name not in _REFUSED:
            found[name] = f"{installed[name]}/RECORD"
            wanted += _requirements(installed[name])
            wanted += _HELPERS.get(name, "").split()
    return tuple(sorted(found.values()))


def _distributions(folder: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the `.dist-info` folder of each. `importlib.metadata` takes a second to say who owns what."""
    for entry in os.listdir(folder) if os.path.isdir(folder) else ():
        if entry.endswith(".dist-info") and os.path.isfile(f"{folder}/{entry}/RECORD"):
            yield _normal(entry.removesuffix(".dist-info").rpartition("-")[0]), f"{folder}/{entry}"


def _owners(package: str, installed: dict[str, str]) -> list[str]:
    """Return the distributions that have a top-level package."""
    if _normal(package) in installed:
        return [package]
    own = re.compile(rf"^{package}(/|\.[\w.-]+,)", re.MULTILINE)
    texts = ((name, _text(f"{folder}/RECORD")) for name, folder in installed.items())
    return [name for name, text in texts if package in text and own.search(text)]


def _requirements(folder: str) -> list[str]:
    headers = _text(f"{folder}/METADATA").partition("\n\n")[0]
    return re.findall(r"^Requires-Dist: *(?!.*\bextra *==)([\w.-]+)", headers, re.MULTILINE)


def _text(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
