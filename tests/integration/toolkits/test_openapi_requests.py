"""OpenAPI as real documents write it and real servers answer: bodies, dialects, headers, clients and time."""

import asyncio
import json
import math
import re
import threading
from decimal import Decimal
from email.utils import formatdate
from urllib.parse import parse_qsl

import anyio
import httpx
import pytest
import trio
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse

from codetools import DefinitionError, create_code_tools
from codetools.integrations.web import retry_after
from codetools.toolkits import openapi_toolkit
from support.calling import call, failure
from support.serving import hosted

TEXT = {"type": "string"}
JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
PATCH, MERGE = "application/json-patch+json", "application/merge-patch+json"


def thing(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def named(name):
    return {"$ref": f"#/components/schemas/{name}"}


def document(method="get", schemas=None, **operation):
    paths = {"/it": {method: {"operationId": "it"} | operation}}
    return {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas or {}}}


def taking(schema, kind=JSON, schemas=None, method="post", **more):
    return document(method, schemas, requestBody={"content": {kind: {"schema": schema} | more}})


def recorded(given, *replies, client=None, settings=None, **options):
    """A wrapper of the API, and the requests that it sends. The last reply is repeated."""
    sent, replies = [], list(replies or [httpx.Response(204)])

    def answer(request):
        sent.append(request)
        return replies[min(len(sent), len(replies)) - 1]

    made = httpx.Client(transport=httpx.MockTransport(answer), base_url="http://127.0.0.1", **client or {})
    kit = openapi_toolkit(given, client=made, settings={"*": {"needs_approval": False} | (settings or {})}, **options)
    return create_code_tools([kit]), sent


def run(tools, arguments=""):
    result = tools.execute_sync(f"from decimal import Decimal\nawait tools.api.it({arguments})")
    assert result.ok, result.text
    return result


@pytest.mark.parametrize(("method", "kind"), [("patch", JSON), ("put", JSON), ("post", MERGE)])
def test_an_updates_nulls_are_sent_at_any_depth_and_the_rest_is_checked(method, kind):
    labels = {"type": "object", "additionalProperties": TEXT}
    schema = thing("id", id=TEXT, due=TEXT, labels=labels, rows={"type": "array", "items": thing(a=TEXT)})
    tools, sent = recorded(taking(schema, kind, method=method))
    body = {"id": "1", "due": None, "labels": {"old": None, "new": "x"}, "rows": [{"a": None}]}
    run(tools, f"body={body}")
    assert json.loads(sent[0].content) == body
    for wrong in "{'id': None}", "{'id': '1', 'due': None, 'labels': {'a': 3}}":
        assert not tools.execute_sync(f"await tools.api.it(body={wrong})").ok
    run(tools, "body=None")
    assert [each.content for each in sent[1:]] == [b""]


def test_a_post_leaves_out_and_names_only_the_nulls_that_its_schema_lacks():
    schema = thing(cursor=TEXT, due={"type": ["string", "null"]}, rows={"type": "array", "items": thing(a=TEXT)})
    tools, sent = recorded(taking(schema))
    result = run(tools, "body={'cursor': None, 'due': None, 'rows': [{'a': None}], 'other': None}")
    assert json.loads(sent[0].content) == {"due": None, "rows": [{}], "other": None}
    assert sorted(re.findall(r"(\S+) was not sent", result.text)) == ["body.cursor", "body.rows.0.a"]


def test_an_approver_sees_the_nulls_that_are_then_sent():
    tools, sent = recorded(taking(thing(due=TEXT), MERGE), settings={"needs_approval": True})
    paused = tools.execute_sync("await tools.api.it(body={'due': None})")
    assert paused.pending[0].arguments == {"body": {"due": None}}
    assert tools.resume_sync(paused.run_id, {paused.pending[0].id: True}).ok
    assert sent[0].content == b'{"due":null}'


def test_a_decimal_keeps_its_digits():
    tools, sent = recorded(taking(thing(amount={"type": "number"})))
    run(tools, "body={'amount': Decimal('12345678901234567.890')}")
    assert sent[0].content == b'{"amount":12345678901234567.890}'


