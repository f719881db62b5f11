"""The activities of a worker that has tools: it describes them, validates calls to them, and makes those calls."""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from time import monotonic
from typing import Any, NamedTuple

from temporalio import activity
from temporalio.client import Client
from temporalio.common import RawValue

from codetools.api.scope import Shared
from codetools.errors import ToolError
from codetools.execution import approval, delivery, outcomes
from codetools.execution.callbacks import callback_failed
from codetools.execution.fingerprints import fingerprint
from codetools.execution.invocation import Invocation, Progress
from codetools.execution.quota import run_key
from codetools.execution.scheduler import Scheduler
from codetools.execution.services import Services
from codetools.runs.entries import Decided, Settled
from codetools.runs.record import CallRecord
from codetools.temporal import descriptions
from codetools.temporal.history import pack, unpack
from codetools.temporal.workflows import DESCRIBE, VALIDATE
from codetools.tools.arguments import Frozen, Pinned
from codetools.tools.context import CallContext
from codetools.tools.rendering import dumped
from codetools_sandbox import wire

NEEDS_STORAGE = "Temporal takes 1 to 2 MB at once. The host can raise this by giving its clients external storage."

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
    decided: Decided | None
    edited: bool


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

    @activity.defn(name=DESCRIBE)
    async def describe(self, _question: bytes) -> bytes:
        return pack(descriptions.describe(self._shared.catalog(), self._shared.settings, self._heartbeat_seconds))

    @activity.defn(name=VALIDATE)
    async def validate(self, question: bytes) -> bytes:
        """Give, for each call, what its run's gate needs to count, match and approve it; or else its error."""
        verdicts: list[Any] = []
        for name, version, sent, pinned, judge in unpack(question):
            try:
                arguments = await self._freeze(name, version, sent, pinned)
                judged = judge and await approval.is_needed(arguments), dumped(run_key(arguments))
                verdicts.append((arguments.shown, arguments.identities, arguments.fault, *judged))
            except ToolError as error:
                verdicts.append((str(error), error.kind))
        return pack(verdicts)

    async def _freeze(self, name: str, version: str, sent: dict[str, Any], pinned: bytes | None) -> Frozen:
        if (tool := self._shared.catalog().tools.get(name)) is None or fingerprint(tool) != version:
            raise ToolError(
                "The call was not made: the worker that took it has another version of the tool, or lacks it. "
                "The host can give all of a queue's workers the same tools, and connect again."
            )
        given = sent if pinned is None else Pinned(sent, pinned)
        return await self._services.validator.freeze(name, tool, given, len(pinned or b""))

    @activity.defn(dynamic=True)
    async def call(self, arguments: Sequence[RawValue]) -> bytes:
        """Make one call. The activity has its tool's name, and a tool's failure is a result like any other."""
        given = CallInput(*unpack(activity.payload_converter().from_payload(arguments[0].payload)))
        decided = Decided(*given.decided) if given.decided else None
        record = CallRecord(f"{given.run_id}-{given.number + 1}", given.number, given.tool, b"", None, "", False, ())
        try:
            frozen = await self._freeze(given.tool, given.version, given.sent, given.pinned)
            data = await self._shared.engine().load_data(given.owner)
            if not frozen.tool.read_only:
                # The server takes this only while the activity is open, and reports it if the activity times out. So a
                # write with no such mark has not begun and never will.
                await self._client.get_async_activity_handle(task_token=activity.info().task_token).heartbeat(_BEGUN)
        except Exception as error:
            refusal = error if isinstance(error, ToolError) else callback_failed("its worker", error, "tool")
            return pack((outcomes.failed(record, refusal, Progress.REVOKED, 0.0), []))
        shown = frozen.shown or wire.encode(given.sent)
        record = replace(record, shown=shown, read_only=frozen.tool.read_only, decided=decided, edited=given.edited)
        notes: list[str] = []
        context = CallContext(given.owner, data, given.run_id, record.id, self._shared.settings.limits, notes.append)
        async with heartbeating(self._heartbeat_seconds, _BEGUN):
            settled = await _Attempt(self._services, Invocation(record, frozen), context).outcome()
        if len(packed := pack((settled, notes[:10]))) > largest_payload(self._client):
            too_large = f"It ran, but its result is too large. {NEEDS_STORAGE}", "limit"
            return pack((settled._replace(status="error", payload=None, metadata=None, error=too_large), []))  # type: ignore[arg-type]
        return packed


class _Attempt:
    """Takes one call through the local invoker, within its time limit. Its intent is in the history already."""

    def __init__(self, services: Services, call: Invocation, context: CallContext) -> None:
        self._services, self._call, self._context, self._limits = services, call, context, services.settings.limits
        self._scheduler = Scheduler(self._limits.tool_seconds)
        self._settled: Settled | None = None
        self._began = monotonic()
        self.allow = self._scheduler.allow

    async def record_intent(self, call: Invocation, *, even_for_a_read: bool = False) -> None:
        pass

    async def outcome(self) -> Settled:
        call, until = self._call, self._began + self._limits.wall_seconds
        self._scheduler.start(call, self._make)
        try:
            while self._settled is None and not any(self._scheduler.overdue(monotonic())) and monotonic() < until:
                await self._scheduler.wait(until)
        finally:
            progress = call.revoke()
            call.stop()
        too_slow = outcomes.given_up(progress, outcomes.too_slow(call, self._limits), timed_out=True)
        return self._settled or outcomes.failed(call.record, too_slow, progress, self._seconds())

    async def _make(self, call: Invocation) -> None:
        tool = call.arguments.tool
        try:
            result = await self._services.invoker(call, self._context, self)
            call.answered()
            checked = result if tool.route else tool.contract.check_result(result)
            payload = await delivery.pack(checked, self._limits, storable=True)
            self._settled = outcomes.succeeded(call, payload, self._seconds())
        except (Exception, SystemExit) as error:
            self._settled = outcomes.failed(call.record, error, call.revoke(), self._seconds())

    def _seconds(self) -> float:
        return max(monotonic() - self._began, 1e-9)
