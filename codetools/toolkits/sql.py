"""A SQL database as a toolkit: its schema, a select that cannot write, and a write that needs approval."""

import datetime as dt
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Unpack
from uuid import UUID

from codetools.errors import DefinitionError, ToolError
from codetools.extras import require
from codetools.tool import Tool, Toolkit
from codetools.toolkits.selection import Selection, select

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

_GUIDELINES = (
    "A {dialect} database. Look at the schema before you write a query. Filter, join and aggregate in SQL: a select "
    "gives at most {max_rows} rows. Pass values as parameters (`WHERE id = :id`), never by formatting them in."
)
# For a URL that names no driver: the driver, which is also its module, and the extra that installs it.
_DRIVERS = {"postgresql": ("psycopg", "postgres"), "mysql": ("pymysql", "mysql"), "mariadb": ("pymysql", "mysql")}
_DATA = (type(None), int, float, str, bytes, dict, Decimal, UUID, dt.date, dt.time, dt.timedelta)


def sql_toolkit(
    database: "str | Engine",
    *,
    name: str = "sql",
    max_rows: int = 10_000,
    timeout_seconds: float = 30,
    allow_superuser: bool = False,
    **selection: Unpack[Selection],
) -> Toolkit:
    """`schema`, `select` and `write` for a SQLAlchemy URL or engine: SQLite, PostgreSQL, MySQL or MariaDB."""
    require("sqlalchemy", "sql")
    if max_rows < 1 or timeout_seconds <= 0:
        raise DefinitionError("max_rows and timeout_seconds must be above zero.")
    tools = _Database(_engine(database) if isinstance(database, str) else database, max_rows, timeout_seconds)
    tools.check(allow_superuser)
    members = [
        Tool(tools.schema, read_only=True),
        Tool(tools.select, read_only=True),
        Tool(tools.write, needs_approval=True),
    ]
    guidelines = _GUIDELINES.format(dialect=tools.engine.dialect.name, max_rows=max_rows)
    return select(Toolkit(name, members, guidelines), **selection)


def _engine(address: str) -> "Engine":
    import sqlalchemy

    try:
        url = sqlalchemy.make_url(address.replace("postgres://", "postgresql://", 1))
        if url.drivername in _DRIVERS:
            driver, extra = _DRIVERS[url.drivername]
            require(driver, extra)
            url = url.set(drivername=f"{url.drivername}+{driver}")
        if url.get_backend_name() == "sqlite" and "uri" not in url.query and not os.path.isfile(url.database or ""):
            raise DefinitionError(f"There is no SQLite file {url.database!r}; check the path, or pass an engine.")
        return sqlalchemy.create_engine(url, pool_pre_ping=True)
    except sqlalchemy.exc.ArgumentError as error:
        raise DefinitionError(
            f"{error}; give a URL such as sqlite:///shop.db or postgresql://user@host/shop."
        ) from None


