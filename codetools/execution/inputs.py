"""Packs the values that a caller gives a script as variables."""

import hashlib
import keyword
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from codetools.execution.settings import Settings
from codetools.results.shape import shape_of
from codetools.schemas.canonical import canonical
from codetools_sandbox import wire
from codetools_sandbox.host import table_packing
from codetools_sandbox.payloads import TABLED, WIRED, unpack
from codetools_sandbox.values import CannotCross

_TAKEN = ("tools", "ToolError")
_UNITS: dict[type, str] = {list: "items", bytes: "bytes", str: "characters"}
_SHAPE_CHARS, _MOST_DESCRIBED = 600, 20


@dataclass(frozen=True)
class Inputs:
    """A copy of some variables, as a payload that a journal can keep."""

    payload: bytes

    @classmethod
    def of(cls, given: object, settings: Settings) -> "Inputs":
        """Raises `TypeError` or `ValueError`, which names the input."""
        if not isinstance(given, Mapping):
            raise TypeError(f'inputs is {type(given).__name__}; make it a dict, such as {{"upload": rows}}.')
        for name in given:
            if not _can_be_a_variable(name):
                raise ValueError(f"inputs has {name!r:.80}, which cannot be a script's variable; rename it.")
        values, budget = dict(given), settings.limits.transfer_bytes
        try:
            if "pandas" in settings.packages:
                return cls(table_packing.pack(values, budget, True))
            return cls(WIRED + wire.encode(values, budget))
        except CannotCross as error:
            remedy = "Give plain data, a DataFrame, or a file's bytes."
            raise TypeError(f"An input cannot reach the script: {error.describe('inputs')}. {remedy}") from None
        except wire.TooLarge:
            raise ValueError(f"The inputs are too large. {settings.limits.exceeded('max_transfer_mb')}") from None

    def digest(self) -> str:
        """Identify the values, for an idempotency key. The random mark of their tables is no part of them."""
        mark = self.payload[1:17] if self.payload[:1] == TABLED else b""
        content = self.payload[1 + len(mark) :].replace(mark, bytes(len(mark)))
        return hashlib.sha256(canonical(wire.decode(content)).encode()).hexdigest()


def _can_be_a_variable(name: object) -> bool:
    if type(name) is not str or not name.isidentifier() or not unicodedata.is_normalized("NFKC", name):
        return False
    return not (keyword.iskeyword(name) or name.startswith("__") or name in _TAKEN)


def describe(payload: bytes) -> str:
    """Write a line for each variable, with its size and shape and none of its data."""
    names = list(variables := unpack(payload))
    lines = [f"  - {name}: {_shape(variables[name])}" for name in names[:_MOST_DESCRIBED]]
    return "\n".join([*lines, *[f"  - {', '.join(names[_MOST_DESCRIBED:])}"] * (len(names) > _MOST_DESCRIBED)])


def _shape(value: Any) -> str:
    unit = _UNITS.get(type(value), "rows" * hasattr(value, "dtypes"))
    return shape_of(value).written(_SHAPE_CHARS) + (f", {len(value):,} {unit}" if unit else "")
