"""What is searched in a tool, and how much each part counts."""

import re
from itertools import islice

from codetools.discovery.english import ACTIONS
from codetools.discovery.entry import Entry
from codetools.discovery.ranker import Field
from codetools.schemas.references import resolve
from codetools.text.words import is_unspaced, runs, split_run

_MAX_NODES = 2000
_MAX_DEFINITIONS = 8  # those further in are shared by many of an API's tools, and say little of any one
_SUMMARY_CHARS = 300
_PASSAGE_PROSE_CHARS = 400
_PASSAGE_VALUE_CHARS = 150
_ROUTE = re.compile(r"^(GET|HEAD|POST|PUT|PATCH|DELETE) (/\S*)", re.MULTILINE)
_METHOD_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "update", "DELETE": "delete"}

FIELDS = (
    Field(3.0, 0.5, title=True),  # name
    Field(1.5, 0.3),  # toolkit
    Field(1.5, 0.4, title=True),  # the description's first paragraph
    Field(1.5, 0.5, title=True),  # the verb of its HTTP method, and the fixed parts of its path
    Field(0.4, 0.75),  # the rest of the description: usage notes, which often speak of other tools
    Field(1.4, 0.5, incidental=True),  # names of parameters and result fields
    Field(0.5, 0.6, incidental=True),  # their descriptions
    Field(1.2, 0.3, incidental=True),  # enum values
)


def document(entry: Entry) -> tuple[str, ...]:
    """Give one text for each of `FIELDS`."""
    method, path = route(entry)
    first, rest = _paragraphs(entry.description)
    request = f"{_METHOD_VERBS.get(method, '')} {re.sub(r'{[^{}]*}', '', path)}"
    keys, prose, values = schema_texts(entry)
    keys = " ".join([keys, *(key.replace("_", "") for key in keys.split() if "_" in key)])  # also as one word
    prose = " ".join(word for word in prose.split() if word.lower() not in ACTIONS)  # these are not the tool's verbs
    return entry.short_name, entry.toolkit or "", first, request, _ROUTE.sub("", rest), keys, prose, values


def route(entry: Entry) -> tuple[str, str]:
    """Return the HTTP method and path that begin a line of the description, or two empty strings."""
    found = _ROUTE.findall(entry.description)
    return found[-1] if found else ("", "")


def summary(entry: Entry) -> str:
    """Return the description's first paragraph."""
    return _paragraphs(entry.description)[0]


def passage(entry: Entry) -> str:
    """Give the tool as prose, for an embedding model: its name, and the start of its descriptions."""
    keys, prose, values = schema_texts(entry)
    parts = (
        f"{_spelled_out(entry.name) or entry.name}:",
        entry.description[:_PASSAGE_PROSE_CHARS],
        (prose or _spelled_out(keys))[:_PASSAGE_PROSE_CHARS],
        values[:_PASSAGE_VALUE_CHARS],
    )
    return " ".join(" ".join(parts).split())


def _spelled_out(names: str) -> str:
    return " ".join(run if is_unspaced(run) else " ".join(split_run(run)) for run in runs(names))


def _paragraphs(description: str) -> tuple[str, str]:
    text = description.strip()
    end = text.find("\n\n", 0, _SUMMARY_CHARS)
    if end < 0:
        end = text.find(" ", _SUMMARY_CHARS)
    return (text, "") if end < 0 else (text[:end], text[end:])


def schema_texts(entry: Entry) -> tuple[str, str, str]:
    """Give the key names, descriptions and enum values of both schemas, and of the nearest definitions of each."""
    names: list[object] = []
    prose: list[object] = []
    values: list[object] = []
    for root in (entry.input_schema, entry.output_schema):
        nodes: list[object] = [root]
        followed = {"#"}
        for node in islice(nodes, _MAX_NODES):  # grows as it is read; the count also ends a dict that holds itself
            for key, value in node.items() if isinstance(node, dict) else ():
                if key == "description":
                    prose.append(value)
                elif key == "const":
                    values.append(value)
                elif key == "$ref":
                    if len(followed) <= _MAX_DEFINITIONS and str(value) not in followed:
                        followed.add(str(value))
                        nodes.append(resolve(root, value))
                elif isinstance(value, dict):
                    if key == "properties":
                        names += value
                    if key in ("properties", "patternProperties"):
                        nodes += value.values()
                    elif key in ("items", "additionalProperties"):
                        nodes.append(value)
                elif isinstance(value, list):
                    if key == "enum":
                        values += value
                    elif key in ("anyOf", "oneOf", "allOf", "prefixItems", "items"):
                        nodes += value
    return _joined(names), _joined(prose), _joined(values)


def _joined(items: list[object]) -> str:
    return " ".join([item for item in items if isinstance(item, str)])
