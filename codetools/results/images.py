"""Chooses the images that a model can be sent. One that a provider refuses stays in the history, and fails every turn.

Only headers are read, since the bytes come from a script and no decoder should see them in the host.
"""

import struct
from collections.abc import Sequence
from dataclasses import replace

from codetools.results.artifacts import Artifact

IMAGE_TYPES = ("image/gif", "image/jpeg", "image/png", "image/webp")

# The least that any provider takes. In Base64, an image is 5 MB and all of them 16 MB.
_MOST_IMAGES = 20
_MOST_PIXELS = 8000
_MOST_BYTES = 3_750_000
_MOST_BYTES_IN_ALL = 12_000_000

_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MOST_JPEG_SEGMENTS = 1000


def for_a_model(artifacts: Sequence[Artifact]) -> tuple[list[Artifact], list[str]]:
    """Return the images to send, each under its true type, and a note for each reason to leave some out."""
    sent: list[Artifact] = []
    left_out: dict[str, list[str]] = {}
    for image in (each for each in artifacts if each.mime_type.startswith("image/")):
        mime_type, *sides = _header(image.data)
        if reason := _objection(image, sides, sent):
            left_out.setdefault(reason, []).append(image.name)
        else:
            sent.append(replace(image, mime_type=mime_type))
    return sent, [f"{reason} Left out: {_some(names)}." for reason, names in left_out.items()]


def _objection(image: Artifact, sides: list[int], sent: list[Artifact]) -> str | None:
    if len(sent) == _MOST_IMAGES:
        return f"Only the first {_MOST_IMAGES} images are shown."
    if len(image.data) > _MOST_BYTES:
        return f"Only images of up to {_MOST_BYTES:,} bytes are shown."
    if not all(sides):
        return f"Only whole images of these types are shown: {', '.join(IMAGE_TYPES)}."
    if max(sides) > _MOST_PIXELS:
        return f"Only images of up to {_MOST_PIXELS:,} pixels a side are shown."
    if sum(len(each.data) for each in (*sent, image)) > _MOST_BYTES_IN_ALL:
        return f"Only {_MOST_BYTES_IN_ALL:,} bytes of images are shown at a time."
    return None


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _header(data: bytes) -> tuple[str, int, int]:
    """Return an image's type, width and height. They are empty for another format, or if its end is missing."""
    try:
        if data.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR") and b"IEND\xaeB`\x82" in data:
            width, height = struct.unpack_from(">II", data, 16)
            return "image/png", width, height
        if data.startswith((b"GIF87a", b"GIF89a")) and data.rstrip(b"\0\r\n").endswith(b";"):
            width, height = struct.unpack_from("<HH", data, 6)
            return "image/gif", width, height
        if data.startswith(b"\xff\xd8"):
            return "image/jpeg", *_jpeg_size(data)
        if data.startswith(b"RIFF") and data[8:12] == b"WEBP" and struct.unpack_from("<I", data, 4)[0] <= len(data) - 8:
            return "image/webp", *_webp_size(data)
    except struct.error:
        pass
    return "", 0, 0


def _jpeg_size(data: bytes) -> tuple[int, int]:
    at = 2
    for _ in range(_MOST_JPEG_SEGMENTS):
        marker, length = struct.unpack_from(">xBH", data, at)
        if marker in _JPEG_FRAMES and data.find(b"\xff\xd9", at) > 0:
            height, width = struct.unpack_from(">HH", data, at + 5)
            return width, height
        at += 1 if marker == 0xFF else 2 + length  # any number of 0xFF may pad a marker
    return 0, 0


def _webp_size(data: bytes) -> tuple[int, int]:
    match data[12:16]:
        case b"VP8 ":
            width, height = struct.unpack_from("<HH", data, 26)
            return width & 0x3FFF, height & 0x3FFF
        case b"VP8L":
            [bits] = struct.unpack_from("<I", data, 21)
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"VP8X":
            return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    return 0, 0
