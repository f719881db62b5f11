"""Reads the arguments that a person has put in the place of a call's, most often by changing a copy of them."""

from collections.abc import Mapping
from typing import Any

from codetools.errors import ToolError
from codetools.execution.validation import sent_for
from codetools.results.json_form import jsonable
from codetools.runs.record import CallRecord, arguments_of
from codetools.schemas.canonical import canonical
from codetools.tools.contract import Arguments
from codetools.tools.rendering import MASK, dumped
from codetools.tools.tool import Tool


def unmasked(call: CallRecord, tool: Tool, edit: Mapping[str, Any]) -> Arguments:
    """Give an edit without the stand-ins that its author has copied from what they were shown. Raises `ToolError`."""
    sent, shown = sent_for(call, tool), arguments_of(call)

    def is_the_default(name: str) -> bool:
        is_copied = name in shown and name not in sent and jsonable(dumped(edit[name])) == jsonable(shown[name])
        return is_copied and (name not in tool.contract.generated or MASK in canonical(shown[name]))

    return dict(_with_secrets({name: edit[name] for name in edit if not is_the_default(name)}, shown, sent))


def _with_secrets(edit: Any, shown: Any, sent: Any) -> Any:
    if type(edit) is dict:
        shown, sent = (each if type(each) is dict else {} for each in (shown, sent))
        return {key: _with_secrets(value, shown.get(key), sent.get(key)) for key, value in edit.items()}
    if type(edit) in (list, tuple):
        is_aligned = all(type(each) in (list, tuple) and len(each) == len(edit) for each in (shown, sent))
        parts = zip(edit, shown, sent, strict=True) if is_aligned else ((each, None, None) for each in edit)
        return type(edit)(_with_secrets(*each) for each in parts)
    if type(edit) is not str or edit != MASK:
        return edit
    if shown != MASK or sent is None:
        raise ToolError(f"Invalid arguments: {MASK} stands for a secret; give it, or leave it out", kind="arguments")
    return sent
