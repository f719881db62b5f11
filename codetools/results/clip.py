"""Writes values and output within a budget, keeping structure, head and tail, and saying what was cut."""

import json
from collections.abc import Iterable
from datetime import timedelta
from itertools import islice
from typing import Any

from codetools.schemas.json_text import OPENS_LIKE_JSON, parsed
from codetools.schemas.meaning import JsonForm

_quote = json.JSONEncoder(ensure_ascii=False).encode
LONGEST_INTEGER = 13_000  # bits; Python will not write out many more


class _ForTheModel(JsonForm):
    def duration(self, value: timedelta) -> str:
        return str(value)

    def binary(self, value: bytes | bytearray) -> str:
        return repr(bytes(value)) if len(value) <= 200 else f"[{len(value):,} bytes]"

    def decimal(self, value: Any) -> str:
        return str(value)


_as_text = _ForTheModel().scalar


class _Full(Exception):
    pass


def clip_text(text: str, budget: int) -> str:
    if len(text) <= budget:
        return text
    room = budget - len(f"\n[truncated: {len(text):,} characters]\n")
    if room < 2:
        return "[truncated]"[: max(budget, 0)]
    head, tail = text[: room * 2 // 3], text[len(text) - room // 3 :] if room >= 3 else ""
    if "\n" in head[-200:] and len(head) > 400:
        head = head.rpartition("\n")[0]
    if "\n" in tail[:200] and len(tail) > 400:
        tail = tail.partition("\n")[2]
    return f"{head}\n[truncated: {len(text) - len(head) - len(tail):,} characters]\n{tail}"


def clip_value(value: Any, budget: int, *, unescaped: bool = False) -> str:
    """Write a value as JSON within a budget. Lists, dicts and strings give up their middles until the whole fits.

    With `unescaped`, a string that holds JSON stands as it is between single quotes, and not full of backslashes.
    """
    scale, depth = float(budget), 250
    limits = (budget, budget, depth)
    while True:
        writer = _Writer(budget, *limits, unescaped)
        try:
            writer.write(value, 0)
        except _Full:
            if depth == 1:
                return clip_text("".join(writer.pieces), max(budget - 12, 0)) + " [truncated]"[:budget]
        else:
            return "".join(writer.pieces)
        scale *= 0.8
        depth = depth if scale > 30 else min(depth, 8) - 1
        limits = (max(int(scale / 4), 8 if scale > 20 else 3), max(int(scale), 60), depth)


class _Writer:
    def __init__(self, budget: int, items: int, characters: int, depth: int, unescaped: bool) -> None:
        self.pieces: list[str] = []
        self._left, self._unescaped = budget, unescaped
        self._items, self._characters, self._depth = items, characters, depth

    def write(self, value: Any, depth: int) -> None:
        if not isinstance(value, dict | list | tuple | set | frozenset):
            return self._add(self._scalar(value))
        is_dict = isinstance(value, dict)
        if value and depth >= self._depth:
            return self._add(f'"[truncated: {len(value):,} {"keys" if is_dict else "items"}]"')
        self._add("{" if is_dict else "[")
        members = value.items() if isinstance(value, dict) else value
        allowed = max(self._items, 12) if is_dict else self._items  # a record's fields matter more than its siblings
        if (cut := len(value) - allowed) > 0:
            head = allowed - allowed // 3
            self._members(islice(members, head), is_dict, depth)
            self._add(f', "...": "[truncated: {cut:,} keys]", ' if is_dict else f', "[truncated: {cut:,} items]", ')
            tail = value[head + cut :] if isinstance(value, list | tuple) else islice(members, head + cut, None)
            self._members(tail, is_dict, depth)
        else:
            self._members(members, is_dict, depth)
        return self._add("}" if is_dict else "]")

    def _members(self, members: Iterable[Any], is_dict: bool, depth: int) -> None:
        for position, member in enumerate(members):
            if position:
                self._add(", ")
            if is_dict:
                key, member = member
                self.write(key if isinstance(key, str) else clip_value(key, 200).strip('"'), 0)
                self._add(": ")
            self.write(member, depth + 1)

    def _scalar(self, value: Any) -> str:
        if isinstance(value, int) and value.bit_length() > LONGEST_INTEGER:
            return f'"[truncated: an integer of about {int(value.bit_length() * 0.30103):,} digits]"'
        if value is None or isinstance(value, int | float):
            return _quote(value)
        text = value if type(value) is str else _as_text(value)
        is_json = self._unescaped and bool(OPENS_LIKE_JSON.match(text))
        if (cut := len(text) - self._characters) > 0 and (cut > 40 or len(text) > self._left):
            head = self._characters * 2 // 3
            text = f"{text[:head]} [truncated: {cut:,} characters] {text[head + cut :]}"
            is_json = is_json and text.rstrip().endswith(("]", "}"))  # parsing it all would cost more than is shown
        else:
            is_json = is_json and parsed(text) is not text
        return f"'{text}'" if is_json and '"' in text else _quote(text)

    def _add(self, piece: str) -> None:
        self.pieces.append(piece)
        self._left -= len(piece)
        if self._left < 0:
            raise _Full


def clip(value: Any, budget: int) -> str:
    """Write a value within a budget. A string stands as itself, with no quotes or escapes to pay for."""
    is_text = isinstance(value, str) and value and not value.isspace()  # providers refuse a blank reply
    text = clip_text(value, budget) if is_text else clip_value(value, budget, unescaped=True)
    return text.encode(errors="replace").decode()  # a lone surrogate would break the request to the model
