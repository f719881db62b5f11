"""Imports that a script guards: CPython's answer, or a refusal that cannot be caught."""

import pytest

from codetools import create_code_tools
from support.cpython import as_outcome, under_cpython

tools = create_code_tools({})


def guarded(first, second="pass"):
    return f"print('began')\ntry:\n    {first}\nexcept ImportError:\n    print('fell back')\n    {second}\n"


@pytest.mark.parametrize(
    "script",
    [
        guarded("from itertools import batched", "batched = len") + "callable(batched)",
        guarded("from asyncio import QueueShutDown"),
        guarded("from collections import Mapping", "from collections.abc import Mapping") + "isinstance({}, Mapping)",
        guarded("from zoneinfo import ZoneInfo", "from backports.zoneinfo import ZoneInfo"),
        guarded("from functools import cache", "from functools import singledispatch"),
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from shop.models import Order\n1",
        "import typing\nif typing.TYPE_CHECKING:\n    import pandas\n1",
    ],
)
def test_a_guarded_import_gives_cpythons_answer(script):
    result = tools.execute_sync(script)
    assert result.ok, result.text
    assert as_outcome(result) == under_cpython(script)


@pytest.mark.parametrize(
    "script",
    [
        guarded("import os"),
        guarded("import json", "import os.path"),
        guarded("import numpy"),
        guarded("from functools import singledispatch"),
        guarded("from urllib import request"),
        guarded("from asyncio import subprocess"),
        guarded("import json", "from json import __builtins__"),
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import subprocess",
        "from itertools import nothing",
    ],
)
def test_what_is_not_allowed_is_refused_before_the_run(script):
    assert tools.execute_sync(script).error.kind == "validation"


@pytest.mark.parametrize(
    "fallback",
    ["import numpy", "from pydantic import *", "from statistics import sys", "from urllib import request"],
)
def test_a_fallback_that_is_reached_is_refused_and_cannot_be_caught(fallback):
    script = (
        guarded("from math import nothing", f"try: {fallback}\n    except BaseException: pass") + "print('went on')"
    )
    result = tools.execute_sync(script)
    assert (result.error.message.split()[0], result.stdout) == ("Forbidden", "began\nfell back\n")
