"""A store in PostgreSQL, for several hosts.

A claim is an advisory lock, and its appends travel on the connection that holds the lock. So a holder that has lost
its lock cannot write, however late it learns of that.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from codetools.runs.stores import tables
from codetools.runs.stores.claims import HeldClaim
from codetools.runs.stores.forks import ForkSafe
from codetools.runs.stores.interface import Claim, StoreError
from codetools.runs.stores.tables import Sql, T, TableStore

Connection = psycopg.Connection[Any]

_CLAIM_SESSIONS = 3  # claims share these; one more serves everything else
_CREATION_LOCK = -0x636F6465746F6F6C  # negative, so that it is no run's number

# Both ends give up on a silent peer after about 30 seconds, which frees the claims of a host that lost power.
_CLIENT_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "codetools",
}
_SESSION_SETTINGS = """
    SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
        ('tcp_keepalives_idle', '15'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3'),
        ('tcp_user_timeout', '30000'), ('idle_session_timeout', '0'), ('synchronous_commit', 'on')
    ) AS ours (name, wanted) USING (name) WHERE setting <> 'remote_apply'"""
_OUR_TABLES = "SELECT relname FROM pg_class WHERE relname = ANY(?) AND pg_table_is_visible(oid)"


class PostgresStore(TableStore):
    def __init__(self, url: str) -> None:
        settings = _parse(url)
        name = f"the PostgreSQL store {settings.get('host', 'localhost')}/{settings.get('dbname', '')}"
        super().__init__(name)
        self._general, *self._sessions = (_Session(settings, name) for _ in range(1 + _CLAIM_SESSIONS))
        self._general.run(lambda connection: None)

    def claim(self, run_id: str) -> Claim | None:
        number = tables.lock_number(run_id)
        session = self._sessions[number % _CLAIM_SESSIONS]
        if (connection := session.lock(number)) is None:
            return None
        write, unlock = partial(session.append, connection, run_id), partial(session.unlock, connection, number)
        return HeldClaim(run_id, write, unlock, self._claims)

    def close(self) -> None:
        super().close()
        for session in (self._general, *self._sessions):
            with session.mutex:
                session.disconnect()

    def _transact(self, work: Callable[[Sql], T], *, writes: bool = False) -> T:
        return self._general.run(partial(_in_transaction, work, writes=writes))


class _Session(ForkSafe):
    """One connection, opened on need, and the locks that it holds."""

    def __init__(self, settings: dict[str, Any], name: str) -> None:
        self._settings = settings
        self._name = name
        self._connection: Connection | None = None
        self._locked: set[int] = set()  # the server would grant a session its own lock twice
        super().__init__()

    def run(self, work: Callable[[Connection], T]) -> T:
        """For work that is safe to repeat: a connection that died while idle is replaced."""
        with self.mutex, self._explained():
            if (connection := self._connection) is not None:
                try:
                    return work(connection)
                except psycopg.Error:
                    if not connection.closed:
                        raise
                    self.disconnect()
            return work(self._connect())

    def lock(self, number: int) -> Connection | None:
        """The connection that now holds the lock, or None if it is taken."""

        def attempt(connection: Connection) -> Connection | None:
            taken = number in self._locked
            # Even then the server is asked something, which shows whether the session that took it still lives.
            if not _sql(connection, "SELECT ? AND pg_try_advisory_lock(?)", not taken, number)[0][0]:
                return None
            self._locked.add(number)
            return connection

        return self.run(attempt)

    def append(
        self, connection: Connection, run_id: str, entries: Sequence[bytes], status: str, owner: str | None
    ) -> None:
        with self.mutex, self._explained():
            if connection is not self._connection:
                raise StoreError(f"The connection to {self._name} was lost, and the claim on run {run_id}. Resume it.")
            _in_transaction(partial(tables.append, run_id, entries, status, owner), connection, writes=True)

    def unlock(self, connection: Connection, number: int) -> None:
        with self.mutex:
            if connection is self._connection:
                self._locked.remove(number)
                try:
                    _sql(connection, "SELECT pg_advisory_unlock(?)", number)
                except psycopg.Error:
                    self.disconnect()  # which frees it as surely

    def disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None
        self._locked.clear()

    __del__ = disconnect

    def in_child(self) -> None:
        """Lets go of the parent's socket without the goodbye that would end the parent's session."""
        if self._connection is not None and not self._connection.closed:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._connection.fileno(), inheritable=False)
        self.disconnect()

    def _connect(self) -> Connection:
        connection = psycopg.connect(**self._settings, autocommit=True)
        try:
            connection.execute(_SESSION_SETTINGS)
            _in_transaction(self._prepare, connection, writes=True)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _prepare(self, sql: Sql) -> None:
        sql("SELECT pg_advisory_xact_lock(?)", _CREATION_LOCK)
        if not (found := {name for (name,) in sql(_OUR_TABLES, list(tables.TABLES))}):
            tables.create_tables(sql, "BYTEA")
        tables.migrate(sql, found or set(tables.TABLES), f"T{self._name[1:]}")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = " ".join((error.diag.message_primary or str(error)).split())
            for secret in filter(None, map(self._settings.get, ("password", "sslpassword"))):
                cause = cause.replace(secret, "***")
            if self._connection is not None and self._connection.closed:
                self.disconnect()
                message = f"The connection to {self._name} was lost ({cause}). Resume the run once the server is back."
            else:
                message = f"Cannot use {self._name} ({cause}). Check the URL, the server and the role's privileges."
            raise StoreError(message) from None  # the original carries the connection's settings


def _parse(url: str) -> dict[str, Any]:
    """libpq quotes a URL that it cannot read, and takes the rest of a password with `@` or `/` for the host."""
    try:
        settings: dict[str, Any] | None = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        settings = None
    if settings is None or any("@" in settings.get(key, "")[1:] for key in ("host", "port", "dbname")):
        raise StoreError(
            "The store's PostgreSQL URL is malformed. Write postgresql://user:password@host:port/database, "
            "and percent-encode any @, /, ? or % in the password."
        )
    return _CLIENT_DEFAULTS | settings | {"client_encoding": "utf8"}


def _sql(connection: Connection, statement: str, /, *values: object) -> list[Any]:
    cursor = connection.execute(statement.replace("?", "%s"), values, binary=True)
    return cursor.fetchall() if cursor.description else []


def _in_transaction(work: Callable[[Sql], T], connection: Connection, *, writes: bool) -> T:
    levels = psycopg.IsolationLevel
    connection.isolation_level = levels.READ_COMMITTED if writes else levels.REPEATABLE_READ
    with connection.transaction():
        return work(partial(_sql, connection))
