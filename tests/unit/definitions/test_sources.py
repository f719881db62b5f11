"""Python sources, MCP configuration files, and text as people save it."""

import sys

import pytest

from codetools.errors import DefinitionError
from codetools.integrations.mcp.config import Unset, read_file, read_servers
from codetools.integrations.textfiles import NotText, decode_text
from codetools.toolkits.sources import load_tools
from support.calling import call

CONFIG = """{
  // "old": {},
  "servers": {
    "café": {"command": "run", "args": ["a//b", ",]", "${workspaceFolder}", 8,], /* why */ "envFile": ".env"},
    "off": {"disabled": true},
  },
}
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_configuration_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "mcp.json").write_text(CONFIG, encoding, newline=newline)
    (tmp_path / ".env").write_text('# keys\nexport A="b c"\nD=e # note\n', encoding, newline=newline)
    [server] = read_file(tmp_path / "mcp.json")
    assert (server.name, server.value("args")) == ("café", ["a//b", ",]", str(tmp_path), "8"])
    assert server.environment() == {"A": "b c", "D": "e"}


@pytest.mark.parametrize(("data", "words"), [("a\ncafé".encode("cp1252"), "line 2 is not UTF-8"), (b"ab\0c", "NUL")])
def test_other_bytes_are_not_guessed_at(data, words):
    with pytest.raises(NotText, match=words):
        decode_text(data)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "found the end of the file"),
        ('/* a\nb */ {"mcpServers": {“a”: {}}}', "line 2, column 22"),
        ("[]", "Expected"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "'a' appears twice"),
        ('{"mcpServers": {"a": {}}}', "MCP server 'a': give it a"),
        ('{"mcpServers": {"a": {"command": "x", "args": "-v"}}}', "make 'args' a list"),
        ('{"mcpServers": {"a": {"command": "x", "needs_aproval": true}}}', "did you mean 'needs_approval'"),
        ('{"mcpServers": {"a": {"command": "x", "read_only": "false"}}}', "make it a bool"),
        ('{"mcpServers": {"a": {"command": "x", "tools": {"t": {"approve": true}}}}}', "no setting 'approve'"),
    ],
)
def test_a_bad_configuration_names_the_file_and_the_cause(tmp_path, text, words):
    (tmp_path / "mcp.json").write_text(text, "utf-8")
    with pytest.raises(DefinitionError, match=rf"mcp\.json.*{words}"):
        load_tools(tmp_path / "mcp.json")


def test_other_hosts_keys_are_understood(tmp_path):
    entry = {"serverUrl": "${input:url}", "tools": ["a", "b"], "disabledTools": ["b"], "autoApprove": []}
    [server] = read_servers({"mcp": {"servers": {"s": entry}}}, tmp_path)
    assert (server.transport, server.offered(["a", "b", "c"])) == ("http", ["a"])
    with pytest.raises(Unset, match="only an editor"):
        server.value("url")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "shop_prices.py").write_text("def price() -> int: return 3\nTOOLS = [price]")
    (tmp_path / "calendar.py").write_text("from shop_prices import TOOLS")
    (tmp_path / "faulty.py").write_text("1 / 0")
    yield
    for name in ("shop_prices", "calendar_"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "source", ["shop_prices.py:TOOLS", "shop_prices:TOOLS", "shop_prices:price", "calendar.py:TOOLS"]
)
def test_tools_load_from_a_file_or_a_module(project, source):
    assert call(load_tools(source)["price"]) == 3
    assert hasattr(__import__("calendar"), "monthrange")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("shop_prices.py", "as in shop_prices.py:tools"),
        ("shop_prices.py:tools", "it has TOOLS, price"),
        ("absent.py:tools", "no file absent.py"),
        ("absent:tools", "No module named 'absent'"),
        ("absent.json", "cannot be read"),
        ("faulty.py:tools", "ZeroDivisionError"),
        ("", "not a source of tools"),
        (None, "not a source of tools"),
    ],
)
def test_a_bad_source_says_what_is_wrong(project, source, words):
    with pytest.raises(DefinitionError, match=words):
        load_tools(source)
