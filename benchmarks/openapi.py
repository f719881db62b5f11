"""Loads real OpenAPI documents beside FastMCP, and calls every operation from the text of its signature.

    python benchmarks/openapi.py FOLDER

FOLDER holds the documents, as docs/openapi.md describes. Requests go to a transport in this process.
"""

import argparse
import ast
import asyncio
import gc
import json
import logging
import re
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import median

import httpx
import httpx2
import yaml
from context import size
from fastmcp import FastMCP
from signature_calls import write_calls

from codetools import create_code_tools
from codetools.toolkits import openapi_toolkit

ROUNDS = 5
BASE_URL = "http://127.0.0.1/api"
QUERIES = ["list everything of one user", "create a new one", "delete by id", "upload a file", "get the status"]


def ours(path):
    client = httpx.AsyncClient(transport=httpx.MockTransport(lambda request: httpx.Response(200, json="reached")))
    kit = openapi_toolkit(path, base_url=BASE_URL, client=client, settings={"*": {"needs_approval": False}})
    tools = create_code_tools([kit], keep=False)
    tools.discover(QUERIES[0])
    return tools


def theirs(path):
    """FastMCP takes a dict, so its time includes parsing the file, by the fastest of PyYAML's safe loaders."""
    document = (
        json.loads(path.read_bytes()) if path.suffix == ".json" else yaml.load(path.read_bytes(), yaml.CSafeLoader)
    )
    client = httpx2.AsyncClient(base_url=BASE_URL, transport=httpx2.MockTransport(lambda request: httpx2.Response(200)))
    return asyncio.run(FastMCP.from_openapi(document, client=client).list_tools())


def seconds(load, path):
    gc.collect()
    start = time.process_time()
    load(path)
    return time.process_time() - start


def report_loading(path):
    """The two take turns, after a round that imports what they need."""
    ours(path)
    try:
        theirs(path)
    except Exception:
        own = median(seconds(ours, path) for _ in range(ROUNDS))
        return print(f"  load and first search {own:.3f} s; FastMCP cannot read it")
    rounds = [(seconds(ours, path), seconds(theirs, path)) for _ in range(ROUNDS)]
    ratios = sorted(own / other for own, other in rounds)
    own, other = map(median, zip(*rounds, strict=True))
    ratio = f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    print(f"  load and first search {own:.3f} s; FastMCP {other:.3f} s; ratio {ratio}")


def report_context(tools):
    reply = sum(len(tools.call_sync("discover_tools", {"query": query})) for query in QUERIES) / len(QUERIES)
    whole, shown = size(tools.catalog.values()), size(tools.values()) + reply
    print(f"  definitions {whole:,} characters; meta-tools and a reply {shown:,.0f}; saved {1 - shown / whole:.1%}")


def report_calls(tools):
    passed = Counter()
    for name in tools.catalog:
        signature = tools.discover(name, 1)[0].signature
        ast.parse(signature)
        for form, call in write_calls(signature).items():
            result = tools.execute_sync(call)
            if result.ok and [each.tool for each in result.calls] == [name]:
                passed[form] += 1
            else:
                print(f"{name}, with {form}: {re.sub(r'(?s)Line .*', '', result.text)[:400]}\n", file=sys.stderr)
    for form, count in passed.items():
        print(f"  calls with {form} that reach the server: {count} of {len(tools.catalog)}")
    return set(passed.values()) == {len(tools.catalog)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--calls-only", action="store_true", help="leave out the timing")
    arguments = parser.parse_args()
    logging.getLogger("fastmcp").setLevel(logging.CRITICAL)
    whole = True
    for path in sorted(each for each in arguments.folder.iterdir() if each.suffix in (".json", ".yaml")):
        print(path.name)
        if not arguments.calls_only:
            report_loading(path)
        with ours(path) as tools:
            report_context(tools)
            whole &= report_calls(tools)
    sys.exit(0 if whole else 1)


if __name__ == "__main__":
    main()
