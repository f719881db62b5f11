"""Serve tools over HTTP, with a console for the browser.

codetools serve --tools shop.py:tools --port 8000

Agents need the token in CODETOOLS_TOKEN. Only the one in CODETOOLS_OPERATOR_TOKEN can approve calls, list runs and save
the agent. If either is not set, it is made and printed. On SIGTERM, requests under way finish first.
"""

import argparse
import contextlib
import signal
from typing import Any

from codetools.cli import options
from codetools.cli.listening import choose_token, listen, url_of
from codetools.cli.terminal import claim_stdout
from codetools.extras import require

# Longer than clients keep an idle connection, so that it is never this side that drops one under a call.
_KEEP_ALIVE_SECONDS = 75
# asyncio reads into a new 256 KB buffer and then shrinks it. With many clients that fragments glibc's heap, and
# benchmarks/service_load.py saw memory grow by 8% in a minute with no more of it in use.
_READ_BYTES = 8192


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_tools(parser)
    options.add_temporal(parser)
    add = parser.add_argument
    add("--port", type=options.port, default=8000, metavar="N", help="0 takes any free one (%(default)s)")
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    add("--allow-host", action="append", default=[], metavar="NAME", help="a name that it answers to; repeat it")
    add("--config", default="agent.json", metavar="FILE", help="where the console saves the agent (%(default)s)")
    add("--max-body-bytes", type=int, default=2**20, metavar="N", help="the largest request (%(default)s)")
    add("--max-active", type=int, default=64, metavar="N", help="calls and scripts at once (%(default)s)")
    add("--max-queue", type=int, default=256, metavar="N", help="how many more may wait (%(default)s)")


def run(arguments: argparse.Namespace) -> int:
    require("uvicorn", "service")
    from codetools.service import create_app

    output = claim_stdout()
    token, made = choose_token()
    operator_token, made_operators = choose_token("CODETOOLS_OPERATOR_TOKEN")
    with options.open_tools(arguments) as tools:
        app = create_app(
            tools,
            token=token,
            operator_token=operator_token,
            hosts=[arguments.host, *arguments.allow_host],
            config=arguments.config,
            max_body_bytes=arguments.max_body_bytes,
            max_active=arguments.max_active,
            max_queue=arguments.max_queue,
        )
        server = _server(app)
        # uvicorn drains and then passes the signal on. With this handler, the tools get closed and the status is 0.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        with listen(arguments.host, arguments.port) as listener:
            url, count = url_of(listener, arguments.host), len(tools.catalog)
            output.say(f"Serving {count} tool{'s' * (count != 1)} at {url}", "bold")
            if made:
                output.say(f"CODETOOLS_TOKEN={token}")
            if made_operators:
                output.say(f"Console: {url}/#token={operator_token}")
            else:
                output.say(f"Console: {url}/ (sign in with CODETOOLS_OPERATOR_TOKEN)")
            server.run([listener])
    return 0


def _server(app: Any) -> Any:
    import uvicorn
    from uvicorn.protocols.http.auto import AutoHTTPProtocol

    class Protocol(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
        def connection_made(self, transport: Any) -> None:
            with contextlib.suppress(AttributeError):  # uvloop reads into one buffer of its own
                transport.max_size = _READ_BYTES
            super().connection_made(transport)

    config = uvicorn.Config(app, http=Protocol, log_level="warning", timeout_keep_alive=_KEEP_ALIVE_SECONDS)
    return uvicorn.Server(config)
