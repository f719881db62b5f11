"""What a wrapper was configured with, as the gate and the runs need it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from codetools.observability.events import Watchers
from codetools.runs.stores import Store
from codetools_sandbox.limits import Limits

if TYPE_CHECKING:
    from codetools.execution.approval import Approver


@dataclass(frozen=True)
class Settings:
    limits: Limits
    store: Store
    approver: "Approver | None"
    watchers: Watchers
    required: frozenset[str]  # the protections without which no script may run
