import runpy
import sys
from pathlib import Path

import pytest

from support import scripted_provider
from support.bank import Bank

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def provider(monkeypatch):
    with scripted_provider.serving() as served:
        for name in (
            "OPENAI_API_KEY",
            "ANTHROPIC_API_KEY",
            "GEMINI_API_KEY",
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
        ):
            monkeypatch.setenv(name, "unused")
        for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OPENAI_BASE_URL", "AWS_ENDPOINT_URL"):
            monkeypatch.setenv(name, served.url)
        monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
        yield served


@pytest.fixture(autouse=True)
def no_traces_are_sent(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture
def example(monkeypatch):
    """Runs a file of examples/, with an empty cart, and gives its names."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.delenv("MODEL", raising=False)
    sys.modules.pop("shopping_cart", None)
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.fixture
def bank():
    return Bank()
