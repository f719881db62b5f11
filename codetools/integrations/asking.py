"""Makes a wrapper's `ask` from an OpenAI-compatible client."""

import inspect
import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio.to_thread

from codetools.errors import ToolError


def openai_ask(client: Any, model: str, **options: Any) -> Callable[[str, dict[str, Any]], Awaitable[Any]]:
    """Return a function for `create_code_tools(ask=...)`, which sends each question with no tools and no history.

    Args:
        client: An `openai.OpenAI` or an `openai.AsyncOpenAI`, for any endpoint that has structured outputs.
        model: The model's name.
        **options: Further arguments of `chat.completions.create`, such as `temperature`.
    """

    async def ask(prompt: str, schema: dict[str, Any]) -> Any:
        # Providers take only an object at the root, and references point from there.
        shared: dict[str, Any] = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
        root = {"type": "object", "properties": {"answer": schema}, "required": ["answer"], **shared}
        create = partial(
            client.chat.completions.create,
            model=model,
            messages=[{"role": "user", "content": prompt}],
            response_format={"type": "json_schema", "json_schema": {"name": "answer", "schema": root}},
            **options,
        )
        reply = await anyio.to_thread.run_sync(create, abandon_on_cancel=True)
        reply = await reply if inspect.isawaitable(reply) else reply
        try:
            return json.loads(reply.choices[0].message.content)["answer"]
        except (TypeError, ValueError, LookupError):
            raise ToolError(f"{model} gave no answer in JSON. The host can use one with structured outputs.") from None

    return ask
