"""Vets each class before it exists.

Library code reads a class's slots and dataclass fields by name with no guard (copy, asdict, the generated methods),
and writes field names into source text. So each such name must be one that the guard would allow anyway.
"""

import abc
import builtins
import collections
import contextlib
import dataclasses
import enum
import functools
import sys
import types
import typing
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from codetools_sandbox.language.rules import is_dunder
from codetools_sandbox.worker import repeatable
from codetools_sandbox.worker.abort import refuse
from codetools_sandbox.worker.annotations import annotated_names
from codetools_sandbox.worker.guards import exact, is_subclassable, withholds
from codetools_sandbox.worker.kinds import is_class, is_script_class, opaque

script_globals: dict[str, Any] = {}
# What a script may hold, by its id, and what dataclasses must see in its place. `namespace` adds two facades.
TYPE_MARKERS: dict[int, Any] = {id(each): each for each in (typing.ClassVar, dataclasses.InitVar, dataclasses.KW_ONLY)}

_create_enum = vars(enum.EnumType)["_create_"]


def build_class(body: Callable[..., Any], name: str, /, *bases: Any, **keywords: Any) -> Any:
    """Build a class, as `__build_class__` does for a class statement, with its bases and fields vetted."""
    abstract = "metaclass" in keywords
    if abstract and keywords.pop("metaclass") is not opaque(abc.ABCMeta):
        refuse("Forbidden syntax: metaclass", "Use a decorator or __init_subclass__.")
    return builtins.__build_class__(body, name, *bases, metaclass=_Builder(abstract), **keywords)


class _Builder:
    """Stands between a class's body and its real metaclass, ahead of any hook that could keep the class."""

    def __init__(self, abstract: bool) -> None:
        self._asked: dict[str, Any] = {"metaclass": abc.ABCMeta} if abstract else {}

    def __prepare__(self, name: str, bases: tuple[Any, ...], /, **keywords: Any) -> Any:
        _vet_bases(bases)
        self._metaclass, namespace, _ = types.prepare_class(name, bases, self._asked | keywords)
        return namespace

    def __call__(self, name: str, bases: tuple[type, ...], namespace: dict[str, Any], /, **keywords: Any) -> Any:
        if "__slots__" in namespace:
            slots = namespace["__slots__"]
            namespace["__slots__"] = tuple(map(exact, [slots] if isinstance(slots, str) else slots))
        _vet_fields(bases, namespace.get("__slots__", ()))
        if "__getattr__" in namespace:
            namespace["__getattr__"] = _for_plain_names(namespace["__getattr__"])
        return repeatable.with_stable_hash(self._metaclass(name, bases, namespace, **keywords))


def _vet_bases(bases: Iterable[Any]) -> None:
    for base in bases:
        if not is_class(base) or not (is_script_class(base) or is_subclassable(base)):
            name = base.__name__ if is_class(base) else f"an instance of {type(base).__name__}"
            refuse(f"Scripts cannot inherit from {name}", "Keep one in an attribute instead.")


def _vet_fields(bases: Iterable[type], own: Iterable[Any]) -> None:
    classes = [kind for base in bases for kind in base.__mro__]
    declared = [vars(kind) for kind in classes if is_script_class(kind)]
    inherited = [
        name for each in declared for key in ("__slots__", "__dataclass_fields__") for name in each.get(key, ())
    ]
    for name in (*own, *inherited):
        if type(name) is str and name in ("__dict__", "__weakref__"):
            continue
        spelt_plainly = type(name) is str and name.isidentifier() and unicodedata.is_normalized("NFKC", name)
        if not spelt_plainly or is_dunder(name) or withholds(classes, name):
            refuse(f"Forbidden field name: {name!r}", "Give the field another name.")


