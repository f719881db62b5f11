"""Values that a script can keep, print and pass on, but not look into: sealed text, and the results of foreseen writes.

The worker never has what they stand for, so nothing here is a wall. It only keeps a script from computing on a
handle, and so from giving a wrong answer.
"""

import re
from collections.abc import Iterable
from types import GeneratorType
from typing import Any, NoReturn
from urllib.parse import quote

from codetools_sandbox.handles import HANDLE, HANDLE_START, PLACEHOLDER_MARK, TEXT_DIGIT
from codetools_sandbox.worker import abort

_LOOKS = "eq ne lt le gt ge hash bool contains int float complex index round abs neg pos invert call".split()
_ARITHMETIC = "add sub mul truediv floordiv mod divmod pow and or xor lshift rshift matmul".split()
CONVERSIONS = {"r": repr, "s": str, "a": ascii}
_PERCENT_FIELD = re.compile(r"%(?:%|(?:\((?P<key>[^)]*)\))?[-#0 +]*(?P<size>[\d.*]*))")
_IS_SEALED = (
    "The value is sealed, so a script cannot look inside it. "
    "Use `await tools.ask(question, about=value, answer=schema)`, or `await tools.reveal(value)`."
)
_NOT_IN_A_TABLE = f"Leave the sealed fields out of the table. {_IS_SEALED}"


def end_look_ahead(why: str) -> NoReturn:
    abort.fail("runtime", why)


