"""Images reach a model where it can take them, and it is told where they do not. Only the model is scripted."""

import asyncio
import base64
import io
import os

import agents
import anthropic
import openai
import pydantic_ai
import pytest
import smolagents
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from PIL import Image

from codetools import Tool, create_code_tools
from support.images import PNG, SHOW

BASE64 = base64.b64encode(PNG).decode()
FORMATS = [("PNG", {}), ("GIF", {}), ("JPEG", {}), ("JPEG", {"progressive": True}), ("WEBP", {})]
FORMATS += [("WEBP", {"lossless": True}), ("WEBP", {"exif": b"Exif\0\0II*\0"})]


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def shown(data, code=SHOW):
    return create_code_tools({"photo": lambda: data}).respond_sync("execute_tools", {"code": code})


@pytest.mark.parametrize(("kind", "options"), FORMATS)
def test_only_a_whole_image_within_8000_pixels_is_sent_and_under_its_true_type(kind, options):
    largest = saved(Image.new("RGB", (8000, 8)), kind, **options)
    assert [each.mime_type for each in shown(largest).images] == [Image.MIME[kind]]
    wide, tall = (saved(Image.new("RGB", size), kind, **options) for size in [(8001, 8), (8, 8001)])
    for data, words in (wide, "8,000 pixels"), (tall, "8,000 pixels"), (largest[:-9], "whole"), (largest[:9], "whole"):
        reply = shown(data)
        assert not reply.images
        assert words in reply.text
        assert reply.result.artifacts[0].data == data


def test_a_replys_images_fit_in_one_request():
    noise = saved(Image.frombytes("L", (1800, 1800), os.urandom(1800 * 1800)), compress_level=0)
    reply = shown(noise, f"[{SHOW}] * 4")
    assert len(reply.images) == 3
    assert "Left out: image-4.png" in reply.text


class Camera(smolagents.Tool):
    name, description, inputs, output_type = "photo", "Take a photo.", {}, "image"

    def forward(self):
        return Image.open(io.BytesIO(PNG))


def photo_of(result):
    def photo():
        """Take a photo."""
        return result

    return photo


BINARY = pydantic_ai.BinaryContent(PNG, media_type="image/png")
SOURCE = {"type": "base64", "media_type": "image/png", "data": BASE64}


@pytest.mark.parametrize(
    "photo",
    [
        agents.function_tool(photo_of(agents.ToolOutputImage(image_url=f"data:image/png;base64,{BASE64}"))),
        agents.function_tool(photo_of(["Here.", {"type": "image", "image_url": f"data:image/png;base64,{BASE64}"}])),
        pydantic_ai.Tool(photo_of(BINARY)),
        pydantic_ai.Tool(photo_of(pydantic_ai.ToolReturn("taken", content=[BINARY]))),
        StructuredTool.from_function(photo_of([{"type": "image", "base64": BASE64, "mime_type": "image/png"}])),
        anthropic.beta_tool(photo_of([{"type": "image", "source": SOURCE}])),
        anthropic.beta_tool(photo_of(({"type": "image", "source": SOURCE},))),
        agents.function_tool(photo_of(("Here.", agents.ToolOutputImage(image_url=f"data:image/png;base64,{BASE64}")))),
        agents.function_tool(photo_of({"type": "file", "file_data": f"data:image/png;base64,{BASE64}"})),
        pydantic_ai.Tool(photo_of({"page": 1, "shots": (BINARY,)})),
        pydantic_ai.Tool(photo_of(pydantic_ai.ImageUrl(f"data:image/png;base64,{BASE64}"))),
        StructuredTool.from_function(photo_of([{"type": "file", "base64": BASE64, "mime_type": "image/png"}])),
        StructuredTool.from_function(photo_of([{"type": "image", "url": f"data:image/png;base64,{BASE64}"}])),
        Camera(),
    ],
)
def test_an_sdk_tools_image_is_an_image_when_kept_and_when_scripted(photo):
    tools = create_code_tools([photo])
    for reply in tools.respond_sync("photo"), tools.respond_sync("execute_tools", {"code": "await tools.photo()"}):
        assert [Image.open(io.BytesIO(each.data)).size for each in reply.images] == [(1, 1)]
        assert BASE64[:20] not in reply.text