def _for_plain_names(hook: Any) -> Callable[[Any, str], Any]:
    """Wrap a script's `__getattr__` so that it cannot supply the special methods that `copy` asks for."""

    def __getattr__(self: Any, name: str) -> Any:
        if is_dunder(name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        bind = getattr(type(hook), "__get__", None)
        return (bind(hook, self, type(self)) if bind else hook)(name)

    return __getattr__


def _own_class(kind: Any, decorator: str) -> Any:
    if not is_class(kind) or not is_script_class(kind):
        refuse(f"{decorator} works only on the script's own classes")
    return kind


def dataclass(kind: Any = None, /, **options: Any) -> Any:
    def decorate(kind: Any) -> Any:
        names = annotated_names(_own_class(kind, "dataclass"))
        for subclass in _with_subclasses(kind):
            _vet_fields([subclass], names)
        for name in names:
            if is_dunder(name) or hasattr(type(kind), name):  # a field called mro would have that method as its default
                refuse(f"Forbidden field name: {name!r}", "Give the field another name.")
        with _bare_main():
            return dataclasses.dataclass(kind, **options)

    return decorate if kind is None else decorate(kind)


@contextlib.contextmanager
def _bare_main() -> Iterator[None]:
    """Replace `__main__` meanwhile with a module that holds only the script's names for ClassVar and InitVar.

    dataclasses looks there for what a postponed annotation names, and runs the methods that it writes in that module's
    globals, where a script could otherwise swap `super`.
    """
    bare, real = types.ModuleType("__main__"), sys.modules["__main__"]
    names = [name for name, each in script_globals.items() if id(each) in TYPE_MARKERS and not hasattr(builtins, name)]
    vars(bare).update({name: TYPE_MARKERS[id(script_globals[name])] for name in names})
    sys.modules["__main__"] = bare
    try:
        yield
    finally:
        sys.modules["__main__"] = real


def set_on_field(field: Any, name: str, value: Any) -> None:
    """Set an attribute of a dataclass field, but refuse a second name, which the first class has not vetted."""
    if name == "name" and getattr(field, "name", None) not in (None, value):
        refuse("Forbidden field: one field() cannot serve under two names", "Call field() for each.")
    object.__setattr__(field, name, value)


def _with_subclasses(kind: type) -> list[type]:
    subclasses: list[type] = type.__subclasses__(kind)
    return [kind, *(each for subclass in subclasses for each in _with_subclasses(subclass))]


def total_ordering(cls: Any) -> Any:
    return functools.total_ordering(_own_class(cls, "total_ordering"))


def namedtuple(
    typename: str, field_names: Any, *, rename: bool = False, defaults: Any = None, module: Any = None
) -> Any:
    # namedtuple checks its names, then writes them into source text, so they must not be able to change in between.
    names = field_names.replace(",", " ").split() if type(field_names) is str else [exact(str(n)) for n in field_names]
    return _namedtuple(exact(str(typename)), names, rename=rename, defaults=defaults, module="__main__")


_namedtuple: Any = collections.namedtuple


def create_enum(kind: Any, class_name: str, names: Any, *, type: Any = None, start: int = 1, **options: Any) -> Any:
    """Replaces the method behind `Enum("Color", ...)`, which would put any name into a class."""
    if isinstance(names, str):
        names = exact(names).replace(",", " ").split()
    if isinstance(names, list | tuple) and names and isinstance(names[0], str):
        members: list[Any] = [exact(name) for name in names]
    else:
        members = [(exact(each), names[each]) if isinstance(each, str) else _member(*each) for each in names or ()]
    for member in members:
        if (name := member if isinstance(member, str) else member[0]).startswith("_") and name.endswith("_"):
            refuse(f"Forbidden member name: {name!r}", "Give the member another name.")
    bases = [kind] if type is None else [type, kind]
    _vet_bases(bases)
    _vet_fields(bases, ())
    boundary = options.get("boundary")
    return _create_enum(kind, exact(class_name), members, module="__main__", type=type, start=start, boundary=boundary)


def _member(name: str, value: Any) -> tuple[str, Any]:
    return exact(name), value
