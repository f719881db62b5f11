"""Every attribute that a script reads or writes passes here, and is judged by the type that holds it.

A script may use what its own classes, functions and exceptions hold, and what `attributes` lists. An attribute that
does not exist raises AttributeError as in CPython. One that exists and is not allowed is a refusal.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import Enum, EnumType
from types import FunctionType, MappingProxyType
from typing import Any, NoReturn

from codetools_sandbox.language import rules
from codetools_sandbox.language.rules import is_dunder
from codetools_sandbox.worker.abort import refuse
from codetools_sandbox.worker.attributes import NAMED_TUPLE, READABLE, SUBCLASSABLE, WRITABLE
from codetools_sandbox.worker.kinds import is_class, is_from_a_package, is_script_class, is_script_function
from codetools_sandbox.worker.naming import named_like

REPLACED: dict[tuple[type, str], Any] = {}  # guarded descriptors that stand in for these; `namespace` fills it
OPEN_TYPES: set[type] = set()  # our own, whose plain names are all meant for scripts

_TEXT_DUNDERS = ("__name__", "__qualname__", "__doc__")
_CHAINING = ("__cause__", "__context__", "__notes__")
# The other special methods do only what an operator or a builtin would. These remake an object.
_CONSTRUCTORS = ("__new__", "__init__", "__init_subclass__", "__setattr__", "__delattr__", "__call__")

_known_safe: defaultdict[type, set[str]] = defaultdict(set)  # names known to be fine on any instance of the type
_wrappers: dict[tuple[int, int, str], Callable[..., Any]] = {}


def read(target: Any, name: str) -> Any:
    """Read an attribute, or a dict's key by that name, if the script may."""
    kind = type(target)
    if kind is dict and name in target:
        return target[name]
    if name in _known_safe[kind]:
        return getattr(target, name)
    return _read_checked(target, kind, name)


def method(target: Any, name: str) -> Any:
    """Read an attribute in order to call it. Here a dict's method wins over its key."""
    if name in _known_safe[type(target)]:
        return getattr(target, name)
    return _read_checked(target, type(target), name)


def write(target: Any, name: str) -> Any:
    """Return the target if the script may set or delete this attribute on it, and refuse otherwise."""
    kind = type(target)
    owner = target if is_class(target) else kind
    if is_dunder(name):
        allowed = (
            (name in _TEXT_DUNDERS and is_script_function(target))
            or (name in _CHAINING and issubclass(kind, BaseException))
            or (owner is target and is_script_class(owner) and name in (*_TEXT_DUNDERS, *rules.SPECIAL_METHODS))
        )
    elif is_script_class(owner):
        allowed = not _is_enum_machinery(owner, name)
    elif is_from_a_package(target):
        allowed = name[:1] != "_"
    else:
        allowed = is_script_function(target) or issubclass(kind, BaseException) or name in WRITABLE.get(kind, ())
    if allowed:
        return target
    if not kind.__dictoffset__ and owner is not target and not hasattr(target, name):
        object.__setattr__(target, name, None)  # there is nowhere to put it, so this raises CPython's own error
    refuse(f"Forbidden attribute: scripts cannot change {owner.__name__}.{name}", "Keep the value in a variable.")


def update(target: Any, name: str) -> Any:
    """Check `x.a += 1`, which both reads and writes, and return the target."""
    if name not in _known_safe[type(target)] and not is_script_function(target):
        read(target, name)
        if is_dunder(name) or withholds((target if is_class(target) else type(target)).__mro__, name):
            _refuse(target, name)
    return write(target, name)


def is_plain(kind: type, name: str) -> bool:
    """Whether an unguarded `getattr` is safe on every instance, whatever the script later does to its classes."""
    if is_dunder(name) or issubclass(kind, type) or kind is super:
        return False
    if is_script_class(kind) or issubclass(kind, BaseException):
        return not withholds(kind.__mro__, name)
    return kind in OPEN_TYPES or _is_listed(kind, name)


def withholds(classes: Iterable[type], name: str) -> bool:
    """Whether one of the library's classes among these holds something by this name that is not allowed."""
    return any(
        _is_enum_machinery(kind, name)
        or (name in vars(kind) and not is_script_class(kind) and not _is_listed(kind, name))
        for kind in classes
    )


def _is_listed(kind: type, name: str) -> bool:
    fields = getattr(kind, "_fields", None) if issubclass(kind, tuple) and not is_script_class(kind) else None
    if fields and (name in fields or name in NAMED_TUPLE):
        return True
    return any(name in READABLE.get(base, ()) for base in kind.__mro__)


def _is_enum_machinery(kind: type, name: str) -> bool:
    """Whether this is one of the `_sunder_` names that enum keeps among the script's own attributes."""
    return type(kind) is EnumType and name[:1] == name[-1:] == "_" and name not in READABLE[Enum]


def _owner(classes: Iterable[type], name: str) -> type | None:
    return next((kind for kind in classes if name in vars(kind)), None)


def _read_checked(target: Any, kind: type, name: str) -> Any:
    if issubclass(kind, dict) and not is_script_class(kind) and not hasattr(kind, name) and name in target:
        return target[name]
    if is_plain(kind, name):
        _known_safe[kind].add(name)
        return getattr(target, name)
    if name[:1] != "_" and is_from_a_package(target):
        return getattr(target, name)
    if name in rules.DATA_DUNDERS:
        return _read_data(target, name)
    if kind is super:
        return _read_inherited(target, name)
    if issubclass(kind, type):
        return _read_through(target.__mro__, name, None, target)
    if not is_dunder(name):
        if is_script_function(target):
            return getattr(target, name)
        if is_script_class(kind) and not _is_enum_machinery(kind, name) and name in getattr(target, "__dict__", ()):
            return vars(target)[name]
    return _read_through(kind.__mro__, name, target, kind, bound=True)


