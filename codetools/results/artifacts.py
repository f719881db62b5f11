"""The images and files that a script gives. Their names and types come from the script, so both are made harmless."""

import base64
import gc
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

_CONTAINERS = frozenset({dict, list, tuple})
_MIME_TYPE = re.compile(r"[a-z]{1,20}/[a-z0-9.+-]{1,100}")
_DEVICE = re.compile(r"(con|prn|aux|nul|com\w|lpt\w) *(\.|$)", re.IGNORECASE)  # not a file, on Windows

_OFFICE = "application/vnd.openxmlformats-officedocument."
_TYPES = {  # those that Python's own table lacks in some version
    "docx": f"{_OFFICE}wordprocessingml.document",
    "md": "text/markdown",
    "pptx": f"{_OFFICE}presentationml.presentation",
    "webp": "image/webp",
    "xlsx": f"{_OFFICE}spreadsheetml.sheet",
}


@dataclass(frozen=True)
class Artifact:
    """An image or a file that a script returned, showed or wrote.

    Attributes:
        name: A plain file name, with no folder or markup, that no other artifact of the run has.
        mime_type: What the script says that it is.
        data: Its content, which is as untrusted as the script.
    """

    name: str
    mime_type: str
    data: bytes = field(repr=False)

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.mime_type};base64,{self.base64}"


def extract(value: Any) -> tuple[Any, list[Artifact]]:
    """Give the value with each artifact's name and size in the place of its bytes, and the artifacts in order."""
    found: list[Artifact] = []
    taken: dict[str, int] = {}

    def visit(node: Any) -> Any:
        is_dict = type(node) is dict
        if is_dict and node.get("type") in ("image", "file") and (content := _content(node)) is not None:
            mime_type = _mime_type(node["mime_type"])
            name = _unused(_plain_name(node.get("name")) or node["type"] + _suffix(mime_type), taken)
            found.append(Artifact(name, mime_type, content))
            return node | {"name": name, "mime_type": mime_type, "data": f"[{len(content):,} bytes]"}
        if _CONTAINERS.isdisjoint(map(type, members := node.values() if is_dict else node)):
            return node
        after = [visit(each) if type(each) in _CONTAINERS else each for each in members]
        return dict(zip(node, after, strict=True)) if is_dict else type(node)(after)

    if not _may_hold_any(value):
        return value, found
    shown = visit([value])[0]
    images = {each.base64: f"[{len(each.data):,} bytes]" for each in found if each.mime_type.startswith("image/")}
    return _without_copies(shown, images) if images else shown, found


def with_files(in_value: list[Artifact], files: Sequence[tuple[str, bytes]]) -> list[Artifact]:
    """Return a value's artifacts, and then the files that it does not hold too. A chart's name may be only a suffix."""
    taken = {each.name.casefold(): 1 for each in in_value}
    held = {(name, each.data) for each in in_value for name in (each.name, ".png", ".html")}
    artifacts = in_value[:]
    for given, data in files:
        if (given, data) not in held:
            name = {".png": "image.png", ".html": "chart.html"}.get(given) or _plain_name(given) or "file"
            artifacts.append(Artifact(_unused(name, taken), _type_of(name), data))
    return artifacts


def _type_of(name: str) -> str:
    import mimetypes

    suffix = name.rpartition(".")[2].lower()
    return _TYPES.get(suffix) or mimetypes.types_map.get(f".{suffix}", "application/octet-stream")


def _without_copies(node: Any, images: dict[str, str]) -> Any:
    """Replace each image's Base64, which MCP servers repeat in their structured content, bare or as a data URL."""
    if type(node) is str and node:
        return images.get(node.rpartition(";base64,")[2], node)
    if type(node) is dict:
        return {key: _without_copies(each, images) for key, each in node.items()}
    return type(node)(_without_copies(each, images) for each in node) if type(node) in _CONTAINERS else node


def _may_hold_any(value: Any) -> bool:
    """Look through a level at a time, which for a long value takes half as long as visiting it."""
    level = [value]
    while holders := list(compress(level, map(_CONTAINERS.__contains__, map(type, level)))):
        if any("mime_type" in each for each in holders if type(each) is dict):
            return True
        level = gc.get_referents(*holders)
    return False


def _content(node: dict[Any, Any]) -> bytes | None:
    """Text is a file's content as it stands, and an image's in Base64, which may be in lines or in a data URL."""
    match node:
        case {"mime_type": str(), "data": bytes() | bytearray() as data}:
            return bytes(data)
        case {"mime_type": str(kind), "data": str(text)} if node["type"] == "file" or "svg" in kind:
            return text.encode(errors="replace")
        case {"mime_type": str(), "data": str(text)}:
            with suppress(ValueError):
                lines = text.rpartition(";base64,")[2].splitlines()
                return base64.b64decode("".join(map(str.strip, lines)), validate=True)
    return None


def _mime_type(given: str) -> str:
    kind = given.partition(";")[0].strip().lower()
    return "image/jpeg" if kind == "image/jpg" else kind if _MIME_TYPE.fullmatch(kind) else "application/octet-stream"


def _suffix(mime_type: str) -> str:
    import mimetypes

    return mimetypes.guess_extension(mime_type) or (".xlsx" if mime_type.endswith("spreadsheetml.sheet") else "")


def _plain_name(given: Any) -> str:
    last = re.split(r"[/\\]", given[-1000:])[-1] if type(given) is str else ""
    name = re.sub(r"[^\w .()+,=-]", "_", last).encode()[-200:].decode(errors="ignore").lstrip(". -").rstrip(". ")
    return f"_{name}" if _DEVICE.match(name) else name


def _unused(name: str, taken: dict[str, int]) -> str:
    key, chosen = name.casefold(), name
    while chosen.casefold() in taken:
        taken[key] += 1
        chosen = numbered(name, taken[key])
    taken[chosen.casefold()] = 1
    return chosen


def numbered(name: str, number: int) -> str:
    """Give chart-2.png for chart.png."""
    stem, dot, suffix = name.rpartition(".")
    return f"{stem}-{number}.{suffix}" if dot else f"{name}-{number}"
