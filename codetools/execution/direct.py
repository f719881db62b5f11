"""A call to one tool from outside any script. It is a run of one call, through the same gate, with no worker."""

from collections.abc import Mapping
from time import monotonic
from typing import Any, Literal, NamedTuple

from codetools.errors import ApprovalRequired, ToolError
from codetools.execution.context import RunContext
from codetools.execution.delivery import pack
from codetools.execution.run import Ending, Run, facts
from codetools.execution.services import Services
from codetools.observability.events import EventKind
from codetools.results.call import Call
from codetools.results.result import Result
from codetools.runs.entries import Finished
from codetools.runs.journal import Journal
from codetools.runs.record import CallRecord, Record, arguments_of
from codetools.runs.stores import StoreError
from codetools.tools.arguments import Pinned, storable
from codetools.tools.contract import Arguments
from codetools.tools.rendering import Renderer, snapshot
from codetools_sandbox import wire
from codetools_sandbox.host.messages import Request
from codetools_sandbox.outcome import Failure
from codetools_sandbox.payloads import unpack

# Who decides a call that needs approval: the wrapper; a person who has agreed already; or an SDK, which asks its own
# user and never reports a refusal, so that no paused run may be left behind for someone else to approve.
Approval = Literal["here", "granted", "elsewhere"]

_NO_VALUE: Any = object()
_LEFT_TO_AN_SDK = "Its approval was left to an SDK, and this run ended"


class Called(NamedTuple):
    """A direct call that has been made. `value` is as the tool gave it, unless it was read from the store."""

    value: Any
    record: CallRecord


class Deferred(Exception):
    """The call needs an approval that is sought elsewhere. Sending `pinned` once it is given makes this very call."""

    def __init__(self, record: CallRecord, sent: Arguments) -> None:
        self.call: Call = record.public()
        self.pinned = Pinned(sent, wire.encode(arguments_of(record)))


def request_for(name: str, given: Mapping[str, Any]) -> Request:
    """Give the request for a direct call. Raises `ToolError` for cyclic arguments."""
    arguments = given if isinstance(given, Pinned) else dict(given)
    try:
        return Request((name,), (), arguments, snapshot(((name,), (), Renderer(private=False).render(arguments, None))))
    except RecursionError:
        raise ToolError("Invalid arguments: they are cyclic, or nested too deeply", kind="arguments") from None


def as_script(request: Request) -> str:
    """Write the call as a script would, for the people who look at its run."""
    try:
        return f"await tools[{request.path[0]!r}](**{wire.decode(request.body)[2]!r})"
    except ValueError:  # Python will not write out a huge integer
        return ""


def outcome(record: Record, result: Result, sent: Arguments, value: Any = _NO_VALUE) -> Called:
    """Give a direct run's outcome as its caller wants it. Raises `ToolError`, `ApprovalRequired` or `Deferred`."""
    call = record.calls[0] if record.calls else None
    if call and value is not _NO_VALUE:
        return Called(value, call)
    if result.status == "paused":
        raise ApprovalRequired(result)
    if call and call.asked and not call.decided and call.error and call.error[0].startswith(_LEFT_TO_AN_SDK):
        raise Deferred(call, sent)
    if call and call.error and not (call.asked and result.notes):  # or else its pause could not be stored
        raise ToolError(call.error[0], kind=call.error[1])
    if result.error or not call:
        raise ToolError(result.error.message if result.error else "The call was not made.")
    return Called(result.value, call)


class DirectRun(Run):
    """Unless it has an idempotency key or pauses, a direct call is not stored, and only its call is announced."""

    def __init__(self, services: Services, context: RunContext, journal: Journal, *, stored: bool) -> None:
        super().__init__(services, context, journal, self._pack, resumable=True, stored=stored)
        self._stored, self._is_public = stored, journal.is_stored
        self._value: Any = _NO_VALUE

    async def call(self, request: Request, approval: Approval) -> Called:
        """Make a new call. Raises as `outcome` does."""

        async def drive() -> None:
            await self.gate.request(request, approved=approval == "granted")
            await self._wait(approval)

        result = await self.perform(drive)
        try:
            return outcome(self.record, result, request.keywords, self._value)
        except ToolError as error:
            raise error from self.gate.cause

    async def resume(self) -> Result:
        """Go on with the call in the journal."""

        async def drive() -> None:
            for call in self.record.calls:
                await self.gate.revive(call)
            await self._wait("here")

        return await self.perform(drive)

    async def _wait(self, approval: Approval) -> None:
        gate, limits = self.gate, self.services.settings.limits
        until = monotonic() + limits.wall_seconds
        while gate.active:
            await gate.wait(max(until, monotonic() + 0.05))
            until += gate.asking.take()
            if monotonic() > until:  # it may wait so long for its turn, and has its own timeout after that
                gate.cancel([n for n, call in gate.active.items() if call.deadline is None], "The call ran out of time")
        for call in list(gate.parked.values()):
            if approval == "elsewhere":
                gate.attach(self.context, None)
                return gate.cancel(gate.parked, _LEFT_TO_AN_SDK)
            try:
                storable(call.arguments)
            except ToolError as error:
                return gate.fail(call.record, error)
            self.ending, self._stored = Ending.PAUSED, True
            if not self._is_public:
                self._is_public = True
                self._announce("script_started", text=self.record.opened.code)

    async def _pack(self, _call: CallRecord, value: Any, _wake: object) -> bytes | None:
        self._value = value
        return await pack(value, self.services.settings.limits, storable=True) if self._stored else None

    def _announce(self, kind: EventKind, **details: Any) -> None:
        if self._is_public:
            super()._announce(kind, **details)

    async def _conclude(self) -> Result:
        if not self._stored:
            self.journal.release()
        return await super()._conclude()

    async def _store(self, errors: list[StoreError]) -> None:
        if self._stored:
            await super()._store(errors)

    def _finished(self) -> Finished:
        from codetools.execution.explain import explain

        calls, failure = self.record.calls, self.failure
        if not self._stored:  # its caller gets the call's own value or error
            return Finished("", None, None, self.notes)
        if calls and calls[0].error:
            failure = Failure.of("runtime", "")._replace(call=0)
        if failure:
            return Finished("", None, facts(explain(failure, "", self.context.catalog, calls, [], {})), self.notes)
        return Finished("", wire.encode(unpack(calls[0].payload)) if calls[0].payload else None, None, self.notes)
