"""What a request can carry, and what a reply's status and charset mean, for every HTTP client here."""

import contextlib
import json
import math
import time
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urlsplit

import msgspec

from codetools.schemas.meaning import ForRequests

_ENCODER = msgspec.json.Encoder(decimal_format="number")
_MAY_PASS_LATER = (408, 409, 423, 425, 429)


def is_address(url: str) -> bool:
    """Say whether it is an http or https URL with a host, and with a usable port if it has one."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False


def fits_a_header(text: str) -> bool:
    """Say whether a header can hold the text. An HTTP client's own complaint comes late, and may quote a secret."""
    return text.isascii() and text.isprintable()


class _Lossless(ForRequests):
    def binary(self, value: bytes | bytearray) -> str:
        return value.decode()

    def decimal(self, value: Any) -> Any:
        return value


def plain(value: Any) -> Any:
    """Convert a value to JSON's types and `Decimal`. Raises `ValueError` for NaN, or bytes that are not text."""
    return _Lossless().convert(value)


def write_json(value: Any) -> bytes:
    """Write a value as JSON, with all the digits of a `Decimal`. Raises `ValueError`."""
    return _ENCODER.encode(plain(value))


def read_json(content: bytes, charset: str | None) -> Any:
    """Parse JSON in Unicode, or else in the charset that its reply declares. Raises `ValueError`.

    Unicode comes first, since servers put their default charset on UTF-8 too, and other text is seldom valid UTF-8.
    """
    try:
        with contextlib.suppress(UnicodeError):
            return json.loads(content)
        return json.loads(content.decode(charset or "utf-8"))
    except (LookupError, RecursionError) as error:
        raise ValueError(str(error)) from None


def is_server_fault(status: int) -> bool:
    """Say whether the server failed while it worked on a request. With 501, it never began."""
    return status >= 500 and status != 501


def retry_after(status: int, header: str | None) -> float:
    """Return the seconds to wait before a failed request is sent again, which are infinite if it would fail again."""
    if header and header.strip().replace(".", "", 1).isdecimal():
        return float(header)
    if header and (date := parsedate_tz(header)):
        with contextlib.suppress(ValueError, OverflowError):
            return max(0.0, mktime_tz(date) - time.time())
    return 0.0 if status in _MAY_PASS_LATER or is_server_fault(status) else math.inf
