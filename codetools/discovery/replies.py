"""The text that a model reads about tools, each kind fitted to a size."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from codetools.discovery.annotations import Definitions, Detail
from codetools.discovery.english import ACTIONS, FILLER
from codetools.discovery.entry import Entry
from codetools.discovery.literals import first_sentence, one_line
from codetools.discovery.signatures import APPROVAL, FULL, call_form, signature, stub
from codetools.text.words import words


def _shortened(levels: int | None, result_levels: int | None) -> Detail:
    return Detail(prose=160, choices=40, levels=levels, result=Detail(prose=0, choices=12, levels=result_levels))


# From the most detail to the least. Depth goes before breadth: all but the outline name a result's own fields.
_SHORTENED = Detail(prose=160, choices=40)
_STEPS = (
    FULL,
    _SHORTENED,
    _shortened(None, None),
    _shortened(3, 3),
    _shortened(2, 2),
    _shortened(2, 1),
    _shortened(1, 1),
)
_BARE = Detail(prose=0, choices=12, levels=1)
_OUTLINE = Detail(prose=0, choices=4, levels=0)
_FEW = 3  # to show this many tools, even the first one's prose goes
_COMMENTED = re.compile(r"""(    (?:[^#"']|"[^"]*")+?)  # (.+)""")

# The ways to list a catalog's signatures, from the longest: a level of detail, and the length of each tool's note.
_LISTINGS = (
    (Detail(prose=0), 120),
    (Detail(prose=0, choices=12, levels=2), 80),
    (_BARE, 60),
    (_OUTLINE, 60),
    (_OUTLINE, 30),
)
_FORMAT = re.compile(r"\b(format:? (?![a-z])|YYYY|yyyy|ISO[ -]?\d|e\.g\.).*")
_TOPICS = 30


def matches(
    entries: Sequence[Entry], max_chars: int, following: Sequence[Entry], unknown: list[str], *, is_named: bool
) -> str:
    """Write the signatures of `entries`, the `unknown` names that were asked for, and last the `following` matches."""
    ending = ""
    if unknown and max_chars >= 600:
        ending += f"\n\n# No tool is named: {_fit([one_line(name, 80) for name in unknown], max_chars // 12)}"
    if following and max_chars >= 600:
        ending += f"\n\n# Next matches: {_names(following, max_chars // 6)}"
    return _signatures(entries, max_chars - len(ending), is_named=is_named) + ending


def _signatures(entries: Sequence[Entry], max_chars: int, *, is_named: bool) -> str:
    """Write signatures, best first.

    To fit, prose and depth go before tools do, and the last tools' before the first's. If the first `is_named` by the
    query, it gets all the room that it needs before the others get any.
    """
    first_fits = cache(lambda detail: len(stub(entries[0], Definitions(), detail)) <= max_chars)
    for details in _plans_for_a_name(len(entries)) if is_named else _plans(len(entries)):
        if first_fits(details[0]) and (text := _matches(entries, details, max_chars)):
            return text
    line = call_form(entries[0], Definitions(), _OUTLINE)
    return _cut(f"{line}\n{len(entries) - 1} more left out." if len(entries) > 1 else line, max_chars)


def fitted(entry: Entry, max_chars: int) -> str:
    """Give one tool's signature, in as much detail as fits."""
    return _signatures([replace(entry, guidelines="")], max_chars, is_named=True)


def _plans(count: int) -> Iterator[list[Detail]]:
    """Give a level of detail for each tool that is shown, from the longest reply to the shortest."""
    yield [FULL] * count
    yield [FULL] + [_SHORTENED] * (count - 1)
    yield from ([step] * count for step in _STEPS[1:])
    for first in _STEPS[-2:]:
        yield from ([first] + [_BARE] * bare + [_OUTLINE] * (count - 1 - bare) for bare in _down_from(count - 1))
    yield from ([_STEPS[-1]] + [_OUTLINE] * others for others in _down_from(count - 1) if others >= _FEW - 1)
    for first in _BARE, _OUTLINE:
        yield from ([first] + [_OUTLINE] * others for others in _down_from(count - 1))


def _plans_for_a_name(count: int) -> Iterator[list[Detail]]:
    for first in (*_STEPS, _BARE, _OUTLINE):
        yield from ([first] + [rest] * (count - 1) for rest in (first, _STEPS[-1], _BARE))
        yield from ([first] + [_OUTLINE] * others for others in _down_from(count - 1))


def _down_from(count: int) -> Iterator[int]:
    while count >= 0:
        yield count
        count -= 1 + count // 5


def _matches(entries: Sequence[Entry], details: list[Detail], max_chars: int) -> str | None:
    """Write the reply by one plan. None as soon as that is known not to fit."""
    definitions = Definitions()
    blocks = []
    comments: dict[str, str] = {}
    guided: set[str | None] = set()
    shown = list(zip(entries, details, strict=False))
    for entry, detail in shown:
        if entry.guidelines and entry.toolkit not in guided:
            guided.add(entry.toolkit)
            blocks.append(_guidelines(entry, None if details[0].prose != 0 else 200))
        blocks.append(_without_repeats(stub(entry, definitions, detail), comments))
        if sum(map(len, blocks)) > max_chars:
            return None
    notes = []
    if shortened := [e for e, detail in shown if detail != FULL and stub(e, Definitions(), detail) != signature(e)]:
        notes.append(f"# Shortened to fit: {_names(shortened, 300)}.")
    if left_out := entries[len(details) :]:
        notes.append(f"# Left out to fit: {_names(left_out, max(300, max_chars // 4))}.")
    if notes and len(entries) > 1:
        notes.append("# Search for one by its name to see more of it.")
    text = "\n\n".join([*blocks, "\n".join(notes)] if notes else blocks)
    return text if len(text) <= max_chars else None


def _without_repeats(source: str, comments: dict[str, str]) -> str:
    """Drop the comment of each parameter or key that had that very comment last. `comments` keeps the latest."""
    lines = []
    for line in source.split("\n"):
        if commented := _COMMENTED.fullmatch(line):
            code, comment = commented.groups()
            if comments.get(code) == comment:
                line = code
            comments[code] = comment
        lines.append(line)
    return "\n".join(lines)


def _guidelines(entry: Entry, limit: int | None = None) -> str:
    text = entry.guidelines if limit is None else one_line(entry.guidelines, limit)
    lines = [line for line in map(one_line, text.splitlines()) if line]
    return f"# Guidelines for {one_line(entry.toolkit or entry.name)}: " + "\n# ".join(lines)


def overview(entries: Sequence[Entry], max_chars: int) -> str:
    """Give the catalog's names by toolkit, as many as fit."""
    return _by_toolkit(entries, max_chars, "Search by name or by task to see signatures.", _fit)


def _by_toolkit(entries: Sequence[Entry], max_chars: int, advice: str, fit: Callable[[list[str], int], str]) -> str:
    """Give each toolkit's size, and what `fit` says of its names. Large ones share the room that is left."""
    if not entries:
        return _cut("There are no tools.", max_chars)
    groups: dict[str, list[str]] = {}
    for entry in entries:
        groups.setdefault(entry.toolkit or "", []).append(one_line(entry.short_name, 80))
    head = f"{len(entries)} tool{'s' * (len(entries) != 1)}. {advice}"
    room = max_chars - len(head) - 40
    labels = {}
    for kit, members in groups.items():
        label = f"{one_line(kit, 80) or ('other tools' if len(groups) > 1 else 'tools')} ({len(members)})"
        if room <= len(label):
            break
        labels[kit] = label
        room -= len(label) + 1
    for done, kit in enumerate(sorted(labels, key=lambda kit: len(", ".join(groups[kit])))):
        share = room // (len(labels) - done) - 2
        if share >= 20:
            names = fit(groups[kit], share)
            labels[kit] += f": {names}"
            room -= len(names) + 2
    rest = [f"{len(groups) - len(labels)} more toolkits left out."] if len(labels) < len(groups) else []
    return _cut("\n".join([head, *labels.values(), *rest]), max_chars)


def no_match(query: str, names: Sequence[str], total: int, max_chars: int) -> str:
    text = f'No tool matches "{one_line(query, 80)}".'
    if names:
        text += f" Nearest names: {', '.join(one_line(name, 80) for name in names)}."
    return _cut(f'{text} Try other words, or "*" for an overview of all {total}.', max_chars)


def listing(entries: Sequence[Entry], max_chars: int) -> str:
    """Say what there is: signatures while they fit, then names, then toolkits with their sizes."""
    head = "The tools, which need no search first (discover_tools has their details):\n"
    for detail, note_chars in _LISTINGS if entries else ():
        if lines := _one_line_each(entries, max_chars - len(head), detail, note_chars):
            return head + lines
    advice = "Get the signatures for a whole task with one discover_tools call: list their names, or say each step."
    return _by_toolkit(entries, max_chars, advice, _names_or_topics)


def _one_line_each(entries: Sequence[Entry], max_chars: int, detail: Detail, note_chars: int) -> str | None:
    """Give every tool on a line, after the classes that they name. None as soon as that is known not to fit."""
    if len(entries) * len("await tools.f()") > max_chars:
        return None
    definitions = Definitions()
    lines: list[str] = []
    guided: set[str | None] = set()
    size = 0
    for entry in entries:
        if entry.guidelines and entry.toolkit not in guided:
            guided.add(entry.toolkit)
            lines.append(_guidelines(entry))
        remarks = [first_sentence(entry.description, note_chars), *_formats(entry)]
        note = " ".join(remarks) + (f" ({APPROVAL})" if entry.needs_approval else "")
        line = f"await {call_form(entry, definitions, detail)}"
        lines.append(f"{line}  # {note.strip()}" if note else line)
        if (size := size + len(lines[-1])) > max_chars:
            return None
    text = "\n".join([*definitions.sources.values(), *lines])
    return text if len(text) <= max_chars else None


def _formats(entry: Entry) -> Iterator[str]:
    """Yield what parameters' descriptions say of their formats, which a model would otherwise guess and get wrong."""
    properties = entry.input_schema.get("properties")
    for name, schema in properties.items() if isinstance(properties, dict) else ():
        if isinstance(schema, dict) and (found := _FORMAT.search(one_line(schema.get("description"), 1000))):
            yield f"({one_line(name, 40)}: {first_sentence(found[0], 50).rstrip('.)')})"


def _names_or_topics(names: list[str], room: int) -> str:
    """Give all the names if they fit, and otherwise their commonest nouns, which say more than the first few names."""
    if len(whole := ", ".join(names)) <= room:
        return whole
    counts = Counter(word for name in names for word in words(name) if len(word) > 1 and not word.isdigit())
    topics = [word for word, _ in counts.most_common() if word not in FILLER and word not in ACTIONS]
    return one_line(f"about {', '.join(topics[:_TOPICS])}" if topics else whole, room)


def _names(entries: Sequence[Entry], room: int) -> str:
    return _fit([one_line(entry.name, 80) for entry in entries], room)


def _fit(names: list[str], room: int) -> str:
    """Give as many names as fit, and a count of the others."""
    if len(whole := ", ".join(names)) <= room:
        return whole
    room -= len(f"and {len(names)} more")
    shown = 0
    while (room := room - len(names[shown]) - 2) >= 0:
        shown += 1
    return ", ".join([*names[:shown], f"and {len(names) - shown} more" if shown else "names left out"])


def _cut(text: str, max_chars: int) -> str:
    mark = "... (cut to fit)"
    return text if len(text) <= max_chars else (text[: max(max_chars - len(mark), 0)] + mark)[: max(max_chars, 0)]
