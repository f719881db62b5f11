"""One folder as a toolkit. No path leads out of it, and every change needs approval."""

import mimetypes
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any, Unpack

from codetools.errors import DefinitionError, ToolError
from codetools.integrations.textfiles import NotText, decode_text
from codetools.toolkits.selection import Selection, check_sizes, select
from codetools.tools.context import CallContext
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit

_GUIDELINES = "Paths are relative to one folder, and cannot leave it. Search or list before you read many files."
_MOST_NAMED = 5


def files_toolkit(
    root: str | os.PathLike[str],
    *,
    name: str = "files",
    max_bytes: int = 10_000_000,
    max_results: int = 10_000,
    **selection: Unpack[Selection],
) -> Toolkit:
    """Make a toolkit of `list_files`, `search`, `read`, `read_bytes`, `write` and `delete` for one folder.

    Args:
        root: The folder. No path leads out of it.
        name: What scripts call the toolkit.
        max_bytes: The size of the largest file to read or write.
        max_results: The most files or lines that a listing or a search gives.
        **selection: `only`, `exclude` and `settings`, as `select` takes them.

    Returns:
        The toolkit. `write` and `delete` need approval.

    Raises:
        DefinitionError: `root` is not a folder, or a size is not a positive whole number.
    """
    if not isinstance(root, str | os.PathLike) or not os.path.isdir(place := os.path.expanduser(root)):
        raise DefinitionError(f"{str(root)!r} is not a folder; create it, or check the path.")
    check_sizes(max_bytes=max_bytes, max_results=max_results)
    folder = _Folder(Path(place).resolve(), max_bytes, max_results)
    reading = [
        Tool(each, read_only=True) for each in (folder.list_files, folder.search, folder.read, folder.read_bytes)
    ]
    changing = [Tool(each, needs_approval=True) for each in (folder.write, folder.delete)]
    return select(Toolkit(name, reading + changing, _GUIDELINES), **selection)


class _Folder:
    def __init__(self, root: Path, max_bytes: int, max_results: int) -> None:
        self._root, self._max_bytes, self._max_results = root, max_bytes, max_results

    def list_files(self, folder: str = ".", pattern: str = "*") -> list[dict[str, Any]]:
        """List the files in a folder and its subfolders, each with its `path` and `size` in bytes.

        Args:
            pattern: What a file's name or path must match, such as "*.csv".
        """
        return self._all({"path": path, "size": size} for path, size in self._walk(folder, pattern))

    def search(self, context: CallContext, text: str, folder: str = ".", pattern: str = "*") -> list[dict[str, Any]]:
        """Find the lines of text files that contain some text, in any case. Gives `path`, `line` and `text`.

        A note names the files that are skipped: those that are too large, or are not Unicode text.

        Args:
            pattern: What a file's name or path must match, such as "*.md".
        """

        def matches() -> Iterator[dict[str, Any]]:
            for path, _ in self._walk(folder, pattern):
                try:
                    lines = self.read(path).split("\n")
                except ToolError:
                    skipped.append(path)
                    continue
                for number, line in enumerate(lines, 1):
                    if wanted in line.casefold():
                        yield {"path": path, "line": number, "text": line}

        wanted = text.casefold()
        skipped: list[str] = []
        found = self._all(matches())
        if skipped:
            context.note(_skipped_note(skipped))
        return found

    def read(self, path: str) -> str:
        """Read a text file."""
        try:
            return decode_text(self.read_bytes(path))
        except NotText as error:
            raise ToolError(f"{path}: {error}, or use read_bytes.") from None

    def read_bytes(self, path: str) -> bytes:
        """Read a binary file."""
        with self._inside(path) as place:
            if place.stat().st_size > self._max_bytes:
                raise ToolError(f"{path} is over the limit of {self._max_bytes} bytes.")
            if not place.is_file():  # opening a pipe would wait for ever
                raise ToolError(f"{path} is not a regular file; use list_files for a folder.")
            return place.read_bytes()

    def write(self, path: str, content: str | bytes) -> int:
        """Create or replace a file, and any folders that it needs. Gives the number of bytes written."""
        data = content.encode() if isinstance(content, str) else content
        if len(data) > self._max_bytes:
            raise ToolError(f"The content is over the limit of {self._max_bytes} bytes.")
        with self._inside(path) as place:
            if path.endswith("/"):
                raise ToolError(f"{path} names a folder; write a file inside it, and the folder is made too.")
            if place.exists() and not place.is_file():
                raise ToolError(f"{path} is not a regular file.")
            place.parent.mkdir(parents=True, exist_ok=True)
            # Replacing leaves no half-written file, and does not write through a hard link.
            draft = place.with_name(f".{uuid.uuid4().hex}.tmp")
            try:
                draft.touch()
                if place.exists():
                    shutil.copymode(place, draft)
                draft.write_bytes(data)
                draft.replace(place)
            finally:
                draft.unlink(missing_ok=True)
        return len(data)

    def delete(self, path: str) -> None:
        """Delete one file."""
        folder, name = os.path.split(path)
        with self._inside(path), self._inside(folder, shown=path) as place:
            (place / name).unlink()  # a link itself, and not what it points at

    @contextmanager
    def _inside(self, path: str, shown: str | None = None) -> Iterator[Path]:
        """The real place, with every link followed. Errors give the caller's path, and never the root's."""
        try:
            place = Path(os.path.realpath(self._root / path))
            # After a loop of links, realpath gives up and leaves the rest of the path as it is.
            if not place.is_relative_to(self._root) or os.path.realpath(place) != str(place):
                raise ToolError(f"{shown or path} is outside the folder; use a path inside it.", kind="denied")
            yield place
        except (OSError, ValueError) as error:
            raise ToolError(f"{shown or path}: {getattr(error, 'strerror', error)}") from None

    def _walk(self, folder: str, pattern: str) -> Iterator[tuple[str, int]]:
        with self._inside(folder) as top:
            if not top.is_dir():
                raise ToolError(f"{folder} is not a folder.")
        pattern = pattern.removeprefix("./").replace("**/", "")  # a star already crosses folders
        for parent, folders, names in os.walk(top):
            folders.sort()
            for name in sorted(names):
                path = Path(parent, name).relative_to(self._root).as_posix()
                below = Path(parent, name).relative_to(top).as_posix()
                if any(fnmatchcase(each, pattern) for each in (name, below, path)):
                    with suppress(ToolError), self._inside(path) as place:
                        yield path, place.stat().st_size

    def _all(self, results: Iterator[dict[str, Any]]) -> list[dict[str, Any]]:
        found = list(islice(results, self._max_results + 1))
        if len(found) > self._max_results:
            raise ToolError(f"More than {self._max_results} results; narrow the folder or the pattern.")
        return found


def _skipped_note(paths: list[str]) -> str:
    """Name the files that a search skipped, starting with those whose names say that they hold text."""
    paths = sorted(paths, key=lambda path: not (mimetypes.guess_type(path)[0] or "").startswith("text/"))
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return f"Skipped as too large or not Unicode text (try read_bytes): {', '.join(paths[:_MOST_NAMED])}{more}"
