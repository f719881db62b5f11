"""One owner's view of a store."""

from codetools.runs import journal
from codetools.runs.stores import Claim, RunInfo, Store, StoreError

_READ_ONLY = "A scope's store is read-only. Use that of the unscoped wrapper."


class OwnedStore:
    """Lists and reads only this owner's runs, and changes nothing."""

    def __init__(self, store: Store, owner: str) -> None:
        self._store = store
        self._owner = owner

    def claim(self, run_id: str) -> Claim | None:
        raise StoreError(_READ_ONLY)

    def read(self, run_id: str) -> list[bytes] | None:
        try:
            journal.read(self._store, run_id, self._owner)
        except (LookupError, StoreError):
            return None
        return self._store.read(run_id)

    def runs(self, status: str | None = None, limit: int = 100, *, owner: str | None = None) -> list[RunInfo]:
        return self._store.runs(status, limit, owner=self._owner) if owner in (None, self._owner) else []

    def prune(self, older_than_seconds: float, *, paused: bool = False, owner: str | None = None) -> int:
        raise StoreError(_READ_ONLY)

    def close(self) -> None:
        """Do nothing: the connections are the wrapper's."""