def test_a_form_clears_what_it_can_and_names_what_it_cannot():
    strings = {"type": "array", "items": TEXT}
    schema = thing(
        note={"anyOf": [TEXT, {"enum": [""]}]},
        images=strings,
        meta=thing(),
        tags=strings,
        rates={"anyOf": [strings, {"enum": [""]}]},
    )
    deep = {"style": "deepObject", "explode": True}
    tools, sent = recorded(taking(schema, FORM, encoding={"images": deep, "meta": deep}))
    result = run(tools, "body={'note': None, 'images': [], 'meta': {'a': None, 'b': []}, 'tags': [], 'rates': []}")
    cleared = ["note", "images", "meta[a]", "meta[b]", "rates"]
    assert dict(parse_qsl(sent[0].content.decode(), keep_blank_values=True)) == dict.fromkeys(cleared, "")
    assert "body.tags was not sent" in result.text


@pytest.mark.parametrize("encoding", [{}, {"contentType": JSON}])
@pytest.mark.parametrize("value", [{"text": "é"}, '{"text": "é"}'])
def test_a_forms_object_goes_as_json(encoding, value):
    tools, sent = recorded(taking(thing(), FORM, encoding={"payload": encoding}))
    run(tools, f"body={{'payload': {value!r}}}")
    assert json.loads(dict(parse_qsl(sent[0].content.decode()))["payload"]) == {"text": "é"}


def swagger_taking(kinds, schema):
    operation = {"operationId": "it", "consumes": kinds, "parameters": [{"name": "b", "in": "body", "schema": schema}]}
    return {"swagger": "2.0", "paths": {"/it": {"patch": operation}}}


KUBERNETES = swagger_taking([PATCH, MERGE, "application/apply-patch+yaml"], {"type": "object"})
ASP_NET = swagger_taking([PATCH, JSON, "text/json", "application/*+json"], {"type": "array"})
WITH_FILE = thing(name=TEXT, scan=TEXT | {"contentMediaType": "image/png"})
SEVERAL = {JSON: {"schema": thing(name=TEXT)}, MULTIPART: {"schema": WITH_FILE}, "image/png": {}}


@pytest.mark.parametrize(
    ("given", "body", "kind"),
    [
        (KUBERNETES, {"spec": None}, MERGE),
        (KUBERNETES, [{"op": "add", "path": "/a", "value": None}], PATCH),
        (swagger_taking([JSON, PATCH], {"type": "object"}), [{"op": "remove", "path": "/a"}], PATCH),
        (ASP_NET, [{"name": "a"}], JSON),
        (document("post", requestBody={"content": SEVERAL}), {"name": "a"}, JSON),
        (document("post", requestBody={"content": SEVERAL}), {"scan": b"\xff"}, MULTIPART),
        (document("post", requestBody={"content": SEVERAL}), {"scan": {"name": "a.png", "data": b"\xff"}}, MULTIPART),
        (document("post", requestBody={"content": SEVERAL}), b"\xff", "image/png"),
    ],
)
@pytest.mark.parametrize("default", ["client", "headers"])
def test_the_media_type_follows_the_body_whatever_the_default(given, body, kind, default):
    headers = {"headers": {"Content-Type": JSON}}
    tools, sent = recorded(given, **{"client": headers} if default == "client" else headers)
    run(tools, f"body={body!r}")
    assert sent[0].headers["content-type"].partition(";")[0] == kind
    assert json.loads(sent[0].read()) == body if "json" in kind else b"\xff" in sent[0].read()


def test_the_hosts_accept_header_wins_over_the_documents():
    given = document(responses={"200": {"content": {JSON: {}}}})
    for client, accept in ({}, f"{JSON}, */*;q=0.1"), ({"headers": {"Accept": "a/b"}}, "a/b"):
        tools, sent = recorded(given, client=client)
        run(tools)
        assert sent[0].headers["accept"] == accept


ID = TEXT | {"readOnly": True}


