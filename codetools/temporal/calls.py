"""The activities of a worker that has tools: it describes them, validates calls to them, and makes those calls."""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any, NamedTuple

from temporalio import activity
from temporalio.client import Client
from temporalio.common import RawValue

from codetools.api.scope import Shared
from codetools.errors import ToolError
from codetools.execution import approval, exposure, outcomes, payloads
from codetools.execution.driver import Services
from codetools.execution.invocation import Invocation, Scheduler
from codetools.execution.validation import fingerprint, kind_of, run_key
from codetools.runs.entries import Decided, Guard, Requested, Settled
from codetools.runs.record import CallRecord
from codetools.temporal import descriptions
from codetools.temporal.history import pack, unpack
from codetools.temporal.workflows import DESCRIBE, FORMAT, VALIDATE
from codetools.tools.arguments import Frozen, Pinned
from codetools.tools.catalog import Catalog
from codetools.tools.context import CallContext
from codetools.tools.rendering import dumped
from codetools_sandbox import wire

NEEDS_STORAGE = "Temporal takes 1 to 2 MB at once. The host can raise this by giving its clients external storage."

HISTORY_IS_FULL = (
    "the run's history in Temporal is full. "
    "Send the rest as another script, or have the host give its clients external storage."
)

_BEGUN = "begun"


class CallInput(NamedTuple):
    """A call that has passed its run's gate. `pinned` is its validated value, unless that is what was `sent`."""

    run_id: str
    owner: str | None
    number: int
    tool: str
    version: str
    sent: dict[str, Any]
    pinned: bytes | None
    decided: tuple[Any, ...] | None
    edited: bool
    key: str = ""
    guard: Guard | None = None
    most_bytes: float = math.inf  # of its result, for which the history has room


def largest_payload(client: Client) -> float:
    """Give how many bytes this client can send at once. Temporal takes 2 MB, and a codec may double them."""
    converter = client.data_converter
    return math.inf if converter.external_storage else 950_000 if converter.payload_codec else 1_900_000


@asynccontextmanager
async def heartbeating(seconds: float, *details: object) -> AsyncIterator[None]:
    """Tell Temporal that this activity lives, often enough for a heartbeat timeout of so many seconds."""

    async def beat() -> None:
        while True:
            await asyncio.sleep(seconds / 4)
            activity.heartbeat(*details)

    task = asyncio.create_task(beat())
    try:
        yield
    finally:
        task.cancel()


