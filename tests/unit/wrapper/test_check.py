"""The check before any line runs: what it catches, and what it must let by."""

import sys
from dataclasses import dataclass

import pytest
from pydantic import BaseModel
from typing_extensions import TypedDict

from codetools import Tool, create_code_tools
from support.order_tools import SEND, shop

LINES = "lines = (await tools.get_invoice(1)).lines\n"
TRY = "import asyncio\ntry: int('x')\nexcept ValueError: pass\n"


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("await tools.get_ordr(order_id=1)", ["Did you mean tools.get_order?", "async def get_order(order_id: int)"]),
        ("await tools.log()", ["tools.git.log"]),
        ("await tools.git.lgo()", ["tools.git.log"]),
        ("await tools.git()", ["a group", "tools.git.log"]),
        ("await tools.zzz()", ["The tools are: tools.get_order"]),
        ("await tools.discover_tools(query='a')", ["not available inside a script"]),
        ("await tools.get_order(orderid=1)", ["Did you mean order_id?"]),
        ("await tools.get_order({'orderid': len('a')})", ["Did you mean order_id?"]),
        ("await tools.get_order()", ["Missing argument for get_order: order_id"]),
        ("await tools.get_order(1, 2)", ["Too many"]),
        ("await tools.get_order(1, order_id=2)", ["twice"]),
        ("await tools.list_orders(status='shipped')", ["'open' or 'paid'"]),
        ("await tools.list_orders('open', [1])", ["limit"]),
        ("await get_order(order_id=1)", ["await tools.get_order(...)"]),
        ("await git.log()", ["tools.git."]),
        ("total = 1\nprint(totl)", ["Did you mean total?"]),
        ("json.dumps(1)", ["import json"]),
        ("Counter()", ["from collections import Counter"]),
        ("import datetime\ndatetime.now()", ["datetime.datetime.now"]),
        ("import math\nmath.sqr(2)", ["Did you mean sqrt?"]),
        ("import pandas as pd", ["pandas", "statistics"]),
        ("x = [true, null]", ["True", "None"]),
        ("console.log(1)", ["print"]),
        ("await tools.get_order({order_id: 1})", ['{"order_id": ...}']),
        ("tools.get_order(1)\n2", ["Missing await"]),
        ("return tools.get_order(1)", ["Missing await"]),
        ("order = tools.get_order(1)\norder['id']", ["Missing await"]),
        ("await tools.get_order(1)['id']", ["(await tools.get_order(...))[key]"]),
        ("async def main(): pass\nmain()", ["await main("]),
        ("(await tools.get_invoice(1)).totl", ["Did you mean total?", "id, total, due"]),
        ("i = await tools.get_invoice(1)\nfor line in i['lines']:\n    line.price", ["Its fields are: sku"]),
        ("async def main():\n    await tools.get_ordr(1)\nif __name__ == '__main__':\n    await main()", ["get_order"]),
        ("for n in [1]:\n    if n > len('a'):\n        await tools.send_emial(to='a', body='b')", ["send_email"]),
        (TRY + "await asyncio.gather(*(tools.get_ordr(n) for n in [1]))", ["get_order"]),
        (TRY + "calls = []\ncalls.append(tools.get_order())\nawait asyncio.gather(*calls)", ["Missing argument"]),
        (TRY + "async def main(): await tools.get_order()\nasyncio.run(main())", ["Missing argument"]),
        (TRY + "def main(): print(nope)\nmain()", ["Undefined name: nope"]),
        (LINES + "[x.sku for x in lines], [x.price for x in lines]", ["Its fields are: sku"]),
        (LINES + "for x in [1]: pass\nfor x in lines: x.price", ["Its fields are: sku"]),
        (LINES + "[lines for lines in [1]], lines[0].price", ["Its fields are: sku"]),
        (LINES + "for x in lines:\n    if x.sku: continue\nlines[0].price", ["Its fields are: sku"]),
        ("DRY = False\nfor n in [1]:\n    if DRY: continue\n    await tools.get_ordr(n)", ["get_order"]),
        ("if not await tools.echo(1): return\nawait tools.get_ordr(1)", ["get_order"]),
        ("await tools.get_invoice(1)\nline = Line(sku='A')", ["not defined in scripts"]),
        ("import asyncio\nawait asyncio.gather(tools.echo(n) for n in [1])", ["gather(*calls)"]),
        ("sum((await tools.echo(n)) for n in [1])", ["Use a list"]),
        ("await tools.echo(value=[{id: 1}])", ['{"id": ...}']),
        ("x = {input: 1}", ['{"input": ...}']),
        ("import asyncio\nasyncio.set_event_loop(asyncio.new_event_loop())", ["await main()"]),
        ("class A: pass\nA.__dataclass_fields__", ["dataclasses.fields"]),
        ("class A: pass\nA.__annotations__", ["dataclasses.fields"]),
        ("Enum, ZoneInfo, StringIO", ["from enum import", "from zoneinfo import", "from io import"]),
        ("uuid4(), mean([1]), sqrt(2)", ["from uuid import", "from statistics import", "from math import"]),
        ("names = 1\nprint(name)", ["^\nDid you mean names?"]),
    ],
)
def test_a_mistake_is_caught_before_any_effect(mistake, words):
    tools, outbox = shop()
    result = tools.execute_sync("print('ran')\n" + SEND + mistake)
    assert (result.error.kind, outbox, result.stdout, result.calls) == ("validation", [], "", [])
    assert result.text.startswith("Code validation failed: ")
    assert [each for each in words if each not in result.text] == []


