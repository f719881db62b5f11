"""The text that a model reads about tools, each kind fitted to a size."""

from collections.abc import Iterable, Sequence

from codetools.discovery.annotations import Definitions, Detail
from codetools.discovery.entry import Entry
from codetools.discovery.literals import first_sentence, one_line
from codetools.discovery.signatures import APPROVAL, FULL, call_form, stub

_SHORTENED = Detail(prose=160, choices=40)
_BARE = Detail(prose=0, choices=12)
_OUTLINE = Detail(prose=0, choices=4, classes=False)


def matches(entries: Sequence[Entry], max_chars: int) -> str:
    """Signatures, best first. To fit, prose goes before tools do, and the last tools' before the first's."""
    for details in _plans(len(entries)):
        if len(text := _matches(entries, details)) <= max_chars:
            return text
    line = call_form(entries[0], Definitions(), _OUTLINE)
    return _cut(f"{line}\n{len(entries) - 1} more left out." if len(entries) > 1 else line, max_chars)


def _plans(count: int) -> Iterable[list[Detail]]:
    """Give a level of detail for each tool that is shown, from the longest reply to the shortest."""
    yield [FULL] * count
    yield [FULL] + [_SHORTENED] * (count - 1)
    yield [_SHORTENED] * count
    while count:
        yield [_SHORTENED] + [_BARE] * (count - 1)
        count -= 1 + count // 10
    yield [_BARE]
    yield [_OUTLINE]


def _matches(entries: Sequence[Entry], details: list[Detail]) -> str:
    definitions = Definitions()
    blocks, shortened = [], []
    guided: set[str | None] = set()
    for entry, detail in zip(entries, details, strict=False):
        if entry.guidelines and entry.toolkit not in guided:
            guided.add(entry.toolkit)
            blocks.append(_guidelines(entry, None if details[0].prose != 0 else 200))
        blocks.append(stub(entry, definitions, detail))
        if detail != FULL and stub(entry, Definitions(), detail) != stub(entry, Definitions(), FULL):
            shortened.append(entry)
    notes = []
    if shortened:
        notes.append(f"# Shortened to fit: {_names(shortened, 300)}.")
    if left_out := entries[len(details) :]:
        notes.append(f"# Left out to fit: {_names(left_out, 300)}.")
    if notes and len(entries) > 1:
        notes.append("# Search for one by name, with limit=1, to see more of it.")
    return "\n\n".join([*blocks, "\n".join(notes)] if notes else blocks)


def _guidelines(entry: Entry, limit: int | None = None) -> str:
    text = entry.guidelines if limit is None else one_line(entry.guidelines, limit)
    lines = [line for line in map(one_line, text.splitlines()) if line]
    return f"# Guidelines for {one_line(entry.toolkit or entry.name)}: " + "\n# ".join(lines)


def overview(entries: Sequence[Entry], max_chars: int) -> str:
    """Give the catalog's names by toolkit.

    Small toolkits are shown whole, and large ones share the room that is left.
    """
    if not entries:
        return _cut("There are no tools.", max_chars)
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.toolkit or "", []).append(entry)
    head = f"{len(entries)} tool{'s' * (len(entries) != 1)}. Search by name or by task to see signatures."
    room = max_chars - len(head) - 40
    labels = {}
    for kit, members in groups.items():
        label = f"{one_line(kit, 80) or ('other tools' if len(groups) > 1 else 'tools')} ({len(members)})"
        if room <= len(label):
            break
        labels[kit] = label
        room -= len(label) + 1
    for done, kit in enumerate(sorted(labels, key=lambda kit: len(groups[kit]))):
        share = room // (len(labels) - done) - 2
        if share >= 20:
            names = _fit([one_line(entry.short_name, 80) for entry in groups[kit]], share)
            labels[kit] += f": {names}"
            room -= len(names) + 2
    rest = [f"{len(groups) - len(labels)} more toolkits left out."] if len(labels) < len(groups) else []
    return _cut("\n".join([head, *labels.values(), *rest]), max_chars)


def no_match(query: str, names: Sequence[str], total: int, max_chars: int) -> str:
    text = f'No tool matches "{one_line(query, 80)}".'
    if names:
        text += f" Nearest names: {', '.join(one_line(name, 80) for name in names)}."
    return _cut(f'{text} Try other words, or "*" for an overview of all {total}.', max_chars)


def listing(entries: Sequence[Entry], max_chars: int) -> str | None:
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
        note = first_sentence(entry.description, 120) + (f" ({APPROVAL})" if entry.needs_approval else "")
        line = f"await {call_form(entry, definitions, Detail(prose=0))}"
        lines.append(f"{line}  # {note.strip()}" if note else line)
        if (size := size + len(lines[-1])) > max_chars:
            return None
    text = "\n".join([*definitions.sources.values(), *lines])
    return text if len(text) <= max_chars else None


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
