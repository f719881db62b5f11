"""The OpenAPI toolkit: what goes over the wire, what comes back, and which documents are read."""

import email
import gzip
import json
import logging
import re

import httpx
import pytest

from codetools import DefinitionError, Limits, create_code_tools, load_tools
from codetools.integrations.openapi.document import MAX_DEPTH, parse
from codetools.toolkits import openapi_toolkit
from support.calling import call, failure
from support.serving import stub

UNATTENDED = {"*": {"needs_approval": False}}
SECRET = "s3cret/value-123"
LIST, OBJECT = ["a", "b,c"], {"r": 1, "g": "x y"}


def document(path="/it", method="get", *, components=None, **operation):
    paths = {path: {method: {"operationId": "it"} | operation}}
    return {"openapi": "3.0.3", "info": {"title": "The Shop API"}, "paths": paths, "components": components or {}}


def recording(given, reply=None, **settings):
    """The tool `it`, and the requests that it sends."""
    sent = []
    transport = httpx.MockTransport(lambda request: sent.append(request) or reply or httpx.Response(204))
    client = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1/v1", params={"key": SECRET})
    return openapi_toolkit(given, client=client, settings=UNATTENDED, **settings).tools["it"], sent


def taking(place, **more):
    return document(
        "/it/{x}" if place == "path" else "/it", parameters=[{"name": "x", "in": place, "schema": {}} | more]
    )


def posting(media_type, schema, **more):
    return document(method="post", requestBody={"content": {media_type: {"schema": schema}}}, **more)


@pytest.mark.parametrize(
    ("place", "more", "value", "target"),
    [
        ("path", {}, "a/b?c#d%2e", "/a%2Fb%3Fc%23d%252e?"),
        ("path", {}, LIST, "/a,b%2Cc?"),
        ("path", {"explode": True}, OBJECT, "/r=1,g=x%20y?"),
        ("path", {"style": "label", "explode": True}, LIST, "/.a.b%2Cc?"),
        ("path", {"style": "matrix"}, LIST, "/;x=a,b%2Cc?"),
        ("path", {"style": "matrix", "explode": True}, OBJECT, "/;r=1;g=x%20y?"),
        ("query", {}, "a&key=b#", "?x=a%26key%3Db%23&"),
        ("query", {}, True, "?x=true&"),
        ("query", {}, LIST, "?x=a&x=b%2Cc&"),
        ("query", {}, OBJECT, "?r=1&g=x%20y&"),
        ("query", {"explode": False}, OBJECT, "?x=r,1,g,x%20y&"),
        ("query", {"style": "pipeDelimited"}, LIST, "?x=a%7Cb%2Cc&"),
        ("query", {"style": "deepObject"}, OBJECT, "?x%5Br%5D=1&x%5Bg%5D=x%20y&"),
        ("query", {"content": {"application/json": {}}}, [1], "?x=%5B1%5D&"),
    ],
)
def test_a_value_takes_its_style_and_stays_in_its_place(place, more, value, target):
    tool, sent = recording(taking(place, **more))
    assert call(tool, x=value) is None
    assert sent[0].url.raw_path.decode() == f"/v1/it{target}key=s3cret%2Fvalue-123"


def test_headers_and_cookies_hold_one_value_each():
    parameters = [{"name": name, "in": "header"} for name in ("x", "Host", "X-Key")] + [{"name": "x", "in": "cookie"}]
    tool, sent = recording(document(parameters=parameters), headers={"X-Key": SECRET, "Cookie": "id=1"})
    assert list(tool.input_schema["properties"]) == ["x", "x_cookie", "with_headers"]
    call(tool, x=[1, 2], x_cookie="a; id=2")
    assert [sent[0].headers[name] for name in ("x", "x-key", "cookie")] == ["1,2", SECRET, "id=1; x=a%3B%20id%3D2"]


