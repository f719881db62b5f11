"""Everyday pandas, numpy and matplotlib give the same answer in the sandbox as in this process."""

import ast
import contextlib
import io
import warnings
from pathlib import Path

import matplotlib
import pytest

SNIPPETS = Path(__file__).with_name("snippets.txt").read_text(encoding="utf-8").splitlines()
SETUP = """
import hashlib, io
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

a = np.array([3, 1, 4, 1, 5, 9])
df = pd.DataFrame({
    "id": range(6),
    "city": ["Oslo", "Lima", "Oslo", "Kyoto", "Oslo", "Lima"],
    "kind": list("abbaab"),
    "amount": [12.5, 7.0, None, 30.25, 9.0, 18.0],
    "day": pd.date_range("2024-01-15", periods=6, freq="17D"),
})

def pixels():
    plt.savefig(raw := io.BytesIO(), format="rgba", dpi=40)
    return hashlib.sha256(raw.getvalue()).hexdigest()
"""


def printing(snippet):
    """Make a script that prints the snippet's last value, or its error."""
    *before, last = map(ast.unparse, ast.parse(snippet).body)
    body = "; ".join([*before, f"print(repr(({last})))"])
    handler = "except (KeyError, AttributeError) as error:\n    print(repr(error))"
    return f"{SETUP}\ntry:\n    {body}\n{handler}\nplt.close('all')"


@pytest.mark.parametrize("snippet", SNIPPETS)
def test_the_answer_is_the_same(with_packages, snippet):
    matplotlib.use("agg")
    with contextlib.redirect_stdout(io.StringIO()) as outside, warnings.catch_warnings(action="ignore"):
        exec(printing(snippet), {})
    result = with_packages().execute_sync(printing(snippet))
    assert (result.error, result.stdout) == (None, outside.getvalue())
    assert ("Error(" in result.stdout) == (snippet in ('df["nope"]', "df.nope"))
