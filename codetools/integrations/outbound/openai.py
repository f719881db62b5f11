"""Function definitions for OpenAI's Chat Completions and Responses. They are plain data, so no SDK is needed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from codetools.integrations.outbound.forms import for_openai, forms

if TYPE_CHECKING:
    from codetools.api.wrapper import CodeTools


def export(tools: "CodeTools") -> Iterator[dict[str, Any]]:
    for form in map(for_openai, forms(tools)):
        yield {"name": form.name, "description": form.description, "parameters": form.schema, "strict": form.strict}
