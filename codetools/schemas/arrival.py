"""What a result is when it reaches a script, where that is more than JSON Schema can say."""

from typing import Any

# Keys of a schema node. ARRIVES_AS holds a class, so no schema that came as JSON can lay claim to one.
ARRIVES_AS = "x-arrives-as"
KEYS = "x-keys"


class PythonResult(dict[str, Any]):
    """Plain JSON Schema to whoever exports it. `arriving` is its twin for scripts, whose nodes name Python's types."""

    arriving: dict[str, Any]


def as_it_arrives(schema: dict[str, Any]) -> dict[str, Any]:
    return schema.arriving if isinstance(schema, PythonResult) else schema


def to_data(schema: dict[str, Any]) -> tuple[str, str]:
    """Give a result's schema and its twin as JSON, with each class as a list that holds its name."""
    import json

    return json.dumps(schema), json.dumps(as_it_arrives(schema), default=lambda kind: [kind.__name__])


def from_data(data: tuple[str, str]) -> PythonResult:
    """Reverse `to_data`. A class is only ever shown by its name, so an empty one of that name stands for it."""
    import json

    def node(given: dict[str, Any]) -> dict[str, Any]:
        return given | {ARRIVES_AS: type(kind[0], (), {})} if isinstance(kind := given.get(ARRIVES_AS), list) else given

    schema = PythonResult(json.loads(data[0]))
    schema.arriving = json.loads(data[1], object_hook=node)
    return schema
