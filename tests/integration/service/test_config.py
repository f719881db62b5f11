"""The agent's file: its format, and what the console may write to it."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import pytest

from codetools.service import AgentConfig, ConfigError
from codetools.service.config import json_schema, sign
from support.serving import TOKEN

V1 = Path(__file__).with_name("agent-v1.json")
TEXT = V1.read_text("utf-8")


def test_version_1_opens_and_is_written_back_unchanged(tmp_path):
    config = AgentConfig.load(V1)
    assert (config.model, config.max_turns, config.tools[0].defaults) == ("llama3.2", 6, {"city": "Tromsø"})
    assert config.signatures == {"http://127.0.0.1:8000": sign("http://127.0.0.1:8000", "example")}
    config.save(tmp_path / "copy.json")
    assert (tmp_path / "copy.json").read_text("utf-8") == TEXT


def test_the_published_schema_is_the_one_in_force(service):
    published = service.http.get("/agent.schema.json").json()
    assert published == json_schema()
    jsonschema.validate(json.loads(TEXT), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(TEXT) | {"api_key": "x"}, published)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "a.json").write_text(TEXT, encoding, newline="\r\n")
    assert AgentConfig.load(tmp_path / "a.json").text() == TEXT


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"version": 1', '"version": 2, "hidden": 1', "is version 2, and this codetools reads 1. Upgrade"),
        ('"version": 1,', "", 'needs "version": 1'),
        ('"max_turns": 6', '"max_turns": 0', "max_turns should be greater than or equal to 1"),
        ('"max_turns": 6', '"api_key": "hidden"', "api_key is not a known key"),
        ('"max_turns": 6,', '"max_turns": 6', "line 6, column 3"),
        ('"max_turns": 6,', '"max_turns": 6, // few', "no comments"),
        ('"Tromsø"', '"Tromsø",', "comma"),
        ('"max_turns": 6', '"model": "other"', "'model' appears twice"),
        ("//localhost", "//user:hidden@localhost", "base_url should have no password"),
        ('"default"', '"defualt"', "tools[0].parameters.city.defualt is not a known key"),
        ('"tools": [', '"tools": [{"name": "find_orders", "source": "a:b"},', "'find_orders' twice"),
    ],
)
def test_a_wrong_edit_is_named_and_no_value_is_repeated(tmp_path, old, new, words):
    (tmp_path / "a.json").write_text(TEXT.replace(old, new), "utf-8")
    with pytest.raises(ConfigError, match=re.escape(words)) as caught:
        AgentConfig.load(tmp_path / "a.json")
    assert "hidden" not in str(caught.value)


def test_a_reader_never_sees_half_a_file_and_links_and_modes_stay(tmp_path):
    real, link, config = (
        tmp_path / "real.json",
        tmp_path / "link.json",
        AgentConfig(model="m", instructions="x" * 10**6),
    )
    config.save(real)
    real.chmod(0o640)
    link.symlink_to(real)
    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(lambda: [config.save(link) for _ in range(10)])
        while not writing.done():
            assert len(AgentConfig.load(real).instructions) == 10**6
        writing.result()
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert sorted(tmp_path.iterdir()) == [link, real]


@pytest.mark.parametrize(
    ("tool", "status"),
    [
        ({"name": "unserved"}, 404),
        ({"name": "add", "source": "os:system"}, 422),
        ({"name": "add", "defaults": {"a": "two"}}, 422),
        ({"name": "add", "defaults": {"c": 1}}, 422),
        ({"name": "record", "defaults": {"text": TOKEN}}, 422),
    ],
)
def test_the_console_saves_only_served_tools_with_fitting_defaults(service, tool, status):
    assert service.operator.put("/config", json={"model": "m", "tools": [tool]}).status_code == status
    assert not (service.folder / "agent.json").exists()


def test_a_save_never_loses_an_edit_by_hand(service):
    file, body = service.folder / "agent.json", {"model": "m", "tools": [{"name": "add"}]}
    revision = service.operator.put("/config", json=body).json()["revision"]
    edited = json.loads(file.read_text())
    edited["tools"].append({"name": "mine", "source": "mine.py:tools"})
    file.write_text(json.dumps(edited))
    assert service.operator.put("/config", json=body | {"revision": revision}).status_code == 409

    revision = service.operator.get("/config").json()["revision"]
    assert service.operator.put("/config", json={"model": "n", "revision": revision}).is_success
    assert json.loads(file.read_text())["tools"] == [{"name": "mine", "source": "mine.py:tools"}]

    file.write_text('{"version": 2}')
    assert "Upgrade" in service.operator.put("/config", json=body).json()["error"]["message"]
    assert file.read_text() == '{"version": 2}'


@pytest.mark.parametrize(("name", "moved"), [("add", True), ("weather", False)])
def test_a_signed_address_is_this_services_own_only_if_it_serves_those_tools(service, name, moved):
    file, url = service.folder / "agent.json", "http://127.0.0.1:1"
    AgentConfig.read({"model": "m", "tools": [{"name": name, "source": url}], "signatures": {url: "s"}}).save(file)
    view = service.operator.get("/config").json()
    assert [each["name"] for each in view["tools" if moved else "others"]] == [name]
    assert service.operator.put("/config", json={"model": "m", "revision": view["revision"]}).is_success
    saved = AgentConfig.load(file)
    assert ([each.name for each in saved.tools], url in saved.signatures) == ([] if moved else [name], not moved)
    file.unlink()
