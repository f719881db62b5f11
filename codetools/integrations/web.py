"""What a request can carry. An HTTP client's own complaints come late, and may quote a secret."""

from urllib.parse import urlsplit


def is_address(url: str) -> bool:
    """Whether it is an http or https URL with a host, and with a usable port if it has one."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False


def fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable()
