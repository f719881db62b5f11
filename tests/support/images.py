"""A real image, and a script that returns what a tool named `photo` gives as one."""

from pathlib import Path

PNG = Path(__file__).with_name("pixel.png").read_bytes()
SHOW = "{'type': 'image', 'mime_type': 'image/png', 'data': await tools.photo()}"
