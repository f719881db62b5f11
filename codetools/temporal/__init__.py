"""Runs on Temporal: a run is a workflow, and a call is an activity on the queue of the worker that has its tool.

client.py        `connect`: starts workflows, and follows their histories
workers.py       `worker`: registers what is below
workflows.py     start the activities that they are told to, and know nothing else
driver.py        the activity in which the ordinary engine runs a script
calls.py         the activities in which a tool's arguments are validated, and the tool is entered
descriptions.py  what a worker says of its tools, so that clients and drivers can stand in for them
relay.py         the driver's invoker, which sends calls and the journal as signals; `validation.py` is its validator
history.py       a run's journal, as its workflow's history holds it; `store.py` offers that as a `Store`
"""

from codetools.extras import require

require("temporalio", "temporal")

from codetools.temporal.client import connect  # noqa: E402
from codetools.temporal.workers import Worker, worker  # noqa: E402

__all__ = ["Worker", "connect", "worker"]