@pytest.mark.parametrize(
    "schema",
    [
        {"required": ["id", "name"], "allOf": [named("Fields")]},
        {"allOf": [named("Fields"), {"required": ["id", "name"]}]},
        {"allOf": [named("Strict"), thing(id=ID)]},
        {"allOf": [named("Parent"), thing(id=ID)]},
        thing("id", "name", id={"allOf": [named("Id")]}),
    ],
)
def test_a_read_only_field_is_not_demanded_however_it_is_inherited(schema):
    schemas = {"Fields": thing(id=ID), "Strict": thing("id", "name", id=TEXT), "Id": ID}
    schemas["Parent"] = thing("id", "name") | {"anyOf": [{"required": ["name"]}, {"allOf": [named("Child")]}]}
    schemas["Child"] = thing("id", "name", child=named("Parent"))
    tools, _ = recorded(taking(schema, schemas=schemas))
    run(tools, "body={'name': 'a'}")
    assert "body.name: required" in tools.execute_sync("await tools.api.it(body={})").text


@pytest.mark.parametrize("port", [TEXT | {"format": "int-or-string"}, {"x-kubernetes-int-or-string": True}])
def test_int_or_string_takes_both_and_no_more(port):
    tools, sent = recorded(taking({"type": "array", "items": port}))
    run(tools, "body=[80, 'http']")
    assert sent[0].content == b'[80,"http"]' and not tools.execute_sync("await tools.api.it(body=[1.5])").ok


@pytest.mark.parametrize("headers", [None, {"Authorization": "Bearer key"}, lambda context: {"Authorization": "k"}])
@pytest.mark.parametrize("place", ["query", "header", "formData"])
def test_a_token_parameter_is_not_demanded_when_the_host_signs_in(headers, place):
    operation = {"operationId": "it", "parameters": [{"name": "token", "in": place, "required": True} | TEXT]}
    tools, _ = recorded({"swagger": "2.0", "paths": {"/it": {"post": operation}}}, headers=headers)
    assert tools.execute_sync("await tools.api.it()").ok == bool(headers)


def test_a_discriminators_values_are_shown_and_select_their_schema():
    schemas = {"Card": thing("number", via=TEXT), "Bank": thing("iban", via=TEXT), "Cash": thing(via=TEXT, note=TEXT)}
    mapping = {"card_v2": named("Card")["$ref"], "sepa": "Bank"}
    choice = {"oneOf": list(map(named, schemas)), "discriminator": {"propertyName": "via", "mapping": mapping}}
    tools, _ = recorded(taking(choice, schemas=schemas))
    shown = tools.discover("it")[0].signature.replace("'", '"')
    assert all(f'"{value}"' in shown for value in ("card_v2", "sepa", "Cash")), shown
    run(tools, "body={'via': 'sepa', 'iban': 'x'}")


def test_references_reach_the_documents_own_folder_and_no_further(tmp_path, caplog):
    folder = tmp_path / "api"
    (folder / "parts").mkdir(parents=True)
    (tmp_path / "outside.json").write_text("{}")
    (folder / "link.json").symlink_to(tmp_path / "outside.json")
    (folder / "broken.json").write_text("{")
    (folder / "parts/a pet.yaml").write_text(
        "Pet: {properties: {tag: {$ref: '#/Tag'}, id: {$ref: '../api.json#/components/schemas/Id'}}}\n"
        "Tag: {type: integer}"
    )
    given = taking({"$ref": "parts/a%20pet.yaml#/Pet"}, schemas={"Id": TEXT})
    for name in "../outside.json", "link.json", "broken.json", str(tmp_path / "outside.json"):
        given["paths"][f"/{name}"] = {"put": {"requestBody": {"content": {JSON: {"schema": {"$ref": name}}}}}}
    (folder / "api.json").write_text(json.dumps(given))
    tools, _ = recorded(folder / "api.json")
    assert caplog.text.count("is left out") == 4 and "broken.json, and it is not JSON" in caplog.text
    run(tools, "body={'tag': 1, 'id': 'a'}")
    for wrong in "{'tag': 'a'}", "{'id': 1}":
        assert not tools.execute_sync(f"await tools.api.it(body={wrong})").ok