@pytest.mark.parametrize(
    ("place", "value"),
    [
        *(("path", each) for each in ("", ".", "..", "a/../b", "..\\b", None)),
        ("header", "a\r\nb: c"),
        ("query", {"KEY": 1}),
        ("query", "\ud83d"),
    ],
)
def test_a_value_that_cannot_stay_in_its_place_is_not_sent(place, value):
    tool, sent = recording(taking(place))
    assert failure(tool, x=value).kind == "arguments" and not sent


def test_a_json_body_is_sent_as_given_without_defaults_or_read_only_fields():
    members = {
        "id": {"readOnly": True},
        "open": {"default": True},
        "next": {"$ref": "#/components/schemas/A", "nullable": True},
    }
    schemas = {"A": {"type": "object", "required": ["id", "next"], "properties": members}}
    tool, sent = recording(
        posting("application/json", {"$ref": "#/components/schemas/A"}, components={"schemas": schemas})
    )
    call(tool, body={"next": {"next": None}})
    assert json.loads(sent[0].content) == {"next": {"next": None}}
    assert "body.next: required" in str(failure(tool, body={}))


def test_forms_files_and_raw_bodies():
    tool, sent = recording(posting("application/x-www-form-urlencoded", {}))
    call(tool, body={"a": ["1&b=2", 3]})
    assert sent[0].content == b"a=1%26b%3D2&a=3"
    tool, sent = recording(posting("application/x-tar", {}))
    call(tool, body=b"\xff")
    assert (sent[0].content, sent[0].headers["content-type"]) == (b"\xff", "application/x-tar")
    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    tool, sent = recording(posting("multipart/form-data", {"type": "object", "properties": {"files": files}}))
    call(tool, body={"files": [b"\xff", {"name": "a.png", "data": b"\x89"}], "about": {"n": 1}})
    form = email.message_from_bytes(f"Content-Type: {sent[0].headers['content-type']}\n\n".encode() + sent[0].read())
    assert [
        (part.get_filename(), part.get_content_type(), part.get_payload(decode=True)) for part in form.get_payload()
    ] == [
        ("files", "application/octet-stream", b"\xff"),
        ("a.png", "image/png", b"\x89"),
        (None, "application/json", b'{"n":1}'),
    ]


@pytest.mark.parametrize(
    ("kind", "content", "value"),
    [
        ("application/json", b'{"id": null}', {"id": None}),
        ("text/csv; charset=latin-1", b"\xe9", "é"),
        ("image/png", b"ab", b"ab"),
    ],
)
def test_a_reply_is_json_text_or_bytes_whatever_its_schema_says(kind, content, value):
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}}
    given = document(responses={200: {"content": {"application/json": {"schema": schema}}}})
    tool, _ = recording(given, httpx.Response(200, content=content, headers={"Content-Type": kind}))
    assert tool.output_schema == schema and call(tool) == value


@pytest.mark.parametrize("client", [None, httpx.Client])
@pytest.mark.parametrize(
    ("method", "reply", "kind", "words"),
    [
        (
            "post",
            (422, {"message": f"bad token {SECRET}"}),
            "tool",
            "HTTP 422 Unprocessable Entity: .*bad token .hidden",
        ),
        ("post", None, "unknown", "may have taken effect"),
        ("post", (504, b""), "unknown", "HTTP 504"),
        ("get", None, "tool", "no whole reply"),
        ("get", (200, gzip.compress(bytes(2**27), 1), {"Content-Encoding": "gzip"}), "limit", "max_transfer_mb"),
    ],
    ids=["refused", "lost", "gateway", "lost read", "too large"],
)
def test_a_failure_says_what_is_known_of_the_outcome(client, method, reply, kind, words):
    with stub(lambda seen: reply) as server:
        settings = {"headers": {"Authorization": f"Bearer {SECRET}"}, "client": client and client(trust_env=False)}
        kit = openapi_toolkit(document(method=method), base_url=server.url, settings=UNATTENDED, **settings)
        error = failure(kit.tools["it"])
    assert (error.kind, len(server.seen)) == (kind, 1)
    assert re.search(words, str(error).replace("Content", "Entity"))


def test_the_wrappers_own_limit_bounds_a_reply():
    tool, _ = recording(document(), httpx.Response(200, content=bytes(2**21)))
    result = create_code_tools([tool], limits=Limits(max_transfer_mb=1)).execute_sync("await tools.it()")
    assert "its reply is over 1 MB" in result.text


