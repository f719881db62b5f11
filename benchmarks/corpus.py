"""Runs a corpus of self-checking Python programs in the sandbox.

    python benchmarks/corpus.py PROGRAMS.jsonl

Each line holds {"code": ...}, a program that asserts its own answers and ends in "ok". A refusal is a clear no. Any
other failure is a wrong answer, since CPython runs every one of them.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

from codetools import create_code_tools

REFUSALS = ("Code validation failed", "Forbidden", "Scripts cannot")


def verdict(result):
    if result.ok:
        return "ok" if result.value == "ok" else "wrong"
    refused = result.error.kind == "limit" or result.error.message.startswith(REFUSALS)
    return "refused" if refused else "wrong"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", type=Path)
    lines = parser.parse_args().programs.read_text(encoding="utf-8-sig").splitlines()
    tools, counts = create_code_tools({}), Counter()
    for number, line in enumerate(filter(str.strip, lines), 1):
        result = tools.execute_sync(json.loads(line)["code"])
        counts[outcome := verdict(result)] += 1
        if outcome != "ok":
            print(f"program {number}, {outcome}: {result.text[:500]}\n")
    ok, total = counts["ok"], counts.total()
    print(f"{ok} of {total} ok ({ok / total:.1%}), {counts['refused']} refused, {counts['wrong']} wrong")
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
