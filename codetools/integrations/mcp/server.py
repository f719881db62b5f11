"""The two meta-tools as an MCP server, with images as images and approvals as elicitations."""

import contextlib
import hmac
import os
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import quote

import anyio
import anyio.lowlevel
from mcp import MCPError, types
from mcp.server import Server
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from codetools.api.descriptions import server_instructions
from codetools.api.replies import Reply, answer
from codetools.api.wrapper import CodeTools, scope_of
from codetools.integrations.mcp import form, resends
from codetools.integrations.mcp.passthrough import Passthrough
from codetools.integrations.outbound.calls import is_kept, lost, resume
from codetools.results.artifacts import Artifact
from codetools.results.call import Deny
from codetools.runs.stores import MemoryStore
from codetools.schemas.canonical import canonical
from codetools.tools.catalog import META_TOOLS

_PROGRESS_SECONDS = 2.0
_QUESTION = "approval"
_MOST_ROUNDS = 10  # the official client gives up after so many, and its caller would not learn what has been done
_MOST_FILE_BYTES = 10 * 2**20  # in one reply
_LARGEST_TEXT_FILE = 50_000  # a host puts text before the model
_UNASKED = "This call needs approval, and the host's user was not asked or did not answer."
_HOW_TO_APPROVE = (
    "Nobody can approve these calls later, so tell the user. They can use a host that supports MCP elicitation and "
    "answer its form; or start `codetools mcp` with `--store FILE` and no `--session`, and decide with "
    '`codetools runs`; or set "needs_approval": false for the tool in the configuration.'
)


class _Asked(NamedTuple):
    """A question that a client has come back to answer."""

    key: str
    run_id: str
    rounds: int
    call_ids: Sequence[str]


def build_server(tools: CodeTools) -> Server[Any]:
    handlers = _Handlers(tools)
    server: Server[Any] = Server(
        "codetools",
        version=version("llm-codetools"),
        instructions=server_instructions(scope_of(tools).catalog()),
        on_list_tools=handlers.list,
        on_call_tool=handlers.call,
        **Passthrough(scope_of(tools).catalog).handlers(),
    )
    server.add_notification_handler("notifications/cancelled", types.CancelledNotificationParams, handlers.cancel)
    return server


class _Handlers:
    def __init__(self, tools: CodeTools) -> None:
        self._tools, self._scope = tools, scope_of(tools)
        self._resends = resends.Resends()
        self._secret = os.urandom(32)

    async def list(self, _context: Any, _request: Any) -> types.ListToolsResult:
        self._scope.shared.warm_up()
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=self._tools[name].description,
                    input_schema=self._tools[name].input_schema,
                    annotations=types.ToolAnnotations(read_only_hint=name == "discover_tools"),
                )
                for name in META_TOOLS
            ]
        )

    async def call(
        self, context: Any, request: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if request.name not in META_TOOLS:
            return _result(Reply(f"Error: The tools here are {' and '.join(META_TOOLS)}.", failed=True))
        if request.name == "discover_tools":
            return _result(await answer(self._scope, request.name, request.arguments))
        session = _session_id(context)
        given = {name: value for name, value in (request.arguments or {}).items() if value is not None}
        script = session, canonical(given)
        question = None if request.request_state is None else self._opened(request.request_state)
        if request.request_state is not None and question is None:
            return _result(lost("This server did not ask that question, or has restarted since."))
        earlier = None if question else await self._resends.abandoned(script)
        continued = question or earlier
        key = continued.key if continued else None
        with self._resends.attempt(script, key, (session, context.request_id)) as attempt:
            if earlier and earlier.answered_at and not await is_kept(self._scope, f"mcp {key}", given):
                attempt.answer()
                return _result(Reply(resends.FORGOTTEN, failed=True))
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_report_progress, context)
                result = await attempt.run(partial(self._execute, context, request, attempt.key, question))
                tasks.cancel_scope.cancel()
            await anyio.lowlevel.checkpoint_if_cancelled()
            # A client that leaves a question unanswered has abandoned it, but stateless clients look alike.
            if isinstance(result, types.CallToolResult) or _is_stateless(context):
                attempt.answer()
        if earlier and isinstance(result, types.CallToolResult):
            result.content.append(types.TextContent(text=resends.NOTE))
        return result

    async def cancel(self, context: Any, notice: types.CancelledNotificationParams) -> None:
        if not _is_stateless(context):
            self._resends.cancel((_session_id(context), notice.request_id))

    async def _execute(
        self, context: Any, request: types.CallToolRequestParams, key: str, asked: _Asked | None
    ) -> types.CallToolResult | types.InputRequiredResult:
        rounds = asked.rounds if asked else 0
        if asked is None:
            reply = await answer(
                self._scope, request.name, request.arguments, key=f"mcp {key}", key_from="own", outlasts_cancel=True
            )
        else:
            # The client is calling again with its answers. The script is resumed, and never run again.
            decisions = form.decisions((request.input_responses or {}).get(_QUESTION), asked.call_ids)
            reply = await resume(self._scope, asked.run_id, decisions, outlasts_cancel=True)
            if not decisions:
                return await self._last_word(reply)
        while reply.pending and reply.run_id and _can_ask(context) and rounds < _MOST_ROUNDS:
            question, ids = form.question(reply), [call["id"] for call in reply.pending]
            if context.protocol_version not in HANDSHAKE_PROTOCOL_VERSIONS:
                requests = {_QUESTION: types.ElicitRequest(params=question)}
                state = self._sealed(" ".join([key, reply.run_id, str(rounds + 1), *ids]))
                return types.InputRequiredResult(input_requests=requests, request_state=state)  # type: ignore[arg-type]
            try:
                given = await context.session.elicit_form(
                    question.message, question.requested_schema, context.request_id
                )
            except MCPError:
                break
            if not (decisions := form.decisions(given, ids)):
                break
            reply = await resume(self._scope, reply.run_id, decisions, outlasts_cancel=True)
        return await self._last_word(reply)

    async def _last_word(self, reply: Reply) -> types.CallToolResult:
        """Return the result. A pause is denied if nobody could decide it later, or if it would block a session."""
        can_wait = not self._scope.session and not isinstance(self._scope.shared.settings.store, MemoryStore)
        if can_wait or not reply.pending:
            return _result(reply)
        while reply.pending and reply.run_id:
            reply = await resume(self._scope, reply.run_id, {call["id"]: Deny(_UNASKED) for call in reply.pending})
        return _result(reply._replace(text=f"{reply.text}\n\n{_HOW_TO_APPROVE}"))

    def _sealed(self, text: str) -> str:
        """So that a client can decide only what it was asked, and no other run in the store."""
        return f"{text} {hmac.new(self._secret, text.encode(), 'sha256').hexdigest()}"

    def _opened(self, state: str) -> _Asked | None:
        text = state.rpartition(" ")[0]
        if not state.isascii() or not hmac.compare_digest(self._sealed(text), state):
            return None
        key, run_id, rounds, *call_ids = text.split(" ")
        return _Asked(key, run_id, int(rounds), call_ids)


