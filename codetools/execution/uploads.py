"""The files that a caller gives to a script or a session."""

import hashlib
from collections.abc import Iterable, Mapping
from itertools import count
from typing import NamedTuple

from codetools.runs.journal import Note
from codetools.runs.stores import Store, StoreError
from codetools_sandbox.limits import Limits

Files = dict[str, bytes]

_LONGEST_NAME = 255


def checked(given: object, limits: Limits) -> Files:
    """Return a copy of a caller's `files`. Raises `TypeError` or `ValueError`, which names the file."""
    if not isinstance(given, Mapping):
        raise TypeError(f'files is {type(given).__name__}; make it a dict, such as {{"sales.csv": data}}.')
    for name, data in given.items():
        if not _is_plain(name):
            raise ValueError(f"A file's name is {name!r:.80}; make it a name with no folder, such as 'sales.csv'.")
        if not isinstance(data, bytes | bytearray | memoryview):
            remedy = "Give its bytes, as from path.read_bytes() or text.encode()."
            raise TypeError(f"The file {name!r} is {type(data).__name__}. {remedy}")
    files = {str.__str__(name): bytes(data) for name, data in given.items()}
    _check_size(sizes_of(files), limits)
    return files


def _is_plain(name: object) -> bool:
    if not isinstance(name, str) or not 0 < len(name) <= _LONGEST_NAME or name in (".", ".."):
        return False
    return not any(each in "/\\" or each < " " or "\ud800" <= each <= "\udfff" for each in name)


def _check_size(sizes: Mapping[str, int], limits: Limits) -> None:
    if sum(sizes.values()) > limits.transfer_bytes:
        raise ValueError(f"The files are too large. {limits.exceeded('max_transfer_mb')}")


def sizes_of(files: Files) -> dict[str, int]:
    return {name: len(data) for name, data in files.items()}


def digest_of(files: Files) -> str:
    parts = sorted((name, hashlib.sha256(data).digest()) for name, data in files.items())
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


class Upload(NamedTuple):
    """Some files that came to a session together, either with `session(files=...)` or later."""

    digest: str
    sizes: dict[str, int]
    is_later: bool


class Uploads:
    """A session's uploads: a numbered series of notes, each of which names a note with the files themselves.

    Each method raises `StoreError`.
    """

    def __init__(self, store: Store, key: str, owner: str | None) -> None:
        self._store = store
        self._key = key
        self._owner = owner

    def read(self, first: int = 0) -> list[Upload]:
        """Return the uploads from this number on, oldest first."""
        notes = (self._note(number).read() for number in count(first))
        return [Upload(*each) for each in iter(notes.__next__, None)]

    def sizes(self) -> dict[str, int]:
        """Return the size of each file that has been uploaded."""
        return {name: size for upload in self.read() for name, size in upload.sizes.items()}

    def open_with(self, files: Files) -> None:
        """Store the files of `session(files=...)`, unless the session was last opened with the same."""
        upload = Upload(digest_of(files), sizes_of(files), False)
        while True:
            earlier = self.read()
            if [each for each in earlier if not each.is_later][-1:] == [upload]:
                return
            if self._write(len(earlier), upload, files):
                return

    def add(self, files: Files, limits: Limits) -> None:
        """Store a later upload. Raises `ValueError` if the session's files would be too large together."""
        upload = Upload(digest_of(files), sizes_of(files), True)
        _check_size(self.sizes() | upload.sizes, limits)
        while not self._write(len(self.read()), upload, files):
            pass

    def load(self, digests: Iterable[str]) -> Files:
        """Return the files of these uploads. Of two with one name, the later stands."""
        files: Files = {}
        for digest in digests:
            stored = self._content(digest).read()
            if stored is None:
                raise StoreError("One of the session's uploads is no longer in the store. Start a new session.")
            files |= stored
        return files

    def _write(self, number: int, upload: Upload, files: Files) -> bool:
        """Store an upload under this number, and say whether it was the first to take it."""
        self._content(upload.digest).write(files, self._owner)
        return Upload(*self._note(number).write(tuple(upload), self._owner)) == upload

    def _note(self, number: int) -> Note:
        return Note(self._store, self._key, f"upload{number}")

    def _content(self, digest: str) -> Note:
        """Return the note with an upload's files. It stands apart, since Temporal reads a key's notes all at once."""
        return Note(self._store, self._key + digest, "files")