class _Database:
    def __init__(self, engine: "Engine", max_rows: int, seconds: float) -> None:
        self.engine, self._max_rows, self._seconds = engine, max_rows, seconds
        # SQLite's pools may hand one connection to two threads, and a select's guards are set on the connection.
        self._turn = threading.RLock() if engine.dialect.name == "sqlite" else nullcontext()

    def check(self, allow_superuser: bool) -> None:
        from codetools.toolkits.read_only import READERS

        if self.engine.driver not in READERS or self.engine.dialect.is_async:
            raise DefinitionError(
                f"A select cannot be kept read-only through {self.engine.url.drivername}; "
                f"use a synchronous engine with one of {', '.join(READERS)}."
            )
        try:
            with self._connection() as connection:
                asking = "SELECT has_function_privilege('lo_export(oid, text)', 'execute')"
                mighty = self.engine.dialect.name == "postgresql" and connection.exec_driver_sql(asking).scalar()
        except ToolError as error:
            raise DefinitionError(f"The database cannot be reached; check the URL. {error}") from None
        if mighty and not allow_superuser:
            raise DefinitionError(
                "This PostgreSQL role can write the server's files even from a read-only select; "
                "connect as an ordinary role, or pass allow_superuser=True."
            )

    def schema(self, table: str | None = None, schema: str | None = None) -> dict[str, dict[str, Any]]:
        """Describe the database's tables and views, by name: their columns, primary key and foreign keys.

        Args:
            table: Describe only this one.
            schema: A schema other than the default.
        """
        import sqlalchemy

        with self._connection() as connection:
            inspector = sqlalchemy.inspect(connection)
            names = sorted(inspector.get_table_names(schema) + inspector.get_view_names(schema))
            if table is not None and table not in names:
                raise ToolError(f"There is no table {table!r}; the tables are {', '.join(names)}.")
            return {
                each: {
                    "columns": [
                        {"name": column["name"], "type": str(column["type"]), "nullable": column["nullable"]}
                        for column in inspector.get_columns(each, schema)
                    ],
                    "primary_key": inspector.get_pk_constraint(each, schema)["constrained_columns"],
                    "foreign_keys": [
                        {
                            "columns": key["constrained_columns"],
                            "table": key["referred_table"],
                            "to": key["referred_columns"],
                        }
                        for key in inspector.get_foreign_keys(each, schema)
                    ],
                }
                for each in (names if table is None else [table])
            }

    def select(self, query: str, parameters: dict[str, Any] | None = None) -> list[dict[str, Any]]:
        """Run one read-only SQL query on the database, and give its rows.

        Args:
            query: One SELECT, with `:name` where a parameter goes.
        """
        from codetools.toolkits.read_only import READERS, bind

        read, most = READERS[self.engine.driver], self._max_rows + 1
        with self._connection(f" (A select runs one read-only query, for at most {self._seconds:g} s.)") as connection:
            bound = bind(connection, query.rstrip("; \t\r\n"), parameters)
            with read(connection, bound, self._seconds, most) as cursor:
                return self._rows(cursor)

    def write(self, statement: str, parameters: dict[str, Any] | None = None) -> dict[str, Any]:
        """Change the database with one SQL statement (insert, update, delete, create, alter or drop) and commit.

        Gives `rowcount`, and the `rows` of a RETURNING clause.

        Args:
            statement: The statement, with `:name` where a parameter goes.
        """
        from codetools.toolkits.read_only import bind

        with self._connection() as connection, connection.begin(), closing(connection.connection.cursor()) as cursor:
            cursor.execute(*bind(connection, statement, parameters))
            return {"rows": self._rows(cursor), "rowcount": max(cursor.rowcount, 0)}

    def _rows(self, cursor: Any) -> list[dict[str, Any]]:
        names = [column[0] for column in cursor.description or ()]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ToolError(f"Two columns are named {repeated[0]!r}; rename one with AS.")
        rows: Sequence[Any] = cursor.fetchmany(self._max_rows + 1) if names else ()
        if len(rows) > self._max_rows:  # a silently shortened list would give wrong totals
            raise ToolError(f"More than {self._max_rows} rows; aggregate in SQL, or page with LIMIT and OFFSET.")
        return [dict(zip(names, map(_as_data, row), strict=True)) for row in rows]

    @contextmanager
    def _connection(self, note: str = "") -> Iterator["Connection"]:
        from sqlalchemy.exc import SQLAlchemyError

        try:
            with self._turn, self.engine.connect() as connection:
                yield connection
        except (SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error) as error:
            raise ToolError(f"{getattr(error, 'orig', None) or error}{note}") from error


def _as_data(value: Any) -> Any:
    """A driver's own types, such as addresses and ranges, as text."""
    if isinstance(value, list | tuple):
        return [_as_data(each) for each in value]
    return value if isinstance(value, _DATA) else str(value)
