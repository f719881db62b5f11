"""Packs what a script is given: the caller's inputs, and its tools' results, whose memory it also bounds."""

import hashlib
import keyword
import unicodedata
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from codetools.errors import ToolError
from codetools.execution.context import Settings
from codetools.results.shape import shape_of
from codetools.runs.journal import Journal
from codetools.runs.record import CallRecord
from codetools.schemas.canonical import canonical
from codetools_sandbox import wire
from codetools_sandbox.host import packing, table_packing
from codetools_sandbox.host.tasks import in_thread
from codetools_sandbox.limits import Limits
from codetools_sandbox.payloads import SLICED, TABLED, WIRED, unpack
from codetools_sandbox.values import CannotCross

LARGE = 100_000  # bytes

_TAKEN = ("tools", "ToolError")
_UNITS: dict[type, str] = {list: "items", bytes: "bytes", str: "characters"}
_SHAPE_CHARS = 600
_MOST_DESCRIBED = 20
_KEPT_TRANSFERS = 4  # the results held in memory for a retry or a resume, as a multiple of max_transfer_mb
_SMALL = 1000  # bytes
_LATEST_KEPT = 4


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

    @cached_property
    def digest(self) -> str:
        """A digest of the values, as a script can tell them apart. The random mark of tables is no part of it."""
        mark = self.payload[1:17] if self.payload[:1] == TABLED else b""
        content = self.payload[1 + len(mark) :].replace(mark, bytes(len(mark)))
        return hashlib.sha256(canonical(wire.decode(content), exact=True).encode()).hexdigest()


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


async def pack(
    value: Any, limits: Limits, offer: Callable[[bytes], None] | None = None, *, storable: bool, tables: bool = False
) -> bytes:
    """Give a result as a payload. Raises `ToolError`, which says that the tool has run."""
    try:
        if tables:
            return await in_thread(table_packing.pack, value, limits.transfer_bytes, storable)
        return await packing.pack(value, limits.transfer_bytes, offer, storable=storable)
    except wire.TooLarge:
        message = f"It ran, but its result is too large. {limits.exceeded('max_transfer_mb')}"
        raise ToolError(message, kind="limit") from None
    except Exception as error:  # a model's serializer may raise anything
        cause = error.describe("result") if isinstance(error, CannotCross) else f"reading it raised {error!r:.200}"
        remedy = "Have the tool return plain data, a dataclass or a pydantic model."
        remedy += " An object, such as an ORM's, crosses through the tool's output_schema."
        raise ToolError(f"It ran, but its result cannot reach the script: {cause}. {remedy}") from None


class Delivery:
    """One script's results.

    Attributes:
        latest: The last payload of each of the last few tools, from which a failure shows their shapes.
        slices: Parts of long results that are still being packed, which the worker can unpack meanwhile.
    """

    def __init__(self, journal: Journal, limits: Limits) -> None:
        self.latest: dict[str, bytes] = {}
        self.slices: deque[tuple[CallRecord, bytes]] = deque()
        self._journal = journal
        self._limits = limits
        self._sent_ahead: dict[int, int] = {}  # bytes of each call's result
        self._room = _KEPT_TRANSFERS * limits.transfer_bytes

    @property
    def is_full(self) -> bool:
        """Whether results are being dropped for want of memory, so that the run could not be replayed."""
        return self._room < 0

    def pack(self, call: CallRecord, value: Any, wake: Callable[[], None]) -> Awaitable[bytes]:
        def offer(piece: bytes) -> None:
            self.slices.append((call, piece))
            wake()

        tables = "pandas" in self._journal.record.opened.packages
        return pack(value, self._limits, offer, storable=self._journal.durable, tables=tables)

    def next_slice(self) -> tuple[int, bytes] | None:
        """Give the next slice as the worker takes it, unless its call has settled meanwhile."""
        call, piece = self.slices.popleft()
        if call.settled or call.is_cancelled:
            return None
        self._sent_ahead[call.number] = self._sent_ahead.get(call.number, 0) + len(piece)
        return call.number, piece

    def outcome(self, call: CallRecord) -> tuple[int, Any]:
        """Give a settled call's number, with its payload or its error, as the worker takes them."""
        if call.error or call.payload is None:
            return call.number, (*(call.error or ("Its result was too large to keep.", "tool")), str.__str__(call.tool))
        self.latest.pop(call.tool, None)
        self.latest[call.tool] = call.payload
        if len(self.latest) > _LATEST_KEPT:
            del self.latest[next(iter(self.latest))]
        if not self._journal.durable:
            self._room -= len(call.payload)
        if (sent := self._sent_ahead.pop(call.number, 0)) and (kind := call.payload[:1]) in SLICED:
            return call.number, kind + call.payload[1 + sent :]
        return call.number, call.payload

    def delivered(self, calls: Iterable[CallRecord]) -> None:
        """Drop results that the script has seen, if a durable store has them or there is no room for them."""
        if self.is_full or self._journal.durable:
            self.drop((call for call in calls if not call.is_cancelled), _SMALL)

    def drop(self, calls: Iterable[CallRecord], over: int) -> None:
        """Drop those results that have more than so many bytes."""
        self._journal.drop_payloads({call.number for call in calls if call.payload and len(call.payload) > over})
