"""Packs tools' results for a script, and bounds the memory that they take afterwards."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from codetools.errors import ToolError
from codetools.runs.journal import Journal
from codetools.runs.record import CallRecord
from codetools.runs.states import CallState
from codetools_sandbox import wire
from codetools_sandbox.host import packing, table_packing
from codetools_sandbox.host.tasks import in_thread
from codetools_sandbox.limits import Limits
from codetools_sandbox.payloads import SLICED
from codetools_sandbox.values import CannotCross

_KEPT_TRANSFERS = 4  # the results held in memory for a retry or a resume, as a multiple of max_transfer_mb
_SMALL, LARGE = 1000, 100_000  # bytes
_LATEST_KEPT = 4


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
        self._journal, self._limits = journal, limits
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
        if call.state is CallState.SETTLED:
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
        """Drop these calls' results if a durable store has them, or if there is no room for them."""
        if self.is_full or self._journal.durable:
            self.drop(calls, _SMALL)

    def drop(self, calls: Iterable[CallRecord], over: int) -> None:
        """Drop those results that have more than so many bytes."""
        self._journal.drop_payloads({call.number for call in calls if call.payload and len(call.payload) > over})