def test_the_operations_and_parameters_of_3_2():
    whole = {"name": "filter", "in": "querystring", "content": {FORM: {"schema": thing(a=TEXT)}}}
    cookie = {"name": "c", "in": "cookie", "style": "cookie", "schema": TEXT}
    item = {"query": {"operationId": "find", "parameters": [whole, cookie]}, "additionalOperations": {"COPY": {}}}
    tools, sent = recorded({"openapi": "3.2.0", "paths": {"/it": item}})
    assert tools.execute_sync("await tools.api.find(filter={'a': 'x y'}, c='a/b'), await tools.api.copy_it()").ok
    assert [(each.method, each.url.query) for each in sent] == [("QUERY", b"a=x%20y"), ("COPY", b"")]
    assert sent[0].headers["cookie"] == "c=a/b"


@pytest.mark.parametrize(
    ("headers", "body", "note"),
    [
        ({"Link": '</it?p=1>; rel="prev", </it?p=3,4>; rel="next"'}, [1], "</it?p=3,4>"),
        ({"X-Next-Page": "3"}, [1], "x-next-page: 3"),
        ({"x-ms-continuation": "abc"}, [1], "abc"),
        ({"Location": "/it/7"}, None, "/it/7"),
        ({"Link": '</next>; rel="prev"', "X-Next-Page": "", "Location": "/it/7"}, [1], None),
    ],
)
def test_an_answer_in_a_header_is_noted_or_given(headers, body, note):
    tools, _ = recorded(document(), httpx.Response(200, json=body, headers=headers | {"Set-Cookie": "a=b"}))
    noted, whole = run(tools), run(tools, "with_headers=True")
    assert noted.value == body and (note in noted.text if note else "with_headers" not in noted.text)
    assert (whole.value["status"], whole.value["body"]) == (200, body) and "with_headers" not in whole.text
    assert {name.lower() for name in headers} <= whole.value["headers"].keys()
    assert "set-cookie" not in whole.value["headers"]


def test_a_key_leaves_links_and_no_other_data_changes():
    link = "/it?appid=a%2fb+c-1234&api-version=2027-01-01&page=2"
    data = {"next": link, "id": 20260001, "long": "920260001", "region": "eu-west-1", "key": "is 20260001"}
    client = {"params": {"appid": "a/b c-1234", "api-version": "2027-01-01"}, "cookies": {"region": "eu-west-1"}}
    reply = httpx.Response(200, json=data, headers={"Link": f'<{link}>; rel="next"'})
    tools, _ = recorded(document(), reply, client=client, headers={"X-Api-Key": "20260001"})
    result = run(tools)
    assert result.value == data | {"next": "/it?appid=[hidden]&api-version=2027-01-01&page=2", "key": "is [hidden]"}
    assert "c-1234" not in result.text


@pytest.mark.parametrize(("charset", "encoding"), [("latin-1", "latin-1"), ("latin-1", "utf-8"), ("utf-16", "utf-16")])
def test_json_is_read_in_its_charset_and_still_loses_its_secret(charset, encoding):
    content = '["Malmö", "s3cret-value"]'.encode(encoding)
    reply = httpx.Response(200, content=content, headers={"Content-Type": f"{JSON}; charset={charset}"})
    tools, _ = recorded(document(), reply, headers={"X-Key": "s3cret-value"})
    assert run(tools).value == ["Malmö", "[hidden]"]


def test_a_cookie_is_hidden_if_it_is_the_hosts_and_long_or_if_it_is_named_as_a_credential():
    data = ["0123456789abcdef", "the-servers-session", "cart-0123456789abc"]
    cookies = [("Set-Cookie", f"PHPSESSID={data[1]}"), ("Set-Cookie", f"cart={data[2]}")]
    tools, _ = recorded(document(), httpx.Response(200, json=data, headers=cookies), client={"cookies": {"a": data[0]}})
    run(tools)
    assert run(tools).value == ["[hidden]", "[hidden]", data[2]]


