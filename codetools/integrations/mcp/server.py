"""The two meta-tools as an MCP server, with images as images and approvals as elicitations."""

import contextlib
import hmac
import json
import os
from collections.abc import Sequence
from importlib.metadata import version
from itertools import count
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from codetools.api.descriptions import server_instructions
from codetools.api.replies import Reply, answer
from codetools.api.wrapper import CodeTools, scope_of
from codetools.integrations.mcp import resends
from codetools.integrations.mcp.passthrough import Passthrough
from codetools.integrations.outbound.calls import lost, resume
from codetools.results.call import Deny
from codetools.results.display import printable
from codetools.schemas.canonical import canonical
from codetools.tools.catalog import META_TOOLS

_PROGRESS_SECONDS = 2.0
_QUESTION = "approval"
_MOST_ROUNDS = 10  # the official client gives up after so many, and its caller would not learn what has been done


def build_server(tools: CodeTools) -> Server[Any]:
    handlers = _Handlers(tools)
    return Server(
        "codetools",
        version=version("llm-codetools"),
        instructions=server_instructions(scope_of(tools).catalog()),
        on_list_tools=handlers.list,
        on_call_tool=handlers.call,
        **Passthrough(scope_of(tools).catalog).handlers(),
    )


class _Handlers:
    def __init__(self, tools: CodeTools) -> None:
        self._tools, self._scope = tools, scope_of(tools)
        self._resends = resends.Resends()
        self._secret = os.urandom(32)

    async def list(self, _context: Any, _request: Any) -> types.ListToolsResult:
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
        client = getattr(context.request, "headers", {}).get("mcp-session-id")
        given = {name: value for name, value in (request.arguments or {}).items() if value is not None}
        with self._resends.attempt((client, canonical(given))) as attempt:
            is_resent = attempt.is_resent and request.request_state is None
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_report_progress, context)
                tasks.start_soon(attempt.notice_cancel)
                result = await self._execute(context, request, attempt.key)
                tasks.cancel_scope.cancel()
            if isinstance(result, types.CallToolResult):
                attempt.deliver()
                result.content += [types.TextContent(text=resends.NOTE)] * is_resent
        return result

    async def _execute(
        self, context: Any, request: types.CallToolRequestParams, key: str
    ) -> types.CallToolResult | types.InputRequiredResult:
        rounds = 0
        if request.request_state is None:
            reply = await answer(self._scope, request.name, request.arguments, key=key, outlasts_cancel=True)
        elif run_id := self._opened(request.request_state):
            # The client is calling again with its answers. The script is resumed, and never run again.
            given = (request.input_responses or {}).get(_QUESTION)
            _, asked, *ids, _ = request.request_state.split(" ")
            rounds, decisions = int(asked), _decisions(given, ids)
            reply = await resume(self._scope, run_id, decisions, outlasts_cancel=True)
            if not decisions:
                return await self._last_word(reply)
        else:
            return _result(lost("This server did not ask that question, or has restarted since."))
        while reply.pending and reply.run_id and _can_ask(context) and rounds < _MOST_ROUNDS:
            question, ids = _question(reply), [call["id"] for call in reply.pending]
            if context.protocol_version not in HANDSHAKE_PROTOCOL_VERSIONS:
                requests = {_QUESTION: types.ElicitRequest(params=question)}
                state = self._sealed(" ".join([reply.run_id, str(rounds + 1), *ids]))
                return types.InputRequiredResult(input_requests=requests, request_state=state)  # type: ignore[arg-type]
            try:
                given = await context.session.elicit_form(
                    question.message, question.requested_schema, context.request_id
                )
            except MCPError:
                break
            if not (decisions := _decisions(given, ids)):
                break
            reply = await resume(self._scope, reply.run_id, decisions, outlasts_cancel=True)
        return await self._last_word(reply)

    async def _last_word(self, reply: Reply) -> types.CallToolResult:
        """Give the result. A pause that nobody here will decide is denied in a session, which it would block."""
        while self._scope.session and reply.pending and reply.run_id:
            denial = Deny("This call needs approval, and the host's user was not asked or did not answer.")
            reply = await resume(self._scope, reply.run_id, {call["id"]: denial for call in reply.pending})
        return _result(reply)

    def _sealed(self, text: str) -> str:
        """So that a client can decide only what it was asked, and no other run in the store."""
        return f"{text} {hmac.new(self._secret, text.encode(), 'sha256').hexdigest()}"

    def _opened(self, state: str) -> str | None:
        genuine = state.isascii() and hmac.compare_digest(self._sealed(state.rpartition(" ")[0]), state)
        return state.partition(" ")[0] if genuine else None


async def _report_progress(context: Any) -> None:
    """Tell a host that asked for progress that the script still runs, so that it does not time the call out."""
    for beat in count(1):
        await anyio.sleep(_PROGRESS_SECONDS)
        with contextlib.suppress(MCPError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            await context.session.report_progress(beat * _PROGRESS_SECONDS, message="The script is running.")


def _can_ask(context: Any) -> bool:
    offer = getattr(context.session.client_capabilities, "elicitation", None)
    return offer is not None and (offer.form is not None or offer.url is None)


def _question(reply: Reply) -> types.ElicitRequestFormParams:
    lines, boxes = ["A script wants to make these calls. Tick each one that you approve."], {}
    for number, call in enumerate(reply.pending, 1):
        lines.append(printable(f"{number}. {call['tool']} {json.dumps(call['arguments'], ensure_ascii=False)}"))
        boxes[call["id"]] = {"type": "boolean", "title": lines[-1], "default": False}
    return types.ElicitRequestFormParams(
        message="\n".join(lines), requested_schema={"type": "object", "properties": boxes}
    )


def _decisions(given: Any, ids: Sequence[str]) -> dict[str, bool]:
    """Declining denies every call. Dismissing the question decides nothing, and the run stays paused."""
    if not isinstance(given, types.ElicitResult) or given.action == "cancel":
        return {}
    return {each: given.action == "accept" and (given.content or {}).get(each) is True for each in ids}


def _result(reply: Reply) -> types.CallToolResult:
    content: list[Any] = [types.TextContent(text=reply.text)]
    content += [types.ImageContent(data=image.base64, mime_type=image.mime_type) for image in reply.images]
    return types.CallToolResult(content=content, is_error=reply.failed)