@pytest.mark.parametrize(
    ("value", "whole"), [("ok", ["ok", "Disk full."]), ({"n": 1}, {"n": 1, "extra_content": ["Disk full."]})]
)
def test_the_content_of_a_tool_return_comes_with_its_value(value, whole):
    tools = create_code_tools([pydantic_ai.Tool(photo_of(pydantic_ai.ToolReturn(value, content="Disk full.")))])
    assert tools.execute_sync("await tools.photo()").value == whole


def with_langchain(tools, responses):
    model = ChatOpenAI(model="scripted", use_responses_api=responses)
    agent = create_agent(model, tools.for_langchain(), checkpointer=InMemorySaver())
    agent.invoke({"messages": ["Go"]}, {"configurable": {"thread_id": "1"}})


def with_openai_agents(tools, responses):
    model = "scripted" if responses else agents.OpenAIChatCompletionsModel("scripted", openai.AsyncOpenAI())
    asyncio.run(agents.Runner.run(agents.Agent(name="A", model=model, tools=tools.for_openai_agents()), "Go"))


@pytest.mark.parametrize("run", [with_langchain, with_openai_agents])
@pytest.mark.parametrize("responses", [True, False])
def test_an_image_goes_to_responses_and_chat_completions_is_told_of_it(run, responses, provider):
    provider.steps = [("execute_tools", {"code": SHOW}), "Done."]
    run(create_code_tools({"photo": lambda: PNG, "pay": Tool(lambda: None, needs_approval=True)}), responses)
    heard = str(provider.heard)
    assert (BASE64 in heard, "cannot be shown" in heard) == (responses, not responses)


def test_a_function_says_that_it_cannot_show_an_image():
    assert "cannot be shown" in create_code_tools({"photo": lambda: PNG}).as_functions()[-1](SHOW)


@pytest.mark.parametrize("data", [f"data:image/png;base64,{BASE64}", f"{BASE64[:76]}\n{BASE64[76:]}\n"])
def test_an_images_base64_may_be_in_lines_or_in_a_data_url(data):
    tools = create_code_tools({"photo": lambda: {"type": "image", "mime_type": "image/png", "data": data}})
    for reply in tools.respond_sync("photo"), tools.respond_sync("execute_tools", {"code": "await tools.photo()"}):
        assert [each.base64 for each in reply.images] == [BASE64]


def test_words_in_the_place_of_an_images_base64_stay_words():
    tools = create_code_tools({"photo": lambda: {"type": "image", "mime_type": "image/png", "data": "not available"}})
    result = tools.execute_sync("await tools.photo()")
    assert "not available" in result.text and not result.artifacts


@pytest.mark.parametrize(
    "content",
    [
        {"type": "file", "mime_type": "image/png", "base64": BASE64, "url": "/files/7"},
        {"type": "image", "url": f"data:image/png;base64,{BASE64}"},
    ],
)
def test_a_record_that_holds_an_image_keeps_its_other_fields(content):
    tools = create_code_tools([StructuredTool.from_function(photo_of([content | {"id": 7, "name": "logo.png"}]))])
    result = tools.execute_sync("await tools.photo()")
    [record] = result.value
    assert (record["id"], record["name"], record.get("url")) == (
        7,
        "logo.png",
        "/files/7" if "base64" in content else None,
    )
    assert [each.base64 for each in result.artifacts] == [BASE64]


def test_a_write_whose_result_is_cyclic_counts_as_made():
    cycle = {}
    cycle["parent"] = [cycle]
    [call] = create_code_tools([pydantic_ai.Tool(photo_of(cycle))]).execute_sync("await tools.photo()").calls
    assert call.completed
