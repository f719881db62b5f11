"""Format 3: the tables that SQLite and PostgreSQL share, and every statement that reads or writes them."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Protocol, TypeVar

from codetools.runs.stores.claims import HeldClaim
from codetools.runs.stores.interface import (
    FAMILY_CHARS,
    LASTING_NOTE,
    NOTE,
    STATUSES,
    Claim,
    RunInfo,
    StoreError,
    check_status,
    cutoff,
    is_storable,
)

FORMAT = 3
TABLES = frozenset({"codetools_format", "codetools_runs", "codetools_entries"})
DAMAGE_REMEDY = "Restore it from a backup, or use a new store."

_SCHEMA = (
    "CREATE TABLE codetools_format (version INTEGER NOT NULL)",
    "INSERT INTO codetools_format VALUES (1)",
    """CREATE TABLE codetools_runs (
        run_id TEXT PRIMARY KEY, status TEXT NOT NULL, entries BIGINT NOT NULL,
        created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL)""",
    "CREATE INDEX codetools_runs_by_age ON codetools_runs (created)",
    "CREATE INDEX codetools_runs_by_status ON codetools_runs (status, created)",
    """CREATE TABLE codetools_entries (
        run_id TEXT NOT NULL, number BIGINT NOT NULL, body {bytes} NOT NULL, checksum {bytes} NOT NULL,
        PRIMARY KEY (run_id, number))""",
)
# A new store is made in format 1 and migrated like an old one, so the two cannot differ. Entries are never rewritten.
_FAMILY = f"substr(run_id, 1, {FAMILY_CHARS})"
_MIGRATIONS = {
    2: (
        "ALTER TABLE codetools_runs ADD COLUMN owner TEXT",
        "CREATE INDEX codetools_runs_by_owner ON codetools_runs (owner, created)",
    ),
    3: (f"CREATE INDEX codetools_runs_by_family ON codetools_runs ({_FAMILY})",),
}
_PRUNE_BATCH = 100

T = TypeVar("T")


class Sql(Protocol):
    """Runs a statement with `?` for its values, inside a transaction, and gives its rows."""

    def __call__(self, statement: str, /, *values: object) -> list[Any]: ...


def create_tables(sql: Sql, bytes_type: str) -> None:
    for statement in _SCHEMA:
        sql(statement.format(bytes=bytes_type))


def migrate(sql: Sql, tables: set[str], name: str) -> None:
    """Bring a store to the present format, in the caller's transaction, which must exclude other migrations."""
    for version in range(check_format(sql, tables, name) + 1, FORMAT + 1):
        for statement in _MIGRATIONS[version]:
            sql(statement)
        sql("UPDATE codetools_format SET version = ?", version)


def check_format(sql: Sql, tables: set[str], name: str) -> int:
    """Give a store's format, or refuse a database that this release must not write to. `tables` are its tables."""
    if "codetools_format" not in tables:
        raise StoreError(f"{name} holds another program's tables, and is not a codetools store. Use a new one.")
    match sql("SELECT version FROM codetools_format"):
        case [(int(version),)] if version > FORMAT:
            raise StoreError(f"{name} has the newer format {version}; this release reads {FORMAT}. Upgrade codetools.")
        case [(int(version),)] if version >= 1 and tables >= TABLES:
            return version
    raise StoreError(f"{name} is damaged: a table or its format's version is missing. {DAMAGE_REMEDY}")


def lock_number(run_id: str) -> int:
    """62 bits, which fit both a file offset and an advisory lock. Every release must agree on them."""
    return int.from_bytes(hashlib.sha256(run_id.encode(errors="surrogatepass")).digest()[:8]) >> 2


def append(run_id: str, entries: Sequence[bytes], status: str, owner: str | None, sql: Sql) -> None:
    now = time.time()
    [(total,)] = sql(
        """INSERT INTO codetools_runs VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (run_id) DO UPDATE SET
        status = excluded.status, updated = excluded.updated, entries = codetools_runs.entries + excluded.entries
        RETURNING entries""",
        *(run_id, status, len(entries), now, now, owner),
    )
    for number, body in enumerate(entries, total - len(entries)):
        sql("INSERT INTO codetools_entries VALUES (?, ?, ?, ?)", run_id, number, body, _checksum(run_id, number, body))


