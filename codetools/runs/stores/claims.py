"""A claim's life, which is the same in every store: held, then released or left behind by a fork."""

import os
import threading
from collections.abc import Callable, Sequence

from codetools.runs.stores.interface import (
    LASTING_NOTE,
    MAX_ID_CHARS,
    NOTE,
    STATUSES,
    StoreError,
    check_status,
    is_storable,
)


class HeldClaim:
    """`held` is its store's set of live claims, which it stays in until released."""

    def __init__(
        self,
        run_id: str,
        write: Callable[[Sequence[bytes], str, str | None], None],
        unlock: Callable[[], None],
        held: set["HeldClaim"],
    ) -> None:
        self._run_id = run_id
        self._write = write
        self._unlock = unlock
        self._held = held
        self._owner: str | None = None
        self._process = os.getpid()
        self._busy = threading.Lock()  # a release waits for an append that is under way
        held.add(self)

    def set_owner(self, owner: str) -> None:
        self._owner = owner

    def append(self, entries: Sequence[bytes], status: str) -> None:
        check_status(status, (*STATUSES, NOTE, LASTING_NOTE))
        if not is_storable(self._run_id):
            raise ValueError(f"A run's id must be 1 to {MAX_ID_CHARS} printable characters, not {self._run_id!r:.80}.")
        if not all(isinstance(entry, bytes) for entry in entries):
            raise TypeError("A run's entries must be a sequence of bytes objects.")
        if self._process != os.getpid():
            raise StoreError(f"The claim on run {self._run_id} stayed with the parent process. Claim it again here.")
        with self._busy:
            if self not in self._held:
                raise StoreError(f"The claim on run {self._run_id} was released. Claim it again to append.")
            self._write(entries, status, self._owner)

    def release(self) -> None:
        if self._process != os.getpid():
            self._held.discard(self)
            return
        with self._busy:
            if self in self._held:
                self._held.remove(self)
                self._unlock()
