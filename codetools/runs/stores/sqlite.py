"""A store in a SQLite file, for the processes of one host."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from codetools.runs.stores import tables
from codetools.runs.stores.claims import HeldClaim
from codetools.runs.stores.forks import ForkSafe
from codetools.runs.stores.interface import Claim, StoreError
from codetools.runs.stores.lock_file import lock_file
from codetools.runs.stores.tables import DAMAGE_REMEDY, Sql, T, TableStore

_BUSY_SECONDS = 30
_SCANNED_BYTES = 64 * 2**20  # a larger file would be slow to open; its damage shows when a run is read
_SMALLEST_DATABASE = 512
_OLDEST_SQLITE = (3, 35)  # for RETURNING


class SqliteStore(TableStore):
    def __init__(self, path: str) -> None:
        file = Path(os.path.realpath(os.path.expanduser(path)))  # every name for the file must find the same locks
        super().__init__(str(file))
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(f"This Python has SQLite {sqlite3.sqlite_version}. A store needs 3.35 or later.")
        self._locks = lock_file(Path(f"{file}-lock"))
        # Closing any descriptor drops the process's SQLite locks on that file, so no other thread may be that far yet.
        with _explained(file), self._locks.mutex:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                file.touch(mode=0o600, exist_ok=False)
            self._identity = file.stat()
        if not file.is_file():
            raise StoreError(f"{file} is not a file. Give the store a file's path, such as runs.db.")
        self._file = file
        self._database = _Database(file)
        try:
            self._transact(self._scan)
        except StoreError:
            self.close()
            raise

    def claim(self, run_id: str) -> Claim | None:
        number = tables.lock_number(run_id)
        with _explained(self._file):
            if not self._locks.acquire(number):
                return None
        return HeldClaim(run_id, partial(self._append, run_id), partial(self._locks.release, number), self._claims)

    def close(self) -> None:
        super().close()
        with self._database.mutex:
            self._database.disconnect()

    def _append(self, run_id: str, entries: Sequence[bytes], status: str, owner: str | None) -> None:
        if not self._locks.is_in_place():
            raise StoreError(f"{self._file}-lock was deleted, so the claim on run {run_id} is lost. Resume the run.")
        self._transact(partial(tables.append, run_id, entries, status, owner), writes=True)

    def _transact(self, work: Callable[[Sql], T], *, writes: bool = False) -> T:
        with _explained(self._file), self._database.mutex:
            if not (self._file.exists() and os.path.samestat(self._identity, self._file.stat())):
                raise StoreError(f"{self._file} was deleted or replaced while in use. Open the store again.")
            with _transaction(self._database.connection(), writes=writes) as sql:
                return work(sql)

    def _scan(self, sql: Sql) -> None:
        if self._identity.st_size <= _SCANNED_BYTES and sql("PRAGMA quick_check(1)") != [("ok",)]:
            raise StoreError(f"{self._file} is damaged: it fails SQLite's check. {DAMAGE_REMEDY}")


class _Database(ForkSafe):
    """One connection, opened on need. Use it with the mutex held."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._connection: sqlite3.Connection | None = None
        super().__init__()

    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = sqlite3.connect(
                f"{self._file.as_uri()}?mode=rw",
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
            try:
                _prepare(connection, self._file)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    # A child that inherits a connection believes that it holds the parent's locks, even through a new connection.
    before_fork = __del__ = disconnect


def _prepare(connection: sqlite3.Connection, file: Path) -> None:
    """Make the tables in an empty database, or migrate old ones. Nothing is written before the format is known."""
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")  # macOS's plain fsync stops at the drive's cache
    with _transaction(connection, writes=False) as sql:
        empty = not _names(sql)
        if empty and 0 < file.stat().st_size < _SMALLEST_DATABASE:  # SQLite takes a file of one byte for empty
            raise sqlite3.DatabaseError("file is not a database")
        if empty and sql("SELECT * FROM pragma_application_id, pragma_user_version") != [(0, 0)]:
            tables.check_format(sql, set(), str(file))
        is_current = not empty and tables.check_format(sql, _names(sql), str(file)) == tables.FORMAT
    if empty:
        file.chmod(0o600)  # SQLite gives its other files this one's mode
    with _transaction(connection, writes=not is_current) as sql:
        if not _names(sql):  # another process may have been first
            tables.create_tables(sql, "BLOB")
        tables.migrate(sql, _names(sql), str(file))
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:  # this statement does not wait its turn by itself
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _names(sql: Sql) -> set[str]:
    return {name for (name,) in sql("SELECT name FROM sqlite_master")}


@contextlib.contextmanager
def _transaction(connection: sqlite3.Connection, *, writes: bool) -> Iterator[Sql]:
    def sql(statement: str, /, *values: object) -> list[Any]:
        return connection.execute(statement, values).fetchall()

    with connection:
        sql("BEGIN IMMEDIATE" if writes else "BEGIN")
        yield sql


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


@contextlib.contextmanager
def _explained(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
        if _is_busy(error):
            message = f"{file} stayed locked for {_BUSY_SECONDS} seconds. Close the program that is writing to it."
        elif isinstance(error, sqlite3.DataError):
            message = f"An entry is too large for {file} ({error}). Have tools return less."
        elif isinstance(error, OSError) or getattr(error, "sqlite_errorname", "").startswith(
            ("SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_PERM", "SQLITE_READONLY")
        ):
            message = f"Cannot use the store {file} ({error}). Check its path, its permissions and the free space."
        else:
            message = f"{file} is damaged, or is not a codetools store ({error}). {DAMAGE_REMEDY}"
        raise StoreError(message) from error
