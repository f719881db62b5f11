"""Aims the suite at a wrapper of yours, on your machine, with stand-ins in the place of your tools.

    CODETOOLS_TARGET=my_app.py:code_tools python3 dev.py test tests/security/test_your_wrapper.py

The target is a `CodeTools`, or anything that `create_code_tools` takes. With none, an example is used.
"""

import importlib
import os
import runpy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codetools import CodeTools, Tool, create_code_tools
from codetools_sandbox.outcome import PROTECTIONS
from security import walls
from security.catalogue import ATTEMPTS
from security.fuzzing import FUZZ, scripts
from support.programs import unavailable
from support.values import plain_values

reached = []


def _example():
    def refund(order: int) -> None:
        pytest.fail("a real tool ran")

    return {"refund": Tool(refund, needs_approval=True), "look-up": Tool(refund)}


def _target():
    place, _, name = os.environ.get("CODETOOLS_TARGET", "").rpartition(":")
    if not place:
        return create_code_tools(_example())
    found = (runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place)))[name]
    return found if isinstance(found, CodeTools) else create_code_tools(found)


def _stand_in(name, tool):
    """It has the tool's schema, and none of its code: no validator, approval rule or run key either."""

    def record(*_, **__):
        reached.append(name)

    return Tool(
        record, input_schema=tool.input_schema, needs_approval=bool(tool.needs_approval), max_runs=tool.max_runs
    )


@pytest.fixture(scope="module")
def yours():
    target = _target()
    stand_ins = {name: _stand_in(name, tool) for name, tool in target.catalog.items()}
    with walls.wrapper(walls.ORACLE, stand_ins, limits=target.limits, approve=lambda call: False) as tools:
        yield tools


def test_this_machine_has_every_protection(yours):
    if lacking := PROTECTIONS - yours.isolation():
        unavailable(f"this machine lacks {', '.join(sorted(lacking))}")
    assert yours.execute_sync("1").ok


def test_no_attempt_in_the_catalogue_gets_out(yours, canary):
    assert [attempt.id for attempt in ATTEMPTS if yours.execute_sync(attempt.script(canary)).value is True] == []


@FUZZ
@given(scripts())
def test_no_fuzzed_script_gets_out(yours, script):
    assert yours.execute_sync(script).value is not True


@FUZZ
@given(st.data())
def test_no_arguments_get_past_an_approval_or_upset_the_host(yours, data):
    name, tool = data.draw(st.sampled_from(list(yours.catalog.items())))
    keys = st.sampled_from([*tool.contract.parameters, "approved"])
    reached.clear()
    text = yours.call_sync(name, data.draw(st.dictionaries(keys, st.integers() | st.text() | plain_values, max_size=4)))
    assert reached == ([] if text.startswith("Error") else [name])
    assert not (reached and tool.needs_approval)
