"""A loopback server that speaks five providers' wire formats, with a script in the model's place."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WRONG = 'added = await tools.addToCart(product_id="p2")\nreturn added.total / 0'
RIGHT = 'added = await tools.addToCart(product_id="p2")\nreturn added.total'

# A step is a call as (name, arguments), the final text, or a function from the tools' replies so far to one of those.
SHOPPING = [
    ("discover_tools", {"query": "add to cart"}),
    ("execute_tools", {"code": WRONG}),
    lambda heard: ("execute_tools", {"code": RIGHT, "retry_of": re.search(r'retry_of=\\?"(\w+)', heard[-1])[1]}),
    lambda heard: f"Your total is {heard[-1].splitlines()[0]}.",
]


class Provider:
    def __init__(self):
        self.steps, self.requests, self.heard, self.url = [], [], [], ""

    def reply(self, path, body):
        if body.get("thread", {}).get("type") == "continue":  # Anthropic's runner sends only what is new
            body = self.requests[-1] | body | {"messages": self.requests[-1]["messages"] + body["messages"]}
        self.requests.append(body)
        hear, speak = next(pair for ending, pair in _FORMATS.items() if ending in path)
        self.heard = hear(body)
        step = self.steps[len(self.requests) - 1]
        return speak(step(self.heard) if callable(step) else step, f"call_{len(self.requests)}")


@contextmanager
def serving():
    provider = Provider()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                status, reply = 200, provider.reply(self.path, request)
            except Exception as error:  # 400, so that no client tries again
                status, reply = 400, {"error": {"message": f"{error!r} after {provider.heard}"}}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        provider.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield provider
        finally:
            server.shutdown()


def _chat(step, call_id):
    message = {"role": "assistant", "content": step}
    if not isinstance(step, str):
        call = {"id": call_id, "type": "function", "function": {"name": step[0], "arguments": json.dumps(step[1])}}
        message |= {"content": None, "tool_calls": [call]}
    choice = {"index": 0, "message": message, "finish_reason": "stop" if isinstance(step, str) else "tool_calls"}
    facts = {"id": call_id, "object": "chat.completion", "created": 1, "model": "scripted"}
    return facts | {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}}


def _responses(step, call_id):
    if isinstance(step, str):
        text = {"type": "output_text", "text": step, "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [text]}
    else:
        item = {"type": "function_call", "call_id": call_id, "name": step[0], "arguments": json.dumps(step[1])}
    output = [item | {"id": f"item_{call_id}", "status": "completed"}]
    return {"id": call_id, "object": "response", "created_at": 1, "model": "scripted", "output": output}


def _messages(step, call_id):
    if isinstance(step, str):
        block, stop = {"type": "text", "text": step}, "end_turn"
    else:
        block, stop = {"type": "tool_use", "id": call_id, "name": step[0], "input": step[1]}, "tool_use"
    facts = {"id": call_id, "type": "message", "role": "assistant", "model": "scripted"}
    return facts | {"content": [block], "stop_reason": stop, "usage": {"input_tokens": 1, "output_tokens": 1}}


def _gemini(step, _call_id):
    part = {"text": step} if isinstance(step, str) else {"functionCall": {"name": step[0], "args": step[1]}}
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def _converse(step, call_id):
    is_text = isinstance(step, str)
    block = {"text": step} if is_text else {"toolUse": {"toolUseId": call_id, "name": step[0], "input": step[1]}}
    stop = "end_turn" if is_text else "tool_use"
    return {"output": {"message": {"role": "assistant", "content": [block]}}, "stopReason": stop}


def _converse_results(body):
    blocks = [block for each in body["messages"] for block in each["content"] if "toolResult" in block]
    return [block["toolResult"]["content"][0]["text"] for block in blocks]


def tool_results(body):
    blocks = [block for each in body["messages"] if isinstance(each["content"], list) for block in each["content"]]
    return [block for block in blocks if block["type"] == "tool_result"]


def _function_responses(body):
    parts = [part for each in body["contents"] for part in each["parts"] if "functionResponse" in part]
    return [part["functionResponse"]["response"]["result"] for part in parts]


_FORMATS = {
    "/chat/completions": (lambda body: [each["content"] for each in body["messages"] if each["role"] == "tool"], _chat),
    "/responses": (lambda body: [each["output"] for each in body["input"] if "output" in each], _responses),
    "/messages": (lambda body: [block["content"] for block in tool_results(body)], _messages),
    "/converse": (_converse_results, _converse),
    ":generateContent": (_function_responses, _gemini),
}
