"""`tools.runs`: reads, cancels, lists and deletes stored runs. Nothing here needs the tools, or starts a sandbox."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from codetools.errors import DefinitionError
from codetools.results.call import Call
from codetools.results.result import Result
from codetools.runs import journal
from codetools.runs.record import CallRecord, Record
from codetools.runs.stores import Store, StoreError

_ALL = 2**31 - 1
_FORGET_SECONDS = 10  # how long `forget` waits for the runs that it has cancelled


class Runs:
    """The stored runs that one scope can see. Every method blocks on the store, and may raise `StoreError`."""

    def __init__(
        self,
        store: Store,
        owner: str | None = None,
        max_chars: int = 20_000,
        on_forget: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._store = store
        self._owner = owner
        self._max_chars = max_chars
        self._on_forget = on_forget

    def get(self, run_id: str) -> Result:
        """Return a run's result so far, and do nothing else.

        Raises:
            LookupError: There is no such run in this scope.
        """
        return self._read(run_id).result(self._max_chars)

    def cancel(self, run_id: str) -> None:
        """Stop a run, in whichever process it is. No further call starts, and the run ends as failed.

        A write that is under way runs to its end. A run that has finished stays as it is.

        Raises:
            LookupError: There is no such run in this scope.
        """
        journal.cancel(self._store, self._read(run_id))

    def calls(self, *, owner: str | None = None, since: datetime | float | None = None) -> list[Call]:
        """List every stored write that was started, and every call that a person has decided, oldest first.

        Args:
            owner: Only this owner's. A scope sees no others.
            since: Only those from this time on: a datetime, or seconds since the epoch.

        Returns:
            The calls, each with its `run_id`, its `owner` and the time `at` which it was made or denied.
        """
        earliest = since.timestamp() if isinstance(since, datetime) else float(since or 0)
        if None not in (owner, self._owner) and owner != self._owner:
            return []
        found = []
        for run in reversed(self._store.runs(None, _ALL, owner=self._owner or owner)):
            if run.status == "finished" and run.updated < earliest:
                continue
            try:
                record = self._read(run.run_id)
            except LookupError:  # it has been pruned since it was listed
                continue
            for call in [each.public(unsealed=True) for each in _audited(record)]:
                call.at = call.at or datetime.fromtimestamp(run.created, UTC)
                found.append((call.at.timestamp(), call))
        return [call for at, call in sorted(found, key=lambda each: each[0]) if at >= earliest]

    def forget(self, owner: str) -> int:
        """Delete an owner's runs and sessions. Those that have not finished are cancelled first.

        Returns:
            How many runs were deleted.

        Raises:
            DefinitionError: This is a scope. Only the unscoped wrapper can forget.
        """
        if self._owner is not None:
            raise DefinitionError("A scope cannot forget runs. Use tools.runs.forget(owner) on the unscoped wrapper.")
        if not isinstance(owner, str) or not owner:
            raise TypeError(f"The owner is {owner!r:.80}; give the name that was passed to scoped().")
        deadline = time.monotonic() + _FORGET_SECONDS
        deleted = self._store.prune(0, paused=True, owner=owner)
        while left := self._store.runs(None, _ALL, owner=owner):
            if time.monotonic() > deadline:
                raise StoreError(f"Run {left[0].run_id} has been cancelled and has yet to end. Call forget again.")
            for run in left:
                if run.status != "finished":
                    journal.cancellation(self._store, run.run_id).write(True, owner)
            time.sleep(0.05)
            deleted += self._store.prune(0, paused=True, owner=owner)
        self._on_forget(owner)
        return deleted

    def _read(self, run_id: str) -> Record:
        return journal.read(self._store, run_id, self._owner)


def _audited(record: Record) -> list[CallRecord]:
    """List a run's calls that were decided, or that were started and are not `read_only`."""
    calls = *record.calls, *record.never_came()
    return [call for call in calls if call.decided or (call.started is not None and call.requested.kind != "read")]
