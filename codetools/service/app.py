"""`create_app`: the API and the console as one ASGI application."""

import logging
import os
from collections.abc import Awaitable, Callable, Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from codetools.api.create import create_code_tools
from codetools.api.wrapper import CodeTools, scope_of
from codetools.errors import DefinitionError
from codetools.runs.stores import StoreError
from codetools.service import openapi
from codetools.service.config import ConfigError
from codetools.service.documents import Unreadable, parse
from codetools.service.editor import Editor
from codetools.service.guards import Access, Authenticate, Caller, Queue, Role, read_body
from codetools.service.listing import Listing
from codetools.service.replies import HEADERS, Refusal, reply
from codetools.service.routes import ENDPOINTS, Api, Endpoint
from codetools.toolkits.selection import check_sizes

logger = logging.getLogger("codetools.service")

_LISTINGS_KEPT = 64  # one for each set of visible tools
_HERE = Path(__file__).parent
_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MEDIA[".json"] = "application/schema+json"


def create_app(
    tools: CodeTools | object,
    *,
    token: str | None = None,
    operator_token: str | None = None,
    hosts: Iterable[str] = (),
    config: str | os.PathLike[str] | None = None,
    max_body_bytes: int = 2**20,
    max_active: int = 64,
    max_queue: int = 256,
    authenticate: Authenticate | None = None,
) -> Starlette:
    """Serve tools over HTTP, with a console.

    Args:
        tools: A `CodeTools`, or anything that `create_code_tools` takes.
        token: What callers send as a bearer token. CODETOOLS_TOKEN if left out.
        operator_token: Decides calls and reads sealed text, which `token` never does. Where there is one, only it can
            list all runs and edit `config`. CODETOOLS_OPERATOR_TOKEN if left out.
        hosts: The names that the service answers to, besides localhost and IP addresses.
        config: The file of the agent that the console edits.
        max_body_bytes: The longest body of a request.
        max_active: How many requests work at once.
        max_queue: How many more wait their turn.
        authenticate: Admits callers in the place of `token`. It is a sync or async function of the request, and gives
            `tools.scoped(...)` for a caller that it knows, `tools` itself for an operator, and otherwise None.

    Returns:
        An ASGI application, to run or to mount in another.

    Raises:
        DefinitionError: There is neither a token nor `authenticate`, or an option is wrong.
    """
    check_sizes(max_body_bytes=max_body_bytes, max_active=max_active)
    check_sizes(0, max_queue=max_queue)
    wrapper = tools if isinstance(tools, CodeTools) else create_code_tools(tools)
    tokens = _secret(token, "CODETOOLS_TOKEN"), _secret(operator_token, "CODETOOLS_OPERATOR_TOKEN")
    access = Access(wrapper, *tokens, hosts, authenticate)
    if config is not None and not access.token:
        raise DefinitionError("An agent's file is signed with the service's token; pass token=... with config.")
    editor = None if config is None else Editor(Path(config), access)
    listings = lru_cache(_LISTINGS_KEPT)(Listing)
    queue = Queue(max_active, max_queue)

    async def answer(endpoint: Endpoint, request: Request, caller: Caller) -> Any:
        api = Api(caller, editor, listings)
        if endpoint.body is None:
            return await endpoint.handle(api, request)
        content = await read_body(request, max_body_bytes)
        async with queue.turn(scope_of(caller.tools).owner):
            return await endpoint.handle(api, request, endpoint.body.read(parse(content)))

    files = {f"/console/{file.name}": file for file in (_HERE / "console").iterdir() if file.suffix in _MEDIA}
    files |= {"/": files.pop("/console/index.html"), "/agent.schema.json": _HERE / "agent.schema.json"}
    routes = [_route(e.method, e.path, access, e.role, partial(answer, e)) for e in ENDPOINTS]
    routes += [_route("GET", path, access, "anyone", partial(_send_file, file)) for path, file in files.items()]
    routes.append(_route("GET", "/openapi.json", access, "anyone", _describe))
    app = Starlette(routes=routes, exception_handlers={404: _no_route, 405: _no_route})
    app.router.redirect_slashes = False  # a redirect would be built from a Host that nobody has checked
    return app


def _secret(given: str | None, variable: str) -> str:
    return (os.environ.get(variable, "") if given is None else given).strip()


def _route(
    method: str, path: str, access: Access, role: Role, answer: Callable[[Request, Caller], Awaitable[Any]]
) -> Route:
    async def guarded(request: Request) -> Response:
        try:
            value = await answer(request, await access.admit(request, role))
            return value if isinstance(value, Response) else reply(value)
        except Exception as error:
            return _refusal(error).reply()

    return Route(path, guarded, methods=[method])


def _refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case Unreadable():
            return Refusal("arguments", f"The request is invalid: {error}.")
        case ClientDisconnect():
            return Refusal("arguments", "The body ended early.")
        case ConfigError():
            return Refusal("config", str(error))
        case StoreError():
            return Refusal("store", str(error))
    logger.error("A request failed", exc_info=error)
    return Refusal("internal", f"The service has a fault ({type(error).__name__}). Its log has the details.")


async def _send_file(file: Path, request: Request, caller: Caller) -> Response:
    return Response(file.read_bytes(), headers=HEADERS, media_type=_MEDIA[file.suffix])


async def _describe(request: Request, caller: Caller) -> Any:
    return openapi.document(request.scope.get("root_path", ""))


async def _no_route(request: Request, error: Any) -> Response:
    kind = "missing" if error.status_code == 404 else "method"
    response = Refusal(kind, f"There is no {request.method} route here. /openapi.json lists the routes.").reply()
    response.headers.update(error.headers or {})
    return response
