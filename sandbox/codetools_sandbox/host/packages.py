"""Pools whose workers have third-party packages. Each set of packages has a fork server of its own."""

import os
import sys
from functools import cache
from importlib.util import find_spec

from codetools_sandbox.host.pool import Pool

_BUILT_ON_NUMPY = {"matplotlib", "pandas"}
_DATA_EXTRA = {"matplotlib", "numpy", "openpyxl", "pandas"}


def checked(given: object) -> tuple[str, ...]:
    """Return the names of the packages that scripts can import. Raises ValueError, with the remedy."""
    if not isinstance(given, list | tuple | set | frozenset) or not all(type(each) is str for each in given):
        raise ValueError(f'packages is {given!r:.80}; make it a list of names, such as ["numpy", "pandas"].')
    names = sorted({*given, *(["numpy"] if _BUILT_ON_NUMPY.intersection(given) else [])})
    if names and sys.platform != "linux":
        raise ValueError("packages needs seccomp, which only Linux has. Leave it out, or run in a Linux container.")
    for name in names:
        if not name.isidentifier() or name.startswith(("_", "codetools")) or name in ("tools", "RestrictedPython"):
            raise ValueError(f"packages has {name!r:.80}; give a package's top-level name, as an import would.")
        if name in sys.stdlib_module_names:
            raise ValueError(f"packages has {name!r}, which is a standard module; only other packages can be added.")
        if not find_spec(name):
            remedy = (
                "pip install 'llm-codetools[data]'" if name in _DATA_EXTRA else "install it, or check its import name"
            )
            raise ValueError(f"packages has {name!r}, which is not installed: {remedy}")
    return tuple(names)


def prelude(names: tuple[str, ...]) -> str:
    """Return the Python with which a fork server loads these packages, from where this process would."""
    origins = [spec.submodule_search_locations or [spec.origin or ""] for spec in map(find_spec, names) if spec]
    folders = [*filter(os.path.isabs, sys.path), *(os.path.dirname(each) for found in origins for each in found)]
    return f"from codetools_sandbox.worker import packages\npackages.load({names!a}, {folders!a})\n"


@cache
def pool_for(names: tuple[str, ...]) -> Pool:
    """Return the pool that every wrapper with these packages shares."""
    return Pool(prelude(names))
