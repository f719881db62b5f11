"""`codetools mcp`, driven by the official client on the old protocol and the new."""

import asyncio
import base64
import json
import os
import re
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from codetools import create_code_tools
from codetools.integrations.mcp.server import build_server
from support.bank import BRANCHING, FORWARD, LOOP, ONE_PAUSE, PLANTED, TWO_PAUSES, Bank
from support.commands import COMMAND, TOOLS, codetools, effects
from support.images import PNG
from support.mcp_servers import reference_servers

both_protocols = pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stdio(*words):
    return StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp", *words])


def execute(server, *scripts, **settings):
    async def converse():
        async with Client(server, **settings) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["discover_tools", "execute_tools"]
            return [await client.call_tool("execute_tools", {"code": script}) for script in scripts]

    return asyncio.run(converse())


def person(action="accept", refuses=None, asked=None):
    async def answer(_context, question):
        if asked is not None:
            asked.append(question.message)
        boxes = question.requested_schema["properties"]
        ticks = {key: not (refuses and refuses in box["title"]) for key, box in boxes.items()}
        return types.ElicitResult(action=action, content=ticks)

    return answer


def test_one_script_combines_git_time_and_the_filesystem(tmp_path):
    identity = "-c", "user.name=Ann", "-c", "user.email=ann@example.com"
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", *identity, "commit", "-q", "--allow-empty", "-m", "Plant the orchard"], check=True)
    Path("mcp.json").write_text(json.dumps({"mcpServers": reference_servers(tmp_path)}), encoding="utf-16")
    script = f"""
import asyncio
log, noon = await asyncio.gather(
    tools.git.git_log(repo_path={str(tmp_path)!r}),
    tools.time.convert_time(source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"),
)
await tools.files.write_file(path={str(tmp_path / "report.txt")!r}, content=noon.target.datetime[11:16] + log)
"""
    [result] = execute(stdio("--tools", "mcp.json"), script)
    assert not result.is_error, result.content
    head = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True, check=True).stdout.strip()
    report = Path("report.txt").read_text()
    assert report.startswith("21:00") and head in report and "Plant the orchard" in report


@both_protocols
def test_stdio_carries_images_failures_and_approvals_past_noisy_tools(mode):
    scripts = "await tools.add(1)\n{'å': [await tools.picture()]}", "await tools.fail()", "await tools.refund(4)"
    pictured, failed, refunded = execute(stdio(*TOOLS), *scripts, mode=mode, elicitation_callback=person())
    text, image = pictured.content
    assert "å" in text.text and len(text.text) < 200
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", PNG)
    assert failed.is_error and "out of stock" in failed.content[0].text
    assert (refunded.content[0].text, effects()) == ("refund 4", ["refund 4"])


@both_protocols
def test_each_pause_is_one_question_and_no_call_is_repeated(mode):
    bank, asked = Bank(), []
    [result] = execute(
        build_server(bank.tools()), TWO_PAUSES, mode=mode, elicitation_callback=person(refuses=": 1}", asked=asked)
    )
    assert [re.findall(r'"order": (\d)', message) for message in asked] == [["1", "2"], ["3"]]
    assert bank.effects == ["began", 2, 3]
    assert "refunded 3" in result.content[0].text


@both_protocols
@pytest.mark.parametrize(
    ("answer", "says"), [(person("decline"), "denied"), (person("cancel"), "paused"), (None, "paused")]
)
def test_only_a_yes_makes_the_call(mode, answer, says):
    bank = Bank()
    with bank.tools(store="runs.db") as tools:
        [result] = execute(build_server(tools), ONE_PAUSE, mode=mode, elicitation_callback=answer)
    assert says in result.content[0].text
    assert bank.effects == ["began"]


@both_protocols
@pytest.mark.parametrize("answer", [person("cancel"), None])
def test_with_no_store_the_model_is_told_what_to_configure_and_not_to_wait(mode, answer):
    bank = Bank()
    tools = bank.tools()
    [result] = execute(build_server(tools), ONE_PAUSE, mode=mode, elicitation_callback=answer)
    assert "--store" in result.content[0].text and "paused" not in result.content[0].text
    assert (bank.effects, tools.store.runs("paused")) == (["began"], [])


def test_a_client_cannot_decide_what_it_was_not_asked():
    bank = Bank()
    tools = bank.tools()
    paused = tools.execute_sync(ONE_PAUSE)
    yes = {"approval": types.ElicitResult(action="accept", content={paused.pending[0].id: True})}

    async def converse():
        async with Client(build_server(tools)) as client:
            state = f"{paused.run_id} {paused.pending[0].id} {'0' * 64}"
            return await client.call_tool(
                "execute_tools", {"code": ONE_PAUSE}, input_responses=yes, request_state=state
            )

    assert asyncio.run(converse()).is_error
    assert bank.effects == ["began"]