async def _report_progress(context: Any) -> None:
    """Tell a host that asked for progress that the script still runs, so that it does not time the call out."""
    for beat in count(1):
        await anyio.sleep(_PROGRESS_SECONDS)
        with contextlib.suppress(MCPError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            await context.session.report_progress(beat * _PROGRESS_SECONDS, message="The script is running.")


def _session_id(context: Any) -> str | None:
    headers: Mapping[str, str] = getattr(context.request, "headers", {})
    return headers.get("mcp-session-id")


def _is_stateless(context: Any) -> bool:
    """Whether the message came over HTTP with nothing that tells its client from others."""
    return context.request is not None and _session_id(context) is None


def _can_ask(context: Any) -> bool:
    offer = getattr(context.session.client_capabilities, "elicitation", None)
    return offer is not None and (offer.form is not None or offer.url is None)


def _result(reply: Reply) -> types.CallToolResult:
    content: list[Any] = [types.TextContent(text=reply.text)]
    images = reply.images
    content += [types.ImageContent(data=image.base64, mime_type=image.mime_type) for image in images]
    shown_names = {image.name for image in images}
    room = _MOST_FILE_BYTES
    for file in [each for each in reply.result.artifacts if each.name not in shown_names] if reply.result else ():
        if len(file.data) <= room:
            room -= len(file.data)
            content.append(_embedded(file, reply.run_id))
        else:
            note = f"{file.name} is not attached, since a reply holds {_MOST_FILE_BYTES // 2**20} MB of files."
            content.append(types.TextContent(text=note))
    return types.CallToolResult(content=content, is_error=reply.failed)


def _embedded(file: Artifact, run_id: str | None) -> types.EmbeddedResource:
    about: dict[str, Any] = {"uri": f"codetools://runs/{run_id}/{quote(file.name)}", "mime_type": file.mime_type}
    is_text = file.mime_type.startswith("text/") or file.mime_type.endswith(("json", "xml"))
    if is_text and len(file.data) <= _LARGEST_TEXT_FILE:
        with contextlib.suppress(UnicodeError):
            return types.EmbeddedResource(resource=types.TextResourceContents(text=file.data.decode(), **about))
    return types.EmbeddedResource(resource=types.BlobResourceContents(blob=file.base64, **about))
