"""A SQL database as a toolkit: its schema, a select that cannot write, and a write that needs approval."""

import datetime as dt
import math
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from decimal import Decimal
from functools import cached_property, lru_cache, partial, wraps
from typing import TYPE_CHECKING, Any, Unpack, cast
from uuid import UUID

import anyio.to_thread

from codetools.errors import DefinitionError, ToolError
from codetools.extras import require
from codetools.integrations.credentials import ForCaller, ask, no_credentials
from codetools.toolkits.placeholders import Bound, bind
from codetools.toolkits.selection import Selection, check_sizes, select
from codetools.tools.context import CallContext
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection, Engine, Pool

_GUIDELINES = (
    "A {dialect} database. Look at the schema before you write a query. Filter, join and aggregate in SQL: a select "
    "gives at most {max_rows} rows. Pass values as parameters (`id = :id`, `id IN :ids`), never by formatting them in."
)
# For a URL that names no driver: the driver, which is also its module, and the extra that installs it.
_DRIVERS = {"postgresql": ("psycopg", "postgres"), "mysql": ("pymysql", "mysql"), "mariadb": ("pymysql", "mysql")}
_MOST_CONNECTIONS = 16  # that one toolkit opens at once, beside those of its engine's pool
_MOST_DATABASES = 256
_WITH = re.compile(r"(?is)(?:\s|--[^\n]*|/\*.*?\*/)*+with\b")
_DATA = (type(None), int, float, str, bytes, dict, Decimal, UUID, dt.date, dt.time, dt.timedelta)


def sql_toolkit(
    database: "str | URL | Engine | ForCaller[str | URL | Engine]",
    *,
    name: str = "sql",
    max_rows: int = 10_000,
    timeout_seconds: float = 30,
    allow_superuser: bool = False,
    **selection: Unpack[Selection],
) -> Toolkit:
    """Make a toolkit of `schema`, `select` and `write` for SQLite, PostgreSQL, MySQL or MariaDB.

    Args:
        database: A SQLAlchemy URL, or a synchronous engine. A sync or async function of the `CallContext` gives each
            caller's own; if it fails, the call is not made.
        name: What scripts call the toolkit.
        max_rows: A select that would give more rows fails.
        timeout_seconds: The longest that a select may run.
        allow_superuser: Accept a PostgreSQL role that can write the server's files.
        **selection: `only`, `exclude` and `settings`, as `select` takes them.

    Returns:
        The toolkit. `write` needs approval.

    Raises:
        DefinitionError: The database cannot be reached, or a select could not be kept read-only on it.
    """
    require("sqlalchemy", "sql")
    check_sizes(max_rows=max_rows)
    if not isinstance(timeout_seconds, int | float) or not 0 < timeout_seconds < math.inf:
        raise DefinitionError(f"timeout_seconds is {timeout_seconds!r}; make it a positive, finite number.")
    slots = threading.BoundedSemaphore(_MOST_CONNECTIONS)

    def opened(given: Any) -> _Database:
        found = _Database(_engine(given), max_rows, timeout_seconds, slots, is_for_callers=callable(database))
        found.check(allow_superuser)
        return found

    tools: list[Callable[..., Any]]
    if callable(database):
        cached = lru_cache(_MOST_DATABASES)(opened)
        tools = [_for_caller(each, database, cached) for each in (_Database.schema, _Database.select, _Database.write)]
        dialect = "SQL"
    else:
        only = opened(database)
        tools = [only.schema, only.select, only.write]
        dialect = only.engine.dialect.name
    members = [Tool(tools[0], read_only=True), Tool(tools[1], read_only=True), Tool(tools[2], needs_approval=True)]
    return select(Toolkit(name, members, _GUIDELINES.format(dialect=dialect, max_rows=max_rows)), **selection)


def _for_caller(
    method: Callable[..., Any], database: ForCaller[Any], opened: Callable[[Any], "_Database"]
) -> Callable[..., Any]:
    """Make a tool that calls a method on the caller's own database."""

    def call(given: Any, context: CallContext, arguments: dict[str, Any]) -> Any:
        try:
            own = opened(given)
        except (DefinitionError, TypeError) as error:
            raise no_credentials(str(error)) from None
        return method(own, context, **arguments)

    @wraps(method)
    async def execute(_self: None, context: CallContext, **arguments: Any) -> Any:
        given = await ask(database, context)
        return await anyio.to_thread.run_sync(call, given, context, arguments, abandon_on_cancel=True)

    return partial(execute, None)


