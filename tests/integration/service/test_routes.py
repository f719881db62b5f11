"""The routes and their errors, against `codetools serve`."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema
import pytest
from openapi_pydantic import OpenAPI

from codetools.service.routes import ENDPOINTS


def error(reply):
    assert reply.json()["error"]["message"]
    return reply.status_code, reply.json()["error"]["kind"]


def test_the_list_has_both_forms_of_parameters_and_no_meta_tool(service):
    listed = {tool["name"]: tool for tool in service.http.get("/tools").json()}
    assert listed["add"]["description"] == "Add two numbers."
    assert listed["add"]["input_schema"]["required"] == ["a"]
    types = {"text": "string", "day": "string", "size": "string", "flag": "boolean", "to": "object", "ids": "array"}
    assert listed["form"]["parameters"] == types | {"price": "number|string"}
    assert "text.echo" in listed and "execute_tools" not in listed


def test_an_unchanged_list_is_not_sent_again(service):
    etag = service.http.get("/tools").headers["etag"]
    assert service.http.get("/tools", headers={"If-None-Match": f'"old", W/{etag}'}).status_code == 304
    assert service.http.get("/tools", headers={"If-None-Match": '"old"'}).status_code == 200


def test_a_run_takes_files_in_base64(service):
    def post(files):
        return service.http.post(
            "/runs", json={"code": "open('b.txt', 'w').write(open('a').read() * 2)", "files": files}
        )

    assert post({"a": "aGk="}).json()["artifacts"] == [{"name": "b.txt", "mime_type": "text/plain", "data": "aGloaQ=="}]
    assert [error(post(each))[1] for each in ({"a": "hi!"}, {"a": "é"}, {"../a": ""}, {"a": 1})] == ["arguments"] * 4


def test_tools_and_meta_tools_give_results(service):
    assert service.invoke("add", a=2, b=3).json() == {"result": 5}
    assert service.invoke("execute_tools", code="await tools.add(20, 22)").json() == {"result": "42"}
    assert "tools.add(" in service.invoke("discover_tools", query="add numbers").json()["result"]
    result = service.invoke("form", text="é", day="2026-01-02", to={"street": "x"}).json()["result"]
    assert (result["text"], result["day"], result["to"], result["price"]) == (
        "é",
        "2026-01-02",
        {"street": "x"},
        "1.10",
    )


@pytest.mark.parametrize(
    ("tool", "parameters", "expected", "words"),
    [
        ("ad", {}, (404, "missing"), "tools.add"),
        ("", {}, (404, "missing"), "tool"),
        ("add", {}, (422, "arguments"), "a: required"),
        ("add", {"a": "two"}, (422, "arguments"), "integer"),
        ("execute_tools", {}, (422, "arguments"), "code is missing"),
        ("never", {"a": 1}, (403, "limit"), "max_runs"),
        ("fail", {}, (502, "tool"), "It broke."),
        ("fail", {"kind": "denied"}, (403, "denied"), "It said no."),
        ("fail", {"kind": "unknown"}, (502, "unknown"), "It said no."),
        ("fail", {"kind": "busy"}, (502, "tool"), "It said no."),
        ("opaque", {}, (502, "tool"), "It ran"),
    ],
)
def test_a_failed_call_gives_the_documented_error(service, tool, parameters, expected, words):
    reply = service.invoke(tool, **parameters)
    assert error(reply) == expected
    assert words in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"tool": ', "not JSON at line 1, column 10"),
        (b"", "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"[]", "should be an object"),
        (b"{}", "tool is missing"),
        (b'{"tool": "add", "parameters": [1]}', "parameters should be an object"),
        (b'{"tool": "add", "parameters": {"a": NaN}}', "NaN"),
        (b'{"tool": "add", "tool": "pay"}', "twice"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(
            b'{"tool": "text.echo", "parameters": {"text": %s}}' % (b"[" * 700 + b"]" * 700), "nested", id="700"
        ),
    ],
)
def test_a_malformed_body_gives_422_and_says_why(service, body, words):
    reply = service.http.post("/tools/invoke", content=body)
    assert error(reply) == (422, "arguments")
    assert words in reply.text


def test_an_oversized_body_is_refused_whether_or_not_its_length_is_declared(service):
    assert error(service.invoke("record", text="x" * 2**20)) == (413, "size")
    assert error(service.http.post("/tools/invoke", content=iter([b" " * 2**16] * 17))) == (413, "size")
    assert service.effects() == []


@pytest.mark.parametrize("header", [b"", b"Bearer", b"Bearer wrong", b"Basic token-of-the-agents", b"Bearer \xe9"])
def test_every_route_but_health_needs_the_token(service, header):
    for each in ENDPOINTS:
        reply = service.http.request(each.method, each.path, headers={"Authorization": header})
        assert reply.status_code == (200 if each.path == "/health" else 401)


def test_a_strange_host_or_origin_is_refused(service):
    for headers in ({"Host": "other.example"}, {"Origin": "http://other.example"}, {"Origin": "null"}):
        assert error(service.http.get("/tools", headers=headers)) == (403, "forbidden")
        assert error(service.http.get("/", headers=headers)) == (403, "forbidden")
    assert service.http.get("/tools", headers={"Host": "localhost:1", "Origin": "http://localhost:1"}).is_success


def test_unknown_routes_methods_runs_and_queries_give_json_errors(service):
    assert error(service.http.get("/nothing")) == (404, "missing")
    assert error(service.http.get("/tools/invoke")) == (405, "method")
    assert error(service.http.get("/runs/abc")) == (404, "missing")
    assert error(service.operator.post("/runs/abc/resume", json={})) == (404, "missing")
    assert error(service.operator.get("/runs?status=asleep")) == (422, "arguments")
    assert error(service.operator.get("/runs?limit=-1")) == (422, "arguments")


def test_a_caller_cannot_approve_its_own_call(service):
    body = {"tool": "pay", "parameters": {"text": "once"}}
    assert error(service.http.post("/tools/invoke", json=body | {"approved": True})) == (422, "arguments")
    assert error(service.invoke("pay", text="once", approved=True)) == (422, "arguments")
    assert error(service.http.post("/tools/invoke?approved=true", json=body)) == (409, "approval")
    assert service.effects() == []


def test_an_approved_call_is_made_once_however_often_it_is_resumed(service):
    paused = service.invoke("pay", text="once").json()["error"]
    path, call = f"/runs/{paused['run_id']}/resume", paused["pending"][0]["id"]
    assert error(service.operator.post(path, json={"decisions": {call: "false"}})) == (422, "arguments")
    with ThreadPoolExecutor() as threads:
        replies = threads.map(lambda _: service.operator.post(path, json={"decisions": {call: True}}), range(4))
    assert [reply.json()["value"] for reply in replies] == ["recorded once"] * 4
    assert service.effects() == ["once"]


def test_a_failed_script_is_a_result_and_its_retry_repeats_nothing(service):
    failed = service.http.post("/runs", json={"code": "await tools.record('a')\n1 / 0"}).json()
    assert (failed["error"]["kind"], failed["error"]["line"]) == ("runtime", 2)
    retried = service.http.post("/runs", json={"code": "await tools.record('a')", "retry_of": failed["run_id"]})
    assert retried.json()["value"] == "recorded a"
    assert service.effects() == ["a"]


def test_the_openapi_document_is_valid_and_real_replies_fit_it(service):
    document = httpx.get(f"{service.url}/openapi.json", trust_env=False).json()
    OpenAPI.model_validate(document)
    paused = service.http.post("/runs", json={"code": "await tools.pay('x')\nawait tools.pay('y')"}).json()
    run = paused["run_id"]
    resumed = service.operator.post(
        f"/runs/{run}/resume", json={"decisions": {paused["pending"][0]["id"]: True}}
    ).json()
    for name, real in {"Run": resumed, "Call": resumed["pending"][0]}.items():
        assert real.keys() <= document["components"]["schemas"][name]["properties"].keys()
    bodies = {
        "/tools/invoke": {"tool": "add", "parameters": {"a": 1}},
        "/runs": {"code": "1"},
        "/config": {"model": "m", "tools": [{"name": "add"}]},
    }
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            body = bodies.get(path, {}) if "requestBody" in operation else None
            reply = service.operator.request(method, path.format(run_id=run), json=body)
            schema = operation["responses"][str(reply.status_code)]["content"]["application/json"]["schema"]
            jsonschema.validate(reply.json(), schema | {"components": document["components"]})
