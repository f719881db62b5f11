"""Everyday uses of the libraries give the same answer, labels and warnings in the sandbox as in this process."""

import ast
import contextlib
import io
import warnings
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

SNIPPETS = Path(__file__).with_name("snippets.txt").read_text(encoding="utf-8").splitlines()
OF_LIBRARIES = Path(__file__).with_name("library_snippets.txt").read_text(encoding="utf-8").splitlines()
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


def outside(snippet):
    """Run a snippet in this process, as a notebook would, and return what it prints, with its warnings."""
    matplotlib.use("agg")
    options = "display.max_columns", None, "display.expand_frame_repr", False
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(action="default"):
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("default", category=DeprecationWarning, module="__main__")
        warnings.showwarning = lambda message, kind, *_: print(f"{kind.__name__}: {str(message).strip()}")
        with pd.option_context(*options), matplotlib.rc_context():
            exec(printing(snippet), {"__name__": "__main__"})
    return printed.getvalue()


@pytest.mark.parametrize("snippet", SNIPPETS)
def test_the_answer_is_the_same(with_packages, snippet):
    result = with_packages().execute_sync(printing(snippet))
    assert (result.error, result.stdout) == (None, outside(snippet))
    assert ("Error(" in result.stdout) == (snippet in ('df["nope"]', "df.nope"))


@pytest.mark.long
@pytest.mark.parametrize("snippet", OF_LIBRARIES)
def test_the_answer_of_another_library_is_the_same(with_libraries, snippet):
    result = with_libraries().execute_sync(printing(snippet))
    assert (result.error, result.stdout) == (None, outside(snippet))
    assert "Error(" not in result.stdout