def _engine(database: Any) -> "Engine":
    import sqlalchemy

    remedy = "give a URL such as sqlite:///shop.db or postgresql://user@host/shop"
    if not isinstance(database, str | sqlalchemy.URL):
        if not hasattr(database, "driver"):
            raise DefinitionError(f"The database is a {type(database).__name__}; {remedy}, or a SQLAlchemy engine.")
        return cast("Engine", database)
    try:
        url = sqlalchemy.make_url(database)
        if url.drivername == "postgres":
            url = url.set(drivername="postgresql")
        if url.drivername in _DRIVERS:
            driver, extra = _DRIVERS[url.drivername]
            require(driver, extra)
            url = url.set(drivername=f"{url.drivername}+{driver}")
        if url.get_backend_name() == "sqlite" and "uri" not in url.query and not os.path.isfile(url.database or ""):
            raise DefinitionError(f"There is no SQLite file {url.database!r}; check the path, or pass an engine.")
        return sqlalchemy.create_engine(url, pool_pre_ping=True)
    except sqlalchemy.exc.ArgumentError as error:
        raise DefinitionError(f"{error}; {remedy}.") from None
    except ModuleNotFoundError as error:
        raise DefinitionError(f"The driver {error.name} is not installed; {remedy}, which names none.") from None
    except DefinitionError:
        raise
    except ValueError:  # its text may hold part of a password
        raise DefinitionError(f"The URL's port or an option cannot be read; {remedy}, with any @ as %40.") from None


