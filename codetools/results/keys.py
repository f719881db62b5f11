"""Tells the names of fields from keys that are data, such as ids, addresses and dates, by how they are spelt."""

import re
from collections.abc import Collection

_NAME = re.compile(r"[@$#_]{0,2}[^\W\d](?:\w|[ -](?=\w)){0,47}|@odata\.[A-Za-z]{1,20}|[+-]1")
_NUMBERED_STANDARD = re.compile(r"(?i)sha_?(224|256|384|512)|iso_?\d{3,4}|e164|x509|base64|md5|utf_?8|ipv[46]")
# A long number, digits in two places, or the mixed cases of a random token.
_ID = re.compile(r"\d{3}|\d\D+\d|(?:[a-z][A-Z]{1,2}[a-z]?){3}|[a-z]_[A-Za-z]*[a-z][A-Z]|^[A-Z]+-\d")


def is_field_name(key: object) -> bool:
    return type(key) is str and bool(_NAME.fullmatch(key)) and not _ID.search(_NUMBERED_STANDARD.sub("", key))


def are_numbered(names: Collection[str]) -> bool:
    """Tell whether each has a number, as `p1` and `p2` have. Among other fields, `address2` is a field."""
    return all(re.search(r"\d", _NUMBERED_STANDARD.sub("", name)) for name in names)


def are_proper_names(names: Collection[str]) -> bool:
    """Tell whether each starts with a capital or has a space, as people, places and codes do.

    A lone word such as `Items` is more likely an envelope's field.
    """
    is_lone_word = len(names) == 1 and all(name.isalpha() and not name.isupper() for name in names)
    return not is_lone_word and all(name[0].isupper() or " " in name for name in names)