class ToolActivities:
    """Serves the tools of one wrapper."""

    def __init__(self, client: Client, shared: Shared, heartbeat_seconds: float) -> None:
        self._client, self._shared, self._heartbeat_seconds = client, shared, heartbeat_seconds
        self._services = shared.engine().services
        self._described: tuple[Catalog, list[descriptions.Page]] | None = None

    @activity.defn(name=DESCRIBE)
    async def describe(self, question: bytes) -> bytes:
        """Return one page of the description, with the digest of the whole and its number of pages."""
        catalog = self._shared.catalog()
        if self._described is None or self._described[0] is not catalog:
            facts = await asyncio.to_thread(
                descriptions.describe, catalog, self._shared.settings, self._heartbeat_seconds
            )
            self._described = catalog, await asyncio.to_thread(descriptions.paged, facts)
        pages = self._described[1]
        return pack(pages[min(unpack(question) or 0, len(pages) - 1)])

    @activity.defn(name=VALIDATE)
    async def validate(self, question: bytes) -> bytes:
        """Give, for each call, what its run's gate needs to count, match and approve it; or else its error."""
        verdicts: list[Any] = []
        for name, version, sent, pinned, judge, guard in unpack(question):
            try:
                arguments = await self._freeze(name, version, sent, pinned, guard)
                judged = judge and await approval.is_needed(arguments), dumped(run_key(arguments))
                verdicts.append((arguments.shown, arguments.identities, arguments.fault, *judged))
            except ToolError as error:
                verdicts.append((str(error), error.kind))
        return pack(verdicts)

    async def _freeze(
        self, name: str, version: str, sent: dict[str, Any], pinned: bytes | None, guard: Guard | None
    ) -> Frozen:
        if (tool := self._shared.catalog().tools.get(name)) is None or fingerprint(tool) != version:
            raise ToolError(
                "The call was not made: the worker that took it has another version of the tool, or lacks it. "
                "The host can give all of a queue's workers the same tools, and connect again."
            )
        given = sent if pinned is None else Pinned(sent, pinned)
        return await self._services.validator.freeze(name, exposure.guarded(tool, guard), given, len(pinned or b""))

    @activity.defn(dynamic=True)
    async def call(self, arguments: Sequence[RawValue]) -> bytes:
        """Make one call. The activity has its tool's name, and a tool's failure is a result like any other."""
        given = CallInput(*unpack(activity.payload_converter().from_payload(arguments[0].payload)))
        call_id = f"{given.run_id}-{given.number + 1}"
        try:
            frozen = await self._freeze(given.tool, given.version, given.sent, given.pinned, given.guard)
            data = await self._shared.engine().load_data(given.owner)
            if not frozen.tool.read_only:
                # The server takes this only while the activity is open, and reports it if the activity times out. So a
                # write with no such mark has not begun and never will.
                await self._client.get_async_activity_handle(task_token=activity.info().task_token).heartbeat(_BEGUN)
        except Exception as error:
            refusal = error if isinstance(error, ToolError) else outcomes.callback_failed("its worker", error, "tool")
            return _answer(Settled(given.number, "error", "unmade", error=outcomes.describe(refusal)))
        shown = frozen.shown or wire.encode(given.sent)
        record = CallRecord(call_id, given.number, Requested(given.tool, b"", shown, "", kind_of(frozen.tool)))
        if given.decided:
            record.apply(Decided(*given.decided[:5])._replace(shown=shown if given.edited else None))
        notes: list[str] = []
        facts = given.owner, data, given.run_id, call_id, self._shared.settings.limits, notes.append, given.key
        call = Invocation(record)
        call.arguments = frozen
        async with heartbeating(self._heartbeat_seconds, _BEGUN):
            settled = await _Attempt(self._services, call, CallContext(*facts, approved=bool(given.decided))).outcome()
        answer = _answer(settled, notes[:10])
        if len(answer) > min(largest_payload(self._client), given.most_bytes):
            too_large = f"It ran, but its result is too large. {NEEDS_STORAGE}"
            return _answer(settled._replace(status="error", payload=None, metadata=None, error=(too_large, "limit")))
        return answer


def _answer(outcome: Settled, notes: Sequence[str] = ()) -> bytes:
    return pack((outcome, notes, FORMAT))


class _Attempt:
    """Takes one call through the local invoker, within its time limit. Its intent is in the history already."""

    def __init__(self, services: Services, call: Invocation, context: CallContext) -> None:
        self._services, self._call, self._context, self._limits = services, call, context, services.settings.limits
        self._scheduler = Scheduler()
        self._settled: Settled | None = None
        self._began = monotonic()
        self.allow = self._scheduler.allow

    async def begin(self, call: Invocation) -> None:
        pass

    async def outcome(self) -> Settled:
        call, until = self._call, self._began + self._limits.wall_seconds
        self._scheduler.start(call, self._make)
        try:
            while self._settled is None and not any(self._scheduler.overdue(monotonic())) and monotonic() < until:
                await self._scheduler.wait(until)
        finally:
            call.revoke()
            call.stop()
        return self._settled or outcomes.timed_out(call, self._limits, self._seconds())

    async def _make(self, call: Invocation) -> None:
        tool = call.arguments.tool
        try:
            result = await self._services.invoker(call, self._context, self)
            call.answered()
            checked = result if tool.route else tool.contract.check_result(result)
            payload = await payloads.pack(checked, self._limits, storable=True)
            self._settled = outcomes.succeeded(call, payload, self._seconds())
        except (Exception, SystemExit) as error:
            self._settled = outcomes.failed(call.record, error, call.revoke(), self._seconds())

    def _seconds(self) -> float:
        return max(monotonic() - self._began, 1e-9)
