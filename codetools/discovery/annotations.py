"""Turns JSON Schema into Python annotations, with a TypedDict for each object that has named keys."""

from dataclasses import dataclass
from typing import Any

from codetools.discovery.literals import is_name, literal, one_line
from codetools.schemas.arrival import ARRIVES_AS, KEYS
from codetools.schemas.references import Schema, merged, resolve
from codetools.text.words import runs

_MAX_DEPTH = 60
_MAX_NODES = 5000  # references can make a small schema stand for an enormous one

MOST_EXAMPLES = 3
_LONG_CLASS = 400  # characters

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_HOLDERS: dict[str, list[type]] = {"string": [str], "boolean": [bool], "null": [type(None)], "object": [dict]}
_HOLDERS |= {"integer": [int, float], "number": [int, float], "array": [list, tuple]}
_RESERVED = frozenset("Any Decimal False Literal Never None NotRequired True TypedDict UUID Unpack".split())
_CONSTRAINTS = {
    "format": "format",
    "minimum": ">=",
    "exclusiveMinimum": ">",
    "maximum": "<=",
    "exclusiveMaximum": "<",
    "multipleOf": "multiple of",
    "minLength": "length >=",
    "maxLength": "length <=",
    "minItems": "items >=",
    "maxItems": "items <=",
    "minProperties": "keys >=",
    "maxProperties": "keys <=",
    "pattern": "matches",
}
_MACHINE_FORMATS = ("int32", "int64", "float", "double")  # they tell a script nothing
_FLAGS = {"uniqueItems": "unique items", "deprecated": "deprecated"}


@dataclass(frozen=True)
class Detail:
    """How much to say: characters of each description, values of each enum, and levels of objects to spell out.

    `result` is the same for a tool's result, where that differs. None is no limit.
    """

    prose: int | None = None
    choices: int | None = None
    levels: int | None = None
    result: "Detail | None" = None


@dataclass(frozen=True)
class Member:
    """A parameter, or a key of an object. `default` is source, and `...` where the schema gives none."""

    name: str
    annotation: str
    required: bool
    default: str
    note: str


class Definitions:
    """The classes written so far. Signatures that share one of these define each class once, under one name."""

    def __init__(self) -> None:
        self.sources: dict[str, str] = {}

    def reserve(self, hint: str) -> str:
        stem = "".join(run[0].upper() + run[1:] for run in runs(hint[:60]))
        stem = stem if is_name(stem) else "Object"
        name, number = stem, 1
        while name in self.sources or name in _RESERVED:
            number += 1
            name = f"{stem}{number}"
        self.sources[name] = ""
        return name

    def define(self, name: str, source: str) -> str:
        """Fills in a reserved name, or gives the name that the same class already has."""
        del self.sources[name]
        stem = name.rstrip("0123456789")
        if stem != name and self.sources.get(stem) == source.replace(name, stem):
            return stem
        if len(source) > _LONG_CLASS and source.startswith("class "):  # many results of an API differ only in name
            body = source.partition("\n")[2]
            twin = next((other for other, text in self.sources.items() if text.partition("\n")[2] == body), None)
            if twin and not any(name in runs(text) for text in (body, *self.sources.values())):
                return twin
        self.sources[name] = source
        return name