def test_only_the_secret_part_of_a_credential_is_hidden_in_a_reply():
    headers = {
        "Authorization": "Negotiate c2VjcmV0cw==",
        "Cookie": f"sessionid={SECRET}",
        "X-Auth-Email": "ann@example.com",
    }
    tool, _ = recording(document(), httpx.Response(200, json=list(headers.values())), headers=headers)
    assert call(tool) == ["Negotiate [hidden]", "sessionid=[hidden]", "ann@example.com"]


@pytest.mark.parametrize("status", [200, 401])
def test_data_loses_only_credentials_and_an_error_all_that_the_host_sent(status):
    def sign(request):
        request.url = request.url.copy_add_param("sig", SECRET)
        return request

    def echo(request):
        return httpx.Response(status, json=[request.url.query.decode(), request.headers["X-Project-Key"]])

    schemes = {"securitySchemes": {"a": {"type": "apiKey", "in": "query", "name": "sig"}}}
    given = document(parameters=[{"name": "page_token", "in": "query"}], components=schemes)
    client = httpx.Client(transport=httpx.MockTransport(echo), auth=sign, base_url="http://127.0.0.1")
    tool = openapi_toolkit(given, client=client, headers={"X-Project-Key": "acme-billing"}).tools["it"]
    query = "page_token=second-page&sig=[hidden]"
    if status == 200:
        assert call(tool, page_token="second-page") == [query, "acme-billing"]
    else:
        assert f'["{query}","[hidden]"]' in str(failure(tool, page_token="second-page"))


@pytest.mark.parametrize("on_path", [True, False])
@pytest.mark.parametrize(
    ("server", "path"),
    [
        ("http://127.0.0.1/v2", "/v2/it"),
        ("/v2/", "/v2/it"),
        ("https://shop.example.com/v2", "/v2/it"),
        ("https://shop.example.com/v1", "/v1/it"),
        ("https://files.example.com/v1", None),
        ("//127.0.0.1:81/v1", None),
        ("/{unset}", None),
    ],
)
def test_an_operations_own_server_is_used_only_on_the_apis_origin(caplog, on_path, server, path):
    given = document() | {"servers": [{"url": "https://shop.example.com/v1"}]}
    item = given["paths"]["/it"]
    (item if on_path else item["get"])["servers"] = [{"url": server}]
    if path:
        tool, sent = recording(given)
        call(tool)
        assert (sent[0].url.host, sent[0].url.path) == ("127.0.0.1", path)
    else:
        given["paths"]["/other"] = {"get": {}}
        assert list(openapi_toolkit(given, base_url="http://127.0.0.1/v1").tools) == ["get_other"]
        assert "The operation it " in caplog.text


@pytest.mark.parametrize("own", [["/live/v2"], ["/live/v2", "/sandbox/v2"]])
def test_an_operation_is_left_out_rather_than_sent_from_a_sandbox_to_the_live_server(own):
    given = document() | {"servers": [{"url": "/live/v1"}, {"url": "/sandbox/v1"}]}
    given["paths"]["/it"]["servers"] = [{"url": each} for each in own]
    given["paths"]["/other"] = {"get": {}}
    assert list(openapi_toolkit(given, base_url="http://127.0.0.1/sandbox/v1").tools) == ["get_other"]


def test_a_query_key_that_the_path_fixes_cannot_be_repeated():
    parameters = [{"name": name, "in": "query"} for name in ("filter", "action")]
    tool, sent = recording(document("/rpc?action=list", parameters=parameters))
    assert list(tool.input_schema["properties"]) == ["filter", "with_headers"]
    assert failure(tool, filter={"Action": "delete"}).kind == "arguments" and not sent


