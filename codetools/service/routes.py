"""The service's API: a table of routes, and what each does once a request has passed the guards."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import Any, get_args

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from codetools.api.wrapper import CodeTools, scope_of
from codetools.errors import ApprovalRequired, ToolError, ToolErrorKind
from codetools.results.json_form import call_as_json, jsonable
from codetools.results.result import Result
from codetools.runs import journal
from codetools.runs.stores import RunInfo, StoreError
from codetools.runs.stores.interface import STATUSES
from codetools.service.documents import Document
from codetools.service.editor import Editor, Selection
from codetools.service.guards import Role
from codetools.service.listing import Listing
from codetools.service.replies import Refusal, reply
from codetools_sandbox.host.tasks import in_thread
from codetools_sandbox.values import CannotCross


class Invocation(Document):
    tool: str
    parameters: dict[str, Any] | None = None


class Script(Document):
    code: str
    retry_of: str | None = None


class Decisions(Document):
    decisions: dict[str, bool] = Field(default_factory=dict)
    """From a pending call's id to whether it is approved."""


class Api:
    """Each docstring here is the route's summary in the OpenAPI document."""

    def __init__(self, tools: CodeTools, editor: Editor | None) -> None:
        self._tools, self._editor = tools, editor
        self._catalog = scope_of(tools).catalog
        self._listing: Listing | None = None

    async def health(self, request: Request) -> Any:
        """Say that the service is up."""
        return {"status": "ok"}

    async def list_tools(self, request: Request) -> Response:
        """List the tools. With If-None-Match, an unchanged list gives 304."""
        if (listing := self._listing) is None or listing.catalog is not self._catalog():
            listing = self._listing = await in_thread(Listing, self._catalog())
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
            pending = [call_as_json(call) for call in pause.result.pending]
            raise Refusal("approval", str(pause), run_id=pause.result.run_id, pending=pending) from None
        except ToolError as error:
            raise Refusal(error.kind if error.kind in get_args(ToolErrorKind) else "tool", str(error)) from None
        except CannotCross as error:
            raise Refusal("tool", f"It ran, but its result cannot be sent: {error.describe('result')}.") from None

    async def run_script(self, request: Request, body: Script) -> Any:
        """Run a script. Its failure or its pause is a result, with status 200."""
        return _run(await self._tools.execute(body.code, retry_of=body.retry_of, idempotency_key=_key(request)))

    async def list_runs(self, request: Request) -> Any:
        """List the stored runs, newest first."""
        if (status := request.query_params.get("status")) not in (None, *STATUSES):
            raise Refusal("arguments", f"status must be one of {', '.join(STATUSES)}.")
        limit = _limit(request)
        return await in_thread(lambda: [self._summary(run) for run in self._tools.store.runs(status, limit)])

    async def show_run(self, request: Request) -> Any:
        """Give a run's script, and its result so far."""
        try:
            record = await in_thread(journal.read, self._tools.store, request.path_params["run_id"])
        except LookupError as error:
            raise Refusal("missing", str(error)) from None
        result = record.result(self._tools.limits.max_output_chars)
        return result.as_dict() | {"status": record.state.value, "code": record.opened.code}

    async def resume_run(self, request: Request, body: Decisions) -> Any:
        """Approve or deny a paused run's calls, and carry it on."""
        try:
            return _run(await self._tools.resume(request.path_params["run_id"], body.decisions))
        except LookupError as error:
            raise Refusal("missing", str(error)) from None

    async def show_config(self, request: Request) -> Any:
        """Give the agent's settings and selected tools."""
        return await in_thread(self._edit().view, self._catalog(), _own_url(request))

    async def save_config(self, request: Request, body: Selection) -> Any:
        """Save the agent's settings and selected tools."""
        return await in_thread(self._edit().save, body, self._catalog(), _own_url(request))

    def _edit(self) -> Editor:
        if self._editor is None:
            raise Refusal("config", "This service has no file for an agent. Pass config= to create_app.")
        return self._editor

    def _summary(self, run: RunInfo) -> dict[str, Any]:
        try:
            record = journal.read(self._tools.store, run.run_id)
        except (LookupError, StoreError):  # one bad run must not hide the others
            return asdict(run) | {"tools": [], "error": "store"}
        tools = dict.fromkeys(call.tool for call in record.awaiting() or record.calls)
        return asdict(run) | {"tools": list(tools)[:5], "error": record.error and record.error.kind}


def _run(result: Result) -> dict[str, Any]:
    return result.as_dict() | {"status": "finished" if result.ok or result.error else "paused"}


def _key(request: Request) -> str | None:
    """Give the request's Idempotency-Key, which the standard puts in quotes and most clients do not."""
    if (given := request.headers.get("idempotency-key")) is None:
        return None
    if not 0 < len(key := given.strip().removeprefix('"').removesuffix('"')) <= 255:
        raise Refusal("arguments", "Idempotency-Key must have 1 to 255 characters; use a fresh UUID for each request.")
    return key


def _limit(request: Request) -> int:
    given = request.query_params.get("limit", "50")
    if not (given.isdecimal() and len(given) < 5 and 0 < int(given) <= 1000):
        raise Refusal("arguments", "limit must be a whole number from 1 to 1000.")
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


ENDPOINTS = (
    Endpoint("GET", "/health", "anyone", Api.health, "Health"),
    Endpoint("GET", "/tools", "agent", Api.list_tools, "Tools"),
    Endpoint("GET", "/tools/search", "agent", Api.search_tools, "Matches", query=("query", "limit")),
    Endpoint("POST", "/tools/invoke", "agent", Api.invoke, "Result", Invocation),
    Endpoint("POST", "/runs", "agent", Api.run_script, "Run", Script),
    Endpoint("GET", "/runs/{run_id}", "agent", Api.show_run, "Run"),
    Endpoint("GET", "/runs", "operator", Api.list_runs, "Runs", query=("status", "limit")),
    Endpoint("POST", "/runs/{run_id}/resume", "operator", Api.resume_run, "Run", Decisions),
    Endpoint("GET", "/config", "operator", Api.show_config, "Config"),
    Endpoint("PUT", "/config", "operator", Api.save_config, "Config", Selection),
)
