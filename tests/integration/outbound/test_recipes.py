"""The recipes of docs/sdks/others.md, with the real libraries. Only the model is scripted."""

import json

import pytest

from support.environments import ROOT, run_with
from support.images import PNG, SHOW
from support.scripted_provider import SHOPPING


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "packages"),
    [
        ("adk", "google-adk"),
        ("strands", "strands-agents"),
        ("llama_index", "llama-index-core llama-index-llms-openai"),
        ("litellm", "litellm"),
    ],
)
def test_a_recipe_discovers_fails_corrects_and_answers(name, packages, provider):
    provider.steps = SHOPPING
    assert run_with(packages, ROOT / "examples" / f"{name}_agent.py").endswith("Your total is 95.\n")
    assert "ZeroDivisionError" in provider.heard[1]
    assert "await tools.searchProducts(" in json.dumps(provider.requests[0])


@pytest.mark.long
def test_the_claude_agent_sdks_server_runs_scripts_and_kept_tools():
    assert json.loads(run_with("claude-agent-sdk", "-m", "support.claude_agent_client")) == {
        "names": ["discover_tools", "execute_tools"],
        "failed": [False, True, False],
        "total": "95",
        "cart": {"p2": 1},
        "paused": True,
        "effects": ["began", "kept"],
        "kinds": ["text", "image"],
    }


def test_bedrock_discovers_fails_corrects_and_answers(provider, example, capsys):
    provider.steps = SHOPPING
    assert example("bedrock_agent")["shopping_cart"].cart == {"p2": 1}
    assert capsys.readouterr().out.endswith("Your total is 95.\n")


def test_bedrock_is_sent_images(provider, example):
    provider.steps = [("execute_tools", {"code": SHOW.replace("await tools.photo()", repr(PNG))}), "Done."]
    example("bedrock_agent")
    [block] = provider.requests[-1]["messages"][-1]["content"]
    assert block["toolResult"]["content"][1]["image"]["format"] == "png"
