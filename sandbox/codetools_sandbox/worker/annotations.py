"""Reads a class's annotations, and keeps the standard library from evaluating any of a script's text.

From Python 3.14, a class's annotations are a function, which `annotationlib` runs when dataclasses, `NamedTuple`,
`TypedDict` or `Protocol` ask for them. It tries three ways:

1. It calls the function.
2. It runs the same code with a placeholder for each undefined name, as `next: Node | None` needs. The guards stay.
3. It runs the code with a placeholder for every name, the guards' too, turns the result back into text, and evaluates
   that with the real builtins. This way is refused.
"""

import inspect
import sys
from typing import Any, NoReturn

from codetools_sandbox.worker.abort import refuse

if sys.version_info >= (3, 14):
    import annotationlib


def annotated_names(kind: type) -> list[str]:
    """Return the names that the class's own body annotates, as dataclasses will find them."""
    if sys.version_info >= (3, 14):
        return list(annotationlib.get_annotations(kind, format=annotationlib.Format.FORWARDREF))
    else:
        return list(vars(kind).get("__annotations__", ()))


def forbid_evaluating_annotations() -> None:
    """Close the third way above."""
    if sys.version_info >= (3, 14):
        build_closure = vars(annotationlib)["_build_closure"]

        def only_with_real_names(*arguments: Any, allow_evaluation: bool) -> Any:
            return build_closure(*arguments, allow_evaluation=True) if allow_evaluation else _refuse_annotation()

        vars(annotationlib)["_build_closure"] = only_with_real_names
        type.__setattr__(annotationlib.ForwardRef, "evaluate", _refuse_annotation)


def forbid_evaluating_signatures() -> None:
    """Stop `inspect.signature`, which dataclasses calls, from evaluating dotted names in a base class's docstring."""
    vars(inspect)["eval"] = lambda *_: refuse("Forbidden docstring: a signature with a name as a default", "Reword it.")


def _refuse_annotation(*_: Any, **__: Any) -> NoReturn:
    refuse("Forbidden annotation: evaluating it raises an error", "Correct it, or put the whole annotation in quotes.")
