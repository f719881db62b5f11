"""On whose behalf a run goes, and what it can reach."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from codetools.results.observed import ObservedShapes
from codetools.tools.catalog import Catalog, Filter

if TYPE_CHECKING:
    from codetools.execution.quota import Quota
    from codetools.runs.record import Record

NO_DATA: Any = object()  # the scope has no `data` of its own, so `load_data` supplies it


@dataclass(frozen=True, slots=True)
class RunContext:
    """Made by a scope for each request, and passed down to the run, its gate and the invoker.

    Attributes:
        catalog: The tools that are visible, which are those of `whole` that pass `filters`.
        whole: All of the wrapper's tools.
        owner: None for the operator.
        quota: The counts of the session or the agent run, or None where each script has its own.
        outlasts_cancel: Cancelling lets go of the run without ending it, so that it can be resumed.
        shapes: Where the shapes of results are learned, under `owner`.
        inputs: A payload of the variables for a new script.
    """

    catalog: Catalog
    whole: Catalog
    owner: str | None = None
    filters: tuple[Filter, ...] = ()
    data: Any = NO_DATA
    quota: "Quota | None" = None
    outlasts_cancel: bool = False
    shapes: ObservedShapes | None = None
    inputs: bytes | None = None

    def can_see(self, record: "Record") -> bool:
        """Say whether the run exists for this caller. The operator sees them all."""
        return self.owner is None or self.owner == record.opened.owner
