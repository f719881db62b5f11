"""A library that is too old, or has lost a part that an adapter reads, is refused with the release to use."""

import subprocess
import sys

import pytest
from agents import function_tool

from codetools import create_code_tools


@pytest.mark.parametrize(
    ("name", "statement"),
    [
        ("anthropic", "tools.for_anthropic()"),
        ("google-genai", "tools.for_gemini()"),
        ("starlette", "from codetools.service import create_app"),
        ("pydantic-ai-slim", "import pydantic_ai; create_code_tools([pydantic_ai.Tool(lambda: 1, name='one')])"),
    ],
)
def test_a_release_that_is_too_old_is_named_with_the_one_needed(name, statement, tmp_path):
    (folder := tmp_path / f"{name.replace('-', '_')}-0.0.9.dist-info").mkdir()
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0.0.9\n")
    program = f"from codetools import create_code_tools\ntools = create_code_tools([])\n{statement}"
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert f"or later, and 0.0.9 is installed: pip install '{name}>=" in done.stderr


def test_a_tool_whose_private_member_is_gone_is_refused(monkeypatch):
    @function_tool
    def one() -> int:
        return 1

    monkeypatch.delattr(type(one), "_is_agent_tool", raising=False)
    vars(one).pop("_is_agent_tool", None)
    with pytest.raises(ImportError, match=r"_is_agent_tool.*a newer codetools or openai-agents \d"):
        create_code_tools([one])