def _read_inherited(proxy: Any, name: str) -> Any:
    start, kind, target = proxy.__thisclass__, proxy.__self_class__, proxy.__self__
    if kind is None or not is_script_class(start) or start not in kind.__mro__:
        _refuse(proxy, name)
    classes = kind.__mro__[kind.__mro__.index(start) + 1 :]
    if not _owner(classes, name) and not is_dunder(name):
        raise AttributeError(f"'super' object has no attribute {name!r}")
    return _read_through(classes, name, None if target is kind else target, kind, bound=target is not kind)


def _read_through(classes: tuple[type, ...], name: str, instance: Any, kind: type, *, bound: bool = False) -> Any:
    """Look the name up as CPython would, from an instance (`bound`) or from a class, and judge what holds it."""
    target, owner = instance if bound else kind, _owner(classes, name)
    if owner is None:
        if not bound and type(kind) is EnumType and name in kind.__members__:
            return kind[name]
        _refuse(target, name)
    own = is_script_class(owner)
    if is_dunder(name):
        remakes = name in _CONSTRUCTORS and not (is_script_class(kind) or is_subclassable(kind))
        allowed = name in rules.SPECIAL_METHODS and not remakes
    else:
        listed = own or (owner, name) in REPLACED or _is_listed(kind, name)
        allowed = listed and not _is_enum_machinery(kind, name)
    if not allowed:
        _refuse(target, name)
    found = REPLACED.get((owner, name)) or vars(owner)[name]
    if name in ("__setattr__", "__delattr__") and not is_script_function(found):
        found = _guarded_writer(found)
    elif name == "__new__" and not own:
        return _for_own_classes(owner.__new__)
    elif not bound and type(found) is FunctionType and not is_script_function(found):
        return _for_instances_of(owner, found)
    if bound and instance is None:
        return getattr(None, name)  # __get__ takes None to mean "no instance"
    getter = getattr(type(found), "__get__", None)
    return getter(found, instance, kind) if getter else found


def _read_data(target: Any, name: str) -> Any:
    value = getattr(target, name)
    if name == "__members__" and type(target) is EnumType:
        return MappingProxyType(dict(value))
    if issubclass(type(target), BaseException) if name in _CHAINING else (value is None or type(value) is str):
        return value
    _refuse(target, name)


def is_subclassable(kind: type) -> bool:
    return kind in SUBCLASSABLE or issubclass(kind, BaseException)


def _for_instances_of(owner: type, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a library's method to take only its own class's instances, since it uses `self` with no guard."""

    def unbound(*arguments: Any, **keywords: Any) -> Any:
        self, *rest = arguments or [_pop_first(function, keywords)]
        if owner not in type(self).__mro__:
            refuse(f"{function.__qualname__} was given a {type(self).__name__}", f"Pass a {owner.__name__} first.")
        return function(self, *rest, **keywords)

    return _one_for(function, unbound, owner)


def _for_own_classes(new: Callable[..., Any]) -> Callable[..., Any]:
    def create(*arguments: Any, **keywords: Any) -> Any:
        kind, *rest = arguments or [_pop_first(new, keywords)]
        if not is_class(kind) or not (is_script_class(kind) or is_subclassable(kind)):
            refuse("Forbidden call: __new__ for a class that the script could not inherit from", "Call the class.")
        return new(kind, *rest, **keywords)

    return _one_for(new, create)


def _guarded_writer(writer: Callable[..., Any]) -> Callable[..., Any]:
    def change(self: Any, name: str, *value: Any, **keywords: Any) -> Any:
        name = exact(name)
        return writer(write(self, name), name, *value, **keywords)

    return _one_for(writer, change)


def _one_for(function: Any, wrapper: Callable[..., Any], owner: type | None = None) -> Callable[..., Any]:
    """Return the first such wrapper that the function was given, so that `P.__init__ is P.__init__`."""
    if (key := (id(function), id(owner), wrapper.__name__)) not in _wrappers:
        _wrappers[key] = named_like(function, wrapper)  # its closure keeps those ids in use
    return _wrappers[key]


def _pop_first(function: Any, keywords: dict[str, Any]) -> Any:
    """Take out a `self` or `cls` that is passed by keyword, so that the value which is checked is the one passed on."""
    code = function.__code__ if type(function) is FunctionType else None
    name = code.co_varnames[0] if code and code.co_argcount else "self"
    if not code or code.co_posonlyargcount or name not in keywords:
        raise TypeError(f"{function.__qualname__}() missing 1 required positional argument: {name!r}")
    return keywords.pop(name)


def _refuse(target: Any, name: str) -> NoReturn:
    if not is_dunder(name) or name in rules.SPECIAL_METHODS:
        getattr(target, name)  # raises CPython's own error if there is no such attribute
    holder = target if is_class(target) else type(target)
    refuse(f"Forbidden attribute: {holder.__name__}.{name}", rules.DUNDER_HINTS.get(name, rules.DUNDER_HINT))


def exact(name: Any) -> str:
    """Copy a name to a plain `str`. A subclass could answer one way when checked and another when used."""
    if not issubclass(type(name), str):
        raise TypeError(f"attribute name must be string, not {type(name).__name__!r}")
    return str.__str__(name)
