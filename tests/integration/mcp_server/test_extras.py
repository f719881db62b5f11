"""Progress, sessions, and the resources and prompts of the servers behind `codetools mcp`."""

import asyncio
import json
import sys
from contextlib import closing
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters

import support
from codetools import create_code_tools, load_tools
from codetools.integrations.mcp import server
from support.commands import COMMAND, TOOLS, effects
from support.images import PNG

FIXTURES = {"command": sys.executable, "args": [str(Path(support.__file__).with_name("mcp_conformance_server.py"))]}


def converse(target, talk, **settings):
    async def run():
        async with Client(target, **settings) as client:
            return await talk(client)

    return asyncio.run(run())


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_progress_comes_while_a_script_runs(monkeypatch, mode):
    monkeypatch.setattr(server, "_PROGRESS_SECONDS", 0.01)
    heard = []

    async def hear(progress, total, message):
        heard.append(progress)

    async def wait() -> str:
        while len(heard) < 3:
            await asyncio.sleep(0.01)
        return "done"

    def talk(client):
        return client.call_tool("execute_tools", {"code": "await tools.wait()"}, progress_callback=hear)

    assert converse(server.build_server(create_code_tools([wait])), talk, mode=mode).content[0].text == "done"
    assert heard == sorted(set(heard))


def test_only_images_that_models_accept_are_sent():
    images = [("image/svg+xml", b"<svg/>"), ("image/JPG", PNG)]
    code = f"[{{'type': 'image', 'mime_type': kind, 'data': data}} for kind, data in {images!r}]"
    result = converse(
        server.build_server(create_code_tools([])), lambda client: client.call_tool("execute_tools", {"code": code})
    )
    text, image, other = result.content
    assert image.mime_type == "image/png" and "images of these types" in text.text
    assert (other.type, other.resource.mime_type) == ("resource", "image/svg+xml")


def test_files_reach_the_host_as_text_or_blobs_within_a_bound(monkeypatch):
    monkeypatch.setattr(server, "_MOST_FILE_BYTES", 100)
    files = [("a b.csv", "text/csv", "Zoë,1".encode()), ("b.csv", "text/csv", b"\xff"), ("c.zip", "a/b", bytes(101))]
    code = f"[{{'type': 'file', 'name': n, 'mime_type': t, 'data': d}} for n, t, d in {files!r}]"
    result = converse(
        server.build_server(create_code_tools([])), lambda client: client.call_tool("execute_tools", {"code": code})
    )
    _, text, blob, note = result.content
    assert (text.resource.text, blob.resource.blob) == ("Zoë,1", "/w==")
    assert text.resource.uri.endswith("/a%20b.csv") and "c.zip is not attached" in note.text


def test_a_session_keeps_variables_and_is_not_blocked_by_a_call_that_nobody_can_approve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def talk(client):
        scripts = "n = 20", "await tools.refund(4)", "n + 1"
        return [(await client.call_tool("execute_tools", {"code": code})).content[0].text for code in scripts]

    said = converse(StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp", "--session", *TOOLS]), talk)
    assert "needs approval" in said[1] and said[2] == "21" and not effects()


def test_resources_and_prompts_pass_through_unless_they_are_guarded():
    kits = load_tools({"mcpServers": {"a": FIXTURES, "b": FIXTURES | {"needs_approval": True}}})

    async def talk(client):
        assert [each.uri for each in (await client.list_resources()).resources] == [
            "test://static-text",
            "test://static-binary",
        ]
        assert json.loads((await client.read_resource("test://template/7/data")).contents[0].text) == {"id": "7"}
        with pytest.raises(MCPError, match="No server here"):
            await client.read_resource("b.test://static-text")
        for name in ("test_prompt_with_arguments", "b.test_prompt_with_arguments"):
            prompt = await client.get_prompt(name, {"arg1": "x", "arg2": "y"})
            assert "arg2='y'" in prompt.messages[0].content.text

    with closing(kits["a"]), closing(kits["b"]):
        converse(server.build_server(create_code_tools(kits)), talk)
