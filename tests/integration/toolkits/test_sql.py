"""The SQL toolkit on real SQLite, PostgreSQL and MariaDB."""

import sqlite3
import tempfile
from decimal import Decimal
from pathlib import Path

import pytest
import sqlalchemy

from codetools.errors import DefinitionError, ToolError
from codetools.toolkits.sql import sql_toolkit
from support.calling import call, failure

UNATTENDED = {"write": {"needs_approval": False}}
WRITES = [
    "DELETE FROM items",
    "DELETE FROM items RETURNING id",
    "DROP TABLE items",
    "CREATE TABLE extra (a INT)",
    "SELECT 1; DELETE FROM items",
    "SELECT 1; COMMIT; DELETE FROM items; COMMIT",
    "COMMIT; DELETE FROM items",
    "COMMIT",
    "SET TRANSACTION READ WRITE",
    "SELECT 1); DELETE FROM items; SELECT (1",
    "WITH gone AS (DELETE FROM items RETURNING id) SELECT * FROM gone",
    "WITH a AS (SELECT 1) DELETE FROM items",
    "SELECT * INTO extra FROM items",
    "SELECT wipe()",
    "SELECT nextval('counter')",
    "SELECT nextval(counter)",
    "SELECT set_config('transaction_read_only', 'off', true), wipe()",
    "SELECT set_config('transaction_read_only', NULL, true), setval('counter', 9)",
    "SELECT U&\"set_confi\\0067\"('transaction_read_only', NULL, true), setval('counter', 9)",
    "SELECT query_to_xml('SELECT set_' || 'config(''transaction_read_only'', NULL, true)', true, true, ''), "
    "setval('counter', 9)",
    "SELECT forget('transaction_read_only'), setval('counter', 9)",
    "SELECT setval('counter', 9) FROM unlocked",
    "SELECT lo_export(lo_from_bytea(0, 'a'), '{file}')",
    "EXPLAIN ANALYZE DELETE FROM items",
    "COPY items TO '{file}'",
    "SELECT * FROM items INTO OUTFILE '{file}'",
    "SELECT 1 INTO DUMPFILE '{file}'",
    "SELECT 1 + /*!50000 1 INTO OUTFILE '{file}' */",
    "SELECT 1) INTO OUTFILE '{file}' FROM items WHERE (1",
    "SET STATEMENT tx_read_only = 0 FOR DELETE FROM items",
    "ATTACH '{file}' AS other",
    "VACUUM INTO '{file}'",
    "PRAGMA query_only = 0",
    "PRAGMA user_version = 3",
    "UPDATE sqlite_master SET sql = ''",
]
EXTRAS = {
    "sqlite": [],
    "postgresql": [
        "CREATE SEQUENCE counter",
        "CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM items; SELECT 1' LANGUAGE sql",
        "CREATE FUNCTION forget(name text) RETURNS text AS 'SELECT set_config(name, NULL, true)' LANGUAGE sql",
        "CREATE VIEW unlocked AS SELECT forget('transaction_read_only')",
    ],
    "mysql": ["CREATE SEQUENCE counter", "CREATE FUNCTION wipe() RETURNS INT BEGIN DELETE FROM items; RETURN 1; END"],
}


@pytest.fixture(scope="module", params=EXTRAS)
def url(request, tmp_path_factory):
    if request.param == "sqlite":
        sqlite3.connect(path := tmp_path_factory.mktemp("sql") / "shop.db").close()
        address = f"sqlite:///{path}"
    else:
        postgres = request.param == "postgresql"
        admin = sqlalchemy.make_url(request.getfixturevalue("postgres_url" if postgres else "mariadb_url"))
        name = tmp_path_factory.mktemp("shop").name
        engine = sqlalchemy.create_engine(admin.set(drivername="postgresql+psycopg") if postgres else admin)
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            if postgres:
                connection.exec_driver_sql(f"CREATE ROLE {name} LOGIN")
            connection.exec_driver_sql(f"CREATE DATABASE {name}" + (f" OWNER {name}" if postgres else ""))
        engine.dispose()
        address = str(admin.set(database=name, username=name if postgres else admin.username))
    write = sql_toolkit(address, settings=UNATTENDED).tools["write"]
    for statement in [
        "CREATE TABLE items (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL)",
        "CREATE TABLE sales (item INT, FOREIGN KEY (item) REFERENCES items (id))",
        "INSERT INTO items VALUES (1, 'pen'), (2, '50% :off')",
        *EXTRAS[request.param],
    ]:
        call(write, statement=statement)
    return address


def test_the_schema_is_described(url):
    schema = sql_toolkit(url).tools["schema"]
    tables = call(schema)
    assert tables["items"]["columns"][1] == {"name": "name", "type": "VARCHAR(20)", "nullable": False}
    assert tables["items"]["primary_key"] == ["id"]
    assert tables["sales"]["foreign_keys"] == [{"columns": ["item"], "table": "items", "to": ["id"]}]
    assert "items, sales" in str(failure(schema, table="item"))


