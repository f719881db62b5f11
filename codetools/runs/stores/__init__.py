"""Stores keep each run's journal as opaque entries: in memory, in a SQLite file, or in PostgreSQL.

`interface` says what they promise. `tables` is the format that both databases share; `sqlite` and `postgres` add
connections and locks, and are imported only when one is opened.
"""

import os
import re

from codetools.extras import require
from codetools.runs.stores.interface import Claim, RunInfo, Store, StoreError
from codetools.runs.stores.memory import MemoryStore

__all__ = ["Claim", "MemoryStore", "RunInfo", "Store", "StoreError", "open_store"]

_CHOICES = "Give a file's path, sqlite:///path or postgresql://user@host/database."


def open_store(where: str | os.PathLike[str] | Store) -> Store:
    """The store at a path or URL, created if it is not there, with its format checked. A store is returned as it is."""
    if isinstance(where, Store):
        return where
    if not isinstance(where, str | os.PathLike):
        raise StoreError(f"A store cannot be of type {type(where).__name__}. {_CHOICES}")
    # No message here repeats `where`, which may hold a password.
    location = os.fsdecode(where)
    if url := re.match(r"\s*([A-Za-z][\w+.:-]+)://", location):
        scheme, rest = url[1].lower(), location[url.end() :].strip()
        if scheme in ("postgresql", "postgres"):
            return _open_postgres(f"postgresql://{rest}")
        if scheme != "sqlite" or not rest.startswith("/") or "?" in rest:
            raise StoreError(f"This {scheme}:// URL is not a store. {_CHOICES}")
        location = rest[1:]
    elif re.match(r"postgres(ql)?:|(host|hostaddr|dbname|user|password|service)=", location):
        raise StoreError(f"PostgreSQL is named by a URL, given as a string. {_CHOICES}")
    if location.strip() in ("", ":memory:") or "\0" in location:
        raise StoreError(f"The store's path names no file. {_CHOICES} To keep runs in memory, give no store.")

    from codetools.runs.stores.sqlite import SqliteStore

    return SqliteStore(location)


def _open_postgres(url: str) -> Store:
    try:
        require("psycopg", "postgres")
        from codetools.runs.stores.postgres import PostgresStore
    except ImportError as error:
        raise StoreError(f"The PostgreSQL store cannot be opened. {error}") from error
    return PostgresStore(url)
