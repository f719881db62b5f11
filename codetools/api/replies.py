"""Answers a model's tool call with text, and says also whether the call failed or awaits a person."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from codetools.api import meta_tools
from codetools.api.scope import Scope
from codetools.errors import ApprovalRequired, ToolError
from codetools.execution.context import KeyFrom
from codetools.execution.run import Approval
from codetools.results.artifacts import Artifact, extract
from codetools.results.call import Call
from codetools.results.clip import clip
from codetools.results.images import for_a_model
from codetools.results.json_form import jsonable
from codetools.results.reply import edits
from codetools.results.result import Result
from codetools.runs.stores import StoreError
from codetools.tools.rendering import dumped

_UNSEEN = "Images cannot be shown to you here. Return text or numbers for what you need to know."


class Reply(NamedTuple):
    """The answer to a model's tool call.

    Attributes:
        text: What the model reads.
        pending: The `id`, `tool` and `arguments` of each call that awaits a person, as JSON holds them, with any
            `foreseen`, `why` and `untrusted`. It is for an approver and not for the model, since it has sealed text.
        result: The run, if the call ran a script or has paused.
        artifacts: The images and files in the value.
        outlook: What an approver is told beside `pending`: the run's `foreseen_all` and `notes`.
    """

    text: str
    failed: bool = False
    run_id: str | None = None
    pending: Sequence[dict[str, Any]] = ()
    value: Any = None
    result: Result | None = None
    artifacts: Sequence[Artifact] = ()
    outlook: Mapping[str, Any] = {}

    @property
    def images(self) -> list[Artifact]:
        """The artifacts to send to the model beside the text."""
        return for_a_model(self.artifacts)[0]

    @property
    def text_alone(self) -> str:
        """The text for a model that cannot be sent the images, which says so."""
        return f"{self.text}\n\n{_UNSEEN}" if self.images else self.text

    @classmethod
    def of(cls, result: Result) -> "Reply":
        pending = [shown(call) for call in result.pending] if result.status == "paused" else []
        outlook = {"foreseen_all": result.foreseen_all, "notes": list(result.notes)} if pending else {}
        failed = result.error is not None
        return cls(result.text, failed, result.run_id, pending, result.value, result, result.artifacts, outlook)


def shown(call: Call) -> dict[str, Any]:
    """Give a call as an SDK shows it to a person."""
    marks = {"foreseen": call.foreseen, "why": call.why, "untrusted": list(call.untrusted)}
    known = {name: mark for name, mark in marks.items() if mark}
    return {"id": call.id, "tool": call.tool, "arguments": jsonable(call.arguments)} | known


async def answer(
    scope: Scope,
    name: str,
    arguments: Any,
    *,
    approval: Approval = "here",
    key: str | None = None,
    key_from: KeyFrom = "sdk",
    outlasts_cancel: bool = False,
) -> Reply:
    """Make the call. `arguments` is a dict or JSON text. Raises `Deferred` only if `approval` is "elsewhere".

    `key` names the SDK's call, for SDKs that enter a tool again from the top: it is then made only once.
    """
    limit = scope.shared.settings.limits.max_output_chars
    try:
        arguments = _parsed(arguments)
        if name == "discover_tools":
            return Reply(await meta_tools.search(scope, **meta_tools.read_arguments(name, arguments)))
        if name == "execute_tools":
            given = meta_tools.read_arguments(name, arguments)
            script = given["code"], given.get("retry_of"), key
            again = given.get("again")
            result = await scope.execute(*script, again=again, outlasts_cancel=outlasts_cancel, key_from=key_from)
            return Reply.of(result)
        value, record, remarks = await scope.call(name, arguments, approval, key, key_from)
    except ApprovalRequired as pause:
        return Reply.of(pause.result)
    except (ToolError, StoreError) as error:
        return Reply(clip(f"Error: {error}", limit), failed=True)
    described, artifacts = _without_images(value)
    remarks = [*remarks, *(edits([record.public()]) if record.edited else ()), *for_a_model(artifacts)[1]]
    notes = "".join(f"\n\n{note}" for note in remarks)
    text = clip(render(described, max(limit - len(notes), 0)) + notes, limit)
    return Reply(text, value=value, artifacts=artifacts)


def _without_images(value: Any) -> tuple[Any, list[Artifact]]:
    """Take the images out of a kept tool's result, as they are taken out of a script's."""
    with suppress(Exception):  # `render` deals with a value that is not data
        value = value if type(value) is str else dumped(value)  # only once, since that uses up any iterator in it
        described, artifacts = extract(value)
        if any(each.mime_type.startswith("image/") for each in artifacts):
            return described, artifacts
    return value, []


def render(value: Any, max_chars: int) -> str:
    """Write any value for a model. It never raises, since the call that gave the value has been made."""
    try:
        return clip(value if type(value) is str else dumped(value), max_chars)
    except Exception:
        try:
            return clip(repr(value), max_chars)
        except Exception:
            return clip(f"The call was made. Its result, a {type(value).__name__}, cannot be shown.", max_chars)


def _parsed(arguments: Any) -> Any:
    if not isinstance(arguments, str | bytes):
        return {} if arguments is None else arguments
    try:
        return json.loads(arguments, strict=False) if arguments.strip() else {}
    except (ValueError, RecursionError) as error:
        message = f"The arguments are not valid JSON ({error}). Send one JSON object."
        raise ToolError(message, kind="arguments") from None
