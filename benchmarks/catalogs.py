"""Reads a folder of tool catalogs and query sets, as docs/discovery.md describes it."""

import argparse
import json
from pathlib import Path
from typing import Any

Catalog = list[dict[str, Any]]
Cases = list[dict[str, Any]]


def data_folder(text: str) -> tuple[dict[str, Catalog], dict[str, Cases]]:
    """The `type` of a DATA argument: the catalogs and the query sets, by name."""
    catalogs = {
        path.name.partition(".")[0]: json.loads(path.read_bytes()) for path in sorted(Path(text).glob("*.tools.json"))
    }
    sets = {
        path.name.partition(".")[0]: [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        for path in sorted(Path(text).glob("*.queries.jsonl"))
    }
    if not catalogs or not sets:
        raise argparse.ArgumentTypeError(f"{text} needs at least one *.tools.json and one *.queries.jsonl")
    return catalogs, sets
