"""The service's API: a table of routes, and what each does once a request has passed the guards."""

import base64
import os
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import Any, get_args

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from codetools.api.wrapper import scope_of
from codetools.errors import ApprovalRequired, DefinitionError, ToolError, ToolErrorKind
from codetools.execution import approval, uploads
from codetools.integrations.verdicts import FIELDS, read_verdict, whole_edit
from codetools.results.call import Answer
from codetools.results.json_form import call_as_json, jsonable
from codetools.results.result import Result
from codetools.runs import journal
from codetools.runs.owned import OwnedStore
from codetools.runs.record import CallRecord, Record
from codetools.runs.stores import RunInfo, StoreError
from codetools.runs.stores.interface import STATUSES
from codetools.service.documents import Document
from codetools.service.editor import Editor, Selection
from codetools.service.guards import Caller, Role
from codetools.service.listing import Listing
from codetools.service.replies import Refusal, reply
from codetools.tools.catalog import Catalog
from codetools_sandbox.host.tasks import in_thread
from codetools_sandbox.limits import Limits
from codetools_sandbox.values import CannotCross

_PROCESS = os.urandom(8).hex()


class Invocation(Document):
    tool: str
    parameters: dict[str, Any] | None = None


class Script(Document):
    code: str
    retry_of: str | None = None
    again: list[str] = Field(default_factory=list)
    """Tools to call afresh, whatever the run's chain has recorded of them."""
    session: str | None = None
    """The id of a session, whose variables last from script to script."""
    dry_run: bool = False
    """Pauses before the first write, with every write that can be foreseen pending."""
    files: dict[str, str] | None = None
    """Files for the script to open: each one's content in Base64, by its name."""

    def decoded_files(self, limits: Limits) -> dict[str, bytes] | None:
        if self.files is None:
            return None
        try:
            return uploads.checked({name: _decoded(name, text) for name, text in self.files.items()}, limits)
        except ValueError as error:
            raise Refusal("arguments", str(error)) from None