def test_http_needs_the_token_and_a_local_host_and_origin():
    environment = os.environ | {"CODETOOLS_TOKEN": ""}
    with subprocess.Popen(
        [*COMMAND, "mcp", *TOOLS, "--port", "0"], stderr=subprocess.PIPE, text=True, env=environment
    ) as server:
        try:
            said = ""
            while "/mcp\n" not in said and (line := server.stderr.readline()):
                said += line
            url, port = re.search(r"http://127.0.0.1:(\d+)/mcp", said).group(0, 1)
            headers = {"Authorization": "Bearer " + re.search(r"Token: (\S+)", said)[1]}
            changes = [
                {"Authorization": "Bearer wrong"},
                {"Host": "elsewhere.test"},
                {"Origin": "http://elsewhere.test"},
            ]
            statuses = [
                httpx2.post(url, json={}, headers=headers | each, trust_env=False).status_code for each in changes
            ]
            assert statuses == [401, 421, 403]
            for order, mode in enumerate(["legacy", "2026-07-28"]):
                transport = streamable_http_client(
                    url, http_client=httpx2.AsyncClient(headers=headers, trust_env=False)
                )
                execute(transport, f"await tools.refund({order})", mode=mode, elicitation_callback=person())
            assert effects() == ["refund 0", "refund 1"]
            assert "Cannot listen" in codetools("mcp", *TOOLS, "--port", port).stderr
        finally:
            server.terminate()


def test_a_token_that_no_client_could_send_is_refused(monkeypatch):
    monkeypatch.setenv("CODETOOLS_TOKEN", "cut…")
    done = codetools("mcp", *TOOLS, "--port", 0)
    assert done.returncode == 2 and "printable ASCII" in done.stderr


def test_a_script_that_asks_more_often_than_a_client_allows_stays_paused():
    bank = Bank()
    script = "[await tools.refund(n) for n in range(1, 16)]"
    with bank.tools(store="runs.db") as tools:
        [result] = execute(build_server(tools), script, mode="auto", elicitation_callback=person())
    assert "is paused" in result.content[0].text
    assert bank.effects == list(range(1, 11))


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_instructions_say_what_tools_there_are(mode):
    async def read():
        async with Client(build_server(create_code_tools({"refund": lambda order: None})), mode=mode) as client:
            return client.instructions

    assert "await tools.refund(order" in asyncio.run(read())


def filling(asked, *forms):
    """A person who fills in the fields whose titles have these words, and declines any further form."""

    async def answer(_context, question):
        asked.append(question.message)
        if len(asked) > len(forms):
            return types.ElicitResult(action="decline")
        fields = question.requested_schema["properties"].items()
        content = {
            key: value
            for words, value in forms[len(asked) - 1].items()
            for key, each in fields
            if words in each["title"]
        }
        return types.ElicitResult(action="accept", content=content)

    return answer


@both_protocols
def test_a_loop_of_200_reads_and_refunds_is_one_form_with_one_choice(mode):
    bank, asked = Bank(), []
    answer = filling(asked, {"Approve": "all the calls"})
    [result] = execute(build_server(bank.job()), LOOP, mode=mode, elicitation_callback=answer)
    assert (result.is_error, bank.effects) == (False, list(range(1, 201)))
    assert [message.count("(foreseen)") for message in asked] == [199] and "the script's end" in asked[0]


@both_protocols
@pytest.mark.parametrize(("bound", "made"), [(50, [1, 2, 3]), ("fifty", [1])])
def test_a_form_says_where_looking_ahead_stopped_and_offers_a_standing_approval(mode, bound, made):
    bank, asked = Bank(), []
    answer = filling(asked, {"1. refund": True, "so many later": 9, "order is at most": bound})
    execute(build_server(bank.job()), BRANCHING, mode=mode, elicitation_callback=answer)
    assert (bank.effects, len(asked)) == (made, 2) and "stopped at line 2" in asked[0]


@both_protocols
def test_the_form_has_sealed_text_marked_as_untrusted_and_the_result_has_none(mode):
    bank, asked = Bank(), []
    [result] = execute(build_server(bank.mail()), FORWARD, mode=mode, elicitation_callback=person(asked=asked))
    assert all(words in asked[0] for words in (PLANTED, "untrusted text in to", "does not expect any"))
    assert bank.effects == [(PLANTED, 1)] and "PLANTED" not in result.model_dump_json()