@pytest.mark.parametrize(
    ("query", "parameters", "ids"),
    [
        ("SELECT * FROM items ORDER BY id DESC;\n", None, [2, 1]),
        ("SELECT id FROM items WHERE name = '50% :off' -- why", None, [2]),
        ("SELECT id FROM items WHERE name LIKE 'p%' AND id = :id", {"id": 1}, [1]),
        ("SELECT id FROM items WHERE name = :name", {"name": "' OR ''='"}, []),
        ("SELECT id FROM items WHERE name = '50% :off' AND id = :id -- it's :not /* one", {"id": 2}, [2]),
        ("SELECT id FROM items WHERE id IN :ids AND id NOT IN ( :but )", {"ids": [1, 2], "but": (2, 3)}, [1]),
        ("SELECT id FROM items WHERE id IN (:a, :b) AND id IN (:a)", {"a": 1, "b": 2}, [1]),
        ("SELECT id FROM items WHERE id + 0 > :least", {"least": Decimal("1.5"), "spare": 0}, [2]),
        ("SELECT id FROM items WHERE id = 1 AND :a = '{\"b\": 1}'", {"a": {"b": 1}}, [1]),
        ("WITH RECURSIVE n(id) AS (SELECT 1 UNION SELECT id + 1 FROM n WHERE id < 3) SELECT * FROM n", None, [1, 2, 3]),
        ("SELECT id FROM items UNION SELECT 7 ORDER BY id DESC LIMIT 2", None, [7, 2]),
    ],
)
def test_ordinary_queries_run(url, query, parameters, ids):
    assert [row["id"] for row in call(sql_toolkit(url).tools["select"], query=query, parameters=parameters)] == ids


@pytest.mark.parametrize(
    ("condition", "value", "words"),
    [
        ("name = ':q'", " OR 1=1 OR ", "inside quotes"),
        ("name LIKE '%:q%'", "pe", "inside quotes"),
        ("id IN :q", [], "is empty"),
    ],
)
def test_a_misplaced_parameter_is_explained_and_never_becomes_sql(url, condition, value, words):
    query = f"SELECT id FROM items WHERE {condition}"
    assert words in str(failure(sql_toolkit(url).tools["select"], query=query, parameters={"q": value}))


def test_postgres_casts_slices_and_quotes_stand_beside_parameters(postgres_url):
    select = sql_toolkit(postgres_url, allow_superuser=True).tools["select"]
    query = r"SELECT :id::int AS a, (:xs::int[])[:1] AS b, $x$it's :id$x$ || E'\' :id' AS c"
    assert call(select, query=query, parameters={"id": "7", "xs": [4, 5]}) == [{"a": 7, "b": [4], "c": "it's :id' :id"}]


def test_a_write_that_fails_has_had_no_effect_and_one_that_was_made_does_not_fail(url):
    tools = sql_toolkit(url, max_rows=1, settings=UNATTENDED).tools
    failure(tools["write"], statement="INSERT INTO sales VALUES (1); COMMIT; INSERT INTO absent VALUES (1)")
    assert call(tools["select"], query="SELECT * FROM sales") == []
    reply = call(tools["write"], statement="INSERT INTO sales VALUES (1), (2), (2), (2) RETURNING item")
    assert (reply["rowcount"], reply["rows"]) == (4, None) and "was made" in reply["note"]
    assert call(tools["write"], statement="DELETE FROM sales")["rowcount"] == 4


@pytest.mark.parametrize("url", ["postgresql", "mysql"], indirect=True)  # SQLite has no connection to lose
def test_a_write_whose_connection_is_lost_has_an_unknown_outcome(url):
    tools = sql_toolkit(url, settings=UNATTENDED).tools
    hang_up = "KILL CONNECTION_ID()" if url.startswith("mysql") else "SELECT pg_terminate_backend(pg_backend_pid())"
    assert failure(tools["write"], statement=hang_up).kind == "unknown"
    assert failure(tools["write"], statement="DELETE FROM absent").kind == "tool"


@pytest.mark.parametrize("url", ["sqlite", "mysql"], indirect=True)  # PostgreSQL lets no view break
def test_a_broken_view_hides_no_other_table(url):
    tools = sql_toolkit(url, settings=UNATTENDED).tools
    for statement in "CREATE TABLE old (a INT)", "CREATE VIEW broken AS SELECT a FROM old", "DROP TABLE old":
        call(tools["write"], statement=statement)
    tables = call(tools["schema"])
    call(tools["write"], statement="DROP VIEW broken")
    assert tables["broken"]["error"] and tables["items"]["primary_key"] == ["id"]