class Annotator:
    """Annotates the parts of one schema, following its local references."""

    def __init__(self, root: object, definitions: Definitions, detail: Detail) -> None:
        self._root = root
        self._definitions = definitions
        self._detail = detail
        self._names: dict[int, str] = {}
        self._cut: dict[int, str] = {}  # as written below the last level, which must not serve above it
        self._open: dict[int, str | None] = {}
        self._nodes = 0
        self._level = 0  # how many classes enclose what is being annotated

    @property
    def _spells_out(self) -> bool:
        return self._detail.levels is None or self._level < self._detail.levels

    def _class(self, name: str, schema: Schema, depth: int, note: str = "") -> str:
        self._level += 1
        members = self.members(schema, depth)
        self._level -= 1
        return self.typed_dict(name, members, note)

    def flatten(self, schema: object, depth: int = 0) -> Schema:
        """Give the schema with its `$ref` and `allOf` merged in."""
        self._nodes += 1
        if not isinstance(schema, dict) or depth > _MAX_DEPTH or self._nodes > _MAX_NODES:
            return {}
        if "$ref" not in schema and "allOf" not in schema:
            return schema
        own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
        flat: Schema = {}
        for part in (resolve(self._root, schema.get("$ref")), *_list(schema.get("allOf")), own):
            flat = merged(flat, self.flatten(part, depth + 1))
        return flat

    def members(self, schema: Schema, depth: int = 0) -> list[Member]:
        """Give the keys of a flattened object schema, in its order."""
        required = [name for name in _list(schema.get("required")) if isinstance(name, str)]
        properties = _dict(schema.get("properties"))
        properties = properties | {name: {} for name in required if name not in properties}
        members = []
        for name, part in properties.items():
            annotation, flat = self.annotate(part, str(name), depth + 1), self.flatten(part)
            default = literal(flat.get("default", ...))
            # `default: null` on a type that rejects null means "leave it out".
            if len(default) > 200 or (default == "None" and not {"None", "Any"} & set(annotation.split(" | "))):
                default = "..."
            note = self._note(flat)
            if default not in ("...", "None") and self._rules_out(flat, flat["default"]):
                # Written as `= "false"` beside `bool`, it would be copied into a call, and the call refused.
                note = f"{note} (leave it out for {default})".strip() if self._detail.prose != 0 else note
                default = "..."
            members.append(Member(str(name), annotation, name in required, default, note))
        return members

    def _rules_out(self, schema: Schema, value: object, depth: int = 0) -> bool:
        """Tell whether the schema's own type or choices are sure to refuse this JSON value."""
        if (choices := _list(schema.get("enum"))) and value not in choices:
            return True
        if depth > _MAX_DEPTH:
            return False
        branches = _list(schema.get("anyOf")) or _list(schema.get("oneOf"))
        if branches and all(self._rules_out(self.flatten(each), value, depth + 1) for each in branches):
            return True
        if isinstance(value, list) and "prefixItems" not in schema:
            items = self.flatten(schema.get("items"))
            if any(self._rules_out(items, each, depth + 1) for each in value):
                return True
        kinds = _list(schema.get("type")) or [schema.get("type")]
        return all(isinstance(kind, str) and type(value) not in _HOLDERS.get(kind, [type(value)]) for kind in kinds)

    def annotate(self, schema: object, hint: str, depth: int = 0) -> str:
        """Give the annotation for a schema. `hint` names its class if it needs one and has no title."""
        if schema is False:
            return "Never"
        if not isinstance(schema, dict) or depth > _MAX_DEPTH or self._nodes > _MAX_NODES:
            return "Any"
        self._nodes += 1
        reference = schema.get("$ref")
        if isinstance(reference, str) and not schema.keys() & {"properties", "allOf"}:
            target = resolve(self._root, reference)
            return self._named(target, reference.rpartition("/")[2].strip("#") or hint, depth + 1)
        if len(parts := _list(schema.get("allOf"))) == 1 and "properties" not in schema:
            return self.annotate(parts[0], hint, depth + 1)
        return self._union(self.flatten(schema), hint, depth)

    def _named(self, target: object, hint: str, depth: int) -> str:
        """Write the target of a reference once, with a name of its own if it refers to itself."""
        key = id(target)
        if key in self._names:
            return self._names[key]
        if key in self._cut and not self._spells_out:
            return self._cut[key]
        if key in self._open:
            alias = self._open[key] = self._open[key] or self._definitions.reserve(hint)
            return alias
        flat = self.flatten(target)
        if _dict(flat.get("properties")) and not flat.keys() & {"anyOf", "oneOf"} and self._spells_out:
            name = self._names[key] = self._definitions.reserve(one_line(flat.get("title")) or hint)
            annotation = self._class(name, flat, depth)
        else:
            self._open[key] = None
            annotation = self.annotate(target, hint, depth)
            name_in_use = self._open.pop(key)
            if name_in_use or (len(annotation) > 300 and self._spells_out):
                name = name_in_use or self._definitions.reserve(hint)
                annotation = self._definitions.define(name, f"{name} = {annotation}")
        (self._names if self._spells_out else self._cut)[key] = annotation
        return annotation

    def _union(self, schema: Schema, hint: str, depth: int) -> str:
        branches = _list(schema.get("anyOf")) or _list(schema.get("oneOf"))
        if "const" in schema or _list(schema.get("enum")):
            options = self._choices([schema["const"]] if "const" in schema else _list(schema["enum"]))
        elif branches and not _dict(schema.get("properties")):
            shared = {key: schema[key] for key in ("type", "items") if key in schema}
            parts = [shared | branch if isinstance(branch, dict) else branch for branch in branches]
            if all(isinstance(part, dict) and "const" in part for part in parts):
                options = self._choices([part["const"] for part in parts])
            else:
                options = [self.annotate(part, hint, depth + 1) for part in parts]
        else:
            kinds = _list(schema.get("type")) or [schema.get("type")]
            options = [self._of_kind(kind, schema, hint, depth) for kind in kinds]
        if schema.get("nullable") is True:
            options.append("None")
        options = list(dict.fromkeys(options))
        # The parser recurses on each `|`, so a union of hundreds would not parse.
        return "Any" if "Any" in options or len(options) > 100 else " | ".join(options)

    def _choices(self, values: list[Any]) -> list[str]:
        shown = [literal(value) for value in values if value is not None]
        if (limit := self._detail.choices) is not None and len(shown) > limit:
            shown = [*shown[:limit], "..."]
        return ([f"Literal[{', '.join(shown)}]"] if shown else []) + (["None"] if None in values else [])

    def _of_kind(self, kind: object, schema: Schema, hint: str, depth: int) -> str:
        exact = arrives.__name__ if isinstance(arrives := schema.get(ARRIVES_AS), type) else None
        if kind == "array" or (kind is None and schema.keys() & {"items", "prefixItems"}):
            if positions := _list(schema.get("prefixItems")) or _list(schema.get("items")):
                return f"tuple[{', '.join(self.annotate(part, hint, depth + 1) for part in positions)}]"
            item = self.annotate(schema.get("items"), f"{hint} item", depth + 1)
            container = exact or "list"
            return container if item == "Any" else f"{container}[{item}{', ...' * (container == 'tuple')}]"
        if kind == "object" or (kind is None and schema.keys() & {"properties", "additionalProperties"}):
            if not _dict(schema.get("properties")):
                value = self.annotate(schema.get("additionalProperties") or {}, f"{hint} value", depth + 1)
                key = self.annotate(schema.get(KEYS), f"{hint} key", depth + 1) if exact else "str"
                return "dict" if value == "Any" and key in ("str", "Any") else f"dict[{key}, {value}]"
            if not self._spells_out:
                return "dict"
            name = self._definitions.reserve(one_line(schema.get("title")) or hint)
            return self._class(name, schema, depth, self.choice_of_keys(schema))
        if kind is None and "contentMediaType" in schema:  # with no type, it stands for raw content
            return "bytes"
        return exact or (_SCALARS.get(kind, "Any") if isinstance(kind, str) else "Any")

    def branches(self, schema: Schema) -> list[Schema]:
        """Give the alternatives of a flattened schema, each flattened."""
        return [self.flatten(branch) for branch in _list(schema.get("anyOf")) or _list(schema.get("oneOf"))]

    def choice_of_keys(self, schema: Schema) -> str:
        """Say which keys to give, where each alternative of an object requires some."""
        groups = [_list(branch.get("required")) for branch in self.branches(schema)]
        shown = dict.fromkeys(" + ".join(map(literal, group)) for group in groups)
        return f"Give {' or '.join(shown)}." if groups and all(groups) else ""

    def typed_dict(self, name: str, members: list[Member], note: str = "") -> str:
        """Defines a reserved name as a TypedDict, in the call form if a key is not an identifier."""
        as_class = all(is_name(member.name) for member in members)
        lines = [commented(f"class {name}(TypedDict):" if as_class else f'{name} = TypedDict("{name}", {{', note)]
        for member in members:
            annotation = member.annotation if member.required else f"NotRequired[{member.annotation}]"
            line = f"{member.name}: {annotation}" if as_class else f"{literal(member.name)}: {annotation},"
            default = "" if member.default in ("...", "None") else f"(default {member.default})"
            lines.append(commented(f"    {line}", f"{member.note} {default}".strip()))
        return self._definitions.define(name, "\n".join(lines if as_class else [*lines, "})"]))

    def _note(self, schema: Schema) -> str:
        """Give the description, the examples, and the constraints that an annotation cannot carry."""
        limits = self._constraints(schema)
        for branch in _list(schema.get("anyOf")) or _list(schema.get("oneOf")):
            limits += self._constraints(self.flatten(branch))
        limits += [f"each {limit}" for limit in self._constraints(self.flatten(schema.get("items")))]
        if self._detail.prose != 0 and (shown := [each for each in map(literal, examples(schema)) if len(each) <= 200]):
            limits.append(f"e.g. {' or '.join(shown)}")
        prose = "" if self._detail.prose == 0 else one_line(schema.get("description"), self._detail.prose)
        return f"{prose} ({', '.join(dict.fromkeys(limits))})".strip() if limits else prose

    @staticmethod
    def _constraints(schema: Schema) -> list[str]:
        limits = [
            f"{_CONSTRAINTS[key]} {one_line(value, 200) if isinstance(value, str) else literal(value)}"
            for key, value in schema.items()
            if key in _CONSTRAINTS and not isinstance(value, bool) and value not in _MACHINE_FORMATS
        ]
        return limits + [label for key, label in _FLAGS.items() if schema.get(key) is True]


def examples(schema: Schema) -> list[Any]:
    """Give the first few of a schema's examples. OpenAPI has a keyword for a single one."""
    return (_list(schema.get("examples")) or ([schema["example"]] if "example" in schema else []))[:MOST_EXAMPLES]


def commented(line: str, note: str) -> str:
    return f"{line}  # {note}" if note else line


def _list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _dict(value: object) -> Schema:
    return value if isinstance(value, dict) else {}
