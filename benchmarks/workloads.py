"""The scripts of the race, the tools that they call, and the values that they must give.

In a script, SALT is a number that differs for every sample, so that no cache of source helps anyone.
"""

import asyncio
import inspect
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

_random = random.Random(0)
_REGIONS = ["north", "south", "east", "west"]
_VOCABULARY = ["".join(_random.choices("abcdefghijklmnop", k=_random.randint(2, 8))) for _ in range(5000)]
TEXT = " ".join(_random.choices(_VOCABULARY, k=170_000))[:1_000_000]
CUSTOMERS = [{"id": n, "name": f"customer {n}", "region": _REGIONS[n % 4]} for n in range(5000)]


def make_orders(count):
    return [
        {"id": n, "customer": n * 7 % 5000, "region": _REGIONS[n % 7 % 4], "total": n % 500, "paid": n % 3 > 0}
        for n in range(count)
    ]


ORDERS = make_orders(50_000)


def add(a: int, b: int):
    return a + b


def orders(count: int):
    return ORDERS[:count]


def customers():
    return CUSTOMERS


def text():
    return TEXT


def _as_async(function):
    async def call(*arguments, **keywords):
        return function(*arguments, **keywords)

    call.__signature__, call.__name__ = inspect.signature(function), function.__name__
    return call


async def slow(n: int):
    await asyncio.sleep(0.01)
    return n


SYNC_TOOLS = {function.__name__: function for function in (add, orders, customers, text)}
TOOLS = {name: _as_async(function) for name, function in SYNC_TOOLS.items()} | {"slow": slow}


@dataclass(frozen=True)
class Workload:
    name: str
    script: str
    expected: Callable[[int], object]
    scripts: int = 1
    at_once: bool = False
    stored: bool = False  # whether it is also run with a SQLite store


def _grouped():
    totals = Counter()
    for row in ORDERS:
        if row["paid"] and row["total"] > 100:
            totals[row["region"]] += row["total"]
    return dict(totals)


_GROUPED = _grouped()
_JOINED = sum(row["total"] for row in ORDERS[:5000] if CUSTOMERS[row["customer"]]["region"] == "north")
_WORDS = Counter(TEXT.split())
_ARITHMETIC = sum(i * j % 7 for i in range(600) for j in range(600))
SHORT = "x = await tools.add(a=SALT, b=1)\nx + 1"

GROUP = """\
totals = {}
for row in await tools.orders(count=50000):
    if row["paid"] and row["total"] > 100:
        totals[row["region"]] = totals.get(row["region"], 0) + row["total"]
[SALT, totals]"""
JOIN = """\
by_id = {c["id"]: c for c in await tools.customers()}
rows = await tools.orders(count=5000)
SALT + sum([row["total"] for row in rows if by_id[row["customer"]]["region"] == "north"])"""
WORDS = """\
counts = {}
for word in (await tools.text()).split():
    counts[word] = counts.get(word, 0) + 1
[SALT, len(counts), max(counts.values())]"""
ARITHMETIC = """\
total = SALT
for i in range(600):
    for j in range(600):
        total += i * j % 7
total"""
CHAIN = "a = await tools.add(a=SALT, b=1)\nb = await tools.add(a=a, b=2)\nawait tools.add(a=b, b=3)"
SEQUENCE = "x = SALT\nfor i in range(1000):\n    x = await tools.add(a=x, b=1)\nx"
GATHER = "import asyncio\nSALT + sum(await asyncio.gather(*[tools.slow(n=n) for n in range(200)]))"

WORKLOADS = [
    Workload("`1+1`, after 20 ms idle", "SALT + 1", lambda salt: salt + 1),
    Workload("three chained calls, after 20 ms idle", CHAIN, lambda salt: salt + 6),
    Workload("1,000 calls in sequence", SEQUENCE, lambda salt: salt + 1000),
    Workload("200 gathered calls of 10 ms each", GATHER, lambda salt: salt + 19_900, stored=True),
    Workload("filter and group 50,000 rows", GROUP, lambda salt: [salt, _GROUPED], stored=True),
    Workload("join two results of 5,000 rows", JOIN, lambda salt: salt + _JOINED),
    Workload("count the words in 1 MB of text", WORDS, lambda salt: [salt, len(_WORDS), max(_WORDS.values())]),
    Workload("a 600 by 600 arithmetic loop", ARITHMETIC, lambda salt: salt + _ARITHMETIC),
    Workload("64 short scripts at once", SHORT, lambda salt: salt + 2, scripts=64, at_once=True),
    Workload("300 short scripts back to back", SHORT, lambda salt: salt + 2, scripts=300),
]
RETURNING = Workload("return 50,000 rows", "[SALT, await tools.orders(count=50000)]", lambda salt: [salt, ORDERS])