def test_every_problem_is_reported_at_once_with_its_line():
    text = shop()[0].execute_sync("await tools.get_ordr(1)\nprint(nope)\neval('1')\nawait tools.echo()").text
    assert text.startswith("Code validation failed: Forbidden identifier: eval")
    assert [line.split()[0] for line in text.split("\n") if line[2:3].isdigit()] == ["3", "1", "2", "4"]


@pytest.mark.parametrize(
    "script",
    [
        "name, arguments = 'get_' + 'order', {'order_id': 3}\nawait tools[name](**arguments)",
        "arguments = {'order_id': 3}\nawait tools.get_order(arguments)",
        "await tools.get_order(*[3])",
        "await tools.get_order(order_id='3')",
        "await tools.send_email({'to': 'a'}, body='b')",
        "await tools.send_email({**{'to': 'a'}, 'body': 'b'})",
        "try:\n    await tools.nope(x=1)\nexcept ToolError:\n    pass",
        "try:\n    unicode\nexcept NameError:\n    pass",
        "async def f(): await tools.get_order()\ntry:\n    await f()\nexcept ToolError:\n    pass",
        "import contextlib\nwith contextlib.suppress(ToolError):\n    await tools.get_order('x')",
        "import asyncio\nawait asyncio.gather(tools.get_order('x'), return_exceptions=True)",
        "call = tools.get_order('x')\ntry:\n    await call\nexcept ToolError:\n    pass",
        "if False:\n    await tools.get_ordr(nope)",
        "DEBUG = False\nif DEBUG:\n    await tools.get_ordr(1)",
        "if hasattr(tools, 'get_orders'):\n    await tools.get_orders()",
        "'get_orders' in tools and await tools.get_orders()",
        "if len('a') > 5:\n    await tools.something_else(qqqq)",
        "def unused():\n    return tools.nope(nope)",
        "return 1\nnope",
        "def f():\n    x: Nope = 1\nf()",
        "def f(): return later\nlater = 1\nf()",
        "class tools:\n    nope = staticmethod(int)\ntools.nope()",
        "import asyncio\ncalls = [tools.echo(1)]\nawait asyncio.gather(*calls)",
        "def start(): return tools.echo(1)\nawait start()",
        "call = tools.echo(1)\nawait call",
        "i = await tools.get_invoice(1)\ni.get('nope'), 'nope' in i and i['nope'], i.keys()",
        "i = await tools.get_invoice(1)\ni['extra'] = 1\ni.extra",
        "def add(d): d.update(extra=1)\ni = await tools.get_invoice(1)\nadd(i)\ni.extra",
        "i = await tools.get_invoice(1)\ni = {'other': 1}\ni.other",
        LINES + "for x in lines:\n    if 'price' not in x: continue\n    x['price']",
        LINES + "for x in lines:\n    if 'price' not in x: break\n    x['price']",
        LINES + "for x in lines[:0] or []:\n    if 'price' not in x: raise KeyError\n    nope",
        LINES + "[n for x in lines if 'price' in x for n in x['price']], [1 for x in lines if 'a' in x if x['a']]",
        "DRY = True\nfor n in [1]:\n    if DRY: continue\n    await tools.get_ordr(n)",
        "if 'get_orders' not in tools: return\nawait tools.get_orders()",
        LINES + "[x.sku for x in lines], [x.price for x in [{'price': 1}]]",
        LINES + "[[x.price for x in [{'price': x.sku}]] for x in lines]",
        LINES + "[(lambda x: x.price)({'price': 1}) for x in lines]",
        LINES + "for x in lines:\n    x = {'price': 1}\n    x.price",
        TRY + "calls = [tools.get_order()]\ntry: await asyncio.gather(*calls)\nexcept ToolError: pass",
        TRY + "async def run(c):\n    try: await c\n    except ToolError: pass\nawait run(tools.get_order())",
        TRY + "await asyncio.wait([asyncio.create_task(tools.get_order())])\n1",
        "def rows(): yield nope\nlater = rows()\ntry: list(later)\nexcept NameError: pass",
        "from contextlib import suppress\ncall = tools.get_order()\nwith suppress(ToolError): await call",
        "id = 'a'\nawait tools.echo(value={id: 1})",
        "await tools.echo({int: 'number'}[int])",
        "from __future__ import annotations\nrows: List[dict] = []",
    ],
)
def test_a_script_that_works_is_not_refused(script):
    result = shop()[0].execute_sync(script)
    assert result.ok, result.text


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("invoice: Invoice = await tools.get_invoice(1)", "not defined in scripts"),
        ("def total(order: Order): pass", "not defined in scripts"),
        ("rows: List[dict] = []", "from typing import List"),
        ("class Row:\n    id: Optional[int]", "from typing import Optional"),
    ],
)
def test_an_undefined_name_in_an_annotation_is_a_mistake_only_where_python_evaluates_it(script, words):
    result = shop()[0].execute_sync(script)
    if sys.version_info >= (3, 14):
        assert result.ok, result.text
    else:
        assert (result.error.kind, result.calls, words in result.text) == ("validation", [], True)


