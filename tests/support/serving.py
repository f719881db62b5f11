"""Real servers on loopback for the service's tests: `codetools serve`, and one that replies as a test tells it."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx

TOKEN = "token-of-the-agents"
OPERATOR = "token-of-the-operator"
ROOT = Path(__file__).parents[2]
TOOLS = f"{Path(__file__).with_name('service_tools.py')}:tools"
DESK = f"{ROOT / 'examples' / 'order_desk.py'}:tools"
COMMAND = [sys.executable, "-c", "import sys; from codetools.cli import main; sys.exit(main())"]


def environment(**changes: str) -> dict[str, str]:
    own = {key: value for key, value in os.environ.items() if not key.startswith(("OPENAI_", "CODETOOLS_"))}
    tokens = {"CODETOOLS_TOKEN": TOKEN, "CODETOOLS_OPERATOR_TOKEN": OPERATOR}
    return own | tokens | {"NO_PROXY": "127.0.0.1,localhost"} | changes


def command(folder: Path, *words: str, program: list[str] = COMMAND, **env: str) -> subprocess.CompletedProcess:
    done = subprocess.run(
        [*program, *words], cwd=folder, env=environment(**env), capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


@dataclass
class Served:
    process: subprocess.Popen
    url: str
    folder: Path
    printed: str
    http: httpx.Client
    operator: httpx.Client

    def invoke(self, tool: str, /, **parameters: Any) -> httpx.Response:
        return self.http.post("/tools/invoke", json={"tool": tool, "parameters": parameters})

    def effects(self) -> list[str]:
        file = self.folder / "effects.txt"
        return file.read_text().splitlines() if file.exists() else []


@contextmanager
def serve(folder: Path, *options: str, **env: str) -> Iterator[Served]:
    words = [*COMMAND, "serve", "--port", "0", *options]
    with subprocess.Popen(words, cwd=folder, env=environment(**env), stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = ""
            while "Console:" not in printed:
                printed += (line := process.stdout.readline())
                assert line, "the service did not start"
            url, headers = re.search(r"http://\S+", printed)[0], {"Authorization": f"Bearer {TOKEN}"}
            client = partial(httpx.Client, base_url=url, trust_env=False, timeout=60)
            with client(headers=headers) as http, client(headers={"Authorization": f"Bearer {OPERATOR}"}) as operator:
                yield Served(process, url, folder, printed, http, operator)
        finally:
            process.kill()


@contextmanager
def hosted(app: Any) -> Iterator[str]:
    """Serve an ASGI application on a thread, and give its URL."""
    import uvicorn

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A busy machine can hold a request up for longer than uvicorn's own 5 seconds on an idle connection.
        config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1, timeout_keep_alive=120)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def until(holds: Callable[[], Any]) -> None:
    """pytest's own timeout ends a wait that never does."""
    while not holds():
        time.sleep(0.01)


@contextmanager
def dead_url() -> Iterator[str]:
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@dataclass
class Seen:
    path: str
    headers: Any
    body: Any


@dataclass
class Stub:
    url: str = ""
    seen: list[Seen] = field(default_factory=list)


@contextmanager
def stub(answer: Callable[[Seen], tuple | None]) -> Iterator[Stub]:
    """`answer` gives (status, body) or (status, body, headers), or None to hang up."""
    found = Stub()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            content = self.rfile.read(int(self.headers.get("content-length", 0)))
            found.seen.append(seen := Seen(self.path, self.headers, json.loads(content or "null")))
            if reply := answer(seen):
                status, body, headers = (*reply, {})[:3]
                self.send_response(status)
                for name, value in ({"Content-Type": "application/json"} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        found.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield found
        finally:
            server.shutdown()


def scripted_model(*calls: tuple[str, Any]) -> Any:
    """A chat endpoint that makes these calls, one a turn, and then answers with the last result that it was sent."""

    def answer(seen: Seen) -> tuple:
        results = [each["content"] for each in seen.body["messages"] if each["role"] == "tool"]
        message: dict[str, Any] = {"role": "assistant", "content": f"Answer: {results[-1] if results else 'none'}"}
        if len(results) < len(calls):
            name, given = calls[len(results)]
            function = {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}
            call = {"id": f"call-{len(results)}", "type": "function", "function": function}
            message |= {"content": f"I will call {name}.", "tool_calls": [call]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        return 200, {"id": "1", "object": "chat.completion", "created": 0, "model": "scripted", "choices": [choice]}

    return stub(answer)
