"""A server with the resources and prompts that the conformance suite asks for, to be put behind `codetools mcp`."""

import base64
import json

from mcp import types
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.prompts.base import UserMessage

PNG = b"\x89PNG\r\n\x1a\n"
server = MCPServer("fixtures")


@server.resource("test://static-text", description="Text", mime_type="text/plain")
def text() -> str:
    return "This is the content of the static text resource."


@server.resource("test://static-binary", description="An image", mime_type="image/png")
def binary() -> bytes:
    return PNG


@server.resource("test://template/{id}/data", description="A record", mime_type="application/json")
def record(id: str) -> str:
    return json.dumps({"id": id})


@server.prompt(description="No arguments")
def test_simple_prompt() -> str:
    return "This is a simple prompt for testing."


@server.prompt(description="Two arguments")
def test_prompt_with_arguments(arg1: str, arg2: str) -> str:
    return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"


@server.prompt(description="A resource")
def test_prompt_with_embedded_resource(resourceUri: str) -> list[UserMessage]:
    held = types.TextResourceContents(uri=resourceUri, mime_type="text/plain", text="Embedded.")
    return [UserMessage(types.EmbeddedResource(resource=held)), UserMessage("Read it.")]


@server.prompt(description="An image")
def test_prompt_with_image() -> list[UserMessage]:
    image = types.ImageContent(data=base64.b64encode(PNG).decode(), mime_type="image/png")
    return [UserMessage(image), UserMessage("Look at it.")]


server.run()