def test_a_json_schema_that_is_silent_about_other_fields_permits_them():
    schema = {"type": "object", "properties": {"total": {}}}
    closed = schema | {"additionalProperties": False}
    tools = create_code_tools(
        {
            "open": Tool(lambda: {"total": 1, "extra": 2}, output_schema=schema),
            "closed": Tool(lambda: {"total": 1}, output_schema=closed),
        }
    )
    assert tools.execute_sync("(await tools.open()).extra").value == 2
    assert tools.execute_sync("(await tools.open()).totl").error.kind == "validation"
    assert tools.execute_sync("(await tools.closed()).extra").error.kind == "validation"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("const x = await tools.echo(1);", "no const"),
        ("xs.map(x => x)", "lambda"),
        ("if a === b && c: pass", "write `and`"),
        ("Here it is:\n```python\n1\n```", "no prose"),
        ("await tools.send(to='a', from='b')", '**{"from": ...}'),
        ("await tools.send(\n    class='b',\n)", '**{"class": ...}'),
        *[('f"{row["id"]}"', "its own kind of quote"), ("f'{', '.join(x)}'", "quote")] * (sys.version_info < (3, 12)),
    ],
)
def test_a_syntax_error_names_the_habit(script, words):
    result = shop()[0].execute_sync(script)
    assert (result.error.kind, words in result.text) == ("syntax", True)


PURGE = {"type": "object", "properties": {"query": {}, "dry_run": {}, "date": {}, "line1": {}, "from": {}}}


@pytest.mark.parametrize("execute", [lambda arguments: 1, lambda **keywords: 1])
@pytest.mark.parametrize(
    ("arguments", "says", "refused"),
    [
        ("dryRun=True", {}, True),
        ("{'query': 'a', 'dryrun': True}", {}, True),
        ("qeury='a'", {}, True),
        ("from_='a'", {}, True),
        ("dry_run=True, dryRun=True", {}, False),
        ("limit=1, data=2, line2=3, query_id=4", {}, False),
        ("dryRun=True", {"additionalProperties": True}, False),
        ("dryRun=True", {"allOf": [{"patternProperties": {"^dry": {}}}]}, False),
    ],
)
def test_a_near_miss_for_a_parameter_is_refused_unless_the_schema_invites_others(execute, arguments, says, refused):
    tools = create_code_tools({"purge": Tool(execute, input_schema=PURGE | says)})
    result = tools.execute_sync(f"await tools.purge({arguments})")
    assert (result.ok, "Did you mean" in result.text, len(result.calls)) == (not refused, refused, not refused)


def test_a_function_that_takes_any_keyword_gets_a_near_miss():
    def tag(colour: str = "", **others: str):
        return others

    assert create_code_tools([tag]).execute_sync("await tools.tag(color='red')").value == {"color": "red"}


class Pet(BaseModel):
    name: str


class Dog(Pet):
    breed: str
    names: list[str]


@dataclass
class Shape:
    sides: int


@dataclass
class Square(Shape):
    width: int


class Row(TypedDict):
    total: int


class Sheet(BaseModel):
    row: Row


def pets() -> list[Pet]:
    return [Dog(name="Rex", breed="lab", names=[])]


def shape() -> Shape | None:
    return Square(4, 2)


def row() -> Row:
    return {"total": 1, "total_tax": 2}


def sheet() -> Sheet:
    return Sheet(row=row())


@pytest.mark.parametrize(
    ("read", "kind"),
    [
        ("(await tools.pets())[0].breed", None),
        ("(await tools.pets())[0].names", None),
        ("(await tools.shape()).width", None),
        ("(await tools.row()).total_tax", None),
        ("(await tools.pets())[0].owner", "runtime"),
        ("(await tools.shape()).sidse", "validation"),
        ("(await tools.row()).totl", "validation"),
        ("(await tools.stripped()).total_tax", "validation"),
        ("(await tools.sheet()).row.total_tax", "validation"),
        ("(await tools.sheet()).owner", "validation"),
    ],
)
def test_a_field_that_a_python_result_may_have_is_let_by(read, kind):
    tools = create_code_tools([pets, shape, row, sheet, Tool(row, name="stripped", output_schema=Row)])
    result = tools.execute_sync(read)
    assert (result.error and result.error.kind) == kind, result.text
