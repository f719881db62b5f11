"""Tool specifications for Amazon Bedrock's Converse API. They are plain data, so no SDK is needed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from codetools.integrations.outbound.forms import forms, without_odd_parameters

if TYPE_CHECKING:
    from codetools.api.wrapper import CodeTools


def export(tools: "CodeTools") -> Iterator[dict[str, Any]]:
    for form in map(without_odd_parameters, forms(tools, "Bedrock")):
        description = form.description or form.name  # an empty one is refused
        yield {"toolSpec": {"name": form.name, "description": description, "inputSchema": {"json": form.schema}}}