def test_credentials_reach_no_other_origin(caplog):
    headers = {"X-Key": SECRET}
    with stub(lambda seen: (200, document() | {"servers": [{"url": api.url}]})) as other:
        hops = {"/it": (302, b"", {"Location": "/near"}), "/near": (302, b"", {"Location": f"{other.url}/far"})}
        with stub(lambda seen: hops[seen.path]) as api, caplog.at_level(logging.DEBUG):
            kit = openapi_toolkit(f"{other.url}/api.json", base_url=api.url, headers=headers)
            assert f"{other.url}/far" in str(failure(kit.tools["it"]))
            assert [seen.headers["X-Key"] for seen in api.seen] == [SECRET, SECRET]
            assert [(seen.path, seen.headers["X-Key"]) for seen in other.seen] == [("/api.json", None)]
            with pytest.raises(DefinitionError, match="another origin"):
                openapi_toolkit(f"{other.url}/api.json", headers=headers)
    assert SECRET not in caplog.text


def test_an_operation_that_cannot_be_read_is_named_and_spoils_no_other(caplog):
    with stub(lambda seen: (200, {})) as server:
        given = posting("application/json", {"$ref": f"{server.url}/remote.json"})
        given["paths"] |= {"/a/{id}": {"get": {}, "delete": {}, "put": {"parameters": [3]}}, "/b": {"$ref": "#/absent"}}
        tools = openapi_toolkit(given, base_url=server.url).tools
    assert {name: (tool.read_only, tool.needs_approval) for name, tool in tools.items()} == {
        "get_a_id": (True, False),
        "delete_a_id": (False, True),
    }
    assert re.findall(r"The operation (\S+)", caplog.text) == ["it", "put_a_id", "/b"] and not server.seen


YAML = """
swagger: 2.0
info: {title: The Shop API}
host: {host}
basePath: /v2
schemes: [http]
x-shared: &shared {in: query, type: array}
paths:
  /lights:
    get:
      parameters:
        - {<<: *shared, name: on, collectionFormat: multi, items: {enum: [on, no, 2027-01-31]}}
        - {<<: *shared, name: ids}
      responses:
        200: {schema: {type: array, items: {type: integer}}}
"""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_tools_takes_swagger_in_yaml(tmp_path, encoding):
    with stub(lambda seen: (200, [1, 2])) as server:
        (tmp_path / "a.yml").write_text(YAML.replace("{host}", server.url[7:]), encoding, newline="\r\n")
        with create_code_tools(load_tools(tmp_path / "a.yml")) as tools:
            assert "-> list[int]" in tools.discover("lights")[0].signature
            assert tools.execute_sync("await tools.shop.get_lights(on=['no', '2027-01-31'], ids=[1, 2])").value == [
                1,
                2,
            ]
    assert server.seen[0].path == "/v2/lights?on=no&on=2027-01-31&ids=1,2"


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"openapi: 3.0.0\n{ALIASES}", "larger than 64 MB"),
        ("openapi: 3.0.0\na: &a [*a]", "inside itself"),
        ("openapi: 3.0.0\na: " + "[" * 100_000, "nested more than|nesting depth"),
        ('{"openapi": "3.0.0", "a": ' + "[" * 100_000, "nested more than"),
        ('{"openapi": "3.0.0",}', "line 1"),
        ("<html></html>", 'no "openapi"'),
        ("openapi: 3.0.0\npaths: {}", "pass base_url"),
    ],
    ids=range(7),
)
def test_a_document_that_cannot_be_used_says_why(tmp_path, text, words):
    (tmp_path / "api").write_text(text)
    with pytest.raises(DefinitionError, match=words):
        openapi_toolkit(tmp_path / "api")


@pytest.mark.parametrize("start", ['{"openapi": "3.0.0", "paths": {}, "a": %s}', "openapi: 3.0.0\npaths: {}\na: %s"])
@pytest.mark.parametrize("innermost", ["[]", '{"b": 1}'])
def test_json_and_yaml_have_the_same_limit_on_depth(start, innermost):
    def nested(depth):
        return (start % ("[" * (depth - 2) + innermost + "]" * (depth - 2))).encode()

    assert parse(nested(MAX_DEPTH))["paths"] == {}
    with pytest.raises(DefinitionError, match="nested more than"):
        parse(nested(MAX_DEPTH + 1))