def _decoded(name: str, text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise ValueError(f"The file {name!r:.80} is not in Base64. Encode its bytes, even if they are text.") from None


class Verdict(Document):
    approved: bool
    arguments: dict[str, Any] | None = None
    """Replaces the arguments of a call that is approved."""
    keep: list[str] = Field(default_factory=list)
    """Beside `arguments`, the names of those that stay as they are. JSON cannot carry back bytes or a secret."""
    reason: str | None = None
    """Why a call is denied. The model reads it."""
    by: str | None = None
    more: int | None = None
    """With an approval, so many later calls of the same tool are approved too."""
    within: dict[str, Any] | None = None
    """The bounds of those calls: a JSON Schema for each of some parameters, such as {"amount": {"maximum": 50}}."""

    def answer(self, call_id: str, record: Record, catalog: Catalog) -> Answer:
        """Return what this says of a run's call. Raises `Refusal`."""
        fields = {name: getattr(self, name) for name in FIELDS}
        call = record.find(call_id)
        if call and self.arguments is not None:
            fields["arguments"] = whole_edit(call, catalog, self.arguments, self.keep)
        try:
            return read_verdict(fields)
        except ValueError as error:
            raise Refusal("arguments", f"Nothing was decided: {error}", call=call_id) from None


class Decisions(Document):
    decisions: dict[str, bool | Verdict] = Field(default_factory=dict)
    """From a pending call's id to whether it is approved."""


class Api:
    """Answers one caller's request. Each docstring here is the route's summary in the OpenAPI document."""

    def __init__(self, caller: Caller, editor: Editor | None, listings: Callable[[Catalog], Listing]) -> None:
        self._tools, self._role, self._editor, self._listings = caller.tools, caller.role, editor, listings
        self._scope = scope_of(caller.tools)
        self._store = self._scope.shared.settings.store
        self._is_approver = caller.role == "operator"  # nobody else decides a call, or reads sealed text

    async def health(self, request: Request) -> Any:
        """Say that the service is up."""
        return {"status": "ok"}

    async def show_caller(self, request: Request) -> Any:
        """Say whether the caller is an agent, an owner or the operator."""
        return {"role": self._role, "owner": self._scope.owner}

    async def show_store(self, request: Request) -> Any:
        """Say whether runs and idempotency keys outlast a restart. If not, `process` changes when they are lost."""
        durable = journal.is_durable(self._store)
        return {"durable": durable, "process": None if durable else _PROCESS}

    async def list_tools(self, request: Request) -> Response:
        """List the tools. With If-None-Match, an unchanged list gives 304."""
        listing = await in_thread(self._listings, self._scope.catalog())
        known = [each.strip().removeprefix("W/") for each in request.headers.get("if-none-match", "").split(",")]
        headers = {"ETag": listing.etag, "Cache-Control": "private, no-cache"}
        return reply(b"", 304, headers) if {listing.etag, "*"} & set(known) else reply(listing.body, 200, headers)

    async def search_tools(self, request: Request) -> Any:
        """Search the tools, best first."""
        matches = await in_thread(self._tools.discover, request.query_params.get("query", ""), _limit(request))
        return [asdict(match) for match in matches]

    async def invoke(self, request: Request, body: Invocation) -> Any:
        """Call a tool, or discover_tools or execute_tools."""
        try:
            return {
                "result": jsonable(await self._tools.invoke(body.tool, body.parameters, idempotency_key=_key(request)))
            }
        except ApprovalRequired as pause:
            pending = pause.result.as_dict()["pending"]  # with handles, since a client may show this to its model
            raise Refusal("approval", str(pause), run_id=pause.result.run_id, pending=pending) from None
        except ToolError as error:
            raise Refusal(error.kind if error.kind in get_args(ToolErrorKind) else "tool", str(error)) from None
        except CannotCross as error:
            raise Refusal("tool", f"It ran, but its result cannot be sent: {error.describe('result')}.") from None

    async def run_script(self, request: Request, body: Script) -> Any:
        """Run a script. Its failure or its pause is a result, with status 200."""
        try:
            tools = self._tools if body.session is None else self._tools.session(id=body.session)
        except DefinitionError as error:
            raise Refusal("arguments", str(error)) from None
        key = _key(request)
        files = body.decoded_files(tools.limits)
        result = await tools.execute(
            body.code, retry_of=body.retry_of, again=body.again, dry_run=body.dry_run, idempotency_key=key, files=files
        )
        return self._run(result, await self._reread(result))

    async def list_runs(self, request: Request) -> Any:
        """List the caller's stored runs, newest first."""
        if (status := request.query_params.get("status")) not in (None, *STATUSES):
            raise Refusal("arguments", f"status must be one of {', '.join(STATUSES)}.")
        owner, store = request.query_params.get("owner"), self._tools.store
        store = store if owner is None else OwnedStore(store, owner)
        first = _number(request, "offset", 0, range(1_000_000))
        last = first + _limit(request)
        return await in_thread(lambda: [self._summary(run) for run in store.runs(status, last)[first:]])

    async def show_run(self, request: Request) -> Any:
        """Give a run's script, and its result so far."""
        record = await self._read(request.path_params["run_id"])
        interrupted = await in_thread(journal.is_interrupted, self._store, record)
        facts = {"status": record.state.value, "code": record.opened.code, "interrupted": interrupted}
        return self._run(record.result(self._tools.limits.max_output_chars), record) | facts

    async def resume_run(self, request: Request, body: Decisions) -> Any:
        """Decide a paused run's calls and go on with it, or go on with a run that was interrupted."""
        if body.decisions and not self._is_approver:
            remedy = "Pass operator_token=... to create_app, or set CODETOOLS_OPERATOR_TOKEN, and decide with that."
            raise Refusal("forbidden", f"The agents' token decides no call, and the service has no other. {remedy}")
        record = await self._read(request.path_params["run_id"])
        answers = {
            key: each.answer(key, record, self._scope.catalog()) if isinstance(each, Verdict) else each
            for key, each in body.decisions.items()
        }
        try:
            approval.undecided(record, answers)
        except LookupError as error:
            raise Refusal("missing", str(error)) from None
        try:
            result = await self._tools.resume(record.run_id, answers)
        except approval.InvalidEdit as error:
            faulty = next((key for key in answers if f" {key} " in str(error)), None)
            raise Refusal("arguments", str(error), call=faulty) from None
        return self._run(result, await self._reread(result)) | {"already_decided": result.already_decided}

    async def show_config(self, request: Request) -> Any:
        """Give the agent's settings and selected tools."""
        return await in_thread(self._edit().view, self._scope.catalog(), _own_url(request))

    async def save_config(self, request: Request, body: Selection) -> Any:
        """Save the agent's settings and selected tools."""
        return await in_thread(self._edit().save, body, self._scope.catalog(), _own_url(request))

    async def _read(self, run_id: str) -> Record:
        try:
            return await self._scope.read(run_id)
        except LookupError as error:
            raise Refusal("missing", str(error)) from None

    async def _reread(self, result: Result) -> Record | None:
        """Read the record behind a result that may have decisions. The result is sent even if that fails."""
        if result.status != "paused" and not any(call.decision for call in result.calls):
            return None
        try:
            return await self._scope.read(result.run_id)
        except (LookupError, StoreError):
            return None

    def _run(self, result: Result, record: Record | None) -> dict[str, Any]:
        """Write a run as this caller may see it."""
        decided = []
        if record:
            decided = [self._decided(call, record) for call in (*record.calls, *record.never_came()) if call.decided]
        status = "finished" if result.ok or result.error else "paused"
        return result.as_dict(for_an_approver=self._is_approver) | {"status": status, "decided": decided}

    def _decided(self, call: CallRecord, record: Record) -> dict[str, Any]:
        """Write a decided call, with the arguments that were `asked` for and the id under which it was foreseen."""
        asked = call.as_asked() if self._is_approver else call.as_waiting()
        foreseen = record.foreseen_as(call)
        facts = {"asked": jsonable(asked.arguments), "foreseen_as": foreseen and foreseen.id}
        return call_as_json(call.public(unsealed=self._is_approver)) | facts

    def _edit(self) -> Editor:
        if self._editor is None:
            raise Refusal("config", "This service has no file for an agent. Pass config= to create_app.")
        return self._editor

    def _summary(self, run: RunInfo) -> dict[str, Any]:
        try:
            record = journal.read(self._store, run.run_id)
        except (LookupError, StoreError):  # one bad run must not hide the others
            return asdict(run) | {"tools": [], "error": "store", "interrupted": False}
        tools = dict.fromkeys(call.tool for call in record.awaiting.values() or record.calls)
        return asdict(run) | {
            "owner": record.opened.owner,
            "tools": list(tools)[:5],
            "error": record.error and record.error.kind,
            "interrupted": journal.is_interrupted(self._store, record),
        }


def _key(request: Request) -> str | None:
    """Give the request's Idempotency-Key, which the standard puts in quotes and most clients do not."""
    if (given := request.headers.get("idempotency-key")) is None:
        return None
    if not 0 < len(key := given.strip().removeprefix('"').removesuffix('"')) <= 255:
        raise Refusal("arguments", "Idempotency-Key must have 1 to 255 characters; use a fresh UUID for each request.")
    return key


def _limit(request: Request) -> int:
    return _number(request, "limit", 50, range(1, 1001))


def _number(request: Request, name: str, default: int, allowed: range) -> int:
    given = request.query_params.get(name, str(default))
    if not (given.isdecimal() and len(given) < 10 and int(given) in allowed):
        raise Refusal("arguments", f"{name} must be a whole number from {allowed[0]} to {allowed[-1]}.")
    return int(given)


def _own_url(request: Request) -> str:
    """Behind a proxy that ends TLS, only the Origin knows the scheme. The guards have matched it with the Host."""
    origin = request.headers.get("origin") or f"{request.url.scheme}://{request.headers['host']}"
    return f"{origin.lower()}{request.scope.get('root_path', '').rstrip('/')}"


@dataclass(frozen=True)
class Endpoint:
    """A request with a body waits its turn in the queue. `returns` names a schema of the OpenAPI document."""

    method: str
    path: str
    role: Role
    handle: Callable[..., Awaitable[Any]]
    returns: str
    body: type[Document] | None = None
    query: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()


ENDPOINTS = (
    Endpoint("GET", "/health", "anyone", Api.health, "Health"),
    Endpoint("GET", "/caller", "agent", Api.show_caller, "Caller"),
    Endpoint("GET", "/store", "agent", Api.show_store, "Store"),
    Endpoint("GET", "/tools", "agent", Api.list_tools, "Tools"),
    Endpoint("GET", "/tools/search", "agent", Api.search_tools, "Matches", query=("query", "limit")),
    Endpoint("POST", "/tools/invoke", "agent", Api.invoke, "Result", Invocation, headers=("Idempotency-Key",)),
    Endpoint("POST", "/runs", "agent", Api.run_script, "Run", Script, headers=("Idempotency-Key",)),
    Endpoint("GET", "/runs/{run_id}", "agent", Api.show_run, "Run"),
    Endpoint("GET", "/runs", "owner", Api.list_runs, "Runs", query=("status", "owner", "limit", "offset")),
    Endpoint("POST", "/runs/{run_id}/resume", "operator", Api.resume_run, "Run", Decisions),
    Endpoint("GET", "/config", "operator", Api.show_config, "Config"),
    Endpoint("PUT", "/config", "operator", Api.save_config, "Config", Selection),
)
