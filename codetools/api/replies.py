"""Answers a model's tool call with text, and says also whether the call failed or awaits a person."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from codetools.api import meta_tools
from codetools.api.scope import Scope
from codetools.errors import ApprovalRequired, ToolError
from codetools.execution.direct import Approval
from codetools.results.artifacts import Artifact, for_a_model
from codetools.results.call import Call
from codetools.results.clip import clip
from codetools.results.json_form import jsonable
from codetools.results.reply import edits
from codetools.results.result import Result
from codetools.runs.stores import StoreError
from codetools.tools.rendering import dumped


class Reply(NamedTuple):
    """The answer to a model's tool call.

    Attributes:
        text: What the model reads.
        pending: The `id`, `tool` and `arguments` of each call that awaits a person, as JSON holds them.
        result: The run, if the call ran a script or has paused.
    """

    text: str
    failed: bool = False
    run_id: str | None = None
    pending: Sequence[dict[str, Any]] = ()
    value: Any = None
    result: Result | None = None

    @property
    def images(self) -> list[Artifact]:
        """The artifacts to send to the model beside the text."""
        return for_a_model(self.result.artifacts)[0] if self.result else []

    @classmethod
    def of(cls, result: Result) -> "Reply":
        pending = [shown(call) for call in result.pending] if result.status == "paused" else []
        return cls(result.text, result.error is not None, result.run_id, pending, result.value, result)


def shown(call: Call) -> dict[str, Any]:
    """Give a call as an SDK shows it to a person."""
    return {"id": call.id, "tool": call.tool, "arguments": jsonable(call.arguments)}


async def answer(
    scope: Scope,
    name: str,
    arguments: Any,
    *,
    approval: Approval = "here",
    key: str | None = None,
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
            return Reply.of(
                await scope.execute(given["code"], given.get("retry_of"), key, outlasts_cancel=outlasts_cancel)
            )
        value, record = await scope.call(name, arguments, approval, key)
    except ApprovalRequired as pause:
        return Reply.of(pause.result)
    except (ToolError, StoreError) as error:
        return Reply(clip(f"Error: {error}", limit), failed=True)
    notes = "".join(f"\n\n{note}" for note in edits([record.public()])) if record.edited else ""
    return Reply(clip(render(value, max(limit - len(notes), 0)) + notes, limit), value=value)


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
