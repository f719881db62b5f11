"""Writes a tool as Python: in full for a search reply, and on one line for a list or an error."""

from typing import Any

from codetools.discovery.annotations import MOST_EXAMPLES, Annotator, Definitions, Detail, Member, commented, examples
from codetools.discovery.entry import Entry
from codetools.discovery.literals import docstring, is_name, literal, one_line, to_name
from codetools.schemas.arrival import as_it_arrives
from codetools.schemas.meaning import as_json
from codetools.schemas.references import Schema

APPROVAL = "may need approval"
FULL = Detail()


def signature(entry: Entry) -> str:
    """Write Python source: the classes that the tool needs, a comment showing its call, and an `async def`."""
    return stub(entry, Definitions(), FULL)


def brief(entry: Entry) -> str:
    """Write one line, such as `tools.get_order(order_id: int, expand: bool = False) -> Order`."""
    return call_form(entry, Definitions(), Detail(prose=0, choices=12))


def stub(entry: Entry, definitions: Definitions, detail: Detail) -> str:
    """Give the signature at some level of detail, with only those classes that `definitions` did not hold yet."""
    known = set(definitions.sources)
    annotator = Annotator(entry.input_schema, definitions, detail)
    schema = annotator.flatten(entry.input_schema)
    members = _parameters(annotator, schema)
    parameters = _declared(members, ordered="properties" in schema)
    rest = "kwargs"
    while any(member.name == rest for member in members):
        rest += "_"
    if quoted := [member for member in members if not is_name(member.name)]:
        keys = annotator.typed_dict(definitions.reserve(f"{entry.short_name} keys"), quoted)
        parameters.append((f"**{rest}: Unpack[{keys}]", f"pass these as **{{{literal(quoted[0].name)}: ...}}"))
    elif extra := _extra_keywords(annotator, schema):
        parameters.append((f"**{rest}: {extra}", ""))

    if any(note for _, note in parameters):
        inside = "\n" + "".join(commented(f"    {source},", note) + "\n" for source, note in parameters)
    else:
        inside = ", ".join(source for source, _ in parameters)
    head = f"async def {to_name(entry.short_name)}({inside}){_result(entry, definitions, detail)}:"
    lines = [source for name, source in definitions.sources.items() if name not in known]
    lines.append(f"# {_example(entry, members)}" + (f"  ({APPROVAL})" if entry.needs_approval else ""))
    if choice := annotator.choice_of_keys(schema):
        lines.append(f"# {choice}")
    if detail.prose != 0:
        samples = [each for each in (*entry.examples, *examples(schema)) if isinstance(each, dict)]
        calls = [_sample_call(entry, each) for each in samples[: None if detail.prose is None else MOST_EXAMPLES]]
        lines += [f"# Example: {call}" for call in calls if detail.prose is None or len(call) <= 400]
    if (
        entry.observed
        and (detail.result or detail).levels != 0
        and not (entry.observed == "str" and entry.output_schema)
    ):
        lines.append(f"# Result as observed so far, not guaranteed: {entry.observed}")
    description = entry.description if detail.prose is None else one_line(entry.description, 4 * detail.prose + 80)
    lines.append(f"{head}\n{docstring(description)}" if one_line(description) else f"{head} ...")
    return "\n".join(lines)


def call_form(entry: Entry, definitions: Definitions, detail: Detail) -> str:
    """Give the one-line form. The classes that it names are left in `definitions`."""
    annotator = Annotator(entry.input_schema, definitions, detail)
    schema = annotator.flatten(entry.input_schema)
    members = _parameters(annotator, schema)
    parameters = [source for source, _ in _declared(members, ordered="properties" in schema)]
    if quoted := [member for member in members if not is_name(member.name)]:
        parameters.append(f"**{{{', '.join(f'{literal(member.name)}: {_typed(member)}' for member in quoted)}}}")
    elif extra := _extra_keywords(annotator, schema):
        parameters.append(f"**kwargs: {extra}")
    return f"{_callee(entry)}({', '.join(parameters)}){_result(entry, definitions, detail)}"


def _parameters(annotator: Annotator, schema: Schema) -> list[Member]:
    """Give the schema's properties. One that is only a choice between objects gives all of theirs, as optional."""
    if "properties" not in schema:
        offered: dict[str, list[object]] = {}
        for branch in annotator.branches(schema):
            if isinstance(properties := branch.get("properties"), dict):
                for name, part in properties.items():
                    offered.setdefault(name, []).append(part)
        merged = {name: parts[0] if len(parts) == 1 else {"anyOf": parts} for name, parts in offered.items()}
        schema = schema | {"properties": merged}
    return annotator.members(schema)


def _declared(members: list[Member], *, ordered: bool) -> list[tuple[str, str]]:
    """Give (source, comment) for the parameters that can be written by name.

    Positional values follow the schema's order, so `*` stands wherever Python could not show that order: after a
    parameter that is not an identifier, and before a required one that follows an optional one.
    """
    declared = []
    starred = optional_seen = False
    for member in members:
        if not is_name(member.name):
            ordered = False
            continue
        if not starred and (not ordered or (member.required and optional_seen)):
            declared.append(("*", ""))
            starred = True
        optional_seen |= not member.required
        declared.append((f"{member.name}: {_typed(member)}", member.note))
    return declared


def _typed(member: Member) -> str:
    return member.annotation if member.required else f"{member.annotation} = {member.default}"


def _extra_keywords(annotator: Annotator, schema: Schema) -> str:
    extra = schema.get("additionalProperties")
    return annotator.annotate(extra, "value") if extra is True or isinstance(extra, dict) else ""


def _result(entry: Entry, definitions: Definitions, detail: Detail) -> str:
    if not entry.output_schema:
        return ""
    annotator = Annotator(as_it_arrives(entry.output_schema), definitions, detail.result or detail)
    return f" -> {annotator.annotate({'$ref': '#'}, f'{entry.short_name} result')}"


def _callee(entry: Entry) -> str:
    """Give the call with anything unprintable escaped, which inside its string literal means the same."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in entry.call)


def _example(entry: Entry, members: list[Member]) -> str:
    required = [member.name for member in members if member.required]
    arguments = [f"{name}=..." for name in required if is_name(name)]
    if quoted := [f"{literal(name)}: ..." for name in required if not is_name(name)]:
        arguments.append(f"**{{{', '.join(quoted)}}}")
    return f"await {_callee(entry)}({', '.join(arguments)})"


def _sample_call(entry: Entry, given: dict[str, Any]) -> str:
    given = as_json(given)
    arguments = [f"{name}={literal(value)}" for name, value in given.items() if is_name(name)]
    if quoted := {name: value for name, value in given.items() if not is_name(name)}:
        arguments.append(f"**{literal(quoted)}")
    return f"await {_callee(entry)}({', '.join(arguments)})"
