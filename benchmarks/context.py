"""Measures the context that code mode saves, and tries every real definition from its signature alone.

    python benchmarks/context.py DATA

DATA holds `<catalog>.tools.json` and `<set>.queries.jsonl`, as docs/discovery.md describes.
"""

import argparse
import json
import statistics
import sys
import time
from collections import Counter
from typing import Any

from catalogs import Catalog, data_folder
from signature_calls import write_calls

from codetools import CodeTools, create_code_tools

ROUNDS = 5


async def stand_in(**arguments: Any) -> Any:
    return "reached"


def wrap(catalog: Catalog) -> CodeTools:
    return create_code_tools([tool | {"execute": stand_in} for tool in catalog], keep=False)


def size(definitions: Any) -> int:
    """Characters of the compact JSON that a provider is sent."""
    sent = [{key: each.get(key) for key in ("name", "description", "inputSchema")} for each in definitions]
    return len(json.dumps(sent, separators=(",", ":"), ensure_ascii=False))


def report_context(catalogs: dict[str, Catalog], cases: list[dict[str, Any]]) -> None:
    print(f"{'characters':12}", *(f"{h:>11}" for h in ("tools", "queries", "all", "meta-tools", "mean reply", "saved")))
    for name, catalog in catalogs.items():
        queries = [case["query"] for case in cases if case["catalog"] == name]
        with wrap(catalog) as tools:
            reply = statistics.fmean(len(tools.call_sync("discover_tools", {"query": query})) for query in queries)
            whole, meta = size(catalog), size(tools.values())
        figures = (f"{figure:11,.0f}" for figure in (len(catalog), len(queries), whole, meta, reply))
        print(f"{name:12}", *figures, f"{1 - (meta + reply) / whole:11.1%}")


def report_wrapping(catalog: Catalog) -> None:
    seconds = []
    for _ in range(ROUNDS):
        start = time.process_time()
        wrap(catalog)
        seconds.append(time.process_time() - start)
    print(f"wrapping {len(catalog)} tools: {seconds[0]:.3f} s of CPU at first, {min(seconds):.3f} s at best")


def report_calls(catalogs: dict[str, Catalog]) -> bool:
    wrapped, passed = 0, Counter[str]()
    for catalog in catalogs.values():
        with wrap(catalog) as tools:
            wrapped += len(tools.catalog)
            for tool in catalog:
                for form, call in write_calls(tools.discover(tool["name"], 1)[0].signature).items():
                    result = tools.execute_sync(call)
                    if result.value == "reached" and [each.tool for each in result.calls] == [tool["name"]]:
                        passed[form] += 1
                    else:
                        print(f"{tool['name']}, with {form}: {result.text}\n", file=sys.stderr)
    total = sum(map(len, catalogs.values()))
    print(f"definitions that wrap: {wrapped} of {total}")
    for form, count in passed.items():
        print(f"calls with {form} that reach their tool: {count} of {total}")
    return set(passed.values()) == {total}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=data_folder, help="the folder of catalogs and queries")
    catalogs, sets = parser.parse_args().data
    report_wrapping(max(catalogs.values(), key=len))
    report_context(catalogs, [case for cases in sets.values() for case in cases])
    sys.exit(0 if report_calls(catalogs) else 1)


if __name__ == "__main__":
    main()
