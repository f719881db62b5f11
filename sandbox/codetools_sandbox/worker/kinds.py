"""Which classes and functions are the script's own, and which classes it may hold."""

import sys
from collections.abc import Iterable
from types import FunctionType, GenericAlias, ModuleType
from typing import Any

from codetools_sandbox.language.rules import FILENAME
from codetools_sandbox.worker.abort import refuse

_CANNOT_BE_INSTANTIATED = 1 << 7  # Py_TPFLAGS_DISALLOW_INSTANTIATION

public: set[type] = {type(None), type(...), type(NotImplemented)}  # `namespace` adds each class that it hands out
has_packages = False
_NOT_PACKAGES = {*sys.stdlib_module_names, "__main__", "codetools_sandbox", "RestrictedPython"}
_opaque_classes: dict[type, type] = {}
_real_classes: dict[Any, type] = {}


def open_to_packages(standard: Iterable[str]) -> None:
    """Count third-party packages as open to scripts, and with them the packages of these standard modules."""
    global has_packages
    has_packages = True
    _NOT_PACKAGES.difference_update(standard)


def is_script_class(kind: type) -> bool:
    return kind.__module__ == "__main__"


def is_script_function(value: object) -> bool:
    return type(value) is FunctionType and value.__code__.co_filename == FILENAME


def is_from_a_package(value: Any) -> bool:
    """Whether this is a module, a class or an instance of a third-party package, in a worker that has some."""
    if not has_packages or type(value) is Opaque:
        return False
    home = value.__name__ if isinstance(value, ModuleType) else (value if is_class(value) else type(value)).__module__
    return type(home) is str and home.partition(".")[0] not in _NOT_PACKAGES


def is_class(value: object) -> bool:
    return issubclass(type(value), type)  # isinstance would believe a __class__ that an object forwards


class Opaque(type):
    """Stands in for a class that a script may name, compare and test against, but may not call or look into."""

    def __call__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        if cls is not TYPE:
            refuse(f"Scripts cannot create a {cls.__name__} by calling its class")
        if len(arguments) == 3:
            refuse("Forbidden call: type() with three arguments", "Write a class statement.")
        return visible(type(*arguments, **keywords))

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _real_classes[cls])

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(_real_classes.get(subclass, subclass), _real_classes[cls])

    def __getitem__(cls, item: Any) -> GenericAlias:
        return GenericAlias(cls, item)

    def __repr__(cls) -> str:
        return repr(_real_classes[cls])


def opaque(kind: type) -> type:
    """Return the one `Opaque` class that stands for this class."""
    if kind not in _opaque_classes:
        _opaque_classes[kind] = Opaque(kind.__name__, (), {"__module__": kind.__module__})
        _real_classes[_opaque_classes[kind]] = kind
    return _opaque_classes[kind]


TYPE = _opaque_classes[Opaque] = opaque(type)


def visible(kind: type) -> type:
    """Return the class if the script could have had it anyway or can do nothing with it, or else an opaque one."""
    if kind in public or is_script_class(kind) or issubclass(kind, BaseException) or is_from_a_package(kind):
        return kind
    return kind if kind.__flags__ & _CANNOT_BE_INSTANTIATED or type(kind) is Opaque else opaque(kind)


def class_of(value: object) -> type:
    return visible(type(value))