class _StandIn:
    __slots__ = ()
    __module__ = "builtins"

    def __refuse__(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError

    def __copy__(self, _memo: Any = None) -> Any:
        return self

    __deepcopy__ = __copy__


for _name in (*_LOOKS, *_ARITHMETIC, *(f"r{each}" for each in _ARITHMETIC)):
    setattr(_StandIn, f"__{_name}__", lambda self, *_, **__: self.__refuse__())


class Sealed(_StandIn):
    """Text with one or more handles in it. The host puts the real values back when it goes to a tool."""

    __slots__ = ("__text__",)
    __is_in_use__ = False  # until it is, no table is searched

    def __init__(self, text: str) -> None:
        Sealed.__is_in_use__ = True
        self.__text__ = text

    def __refuse__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(_IS_SEALED)

    def __repr__(self) -> str:
        return self.__text__

    def __format__(self, spec: str) -> str:
        return self.__refuse__() if spec else self.__text__

    def __add__(self, other: object) -> "Sealed":
        is_text = isinstance(other, str) or (type(other) is Sealed and (self.__is_text__() or other.__is_text__()))
        return Sealed(f"{self}{other}") if is_text else self.__refuse__()  # two numbers must not be joined as text

    def __radd__(self, other: object) -> "Sealed":
        return Sealed(other + self.__text__) if isinstance(other, str) else self.__refuse__()

    def __str__(self) -> str:
        return _SealedText(self.__text__)

    def __is_text__(self) -> bool:
        return self.__text__.endswith(f"{TEXT_DIGIT}]") or not HANDLE.fullmatch(self.__text__)

    def __is_a_part__(self) -> bool:
        return self.__is_a_dict__() and self.__text__.count("/") > 1

    def __is_a_dict__(self) -> bool:
        return self.__text__.endswith("/]") and bool(HANDLE.fullmatch(self.__text__))

    def __getitem__(self, key: object) -> "Sealed":
        """Return the handle of a part of a sealed dict. Only the host knows whether there is such a part."""
        is_inside = self.__is_a_part__()
        if not self.__is_a_dict__() or (not (type(key) is str and key) and not (type(key) is int and is_inside)):
            self.__refuse__()
        return Sealed(f"{self.__text__[:-1]}{quote(str(key), safe='')}/]")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not self.__is_a_dict__():
            raise AttributeError(_IS_SEALED)
        return self.__getitem__ if name == "get" else self[name]

    def __iter__(self) -> NoReturn:
        self.__refuse__()


Sealed.__name__ = Sealed.__qualname__ = "sealed value (see tools.ask and tools.reveal)"  # for CPython's own errors


class _SealedText(str):
    """What `str` gives for a sealed value where no hook sees it, as in `map(str, values)` and `key=str`."""

    __slots__ = ()
    __module__ = "builtins"

    def __refuse__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(_IS_SEALED)

    def __str__(self) -> str:
        return self

    def __format__(self, spec: str) -> str:
        return self.__refuse__() if spec else self


for _name in ("eq", "ne", "lt", "le", "gt", "ge", "hash", "contains", "len", "getitem", "iter"):
    setattr(_SealedText, f"__{_name}__", _SealedText.__refuse__)
for _name in (each for each in vars(str) if not each.startswith("_")):
    setattr(_SealedText, _name, _SealedText.__refuse__)
_SealedText.__name__ = _SealedText.__qualname__ = Sealed.__name__


class Placeholder(_StandIn):
    """The result of a write that a run which looks ahead has not made, or any part of that result."""

    __slots__ = ()

    def __refuse__(self, *_: Any, **__: Any) -> NoReturn:
        end_look_ahead("the script depends on the result of a call that is not made yet")

    __iter__ = __len__ = __setitem__ = __delitem__ = __refuse__

    def __format__(self, _spec: str = "") -> str:
        return PLACEHOLDER_MARK

    __repr__ = __format__

    def __getitem__(self, _key: object) -> "Placeholder":
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return (lambda *_: self) if name == "get" else self


_STAND_INS = (Sealed, _SealedText, Placeholder)


def with_sealed(value: Any) -> Any:
    """Return a tool's result with a `Sealed` for each handle."""
    if type(value) is dict:
        return {key: with_sealed(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(with_sealed, value))
    return Sealed(value) if type(value) is str and HANDLE.fullmatch(value) else value


# The hooks of a script that is compiled for stand-ins.


def made(value: Any) -> Any:
    """Return what a call or a format has made, as a stand-in if it is text with a part of one."""
    if type(value) is str:
        if PLACEHOLDER_MARK in value:
            return Placeholder()
        if HANDLE_START in value and HANDLE.search(value):
            return Sealed(value)
    elif type(value) is _SealedText:
        return Sealed(str.__str__(value))
    elif Sealed.__is_in_use__ and _is_a_table(value) and _has_sealed(value):
        raise TypeError(_NOT_IN_A_TABLE)
    return value


def converted(value: Any, conversion: str) -> str:
    """Return a value's `repr`, `str` or `ascii`, as text that refuses a look if it has a handle."""
    text: str = CONVERSIONS[conversion](value)
    return _SealedText(text) if type(text) is str and HANDLE_START in text and HANDLE.search(text) else text


def applied(function: Any) -> Any:
    """Return the function for a `key=` or a `map`, whose results no other hook sees."""
    for conversion, builtin in CONVERSIONS.items():
        if function is builtin:
            return lambda value: converted(value, conversion)
    return function


def modulo(left: Any, right: Any) -> Any:
    """Return `left % right`, unless that would cut or pad a stand-in's text."""
    if type(left) is str:
        operands = right if type(right) is tuple else right.values() if type(right) is dict else [right]
        if any(type(each) in _STAND_INS for each in operands):
            _refuse_sized_fields(left, right)
    return made(left % right)


def _refuse_sized_fields(template: str, right: Any) -> None:
    operands = iter(right if type(right) is tuple else [right])
    for field in _PERCENT_FIELD.finditer(template):
        if field["size"] is None:  # a percent sign
            continue
        for _ in range(field["size"].count("*") + 1):
            operand = next(operands, None)
        if field["key"] is not None and type(right) is dict:
            operand = right.get(field["key"])
        if field["size"]:
            looked_at(operand)


def _is_a_table(value: Any) -> bool:
    return str(type(value).__module__).startswith(("pandas", "numpy"))


def _has_sealed(value: Any) -> bool:
    """Say whether a value is sealed, or is a container, a table or an array with a sealed member."""
    members: Iterable[Any] = [value]
    if type(value) in (list, tuple):
        members = value
    elif type(value) is dict:
        members = value.values()
    elif _is_a_table(value) and hasattr(type(value), "itertuples"):
        return any(_has_sealed(value.iloc[:, at]) for at, kind in enumerate(value.dtypes) if kind == "object")
    elif _is_a_table(value) and hasattr(type(value), "dtype") and hasattr(type(value), "tolist"):
        members = getattr(value, "flat", value) if value.dtype == "object" else ()
    return not {Sealed, _SealedText}.isdisjoint(map(type, members))


class _Cells:
    """Stands for a table whose cells are assigned. pandas would take a sealed value's errors for answers."""

    def __init__(self, table: Any) -> None:
        self._held = [table]

    def __getitem__(self, key: Any) -> Any:
        return self._held[0][key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if _has_sealed(value):
            raise TypeError(_NOT_IN_A_TABLE)
        self._held.pop()[key] = value  # pandas counts references, to warn of a chained assignment


def assigned_to(target: Any) -> Any:
    """Return what takes the assignment of an item to the target."""
    return _Cells(target) if Sealed.__is_in_use__ and _is_a_table(target) else target


def looked_into(value: Any) -> Any:
    """Return the right side of `%=`, whose result no hook sees."""
    if _has_sealed(looked_at(value)):
        raise TypeError(_IS_SEALED)
    return value


def looked_at(value: Any) -> Any:
    """Return a value whose type the script asks for, which a stand-in does not know."""
    return value.__refuse__() if type(value) in _STAND_INS else value


def compared(value: Any) -> Any:
    """Return an operand of `is`. A sealed value is never None, but a part of one or a placeholder may be."""
    may_be_none = type(value) is Placeholder or (type(value) is Sealed and value.__is_a_part__())
    return value.__refuse__() if may_be_none else value


def joined(parts: Any) -> Any:
    """Return the argument of a `join`, with text for its stand-ins."""
    parts = list(parts) if type(parts) is GeneratorType else parts
    if type(parts) in (list, tuple) and any(type(each) in (Sealed, Placeholder) for each in parts):
        return [repr(each) if type(each) in (Sealed, Placeholder) else each for each in parts]
    return parts
