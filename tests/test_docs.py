"""The manual is true: its Python runs and prints what is shown, its excerpts are real, and its links lead somewhere."""

import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [*filter(Path.exists, (ROOT / "README.md", ROOT / "SECURITY.md")), *sorted(ROOT.glob("docs/**/*.md"))]

FENCE = re.compile(
    r"(?:^ *<!-- from (?P<example>\S+) -->\s*?\n)?"
    r"^ *(?P<fence>```+)(?P<language>\w*).*\n(?P<code>(?s:.*?))^ *(?P=fence) *$",
    re.MULTILINE,
)
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|(?:src|href)=\"([^\"]+)\"|^\[[^\]]+\]: +(\S+)", re.MULTILINE)

# Blocks are compiled under the page's name and at their own lines, so a traceback points into the page.
RUNNER = """
def run(namespace):
    import ast, inspect, json, sys

    page, blocks = json.load(sys.stdin)
    for line, code in blocks:
        compiled = compile("\\n" * line + code, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(outcome := eval(compiled, namespace)):
            import asyncio

            asyncio.run(outcome)

globals().pop("run")(globals())
"""


class Block(NamedTuple):
    line: int
    code: str
    example: str | None


def python_blocks(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(text.count("\n", 0, found.start("code")), textwrap.dedent(found["code"]), found["example"])
        for found in FENCE.finditer(text)
        if found["language"] == "python"
    ]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ +(.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-") for heading in headings}


def is_excerpt(code, source):
    """Whole consecutive lines, at any one indentation."""
    lines, count = source.splitlines(keepends=True), len(code.splitlines())
    return any(textwrap.dedent("".join(lines[at : at + count])) == code for at in range(len(lines)))


def pages(having=lambda block: True, *, every=False):
    chosen = [page for page in PAGES if every or any(map(having, python_blocks(page)))]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.relative_to(ROOT).as_posix())


@pages(lambda block: not block.example)
def test_the_python_runs(page, tmp_path):
    blocks = [(block.line, block.code) for block in python_blocks(page) if not block.example]
    given = json.dumps([str(page), blocks])
    done = subprocess.run(
        [sys.executable, "-c", RUNNER], input=given, cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    printed = done.stdout
    for found in FENCE.finditer(page.read_text(encoding="utf-8")):
        parts = map(str.strip, found["code"].split("...")) if found["language"] == "output" else ()
        for part in filter(None, parts):
            assert part in printed, f"{part!r} is not in {printed!r}"
            printed = printed.partition(part)[2]


@pages(lambda block: block.example)
def test_excerpts_are_in_their_examples(page):
    for line, code, example in python_blocks(page):
        if example:
            assert is_excerpt(code, (ROOT / example).read_text(encoding="utf-8")), f"line {line} is not in {example}"


@pages(every=True)
def test_relative_links_resolve(page):
    broken = []
    for link in map("".join, LINK.findall(re.sub(r"`[^`\n]*`", "code", prose(page)))):
        parts = urlsplit(link)
        if parts.scheme or parts.netloc:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        if not target.exists() or (parts.fragment and target.suffix == ".md" and parts.fragment not in anchors(target)):
            broken.append(link)
    assert not broken
