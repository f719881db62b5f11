"""Reads a tool's `rate`."""

import re

_SECONDS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600, "day": 86400}


def parse_rate(rate: object) -> tuple[int, float] | None:
    """Give the number of calls and the period in seconds, or None for anything but the likes of "5/s" and "1/10min"."""
    pattern = rf"([1-9]\d{{0,8}}) ?/ ?([1-9]\d{{0,5}})? ?(?!ms)({'|'.join(_SECONDS)})s?"
    match = re.fullmatch(pattern, rate.strip().lower()) if isinstance(rate, str) else None
    return (int(match[1]), int(match[2] or 1) * _SECONDS[match[3]]) if match else None
