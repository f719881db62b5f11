"""Measures tool search beside FastMCP's BM25: recall, query time, growth to 10,000 tools, and signatures.

    python benchmarks/discovery.py DATA [--semantic]

DATA holds `<catalog>.tools.json` and `<set>.queries.jsonl`, as docs/discovery.md describes.
"""

import argparse
import ast
import json
import logging
import random
import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from catalogs import Catalog, data_folder
from fastmcp.server.transforms.search.base import _extract_searchable_text
from fastmcp.server.transforms.search.bm25 import _BM25Index
from fastmcp.tools import Tool

from codetools.discovery import Embed, Entry, Index, signature

Search = Callable[[str], list[str]]

TOP = 5
ROUNDS = 3


def entries(catalog: Catalog) -> list[Entry]:
    return [
        Entry(tool["name"], f"tools[{tool['name']!r}]", tool.get("description") or "", tool["inputSchema"])
        for tool in catalog
    ]


def ours(catalog: Catalog, embed: Embed = None) -> Search:
    index = Index(entries(catalog), embed=embed)
    index.search("build the index")
    return lambda query: [match.name for match in index.search(query, TOP)]


def fastmcp(catalog: Catalog) -> Search:
    """Its index alone, which flatters it: a real query also hashes the whole catalog."""
    tools = [Tool(name=t["name"], description=t.get("description"), parameters=t["inputSchema"]) for t in catalog]
    index = _BM25Index()
    index.build([_extract_searchable_text(tool) for tool in tools])
    return lambda query: [catalog[position]["name"] for position in index.query(query, TOP)]


def grown(tools: Catalog, size: int) -> Catalog:
    """`size` tools drawn from `tools`. No two texts are equal, so that nothing is saved by seeing one again."""
    drawn = random.Random(0).choices(tools, k=size)
    return [
        json.loads(re.sub(r'("description": ")', rf"\g<1>v{number} ", json.dumps(tool)))
        | {"name": f"service{number}_{tool['name']}"}
        for number, tool in enumerate(drawn)
    ]


def least_seconds(jobs: Sequence[Callable[[], object]]) -> list[float]:
    """Each job's best CPU time. They take turns, so that a busy spell falls on all of them."""
    best = [float("inf")] * len(jobs)
    for _ in range(ROUNDS):
        for place, job in enumerate(jobs):
            start = time.process_time()
            job()
            best[place] = min(best[place], time.process_time() - start)
    return best


def ask_all(search: Search, queries: list[str]) -> None:
    for query in queries:
        search(query)


def report_recall(catalogs: dict[str, Catalog], sets: dict[str, list[dict[str, Any]]], *, semantic: bool) -> None:
    builders: dict[str, Callable[[Catalog], Search]] = {"FastMCP": fastmcp, "default": ours}
    if semantic:
        builders["semantic"] = partial(ours, embed=True)
    engines = [{name: build(catalog) for name, catalog in catalogs.items()} for build in builders.values()]
    print(f"{f'recall@{TOP}, %':14}{'queries':>9}", *(f"{name:>9}" for name in builders))
    for name, cases in sets.items():
        hits = [
            sum(not set(case["expected"]).isdisjoint(engine[case["catalog"]](case["query"])) for case in cases)
            for engine in engines
        ]
        print(f"{name:14}{len(cases):9}", *(f"{100 * count / len(cases):9.1f}" for count in hits))


def report_speed(catalog: Catalog, queries: list[str]) -> None:
    mine, theirs = least_seconds([partial(ask_all, build(catalog), queries) for build in (ours, fastmcp)])
    each = f"{1000 * mine / len(queries):.2f} ms against {1000 * theirs / len(queries):.2f} ms"
    print(f"a query on {len(catalog)} tools: {mine / theirs:.2f} of FastMCP's time ({each})")


def report_growth(tools: Catalog, queries: list[str]) -> None:
    catalogs = [grown(tools, 1000), grown(tools, 10_000)]
    for task, jobs in (
        ("index", [partial(ours, catalog) for catalog in catalogs]),
        ("search", [partial(ask_all, ours(catalog), queries) for catalog in catalogs]),
    ):
        small, large = least_seconds(jobs)
        print(f"10,000 tools against 1,000, {task}: {large / small:.1f} times ({large:.2f} s against {small:.2f} s)")


def report_signatures(tools: Catalog) -> None:
    parsed = 0
    for entry in entries(tools):
        try:
            ast.parse(signature(entry))
            parsed += 1
        except SyntaxError as error:
            print(f"{entry.name}: {error}")
    print(f"signatures that parse: {parsed} of {len(tools)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=data_folder, help="the folder of catalogs and queries")
    parser.add_argument("--semantic", action="store_true", help="also search with the default embedding model")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # FastMCP warns of every name that MCP would not take
    catalogs, sets = options.data
    largest = max(catalogs, key=lambda name: len(catalogs[name]))
    queries = [case["query"] for cases in sets.values() for case in cases if case["catalog"] == largest]
    tools = [tool for catalog in catalogs.values() for tool in catalog]
    report_recall(catalogs, sets, semantic=options.semantic)
    report_speed(catalogs[largest], queries)
    report_growth(tools, queries)
    report_signatures(tools)


if __name__ == "__main__":
    main()
