"""What tools really return reaches a script, with and without packages, and what a script returns reaches the model."""

import datetime as dt
import itertools
import sqlite3
import warnings
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from pydantic import BaseModel, SecretStr
from sqlalchemy import orm

from codetools import DefinitionError, Limits, Tool, create_code_tools

DAYS = pd.date_range("2024-03-30", periods=3, name="day")
FRAME = pd.DataFrame(
    {
        "int": np.array([1, 2, 3], "int16"),
        "float": [0.5, np.nan, np.inf],
        "text": ["a\0b", None, "é"],
        "names": ["", None, "é"],
        "string": pd.array([None, "a", "a"], dtype="string"),
        "python": pd.array([None, "a", "a"], dtype="string[python]"),
        "object": pd.array(["a", "b", "c"], dtype=object),
        "mixed": [1, 1.0, Decimal("1.10")],
        "nullable": pd.array([2**62 + 1, None, 3], dtype="Int64"),
        "flag": pd.array([True, None, False]),
        "when": pd.to_datetime(["2024-01-01 00:00:00.000000001", None, "2024-01-03 00:00:00.0"]),
        "zoned": DAYS.tz_localize("Europe/Oslo"),
        "utc": DAYS.tz_localize("UTC"),
        "span": pd.to_timedelta([1, None, 3], unit="h"),
        "month": DAYS.to_period("M"),
        "size": pd.Categorical(["s", None, "l"], ["s", "m", "l"], ordered=True),
        "band": pd.cut([1, 5, 9], [0, 4, 10]),
    }
)
TABLES = [
    FRAME,
    FRAME.iloc[:0],
    FRAME[[]],
    FRAME.set_index(DAYS),
    FRAME.set_index(["int", "object"]),
    FRAME[["int", "int"]].iloc[::-1],
    FRAME.groupby("object")[["int"]].agg(["min", "max"]),
    FRAME.zoned,
    pd.Series([1, 2], name=("a", "b")),
    pd.Series({"a": [1], "b": [2]}),
]


def given(value, code="await tools.get()", wrap=create_code_tools, **options):
    return wrap({"get": lambda: value}, **options).execute_sync(code)


@pytest.mark.parametrize("is_stored", [False, True])
def test_tables_arrive_as_they_were(with_packages, tmp_path, is_stored):
    facts = "[(t.to_string(), repr(t.dtypes), repr(t.axes), repr(getattr(t, 'name', 0))) for t in found['tables']]"
    store = tmp_path / "runs.db" if is_stored else None
    result = given({"tables": TABLES}, f"found = await tools.get()\n{facts}", with_packages, store=store)
    assert (result.error, result.value) == (None, eval(facts, {"found": {"tables": TABLES}}))


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (
            FRAME[["float", "text", "nullable", "when", "size"]].iloc[[1]],
            [{"index": 1} | dict.fromkeys("float text nullable when size".split())],
        ),
        (FRAME[["month", "band"]].head(1), [{"month": "2024-03", "band": "(0, 4]"}]),
        (FRAME[["int"]].set_index(DAYS).head(1), [{"day": dt.datetime(2024, 3, 30), "int": 1}]),
        (FRAME[["int"]].set_index("int", drop=False).head(1), [{"int": 1}]),
        (FRAME[["int"]].describe().head(1), [{"index": "count", "int": 3.0}]),
        (TABLES[5].head(1), [{"index": 2, "int": 3, "int.1": 3}]),
        (pd.DataFrame({2023: {"sum": 5}, 2024: {"sum": 7}}).T, [{"index": 2023, "sum": 5}, {"index": 2024, "sum": 7}]),
        (pd.DataFrame({"n": [5, 7]}).groupby([1, 2]).sum(), [{"index": 1, "n": 5}, {"index": 2, "n": 7}]),
        (pd.DataFrame({"n": [5, 7]}, [0, 1]), [{"n": 5}, {"n": 7}]),
        (pd.Series([5], [["a"], [3]]), [{"index": "a", "index.1": 3, "value": 5}]),
        (TABLES[6].head(1), [{"object": "a", "int_min": 1, "int_max": 1}]),
        (FRAME.nullable, [2**62 + 1, None, 3]),
        (FRAME.groupby("object").int.sum(), {"a": 1, "b": 2, "c": 3}),
        (pd.Series([1, 2], ["a", "a"]), [{"index": "a", "value": 1}, {"index": "a", "value": 2}]),
        (
            [pd.NaT, pd.NA, np.datetime64("NaT"), np.int8(1), np.True_, np.longdouble(2)],
            [None, None, None, 1, True, 2.0],
        ),
        (np.array(["2024-01-02"], "M8[ns]"), [dt.datetime(2024, 1, 2)]),
        ({"key": SecretStr("hush")}, {"key": "**********"}),
    ],
)
def test_without_packages_they_arrive_as_plain_data(value, plain):
    assert given(value, "repr(await tools.get())").value == repr(plain)


def test_a_table_leaves_a_script_as_rows_and_the_model_sees_its_ends(with_packages):
    sent = []
    code = """import pandas as pd
frame = pd.DataFrame({"n": [None, *range(999)]}).rename_axis("row")
await tools.save(frame.head(2))
frame"""
    result = with_packages({"save": lambda rows: sent.extend(rows)}).execute_sync(code)
    assert sent == result.value[:2] == [{"row": 0, "n": None}, {"row": 1, "n": 0}]
    assert result.text.startswith('{"rows": 1000, "columns": ["row", "n"], "head": [[0, null], ')
    assert result.text.endswith("[999, 998.0]]}") and len(result.text) < 300