class TableStore(ABC):
    """A store on these tables. A database adds its transactions and its locks. `name` is safe to show."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._claims: set[HeldClaim] = set()

    @abstractmethod
    def claim(self, run_id: str) -> Claim | None: ...

    @abstractmethod
    def _transact(self, work: Callable[[Sql], T], *, writes: bool = False) -> T:
        """Does the work in one transaction. One that only reads sees a single moment."""

    def read(self, run_id: str) -> list[bytes] | None:
        return self._transact(partial(self._read, run_id)) if is_storable(run_id) else None

    def length(self, run_id: str) -> int:
        """Count the run's entries."""
        counted = self._transact(lambda sql: sql("SELECT entries FROM codetools_runs WHERE run_id = ?", run_id))
        return int(counted[0][0]) if counted else 0

    def runs(self, status: str | None = None, limit: int = 100, *, owner: str | None = None) -> list[RunInfo]:
        if status is not None:
            check_status(status)
        if owner is not None and not is_storable(owner):
            return []
        wanted = {column: value for column, value in (("status", status), ("owner", owner)) if value is not None}
        where = " AND ".join([f"status IN {STATUSES}", *(f"{column} = ?" for column in wanted)])
        columns = "run_id, status, created, updated, owner"
        query = f"SELECT {columns} FROM codetools_runs WHERE {where} ORDER BY created DESC LIMIT ?"
        runs = [RunInfo(*row) for row in self._transact(lambda sql: sql(query, *wanted.values(), max(limit, 0)))]
        for run in runs:
            if not all(isinstance(time, int | float) and 0 <= time < 2**37 for time in (run.created, run.updated)):
                raise StoreError(f"The times of run {run.run_id!r} are damaged. Restore the store from a backup.")
        return runs

    def prune(self, older_than_seconds: float, *, paused: bool = False, owner: str | None = None) -> int:
        before = cutoff(older_than_seconds)
        if owner is not None and not is_storable(owner):
            return 0
        rows = f"FROM codetools_runs WHERE status <> '{LASTING_NOTE}'" + " AND owner = ?" * (owner is not None)
        values = [] if owner is None else [owner]

        def members(family: str, sql: Sql) -> list[tuple[str, str]]:
            """List a family's ids and statuses if it is to go."""
            found = sql(f"SELECT run_id, status, updated {rows} AND {_FAMILY} = ?", *values, family)
            is_over = paused or all(status in ("finished", NOTE) for _, status, _ in found)
            return [row[:2] for row in found] if is_over and all(row[2] <= before for row in found) else []

        def delete(families: list[str], sql: Sql) -> int:
            gone = [each for family in families for each in members(family, sql)]  # it may have moved on meanwhile
            for run_id, _ in gone:
                sql("DELETE FROM codetools_runs WHERE run_id = ?", run_id)
                sql("DELETE FROM codetools_entries WHERE run_id = ?", run_id)
            return sum(status != NOTE for _, status in gone)

        query = f"SELECT DISTINCT {_FAMILY} {rows} AND updated <= ?"
        candidates = [family for (family,) in self._transact(lambda sql: sql(query, *values, before))]
        count = 0
        for start in range(0, len(candidates), _PRUNE_BATCH):
            with ExitStack() as claims:
                batch = candidates[start : start + _PRUNE_BATCH]
                free = [each for each in batch if self._claim_all(self._transact(partial(members, each)), claims)]
                count += self._transact(partial(delete, free), writes=True)
        return count

    def _claim_all(self, members: list[tuple[str, str]], held: ExitStack) -> bool:
        """Say whether nobody has claimed a run of a family. Only unfinished runs stay claimed: locks are scarce."""
        for run_id, status in members:
            if status == NOTE:
                continue
            claim = self.claim(run_id)
            if claim is None:
                return False
            if status == "finished":
                claim.release()
            else:
                held.callback(claim.release)
        return bool(members)

    def close(self) -> None:
        for claim in list(self._claims):
            claim.release()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._name}>"

    def _read(self, run_id: str, sql: Sql) -> list[bytes] | None:
        counted = sql("SELECT entries FROM codetools_runs WHERE run_id = ?", run_id)
        rows = sql("SELECT body, checksum FROM codetools_entries WHERE run_id = ? ORDER BY number", run_id)
        if not counted and not rows:
            return None
        damaged = f"Run {run_id} in {self._name} is damaged"
        if not counted or counted[0][0] != len(rows):
            raise StoreError(f"{damaged}: part of it is missing. {DAMAGE_REMEDY}")
        for number, (body, checksum) in enumerate(rows):
            if not isinstance(body, bytes) or checksum != _checksum(run_id, number, body):
                raise StoreError(f"{damaged}: entry {number} fails its checksum. {DAMAGE_REMEDY}")
        return [body for body, _ in rows]


def _checksum(run_id: str, number: int, body: bytes) -> bytes:
    """Covers the entry's place too, so that one which was moved or swapped is noticed."""
    digest = hashlib.sha256(f"{run_id}\0{number}\0".encode())
    digest.update(body)
    return digest.digest()[:16]
