"""Runs a query so that the database itself refuses to let it write. No SQL is parsed here.

A server's connection is left changed, so it must be closed afterwards.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from sqlalchemy import Connection

from codetools.toolkits.placeholders import Bound
from codetools.toolkits.postgres_functions import refuse_unsafe_functions

_SQLITE_READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
# What SQLite asks for on its own behalf when it opens a virtual table, such as json_each or a full-text index.
_SQLITE_INTERNAL = ((sqlite3.SQLITE_UPDATE, "sqlite_master"), (sqlite3.SQLITE_PRAGMA, "data_version"))


@contextmanager
def _sqlite(connection: Connection, query: Bound, seconds: float, most_rows: int) -> Iterator[Any]:
    """Run one statement under `query_only`, which stops writes, and an authorizer, which stops ATTACH and PRAGMA."""

    def authorize(action: int, subject: str | None, *_: object) -> int:
        allowed = action in _SQLITE_READS or (action, subject) in _SQLITE_INTERNAL
        return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

    raw: Any = connection.connection.dbapi_connection
    [before] = raw.execute("PRAGMA query_only").fetchone()
    deadline = time.monotonic() + seconds
    raw.execute("PRAGMA query_only = 1")
    raw.set_authorizer(authorize)
    raw.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    try:
        with closing(raw.execute(*query)) as cursor:
            yield cursor
    finally:
        raw.set_progress_handler(None, 0)
        raw.set_authorizer(None)
        raw.execute(f"PRAGMA query_only = {before}")


@contextmanager
def _postgresql(connection: Connection, query: Bound, seconds: float, most_rows: int) -> Iterator[Any]:
    """Run the query as a cursor, which takes one query only, in a read-only transaction that is never committed."""
    raw: Any = connection.connection.dbapi_connection
    raw.autocommit, raw.read_only = False, True
    raw.execute(f"SET LOCAL statement_timeout = {max(1, round(seconds * 1000))}")
    refuse_unsafe_functions(raw, query[0])
    with raw.cursor(name="codetools") as cursor:
        yield cursor.execute(*query)


@contextmanager
def _mysql(connection: Connection, query: Bound, seconds: float, most_rows: int) -> Iterator[Any]:
    """Run the query in a read-only transaction, if the server also accepts it as a subquery.

    The transaction alone would allow INTO OUTFILE, SET and COMMIT. None of them can stand inside parentheses, and a
    text that closes the parenthesis to get out is not valid by itself.
    """
    raw: Any = connection.connection.dbapi_connection
    mariadb = getattr(connection.dialect, "is_mariadb", False)
    timeout = f"max_statement_time = {seconds}" if mariadb else f"max_execution_time = {round(seconds * 1000)}"
    with closing(raw.cursor()) as cursor:
        statement = cursor.mogrify(*query)
        cursor.execute(f"SET {timeout}, sql_select_limit = {most_rows}")
        cursor.execute("SET SESSION TRANSACTION READ ONLY")
        cursor.execute("START TRANSACTION READ ONLY")
        cursor.execute("PREPARE only_parsed FROM %s", [f"SELECT EXISTS (\n{statement}\n)"])
        cursor.execute(statement)
        yield cursor


# By SQLAlchemy's name for the driver, since each guarantee rests on how that driver sends a statement.
READERS: dict[str, Callable[[Connection, Bound, float, int], AbstractContextManager[Any]]] = {
    "pysqlite": _sqlite,
    "psycopg": _postgresql,
    "pymysql": _mysql,
}