def test_cookies_follow_a_redirect_and_stay_with_their_owner():
    moved = httpx.Response(307, headers={"Location": "/it/", "Set-Cookie": "cart=alice"})
    tools, sent = recorded(document(), moved, httpx.Response(204), client={"cookies": {"site": "1"}})
    for owner in "alice", "bob", "alice":
        run(tools.scoped(owner))
    run(tools)
    with_cart = ["cart=alice" in each.headers["cookie"] for each in sent]
    assert with_cart == [False, True, False, True, False] and all("site=1" in each.headers["cookie"] for each in sent)


@pytest.mark.parametrize(
    ("status", "header", "waits"),
    [(404, None, []), (429, "7", [7, 7]), (503, "86400", []), (500, None, [0, 0])],
)
def test_a_retry_waits_as_long_as_it_is_told_and_only_where_it_could_pass(monkeypatch, status, header, waits):
    slept, sleep = [], anyio.sleep
    monkeypatch.setattr(anyio, "sleep", lambda seconds: slept.append(int(seconds)) or sleep(0))
    reply = httpx.Response(status, headers={"Retry-After": header} if header else {})
    tools, sent = recorded(document(), reply, settings={"retries": 2})
    assert f"HTTP {status}" in tools.execute_sync("await tools.api.it()").text
    assert (slept, len(sent)) == (waits, len(waits) + 1)


def test_retry_after_may_be_a_date():
    assert retry_after(503, formatdate(0, usegmt=True)) == 0 < retry_after(503, formatdate(4e9, usegmt=True)) < math.inf


@pytest.mark.parametrize(("client", "seconds"), [({}, 3600), ({"timeout": 9}, 9)])
def test_only_a_timeout_that_the_user_chose_can_come_before_the_tools(client, seconds):
    tools, sent = recorded(document(), client=client)
    run(tools)
    assert sent[0].extensions["timeout"]["read"] == seconds


@pytest.fixture(scope="module")
def ports():
    """The URL of a server that keeps connections open, and answers with the client's port."""
    app = FastAPI()

    @app.post("/it")
    async def port(request: Request):
        return request.client.port

    with hosted(app) as url:
        yield url


def test_an_async_client_works_beside_its_hosts_use_and_from_other_loops(ports):
    loops = []

    async def hook(request):
        loops.append(asyncio.get_running_loop())

    async def main():
        options = {"event_hooks": {"request": [hook]}, "limits": httpx.Limits(keepalive_expiry=None)}
        async with httpx.AsyncClient(trust_env=False, base_url=ports, **options) as client:
            own = (await client.post("/it")).json()
            kit = openapi_toolkit(document("post"), client=client, settings={"*": {"needs_approval": False}})
            tools = create_code_tools([kit])
            results = [await tools.execute("await tools.api.it()"), await asyncio.to_thread(run, tools), run(tools)]
            assert all(each.ok and each.value != own for each in results)
            assert (await client.post("/it")).json() == own and loops[1] is asyncio.get_running_loop()

    asyncio.run(main())


@pytest.mark.parametrize("client", [None, httpx.Client, httpx.AsyncClient])
def test_each_owner_keeps_a_connection_of_its_own(ports, client):
    options = {"client": client and client(trust_env=False), "settings": {"*": {"needs_approval": False}}}
    tools = create_code_tools([openapi_toolkit(document("post"), base_url=ports, **options)])
    script = "{await tools.api.it() for _ in range(3)}"
    used = [tools.scoped(owner).execute_sync(script).value for owner in ("alice", "bob")]
    assert all(len(each) < 3 for each in used) and used[0].isdisjoint(used[1])


def test_a_call_that_is_cancelled_in_the_middle_of_a_reply_closes_its_connection():
    app, left = FastAPI(), threading.Event()

    async def endless():
        try:
            yield b"["
            await asyncio.Event().wait()
        finally:
            left.set()

    app.get("/it")(lambda: StreamingResponse(endless()))
    with hosted(app) as url:
        kit = openapi_toolkit(document(), base_url=url, settings={"*": {"timeout": 0.5}})
        assert "took more than" in create_code_tools([kit]).execute_sync("await tools.api.it()").text
        left.wait()


def test_trio_can_call(ports):
    tool = openapi_toolkit(document("post"), base_url=ports, settings={"*": {"needs_approval": False}}).tools["it"]
    assert [type(port) for port in (trio.run(tool.execute, {}), call(tool))] == [int, int]


