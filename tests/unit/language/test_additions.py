"""What a script has beyond CPython, and how it may arrive."""

import dataclasses
import datetime
import enum
import importlib
import uuid
from collections import Counter, namedtuple
from decimal import Decimal

import pytest

from codetools import create_code_tools
from codetools_sandbox.language.modules import MODULES
from support.order_tools import shop

tools, _ = shop()


def giving(value):
    return lambda: value


def value_of(script):
    result = tools.execute_sync(script)
    assert result.ok, result.text
    return result.value


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("return 1\n2", 1),
        ("for n in range(9):\n    if n == 4: return n", 4),
        ("x = 1", None),
        ("import asyncio\nasync def main(): return 7\nif __name__ == '__main__':\n    asyncio.run(main())", 7),
        ("if '__main__' == __name__:\n    x: int = 2\n    x + 1", 3),
        ("if __name__ == '__main__':\n    1\nx = 2", None),
        ("tools.echo == tools['echo'], tools.echo != tools.git.log, {tools.echo: 1}[tools.echo]", (True, True, 1)),
        ("await tools.echo({}), len(await tools.list_orders({}))", ({}, 3)),
        ("import json\ntry: json.loads('')\nexcept json.decoder.JSONDecodeError: return 1", 1),
        ("import asyncio\nasyncio.create_task(tools.echo(1)).cancel()\n2", 2),
        ("'only text'", "only text"),
        ("```python\nx = 20\nx + 1\n```", 21),
        ("\n  ```\n  x = 1\n  x\n  ```\n", 1),
        ("\ufeffx = 1\r\nx + 1\r\n", 2),
        ("    # a comment\n    if True:\n        x = 3\n    x", 3),
        ("text = '''\n```\n'''\ntext", "\n```\n"),
        ("import asyncio\nasync def main(): return await tools.echo(1)\nasyncio.run(main())", 1),
        ("import asyncio\nasyncio.get_event_loop().run_until_complete(tools.echo(2))", 2),
        ("import asyncio\ndef sync(): return asyncio.run(tools.echo(3))\n[sync(), await tools.echo(4)]", [3, 4]),
        (
            "import asyncio\nt = asyncio.create_task(tools.echo(5))\n"
            "while not t.done(): await asyncio.sleep(0)\nt.result()",
            5,
        ),
        ("[await tools.git.log(2), await tools['git.log']({'limit': 3}), await tools['git']['log']()]", [2, 3, 1]),
        ("await tools.echo({'not_a_parameter': 1})", {"not_a_parameter": 1}),
        (
            "'echo' in tools, hasattr(tools, 'nope'), hasattr(tools.git, 'log'), getattr(tools, 'x', 0)",
            (True, False, True, 0),
        ),
    ],
)
def test_forms_of_script(script, expected):
    assert value_of(script) == expected


def test_keys_read_as_attributes_and_methods_still_call():
    script = (
        "o = await tools.get_order(1)\no.items[0].sku, len(o.items()), o.customer.email, getattr(o, 'id'), f'{o.id}'"
    )
    assert value_of(script) == ("A", 3, "a@example.com", 1, "1")
    assert "d['key'] = value" in tools.execute_sync("o = {}\no.id = 1").text


def test_hasattr_sees_the_keys_of_a_tools_dict_and_not_of_the_scripts_own():
    script = """
from collections import Counter
def probe(d): return hasattr(d, 'sku'), getattr(d, 'sku', 0)
for _ in range(150): await tools.get_order(1)
order = await tools.get_order(1)
own = [{'sku': 1} for _ in range(999)] + [Counter(sku=1), dict(order.items[0])]
probe(order.items[0]), set(map(probe, own)), callable(getattr({'items': 1}, 'items', 0))
"""
    assert value_of(script) == ((True, "A"), {(False, 0)}, True)


def test_hasattr_sees_the_keys_of_a_result_from_earlier_in_a_session():
    session = tools.session()
    session.execute_sync("line = (await tools.get_order(1)).items[0]")
    assert session.execute_sync("hasattr(line, 'sku'), hasattr({'sku': 1}, 'sku')").value == (True, False)
    session.execute_sync("order, own = await tools.get_order(1), {'id': 1}")
    assert session.execute_sync("hasattr(order, 'id'), hasattr(own, 'id')").value == (True, False)


def test_odd_names_have_an_identifier_form_and_stay_apart():
    names = ["get-user", "import", "a-b", "a.b", "x_y", "x y", "9lives", "__secret__", "mro", "天气", 'say "hi"\n']
    odd = create_code_tools({name: giving(name) for name in names})
    assert odd.execute_sync("await tools.get_user(), await tools.import_(), await tools.x_y()").value == (
        *names[:2],
        "x_y",
    )
    assert 'Write tools["a-b"] or tools["a.b"]' in odd.execute_sync("await tools.a_b()").text
    for name in names:
        shown = odd.discover(name, 1)[0].signature.partition("\n")[0].removeprefix("# ")
        assert odd.execute_sync(shown).value == name


