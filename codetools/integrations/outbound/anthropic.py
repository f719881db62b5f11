"""Anthropic tools that are dicts to `messages.create`, and runnable to the tool runner."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from anthropic.lib import tools as sdk
from anthropic.lib.tools import BetaAsyncBuiltinFunctionTool, BetaBuiltinFunctionTool

from codetools.api.replies import Reply
from codetools.api.sync import run_sync
from codetools.api.wrapper import CodeTools, scope_of
from codetools.integrations.outbound.calls import Answers
from codetools.integrations.outbound.forms import Form, forms, without_odd_parameters


def export(tools: "CodeTools", asynchronous: bool) -> Iterator[dict[str, Any]]:
    answers = Answers(scope_of(tools))
    for form in map(without_odd_parameters, forms(tools, "Anthropic")):
        yield (_AsyncTool if asynchronous else _SyncTool)(answers, form)


class _Failed(getattr(sdk, "ToolError", Exception)):  # type: ignore[misc]
    """A failed call. The runner sends the model a `ToolError`'s text, or in releases without one, any error's repr."""

    def __repr__(self) -> str:
        return str(self)


class _Definition(dict[str, Any]):
    def __init__(self, answers: Answers, form: Form) -> None:
        super().__init__(name=form.name, description=form.description, input_schema=form.schema)
        # A function, which a deep copy of the request shares rather than copies.
        self._answer: Callable[[object], Awaitable[Reply]] = lambda arguments: answers.to(form.tool, arguments)

    def to_dict(self) -> Any:
        return dict(self)

    async def _content(self, arguments: object) -> Any:
        reply = await self._answer(arguments)
        if reply.failed:
            raise _Failed(reply.text)
        sources = [{"type": "base64", "media_type": each.mime_type, "data": each.base64} for each in reply.images]
        images = [{"type": "image", "source": source} for source in sources]
        return [{"type": "text", "text": reply.text}, *images] if images else reply.text


class _SyncTool(_Definition, BetaBuiltinFunctionTool):
    def call(self, input: object) -> Any:
        return run_sync(self._content, input)


class _AsyncTool(_Definition, BetaAsyncBuiltinFunctionTool):
    async def call(self, input: object) -> Any:
        return await self._content(input)
