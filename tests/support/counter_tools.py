"""A noisy tools module for the command line, whose effects are lines of ./effects."""

import os
import subprocess
import time
from datetime import date
from pathlib import Path

from codetools import Limits, Tool, ToolError, create_code_tools

print("noise while importing")


def add(a: int, b: int = 1, label: str = "") -> dict:
    """Add two numbers."""
    print("noise from a tool")
    subprocess.run(["echo", "noise from a child"], check=True)
    return {"sum": a + b, "label": label, "day": date(2024, 2, 29)}


def note(text: str) -> str:
    """Write in the log."""
    with open("effects", "a") as log:
        log.write(text + "\n")
    return text


def refund(order: int, reason: str = "") -> str:
    """Refund an order."""
    return note(f"refund {order}")


def fail() -> None:
    """Always fail."""
    raise ToolError("out of stock")


def picture() -> dict:
    """A picture."""
    return {"type": "image", "mime_type": "image/png", "data": Path(__file__).with_name("pixel.png").read_bytes()}


def wait_for(path: str) -> None:
    """Wait until a file exists."""
    while not os.path.exists(path):
        time.sleep(0.02)


tools = [add, note, Tool(refund, needs_approval=True), fail, picture, wait_for]
guarded = create_code_tools(tools, approve=lambda call: call.arguments["order"] < 10, limits=Limits(max_calls=2))