class _Database:
    """One account's view of a database.

    A session keeps state, such as a role, a search path or a temporary table. So a select, and every call of an owner,
    has a connection to itself, and only the unscoped wrapper's other calls use the engine's pool.
    """

    def __init__(
        self, engine: "Engine", max_rows: int, seconds: float, slots: threading.Semaphore, *, is_for_callers: bool
    ) -> None:
        self.engine = engine
        self._max_rows = max_rows
        self._seconds = seconds
        self._slots = slots
        self._is_for_callers = is_for_callers
        # SQLite's pools may hand one connection to two threads, and a select's guards are set on the connection.
        self._turn = threading.RLock() if engine.dialect.name == "sqlite" else nullcontext()

    @cached_property
    def _fresh(self) -> "Pool | None":
        """A pool that opens connections as the engine's does, or None where SQLite has only one, as in memory."""
        from sqlalchemy import StaticPool

        if self.engine.dialect.name == "sqlite":
            file = (self.engine.url.database or "").removeprefix("file:")
            if not os.path.isfile(file) or isinstance(self.engine.pool, StaticPool):
                return None
        return self.engine.pool.recreate()

    def check(self, allow_superuser: bool) -> None:
        from codetools.toolkits.read_only import READERS

        if self.engine.driver not in READERS or self.engine.dialect.is_async:
            raise DefinitionError(
                f"A select cannot be kept read-only through {self.engine.url.drivername}; "
                f"use a synchronous engine with one of {', '.join(READERS)}."
            )
        try:
            with self._connection(None) as connection:
                if self.engine.dialect.name == "sqlite":  # which opens any file, and looks at it only now
                    connection.exec_driver_sql("PRAGMA schema_version")
                asking = "SELECT has_function_privilege('lo_export(oid, text)', 'execute')"
                mighty = self.engine.dialect.name == "postgresql" and connection.exec_driver_sql(asking).scalar()
        except ToolError as error:
            raise DefinitionError(f"The database cannot be reached; check the URL. {error}") from None
        if mighty and not allow_superuser:
            raise DefinitionError(
                "This PostgreSQL role can write the server's files even from a read-only select; "
                "connect as an ordinary role, or pass allow_superuser=True."
            )

    def schema(
        self, context: CallContext, table: str | None = None, schema: str | None = None
    ) -> dict[str, dict[str, Any]]:
        """Describe the database's tables and views, by name: their columns, primary key and foreign keys.

        Args:
            table: Describe only this one.
            schema: A schema other than the default.
        """
        import sqlalchemy

        with self._connection(context) as connection:
            inspector = sqlalchemy.inspect(connection)
            names = sorted(inspector.get_table_names(schema) + inspector.get_view_names(schema))
            if table is not None and table not in names:
                raise ToolError(f"There is no table {table!r}; the tables are {', '.join(names)}.")
            return {each: _described(inspector, each, schema) for each in (names if table is None else [table])}

    def select(
        self, context: CallContext, query: str, parameters: dict[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        """Run one read-only SQL query on the database, and give its rows.

        Args:
            query: One SELECT, with `:name` where a parameter goes.
        """
        from codetools.toolkits.read_only import READERS

        read, most = READERS[self.engine.driver], self._max_rows + 1
        note = f" (A select runs one read-only query, for at most {self._seconds:g} s.)"
        with self._connection(None, note) as connection:
            bound = bind(self.engine.driver, query.rstrip("; \t\r\n"), parameters)
            with read(connection, bound, self._seconds, most) as cursor:
                return self._rows(cursor)

    def write(self, context: CallContext, statement: str, parameters: dict[str, Any] | None = None) -> dict[str, Any]:
        """Change the database with one SQL statement (insert, update, delete, create, alter or drop) and commit.

        Gives `rowcount`, and the `rows` of a RETURNING clause, or None and a `note` if they cannot be given.

        Args:
            statement: The statement, with `:name` where a parameter goes.
        """
        bound = bind(self.engine.driver, statement, parameters)
        with self._connection(context) as connection:
            try:
                with connection.begin():
                    return self._written(connection.connection, bound)
            except Exception as error:
                if not connection.invalidated:
                    raise
                lost = (
                    "The connection to the database was lost. The write may have been committed; check with a select."
                )
                raise ToolError(lost, kind="unknown") from error

    def _written(self, raw: Any, bound: Bound) -> dict[str, Any]:
        with closing(raw.cursor()) as cursor:
            # Python's sqlite3 knows a write by its first word: after WITH, it opens no transaction and counts nothing.
            unnoticed = self.engine.dialect.name == "sqlite" and _WITH.match(bound[0])
            changes_before = unnoticed and raw.total_changes
            if unnoticed and not raw.in_transaction and getattr(raw, "autocommit", None) is not True:
                cursor.execute("BEGIN")
            # Outside a pipeline psycopg sends stacked statements, and a failure could hide that one had committed.
            with raw.pipeline() if self.engine.driver == "psycopg" else nullcontext():
                cursor.execute(*bound)
            reply: dict[str, Any]
            try:
                reply = {"rows": self._rows(cursor)}
            except ToolError as error:  # not a failure, since some tables and engines cannot roll back
                cursor.fetchall()  # SQLite counts the rows as they are read
                reply = {"rows": None, "note": f"The write was made, but its rows are left out. {error}"}
            if unnoticed and cursor.rowcount < 0 and raw.total_changes != changes_before:
                return reply | {"rowcount": cursor.execute("SELECT changes()").fetchone()[0]}
            return reply | {"rowcount": max(cursor.rowcount, 0)}

    def _rows(self, cursor: Any) -> list[dict[str, Any]]:
        names = [column[0] for column in cursor.description or ()]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ToolError(f"Two columns are named {repeated[0]!r}; rename one with AS.")
        rows: Sequence[Any] = cursor.fetchmany(self._max_rows + 1) if names else ()
        if len(rows) > self._max_rows:  # a silently shortened list would give wrong totals
            raise ToolError(f"More than {self._max_rows} rows; aggregate in SQL, or page with LIMIT and OFFSET.")
        return [dict(zip(names, map(_as_data, row), strict=True)) for row in rows]

    @contextmanager
    def _connection(self, context: CallContext | None, note: str = "") -> Iterator["Connection"]:
        """Lend a connection. With no context, it is one that nothing else has used or will use."""
        from sqlalchemy import Connection
        from sqlalchemy.exc import SQLAlchemyError

        is_pooled = context is not None and context.owner is None and not self._is_for_callers
        try:
            with self._turn:
                if is_pooled or self._fresh is None:
                    with self.engine.connect() as connection:
                        yield connection
                else:
                    with self._slots, Connection(self.engine, self._fresh.connect()) as connection:
                        connection.detach()  # so that it is closed after this call
                        yield connection
        except (SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error) as error:
            raise ToolError(f"{getattr(error, 'orig', None) or error}{note}") from error


def _described(inspector: Any, table: str, schema: str | None) -> dict[str, Any]:
    from sqlalchemy.exc import OperationalError, UnreflectableTableError

    try:
        columns = inspector.get_columns(table, schema)
    except (OperationalError, UnreflectableTableError) as error:  # one broken view must not hide the other tables
        return {"columns": [], "primary_key": [], "foreign_keys": [], "error": str(getattr(error, "orig", error))}
    return {
        "columns": [{"name": c["name"], "type": str(c["type"]), "nullable": c["nullable"]} for c in columns],
        "primary_key": inspector.get_pk_constraint(table, schema)["constrained_columns"],
        "foreign_keys": [
            {"columns": key["constrained_columns"], "table": key["referred_table"], "to": key["referred_columns"]}
            for key in inspector.get_foreign_keys(table, schema)
        ],
    }


def _as_data(value: Any) -> Any:
    """Give a driver's own types, such as addresses and ranges, as text."""
    if isinstance(value, list | tuple):
        return [_as_data(each) for each in value]
    return value if isinstance(value, _DATA) else str(value)