class Base(orm.DeclarativeBase):
    pass


class User(Base):
    __tablename__ = "users"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    password: orm.Mapped[str]


class PublicUser(BaseModel):
    id: int


def test_sql_rows_cross_and_an_orm_object_needs_an_output_schema():
    with sa.create_engine("sqlite://").connect() as connection:
        rows = connection.execute(sa.text("select 1 as id, 2 as id, null as note")).all()
    assert given(rows).value == [{"id": 1, "id.1": 2, "note": None}]

    def users() -> list[User] | None:
        return [User(id=1, password="x")]

    with pytest.warns(UserWarning, match="'users' is declared to return User.*output_schema"):
        assert "output_schema" in create_code_tools([users]).execute_sync("await tools.users()").text
    with warnings.catch_warnings(action="error"):
        tools = create_code_tools([Tool(users, output_schema=list[PublicUser])])
        for kind in (Any, None, pd.DataFrame, sa.Row, SecretStr, Decimal, dict[str, PublicUser], np.ndarray, range):
            users.__annotations__["return"] = kind
            create_code_tools([users])
    assert tools.execute_sync("await tools.users()").value == [{"id": 1}]


def test_a_generator_is_read_once_as_a_part_of_the_call():
    def cursor():
        return sqlite3.connect(":memory:").execute("select 1")

    def broken():
        yield 1
        raise OSError("halfway")

    async def nested():
        return {"rows": ("x" * 1000 for _ in range(999))}

    tools = create_code_tools(
        {"cursor": cursor, "broken": broken, "nested": nested, "flood": lambda: itertools.repeat("x" * 9999)}
    )
    assert tools.execute_sync("await tools.cursor(), len((await tools.nested()).rows)").value == ([(1,)], 999)
    assert "halfway" in tools.execute_sync("await tools.broken()").text
    assert "had not ended" in tools.execute_sync("await tools.flood()").text


def test_a_failure_shows_a_tables_columns_and_the_description_its_packages(with_packages):
    assert 'DataFrame("int": int16)' in given(FRAME[["int"]], "(await tools.get())['x']", with_packages).text
    assert "matplotlib, numpy, pandas" in with_packages()["execute_tools"].description
    assert "They also have these packages" in with_packages().execute_sync("import scipy").text
    assert "Forbidden import: pandas" in create_code_tools([]).execute_sync("import pandas").text


@pytest.mark.parametrize("packages", ["pandas", ["os"], ["no_such_package"], ["numpy.linalg"], ["codetools"], [1]])
def test_a_wrong_package_is_refused_at_once(packages):
    with pytest.raises(DefinitionError, match="packages"):
        create_code_tools([], packages=packages)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("pd.DataFrame()", "`import pandas as pd`"),
        ("plt.plot()", "`import matplotlib.pyplot as plt`"),
        ("import pandas\npandas.Series([1]).to_csv('out/a.csv')", "Use a plain name, such as 'a.csv'"),
        ("import pandas\npandas.read_csv('/mnt/data/a.csv')", "the script has no files"),
        ("import pandas\npandas.read_parquet('a.parquet')", "pandas.read_parquet(path)"),
        ("import pandas\npandas.read_cvs('a.csv')", "Did you mean read_csv?"),
        ("from pandas.io.formats.style import Nothing", "cannot import name 'Nothing'"),
        ("import os", "Forbidden import: os"),
        ("import pandas\npandas.DataFrame({'a': [1]}).dtypes", '{"a": "int64"}'),
        ("import io\n{'type': 'file', 'mime_type': 'text/csv', 'data': io.BytesIO(b'a')}", "file.csv"),
    ],
)
def test_a_first_attempt_works_or_is_told_the_remedy(with_packages, code, said):
    assert said in with_packages().execute_sync(code).text


@pytest.mark.parametrize("name", ["pyarrow", "polars"])
def test_a_package_that_needs_threads_is_refused_with_the_way_round(name):
    with pytest.raises(DefinitionError, match=r"needs threads.*read_parquet"):
        create_code_tools([], packages=["pandas", name])


def test_workers_with_packages_are_not_reused():
    with pytest.raises(DefinitionError, match="reuse_workers"):
        create_code_tools([], packages=["numpy"], reuse_workers=True)


def test_limits_hold(with_packages):
    tools = with_packages(limits=Limits(cpu_seconds=0.3, memory_mb=100))
    assert "100 MB" in tools.execute_sync("import numpy\nnumpy.ones(10**8)").text
    assert "CPU time" in tools.execute_sync("import numpy as np\nwhile True: np.linalg.inv(np.eye(300))").text


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-10-27 02:00+02:00", periods=2, freq="h").tz_convert("Europe/Oslo"),
        pd.to_datetime([1, 2]),
        pd.to_timedelta([1, 2]),
        pd.Index([None, np.nan], dtype=object),
    ],
)
def test_a_series_keeps_the_rows_whose_labels_would_be_one_key(index):
    rows = create_code_tools({"get": lambda: pd.Series([1, 2], index)}).execute_sync("await tools.get()").value
    assert [row["value"] for row in rows] == [1, 2]
