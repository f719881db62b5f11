"""Images and files leave a script by name, and reach the model, a folder and a notebook."""

import asyncio
import base64
import io
import json
import subprocess
import sys

import pandas as pd
from PIL import Image

from codetools import create_code_tools
from support.images import PNG
from support.serving import ROOT, command

IMAGE = f"{{'type': 'image', 'mime_type': 'image/png', 'data': {PNG!r}}}"
ENCODED = base64.b64encode(PNG).decode()
NAMES = ["../../up.txt", "C:\\up.txt", "UP.txt", '"><script>.html', ".bashrc", "con.txt", "..", "a\u202egnp.exe", None]
FILES = f"[{{'type': 'file', 'mime_type': '\"><b>', 'name': name, 'data': 'secret'}} for name in {NAMES!a}]"
SAFE = [
    "up.txt",
    "up-2.txt",
    "UP-3.txt",
    "___script_.html",
    "bashrc",
    "_con.txt",
    "file.bin",
    "a_gnp.exe",
    "file-2.bin",
]


def test_a_figure_becomes_a_png_that_respond_gives_beside_the_text(with_packages):
    code = "import pandas as pd\naxes = pd.Series([1, 3]).plot()\naxes.figure.set_label('trend')\n{'a': axes, 'n': 2}"
    reply = with_packages().respond_sync("execute_tools", {"code": code})
    [image] = reply.images
    assert (image.name, reply.result.artifacts, json.loads(reply.text)["a"]["name"]) == (
        "trend.png",
        [image],
        image.name,
    )
    assert Image.open(io.BytesIO(image.data)).size > (400, 300) and len(reply.text) < 150


def test_names_and_types_are_never_paths_or_markup():
    result = create_code_tools([]).execute_sync(f"{FILES}, {IMAGE}")
    assert [each.name for each in result.artifacts] == [*SAFE, "image.png"]
    assert "secret" not in result.text and "PNG" not in result.text
    page = result._repr_html_()
    assert f'<img src="data:image/png;base64,{ENCODED}"' in page and "<script" not in page and '"><b>' not in page


def test_run_saves_them_in_the_folder_and_replaces_nothing(tmp_path):
    (tmp_path / "script.py").write_text(FILES)
    (folder := tmp_path / "out").mkdir()
    (folder / "bashrc").symlink_to(tmp_path / "elsewhere")
    assert command(tmp_path, "run", "script.py", "--artifacts", "out").returncode == 0
    assert sorted(each.name for each in folder.iterdir()) == sorted([*SAFE, "bashrc-2"])
    assert sorted(each.name for each in tmp_path.iterdir()) == ["out", "script.py"]


def test_the_anthropic_runner_sends_the_image():
    tool = next(each for each in create_code_tools([]).for_anthropic() if each["name"] == "execute_tools")
    assert tool.call({"code": IMAGE})[1]["source"] == {"type": "base64", "media_type": "image/png", "data": ENCODED}


def test_langchain_gets_an_image_block():
    tool = next(each for each in create_code_tools([]).for_langchain() if each.name == "execute_tools")
    message = tool.invoke({"type": "tool_call", "id": "1", "name": tool.name, "args": {"code": IMAGE}})
    assert message.content_blocks[1] == {"type": "image", "base64": ENCODED, "mime_type": "image/png"}


def test_openai_agents_gets_an_image_item():
    from agents import ItemHelpers
    from agents.tool_context import ToolContext
    from openai.types.responses import ResponseFunctionToolCall

    tool = next(each for each in create_code_tools([]).for_openai_agents() if each.name == "execute_tools")
    text = json.dumps({"code": IMAGE})
    context = ToolContext(None, tool_name=tool.name, tool_call_id="1", tool_arguments=text)
    call = ResponseFunctionToolCall(arguments=text, call_id="1", name=tool.name, type="function_call")
    item = ItemHelpers.tool_call_output_item(call, asyncio.run(tool.on_invoke_tool(context, text)))
    assert item["output"][1] == {"type": "input_image", "image_url": f"data:image/png;base64,{ENCODED}"}


def test_pydantic_ai_gets_binary_content():
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def model(messages, _):
        if len(messages) == 1:
            return ModelResponse([ToolCallPart("execute_tools", {"code": IMAGE})])
        return ModelResponse([TextPart(messages[-1].parts[0].files[0].base64)])

    agent = Agent(FunctionModel(model), tools=create_code_tools([]).for_pydantic_ai())
    assert asyncio.run(agent.run("Draw.")).output == ENCODED


def test_the_example_gives_a_chart_and_a_workbook_in_few_words(with_packages, tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "examples/sales_report.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and '"orders": 100000' in done.stdout and len(done.stdout) < 2000, done
    assert pd.read_excel(tmp_path / "report.xlsx").orders.sum() == 100_000
    assert Image.open(tmp_path / "sales.png").format == "PNG"