def test_models_arrive_as_dicts_of_faithful_values():
    invoice = value_of("i = await tools.get_invoice(1)\n{**i, 'total': i.total * 3}")
    due = datetime.date(2027, 1, 31)
    assert invoice == {"id": uuid.UUID(int=1), "total": Decimal("59.97"), "due": due, "lines": [{"sku": "A"}]}


def test_a_signature_names_the_types_that_arrive():
    signature = tools.discover("get_invoice")[0].signature
    assert all(field in signature for field in ("id: UUID", "total: Decimal", "due: date"))


@pytest.mark.parametrize("store", [False, True])
def test_richer_values_arrive_as_plain_ones(store, tmp_path):
    colour = enum.Enum("Colour", {"RED": (1, "r")}).RED
    point = dataclasses.make_dataclass("Point", ["x"])
    given = [
        colour,
        point(point(1)),
        namedtuple("Pair", "a b")(1, 2),
        Counter("aa"),
        {1: 2}.keys(),
        enum.IntEnum("N", "A").A,
    ]
    wrapped = create_code_tools({"give": lambda: given}, store=tmp_path / "runs.db" if store else None)
    assert wrapped.execute_sync("repr(await tools.give())").value == repr(
        [(1, "r"), {"x": {"x": 1}}, (1, 2), {"a": 2}, [1], 1]
    )


def test_values_cross_by_copy():
    kept = {"rows": [1]}
    wrapped = create_code_tools({"give": lambda: kept, "spoil": lambda rows: rows.append(9)})
    result = wrapped.execute_sync("d = await tools.give()\nd.rows.append(2)\nawait tools.spoil(rows=d.rows)\nd")
    assert (result.value, kept, result.calls[1].arguments) == ({"rows": [1, 2]}, {"rows": [1]}, {"rows": [1, 2]})


def test_a_result_that_cannot_cross_names_the_tool_the_path_and_the_type():
    result = create_code_tools({"leaky": lambda: {"rows": [1, {"file": object()}]}}).execute_sync("await tools.leaky()")
    assert result.error.kind == "tool"
    assert "leaky" in result.error.message
    assert "result['rows'][1]['file'] is of type object" in result.error.message
    assert result.calls[0].completed


def test_a_value_that_cannot_be_returned_says_where():
    assert "value['rows'] is of type generator" in tools.execute_sync("{'rows': (n for n in [])}").text


def test_tool_errors_can_be_caught_gathered_and_returned():
    caught = "try:\n    await tools.get_order(-1)\nexcept ToolError as error:\n    return str(error), error.tool"
    assert value_of(caught) == ("LookupError: there is no order -1", "get_order")
    gathered = "import asyncio\nawait asyncio.gather(tools.echo(1), tools.get_order(-2), return_exceptions=True)"
    assert value_of(gathered) == [1, "ToolError: LookupError: there is no order -2"]


@pytest.mark.parametrize(
    ("script", "kind", "line", "marked"),
    [
        ("x = 1\ny = (", "syntax", 2, "("),
        ("x = 1\nyield x", "syntax", 2, "y"),
        ("def f():\n    await tools.echo(1)", "syntax", 2, "await tools.echo(1)"),
        ("```python\n'é' + eval('1')\n```", "validation", 2, "eval"),
        ("def f(x):\n    return 'é', 1 / x\nf(0)", "runtime", 2, "1 / x"),
        ("import json\n\njson.loads('{')", "runtime", 3, "json.loads('{')"),
        ("x = 1\nx = await tools.get_order(-1)", "tool", 2, "await tools.get_order(-1)"),
    ],
)
def test_an_error_shows_the_scripts_own_line_and_a_caret(script, kind, line, marked):
    result = tools.execute_sync(script)
    assert (result.error.kind, result.error.line) == (kind, line)
    shown, caret = result.text.split("\n")[1:3]
    assert shown[caret.index("^") : len(caret)] == marked
    assert ".py" not in result.text


@pytest.mark.parametrize("script", ["x = '\0'\0", "x = '\ud800'", "raise SystemExit(1)", "raise KeyboardInterrupt"])
def test_odd_scripts_fail_as_results(script):
    result = tools.execute_sync(script)
    assert result.error.kind in ("syntax", "runtime")
    assert result.text.encode()


@pytest.mark.parametrize("module", MODULES)
def test_a_listed_member_is_there_wherever_cpython_has_it(module):
    real = importlib.import_module(module)
    members = [name for each in MODULES[module].split() if hasattr(real, name := each.rstrip("*"))]
    script = f"import {module}\n[name for name in {members} if not hasattr({module}, name)]"
    assert value_of(script) == []


def test_the_part_of_asyncio_that_a_worker_never_loads_is_refused_and_not_merely_missing():
    result = tools.execute_sync("import asyncio\ngetattr(asyncio, 'to_thread', 'absent')")
    assert "Forbidden or unknown module member: asyncio.to_thread" in result.error.message


def test_a_tool_is_a_coroutine_function():
    script = "import asyncio\nasync def f(): pass\n"
    script += "[asyncio.iscoroutinefunction(each) for each in (tools.get_order, f, len)]"
    assert value_of(script) == [True, True, False]
