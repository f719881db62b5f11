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
