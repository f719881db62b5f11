"""Reads a tool's role in a task: its action, the things whose ids it needs, and the things that it finds."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from codetools.discovery.documents import route, schema_texts, summary
from codetools.discovery.english import ACTIONS, FILLER, ID_WORDS, LISTING, NAME_WORDS, SEARCHING
from codetools.discovery.entry import Entry
from codetools.schemas.references import resolve
from codetools.text.words import words

Stem = Callable[[str], str]

_METHOD_ACTIONS = {"GET": "read", "HEAD": "read", "POST": "create", "DELETE": "delete"}
_NO_SUBJECT = FILLER | ID_WORDS | ACTIONS.keys() | {"json", "api", "v"}
_CALLER = re.compile(r"\b(me|my|(current|authenticated|logged in|signed in) user)\b")
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True)
class Need:
    """A required argument that identifies a thing.

    Attributes:
        things: The stems of the words for that thing.
        is_opaque: It is an id, which a task seldom states, and not a name.
        collection: The path under which such things are kept, if the tool has a route.
    """

    things: frozenset[str]
    is_opaque: bool
    collection: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Role:
    """What a tool does, as far as its name, summary, route and schemas say.

    Attributes:
        action: One of the values of `ACTIONS`, or None if neither its name nor a route tells.
        verb: The stem of the summary's first word, where a route or the name shows that it is the tool's verb.
        subject: The stems of the words for what it acts on.
        title: The stems of its name and summary.
        keys: The stems of its schemas' keys and enum values.
        path: Its route's segments, with "*" for a placeholder and without a last one such as "search".
        searches: It finds things by words.
        lists: It returns several things.
        is_own: It acts on what belongs to its caller.
    """

    action: str | None
    verb: str
    subject: frozenset[str]
    title: frozenset[str]
    keys: frozenset[str]
    needs: tuple[Need, ...]
    path: tuple[str, ...] | None
    searches: bool
    lists: bool
    is_own: bool


def role_of(entry: Entry, stem: Stem) -> Role:
    """Read a tool's role."""
    method, path = route(entry)
    segments = [each for each in path.partition("?")[0].split("/") if each]
    name = words(entry.short_name)
    said = words(summary(entry))
    searches = not SEARCHING.isdisjoint([*name[:2], *name[-1:], *said[:1], *segments])
    keys, _, values = schema_texts(entry)
    return Role(
        action=_action(method, [*name, *said[:1]] if method else name),
        verb=stem(said[0]) if said and (method or said[0] in name) else "",
        subject=frozenset(map(stem, _subject(segments) if method else _nouns(entry.short_name))),
        title=frozenset(map(stem, [*name, *said])),
        keys=frozenset(map(stem, set(words(f"{keys} {values}")))),
        needs=tuple(_needs(entry, segments, stem)),
        path=_generalised(segments) if method else None,
        searches=searches,
        lists=searches or _lists(entry, [*name, *said[:4]], segments, stem),
        is_own=_CALLER.search(" ".join([*name, *said, *segments])) is not None,
    )


def _action(method: str, titles: list[str]) -> str | None:
    if method in ("GET", "HEAD", "DELETE"):
        return _METHOD_ACTIONS[method]
    worded = next((ACTIONS[word] for word in titles if word in ACTIONS), None)
    return worded or (_METHOD_ACTIONS.get(method, "update") if method else None)


def _nouns(text: str) -> list[str]:
    return [word for word in words(text) if word not in _NO_SUBJECT and not word.isdigit()]


def _subject(segments: list[str]) -> list[str]:
    """Return the nouns of the last fixed segment that has any."""
    fixed = [segment for segment in segments if "{" not in segment]
    return next(filter(None, map(_nouns, reversed(fixed))), [])


def _generalised(segments: list[str]) -> tuple[str, ...]:
    path = ["*" if "{" in segment else segment for segment in segments]
    if path and path[-1] != "*" and not _nouns(path[-1]):
        path.pop()
    return tuple(path)


def _lists(entry: Entry, titles: list[str], segments: list[str], stem: Stem) -> bool:
    nouns = _nouns(segments[-1] if segments else entry.short_name)
    is_plural = bool(nouns) and nouns[-1].endswith("s") and not stem(nouns[-1]).endswith("s")
    return is_plural or not LISTING.isdisjoint(titles) or (entry.output_schema or {}).get("type") == "array"


def _needs(entry: Entry, segments: list[str], stem: Stem) -> Iterator[Need]:
    places = {name: at for at, segment in enumerate(segments) for name in _PLACEHOLDER.findall(segment)}
    for name, schema in _required(entry.input_schema):
        spelled = words(name)
        is_opaque = bool(spelled) and spelled[-1] in ID_WORDS
        things = [word for word in _nouns(name) if word not in NAME_WORDS][-1:]
        collection = None
        if name in places:
            before = segments[: places[name]]
            things += _subject(before[-1:])[-1:]
            collection = _generalised(before)
            is_opaque = is_opaque or schema.get("type") == "integer"
        elif not is_opaque:
            continue
        things = things or (_subject(segments) or _nouns(entry.short_name))[:1]
        if things:
            yield Need(frozenset(map(stem, things)), is_opaque, collection)


def _required(root: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and schema of each required argument, and of each required key of a request's body."""
    body = _member(root, "body")
    for holder in root, resolve(root, body["$ref"]) if "$ref" in body else body:
        required = holder.get("required") if isinstance(holder, dict) else None
        if isinstance(required, list):
            yield from ((name, _member(holder, name)) for name in required if isinstance(name, str))


def _member(holder: Any, name: str) -> dict[str, Any]:
    properties = holder.get("properties")
    member = properties.get(name) if isinstance(properties, dict) else None
    return member if isinstance(member, dict) else {}
