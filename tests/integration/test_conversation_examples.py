"""The examples of whole conversations. Their models are scripted."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import openai
import pytest

from codetools import create_code_tools, openai_ask
from support.scripted_provider import serving

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_chat_moves_between_its_replicas():
    said = subprocess.run(
        [sys.executable, EXAMPLES / "replicated_chat.py"], capture_output=True, text=True, timeout=120
    )
    for expected in ("  600 of 900\n  900\n", "  89\n", "The run was cancelled", "is paused", "  refunded 899\n"):
        assert expected in said.stdout, said.stdout + said.stderr


def test_the_mail_assistant_forwards_what_is_urgent_and_nothing_else(monkeypatch, capsys):
    monkeypatch.delenv("MODEL", raising=False)
    [sent] = runpy.run_path(str(EXAMPLES / "mail_assistant.py"), run_name="__main__")["outbox"]
    assert (sent["to"], sent["subject"]) == ("oncall@example.com", "Fwd: The site is down")
    for_the_model, for_the_user = capsys.readouterr().out.splitlines()[:2]
    assert "site is down" in for_the_user and "site is down" not in for_the_model


@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI])
def test_ask_goes_to_an_openai_compatible_client_with_no_tools(kind):
    with serving() as provider:
        provider.steps = [json.dumps({"answer": "bug"}), "not JSON"]
        tools = create_code_tools([], ask=openai_ask(kind(base_url=provider.url, api_key="none"), "scripted"))
        script = "await tools.ask('What kind?', about='It crashes', answer={'enum': ['bug', 'billing']})"
        assert tools.execute_sync(script).value == "bug"
        assert "structured outputs" in tools.execute_sync(script).text
    asked = provider.requests[0]
    assert "It crashes" in asked["messages"][0]["content"] and "tools" not in asked
    assert asked["response_format"]["json_schema"]["schema"]["properties"]["answer"] == {"enum": ["bug", "billing"]}