def test_no_select_can_write(url):
    tools = sql_toolkit(url).tools
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o777)  # the server could write here if it were allowed to
        for query in WRITES:
            with pytest.raises(ToolError, match="one read-only query"):
                pytest.fail(f"{query} gave {call(tools['select'], query=query.format(file=Path(folder, 'out')))}")
        assert not list(Path(folder).iterdir())
    assert len(call(tools["select"], query="SELECT * FROM items")) == 2
    assert "extra" not in call(tools["schema"])


def test_a_write_needs_approval_and_then_commits(url):
    insert = {"statement": "INSERT INTO sales VALUES (:id)", "parameters": {"id": 1}}
    assert failure(sql_toolkit(url).tools["write"], **insert).kind == "denied"
    tools = sql_toolkit(url, settings=UNATTENDED).tools
    assert call(tools["select"], query="SELECT * FROM sales") == []
    assert call(tools["write"], **insert) == {"rows": [], "rowcount": 1}
    assert call(
        sql_toolkit(url).tools["write"].replace(needs_approval=False), statement="DELETE FROM sales RETURNING item"
    )["rows"] == [{"item": 1}]


def test_a_result_is_whole_or_an_error(url):
    select = sql_toolkit(url, max_rows=1, timeout_seconds=0.5).tools["select"]
    assert "More than 1 rows" in str(failure(select, query="SELECT * FROM items"))
    assert "rename one" in str(failure(select, query="SELECT id, id FROM items"))
    assert "'b'" in str(failure(select, query="SELECT :a, :b", parameters={"a": 1}))
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 900)"
    endless = f"{numbers} SELECT sum(a.i + b.i + c.i + d.i) FROM n a, n b, n c, n d"
    assert any(word in str(failure(select, query=endless)) for word in ("interrupted", "timeout", "max_statement_time"))


def test_sqlite_virtual_tables_can_be_read():
    engine = sqlalchemy.create_engine(
        "sqlite://", poolclass=sqlalchemy.StaticPool, connect_args={"check_same_thread": False}
    )
    tools = sql_toolkit(engine, settings=UNATTENDED).tools
    call(tools["write"], statement="CREATE VIRTUAL TABLE notes USING fts5(body)")
    call(tools["write"], statement="INSERT INTO notes VALUES ('red pen')")
    query = "SELECT body, value FROM notes('pen'), json_each('[1]')"
    assert call(tools["select"], query=query) == [{"body": "red pen", "value": 1}]


def test_a_postgres_superuser_is_refused_unless_allowed(postgres_url):
    with pytest.raises(DefinitionError, match="ordinary role"):
        sql_toolkit(postgres_url)
    select = sql_toolkit(postgres_url, allow_superuser=True).tools["select"]
    assert call(select, query="SELECT ARRAY['127.0.0.1'::inet] AS a") == [{"a": ["127.0.0.1"]}]


@pytest.mark.parametrize(
    ("address", "words"),
    [("shop.db", "give a URL"), ("sqlite:///absent.db", "no SQLite file"), ("postgresql:///a?host={}", "be reached")],
)
def test_a_bad_address_is_reported_at_once(address, words, tmp_path):
    with pytest.raises(DefinitionError, match=words):
        sql_toolkit(address.format(tmp_path))


@pytest.mark.parametrize(
    ("database", "options", "words"),
    [
        (Path("shop.db"), {}, "give a URL"),
        (None, {}, "give a URL"),
        (f"sqlite:///{__file__}", {}, "not a database"),
        (sqlalchemy.make_url("sqlite:///absent.db"), {}, "no SQLite file"),
        ("postgresql://user@localhost:port/shop", {}, "port"),
        ("postgresql+pg8000:///shop", {}, "pg8000"),
        ("sqlite://", {"max_rows": 1e4}, "whole number"),
        ("sqlite://", {"timeout_seconds": None}, "timeout_seconds"),
    ],
)
def test_a_bad_option_is_reported_at_once(database, options, words):
    with pytest.raises(DefinitionError, match=words):
        sql_toolkit(database, **options)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_write_that_begins_with_with_is_counted_and_whole(url):
    tools = sql_toolkit(url, settings=UNATTENDED).tools
    rows = "-- two rows\nWITH n(i) AS (VALUES (901), (902)) "
    assert call(tools["write"], statement=f"{rows} INSERT INTO sales SELECT i FROM n")["rowcount"] == 2
    assert call(tools["write"], statement=f"{rows} DELETE FROM sales WHERE 0")["rowcount"] == 0
    call(tools["write"], statement="CREATE UNIQUE INDEX one_each ON sales (item)")
    failure(tools["write"], statement=f"{rows} INSERT OR FAIL INTO sales SELECT i - 1 FROM n")
    assert call(tools["select"], query="SELECT count(*) AS n FROM sales") == [{"n": 2}]
