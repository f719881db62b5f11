"""Writes calls to a tool as a model must: from the text of its signature, with no sight of its schema."""

import ast
import re
from dataclasses import dataclass
from typing import Any

_FORMATS = {
    "date": "2026-01-02",
    "date-time": "2026-01-02T03:04:05Z",
    "email": "ann@example.com",
    "uri": "https://example.com/",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}
_MAX_DEPTH = 4  # below it only required keys are given, which ends a recursive type


@dataclass(frozen=True)
class _Slot:
    """A parameter or a key."""

    name: str
    annotation: ast.expr
    required: bool
    default: ast.expr | None = None


def write_calls(signature: str) -> dict[str, str]:
    """Two scripts of one call each. The second gives optional parameters and keys too, at their defaults if shown."""
    callee = re.findall(r"^# (await tools(?:\.\w+|\[.+?\])+)\(", signature, re.MULTILINE)[0]
    forms = {"the required arguments": False, "every argument": True}
    return {form: f"{callee}({_Writer(signature, everything).arguments()})" for form, everything in forms.items()}


class _Writer:
    def __init__(self, signature: str, everything: bool) -> None:
        self._signature, self._everything = signature, everything
        self._lines = [line.encode() for line in signature.split("\n")]
        *definitions, function = ast.parse(signature).body
        assert isinstance(function, ast.AsyncFunctionDef)
        self._parameters = function.args
        self._named: dict[str, Any] = {
            node.name if isinstance(node, ast.ClassDef) else ast.unparse(node).partition(" =")[0]: node
            for node in definitions
        }

    def arguments(self) -> str:
        given = self._parameters
        defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
        slots = [
            _Slot(each.arg, each.annotation, default is None, default)
            for each, default in zip(given.args + given.kwonlyargs, defaults, strict=True)
            if each.annotation
        ]
        chosen = re.search(r"^# Give (.+?)(?: or |\.$)", self._signature, re.MULTILINE)
        values = self._fill(slots, 0, re.findall(r'"(.*?)"', chosen[1]) if chosen else [])
        written = [f"{name}={value!r}" for name, value in values.items()]
        match given.kwarg and given.kwarg.annotation:
            case ast.Subscript(ast.Name("Unpack"), keys):
                written.append(f"**{self._value(keys, '', -1)!r}")
        return ", ".join(written)

    def _fill(self, slots: list[_Slot], depth: int, also: list[str]) -> dict[str, Any]:
        values = {}
        for slot in slots:
            if slot.required or slot.name in also or (self._everything and depth < _MAX_DEPTH):
                if slot.default and (default := ast.literal_eval(slot.default)) is not ...:
                    values[slot.name] = default
                else:
                    values[slot.name] = self._value(slot.annotation, self._limits(slot.annotation), depth)
        return values

    def _limits(self, annotation: ast.expr) -> str:
        """The constraints, which stand in brackets at the end of the line's comment."""
        rest = self._lines[annotation.lineno - 1][annotation.end_col_offset :].decode()
        comment = re.sub(r" ?\((?:default|leave it out for) .*\)$", "", rest.partition("  # ")[2])
        opening = r"\(((?:each )?(?:format |(?:length |items |keys )?[<>]=? |multiple of |matches |unique items).*)\)$"
        return found[1] if (found := re.search(opening, comment)) else ""

    def _value(self, annotation: ast.expr, limits: str, depth: int) -> Any:
        match annotation:
            case ast.BinOp(left=first):
                return self._value(first, limits, depth)
            case ast.Subscript(ast.Name("Literal"), choices):
                return ast.literal_eval(choices.elts[0] if isinstance(choices, ast.Tuple) else choices)
            case ast.Subscript(ast.Name("tuple"), parts):
                return [self._value(part, "", depth + 1) for part in getattr(parts, "elts", [parts])]
            case ast.Subscript(ast.Name("list"), item):
                each = ", ".join(re.findall(r"each (.+?)(?=, each |$)", limits))
                count = int(_limit(limits, "items >=") or depth < _MAX_DEPTH)
                return [self._value(item, each, depth + 1) for _ in range(count)]
            case ast.Subscript(ast.Name("dict"), ast.Tuple([_, item])):
                return {"key": self._value(item, "", depth + 1)} if depth < _MAX_DEPTH else {}
            case ast.Name(name) if name in self._named:
                return self._defined(self._named[name], limits, depth + 1)
            case ast.Name("int" | "float" as kind):
                return _number(limits, int if kind == "int" else float)
            case ast.Name("str" | "Any"):
                return _text(limits)
            case ast.Name("list"):
                return ["text"] * int(_limit(limits, "items >=") or 0)
            case ast.Name("dict"):
                return {}
            case ast.Name("bytes"):
                return b"\xff"
            case ast.Name("bool"):
                return True
        return None

    def _defined(self, node: Any, limits: str, depth: int) -> Any:
        match node:
            case ast.ClassDef():
                keys = [(each.target.id, each.annotation) for each in node.body if isinstance(each, ast.AnnAssign)]
            case ast.Assign(value=ast.Call(args=[_, ast.Dict() as table])):
                keys = [(key.value, value) for key, value in zip(table.keys, table.values, strict=True)]
            case _:
                return self._value(node.value, limits, depth)
        choice = re.search(r"  # Give (.+)\.$", self._lines[node.lineno - 1].decode())
        first, *others = [re.findall(r'"(.*?)"', group) for group in (choice[1] if choice else "").split(" or ")]
        unchosen = {name for group in others for name in group}.difference(first)
        return self._fill([_key(name, annotation) for name, annotation in keys if name not in unchosen], depth, first)


def _key(name: str, annotation: ast.expr) -> _Slot:
    match annotation:
        case ast.Subscript(ast.Name("NotRequired"), inner):
            return _Slot(name, inner, False)
    return _Slot(name, annotation, True)


def _limit(limits: str, label: str) -> str | None:
    found = re.search(rf"(?:^|, ){label} (.+?)(?:, |$)", limits)
    return found[1] if found else None


def _number(limits: str, kind: type) -> Any:
    least, above, most, below, step = (
        float(given) if (given := _limit(limits, label)) else None for label in (">=", ">", "<=", "<", "multiple of")
    )
    low, high = least if above is None else above, most if below is None else below
    if low is not None and high is not None:
        value = (low + high) / 2
    else:
        value = low + 1 if low is not None else high - 1 if high is not None else 1
    return kind(step * round(value / step) if step else value)


def _text(limits: str) -> str:
    shortest, longest = int(_limit(limits, "length >=") or 0), int(_limit(limits, "length <=") or 10**6)
    if pattern := _limit(limits, "matches"):
        from hypothesis import find, settings, strategies

        fitting = strategies.from_regex(re.compile(pattern, re.ASCII), fullmatch=True)
        return find(
            fitting, lambda text: shortest <= len(text) <= longest, settings=settings(database=None, derandomize=True)
        )
    return _FORMATS.get(_limit(limits, "format") or "", "text".ljust(shortest, "x")[:longest])
