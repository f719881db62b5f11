"""Answers a model's tool call as `CodeTools.call` does, but says also whether it failed or awaits a person."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from codetools.errors import ApprovalRequired, ToolError
from codetools.execution import approval
from codetools.results.json_form import jsonable
from codetools.results.result import Result
from codetools.runs import journal
from codetools.runs.stores import StoreError
from codetools.tools.arguments import show
from codetools.tools.catalog import META_TOOLS
from codetools_sandbox import wire
from codetools_sandbox.host.tasks import in_thread
from codetools_sandbox.language.source import extract_code

if TYPE_CHECKING:
    from codetools.api.wrapper import CodeTools

# Whether a call may need an approval that no `approve` function will give. A live toolkit can change the answer.
MayPause = Callable[[], bool]


class Reply(NamedTuple):
    """`pending` has the `id`, `tool` and `arguments` of each call for which the run has paused, as JSON holds them."""

    text: str
    failed: bool = False
    run_id: str | None = None
    pending: Sequence[dict[str, Any]] = ()
    value: Any = None

    @classmethod
    def of(cls, result: Result) -> "Reply":
        pending = [] if result.ok or result.error else result.pending
        calls = [{"id": call.id, "tool": call.tool, "arguments": jsonable(call.arguments)} for call in pending]
        return cls(result.text, result.error is not None, result.run_id, calls, result.value)


async def answer(
    tools: "CodeTools", name: str, arguments: Any, *, approved: bool = False, key: str | None = None
) -> Reply:
    """`approved` is for a kept tool, and must come from the SDK's own record of a person's yes.

    `key` names the SDK's call, for SDKs that enter a tool again from the top: its script is started only once.
    """
    arguments = without_null_options(tools, name, arguments)
    try:
        if script := script_of(name, arguments):
            code, retry_of = script
            return Reply.of(await tools.execute(code, retry_of=retry_of, idempotency_key=key))
        return Reply(tools.render(await tools.invoke(name, arguments, approved=approved)))
    except ApprovalRequired as pause:
        return Reply.of(pause.result)
    except (ToolError, StoreError) as error:
        return Reply(tools.render(f"Error: {error}"), failed=True)


async def carry_on(tools: "CodeTools", run_id: str, decisions: Mapping[str, bool]) -> Reply:
    try:
        return Reply.of(await tools.resume(run_id, decisions))
    except (LookupError, StoreError) as error:
        return lost(str(error))


async def approve_first_pause(tools: "CodeTools", key: str, arguments: dict[str, Any]) -> Reply:
    """For a yes that names no calls. One for a second pause could not be told from the first yes sent twice."""
    run_id = tools._keyed_id(key, arguments.get("code"), arguments.get("retry_of"))
    try:
        record = await in_thread(journal.read, tools.store, run_id)
    except (LookupError, StoreError) as error:
        return lost(str(error))
    return await carry_on(tools, run_id, {step.id: True for step in record.steps[: record.first_pause] if step.asked})


async def is_edited(tools: "CodeTools", run_id: str, code: object) -> bool:
    """Whether an approver has put another script in the place of the run's."""
    try:
        record = await in_thread(journal.read, tools.store, run_id)
    except (LookupError, StoreError):  # resuming it will say so
        return False
    return not isinstance(code, str) or extract_code(code) != record.code


def lost(reason: str) -> Reply:
    advice = "Calls before its pause were made, so do not send it again: tell the user."
    return Reply(f"Error: The paused script cannot go on. {reason} {advice}", failed=True)


async def must_ask(tools: "CodeTools", name: str, arguments: Any) -> bool:
    """Whether this call to a kept tool needs the SDK to ask a person first. If in doubt no: the gate checks again."""
    return await to_be_approved(tools, name, arguments) is not None


async def to_be_approved(tools: "CodeTools", name: str, arguments: Any) -> dict[str, Any] | None:
    """The arguments that the call would run with, defaults included, if a person must be asked about it."""
    if name in META_TOOLS or name not in tools or not tools[name].needs_approval:
        return None
    try:
        validated = tools[name].contract.prepare(sent := without_null_options(tools, name, arguments)).arguments
        return wire.decode(show(validated, sent)) if await approval.is_needed(tools[name], validated) else None
    except ToolError:
        return None


@contextmanager
def within(tools: "CodeTools", run: Hashable | None, *contexts: AbstractContextManager[Any]) -> Iterator[None]:
    """Count calls against the SDK's agent run, if it is known, and provide its contexts."""
    with ExitStack() as stack:
        for context in (nullcontext() if run is None else tools.agent_run(run), *contexts):
            stack.enter_context(context)
        yield


def script_of(name: str, arguments: Any) -> tuple[str, str | None] | None:
    """The `code` and `retry_of` of any call that `execute_tools` would run. Like it, this takes null as left out."""
    if name == "execute_tools" and isinstance(arguments, Mapping):
        given = {key: value for key, value in arguments.items() if value is not None}
        if {"code"} <= given.keys() <= {"code", "retry_of"} and all(isinstance(each, str) for each in given.values()):
            return given["code"], given.get("retry_of")
    return None


def without_null_options(tools: "CodeTools", name: str, arguments: Any) -> Any:
    """Models send null for an optional parameter that they mean to leave out."""
    if not isinstance(arguments, Mapping) or all(value is not None for value in arguments.values()):
        return arguments
    if name in META_TOOLS or (tool := tools.get(name) or tools.catalog.get(name)) is None:
        return arguments
    contract = tool.contract
    return {
        key: value
        for key, value in arguments.items()
        if value is not None or key in contract.required or contract.rejects(key, None) is None
    }
