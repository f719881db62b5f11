"""Measures how many of the operations that a task of several steps needs are found by one search.

    python benchmarks/whole_tasks.py DOCUMENTS [--semantic]

DOCUMENTS is a folder with the OpenAPI documents that docs/discovery.md names. The tasks are in whole_tasks.txt.
"""

import argparse
import re
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from codetools import CodeTools, create_code_tools
from codetools.toolkits import openapi_toolkit


class Task(NamedTuple):
    api: str
    query: str
    needed: list[str]


def read_tasks() -> list[Task]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    rows = [line.split(" | ") for line in lines if not line.startswith("#")]
    return [Task(api, query, needed.split()) for api, query, needed in rows]


def share_of_five(tools: CodeTools, task: Task) -> float:
    found = {match.name for match in tools.discover(task.query)}
    return mean(f"api.{name}" in found for name in task.needed)


def share_named(tools: CodeTools, task: Task) -> float:
    reply = tools.call_sync("discover_tools", {"query": task.query})
    named = set(re.findall(r"\bapi\.(\w+)", reply.replace("-", "_")))
    return mean(name.replace("-", "_") in named for name in task.needed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("documents", type=Path)
    parser.add_argument("--semantic", action="store_true", help="search with the default embedding model")
    options = parser.parse_args()
    tasks = read_tasks()
    wrappers = {}
    for api in dict.fromkeys(task.api for task in tasks):
        document = next(options.documents.glob(f"{api}.*"), None)
        if document is None:
            parser.error(f"{options.documents} has no {api}.json or {api}.yaml")
        toolkit = openapi_toolkit(document, base_url="http://127.0.0.1:9")  # no operation is called
        wrappers[api] = create_code_tools([toolkit], keep=False, embed=options.semantic)
    print("| tasks | count | in five matches | named in the reply |\n|---|--:|--:|--:|")
    for label, half in ("for tuning", tasks[::2]), ("held out", tasks[1::2]):
        five = mean(share_of_five(wrappers[task.api], task) for task in half)
        named = mean(share_named(wrappers[task.api], task) for task in half)
        print(f"| {label} | {len(half)} | {five:.0%} | {named:.0%} |")


if __name__ == "__main__":
    main()
