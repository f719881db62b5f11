"""One owner's view of a store."""

from typing import cast

from codetools.runs import journal
from codetools.runs.stores import Claim, RunInfo, Store, StoreError

_READ_ONLY = "A scope's store is read-only. Use that of the unscoped wrapper."


class OwnedStore:
    """Lists and reads only this owner's runs, and changes nothing."""

    knows_owners = True  # so `runs` takes `owner`

    def __init__(self, store: Store, owner: str) -> None:
        self._store, self._owner = store, owner

    def claim(self, run_id: str) -> Claim | None:
        raise StoreError(_READ_ONLY)

    def read(self, run_id: str) -> list[bytes] | None:
        return self._store.read(run_id) if self._is_own(run_id) else None

    def runs(self, status: str | None = None, limit: int = 100, *, owner: str | None = None) -> list[RunInfo]:
        if owner not in (None, self._owner):
            return []
        if getattr(type(self._store), "knows_owners", False):
            return cast(OwnedStore, self._store).runs(status, limit, owner=self._owner)
        # A user's own store need not know of owners, so its journals are asked, in ever longer lists.
        found: list[RunInfo] = []
        seen: set[str] = set()
        while len(found) < limit and (
            new := [each for each in self._store.runs(status, 2 * len(seen) + limit) if each.run_id not in seen]
        ):
            seen.update(each.run_id for each in new)
            found += [
                RunInfo(each.run_id, each.status, each.created, each.updated, self._owner)
                for each in new
                if self._is_own(each.run_id)
            ]
        return found[:limit]

    def prune(self, older_than_seconds: float, *, paused: bool = False) -> int:
        raise StoreError(_READ_ONLY)

    def close(self) -> None:
        """Do nothing: the connections are the wrapper's."""

    def _is_own(self, run_id: str) -> bool:
        try:
            return journal.read(self._store, run_id).opened.owner == self._owner
        except (LookupError, StoreError):
            return False