@pytest.mark.parametrize("value", [None, lambda context: "key"])
def test_a_header_that_is_not_text_is_refused(value):
    with pytest.raises(DefinitionError, match="dict of strings"):
        openapi_toolkit(document(), base_url="http://127.0.0.1", headers={"X-Key": value})


def test_a_parameter_may_be_named_with_headers():
    given = document(parameters=[{"name": "with_headers", "in": "query", "schema": {"type": "number"}}])
    tools, sent = recorded(given)
    assert call(tools.catalog["api.it"], with_headers_query=Decimal("1.10")) is None
    assert sent[0].url.query == b"with_headers=1.10"
    assert failure(tools.catalog["api.it"], with_headers=3).kind == "arguments"


@pytest.mark.parametrize("kind", [httpx.Client, httpx.AsyncClient])
def test_a_callers_header_wins_over_the_clients_auth_and_stays_out_of_its_sign_in(kind):
    class SigningIn(httpx.Auth):
        def auth_flow(self, request):
            yield httpx.Request("POST", "http://127.0.0.1/token")
            request.headers.update({"Authorization": "admin", "X-App": "shop"})
            yield request

    def answer(request):
        seen.append((request.url.path, request.headers.get("Authorization"), request.headers.get("X-App")))
        return httpx.Response(307, headers={"Location": "/moved"}) if request.url.path == "/it" else httpx.Response(204)

    seen = []
    client = kind(transport=httpx.MockTransport(answer), base_url="http://127.0.0.1", auth=SigningIn())
    kit = openapi_toolkit(document(), client=client, headers=lambda context: {"Authorization": context.owner})
    assert create_code_tools([kit]).scoped("ann").execute_sync("await tools.api.it()").error is None
    assert seen == [("/token", None, None), ("/it", "ann", "shop"), ("/token", None, None), ("/moved", "ann", "shop")]
    assert client.event_hooks["request"] == []


def test_raw_text_goes_in_its_declared_charset_or_not_at_all():
    tools, sent = recorded(taking(TEXT, "text/plain; charset=ISO-8859-1"))
    assert "cannot be written in ISO-8859-1" in tools.execute_sync("await tools.api.it(body='€')").text
    tools.execute_sync("await tools.api.it(body='é')")
    assert [each.content for each in sent] == [b"\xe9"]


def test_a_multipart_form_with_no_fields_still_has_its_end():
    tools, sent = recorded(taking(thing(note=TEXT), MULTIPART))
    tools.execute_sync("await tools.api.it(body={})")
    assert sent[0].read().decode() == f"--{sent[0].headers['content-type'].partition('=')[2]}--\r\n"


@pytest.mark.parametrize(("span", "is_part"), [("0-1/50", True), ("items 48-49/50", True), ("0-1/2", False)])
def test_a_range_that_is_not_the_whole_is_noted(span, is_part):
    tools, _ = recorded(document(), httpx.Response(200, json=[1, 2], headers={"Content-Range": span}))
    assert (span in tools.execute_sync("await tools.api.it()").text) == is_part


@pytest.mark.parametrize("number", ["float('nan')", "-float('inf')", "Decimal('NaN')"])
@pytest.mark.parametrize("kind", [JSON, FORM, MULTIPART])
def test_a_number_that_json_lacks_is_refused_where_no_schema_says_so(number, kind):
    tools, sent = recorded(taking({"type": "object"}, kind))
    result = tools.execute_sync(f"from decimal import Decimal\nawait tools.api.it(body={{'rows': [{number}]}})")
    assert "JSON has no such number" in result.text and not sent


@pytest.mark.parametrize(("place", "explode"), [("query", True), ("query", False), ("header", False)])
def test_a_none_in_a_parameters_list_is_refused_and_never_sent_as_a_word(place, explode):
    parameter = {"name": "tags", "in": place, "explode": explode, "schema": {"type": "array"}}
    tools, sent = recorded(document(parameters=[parameter]))
    assert "tags: holds None" in tools.execute_sync("await tools.api.it(tags=['a', None])").text and not sent
