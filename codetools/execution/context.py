"""What a wrapper was configured with, on whose behalf a run goes, and what it is asked to do."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from codetools.errors import DefinitionError
from codetools.observability.events import OnEvent, Watchers, check_on_event
from codetools.results.call import Answer, Call
from codetools.results.observed import ObservedShapes
from codetools.runs.stores import MemoryStore, Store
from codetools.tools.catalog import Catalog, Filter
from codetools.tools.context import CallContext
from codetools_sandbox.host.pool import Pool, shared
from codetools_sandbox.limits import Limits
from codetools_sandbox.outcome import PROTECTIONS

if TYPE_CHECKING:
    from codetools.execution.payloads import Inputs
    from codetools.runs.effects import Ledger
    from codetools.runs.record import Record

NO_DATA: Any = object()  # the scope has no `data` of its own, so `load_data` supplies it

ApproveFunction = Callable[[Call], Answer | Awaitable[Answer]]
Middleware = Callable[[Call, CallContext, Callable[[], Awaitable[Any]]], Awaitable[Any]]


@dataclass(frozen=True)
class Settings:
    """The options of `create_code_tools`, which says what they mean. Raises `DefinitionError` for one that is wrong."""

    limits: Limits = field(default_factory=Limits)
    store: Store = field(default_factory=MemoryStore)
    approve: ApproveFunction | None = None
    watchers: Watchers = field(default_factory=Watchers)
    require_isolation: frozenset[str] = frozenset()
    max_workers: int = 32
    middleware: Sequence[Middleware] = ()
    load_data: Callable[[str], Any] | None = None
    reuse_workers: bool = False
    packages: tuple[str, ...] = ()
    look_ahead: bool = False
    seal: bool = False
    pool: Pool = shared

    def __post_init__(self) -> None:
        check_on_event(self.watchers.on_event)
        provider = self.watchers.tracer_provider
        rules = {
            "limits": (isinstance(self.limits, Limits), "a Limits, such as Limits(cpu_seconds=5)"),
            "approve": (self.approve is None or callable(self.approve), "a function of the call"),
            "tracer_provider": (provider is None or hasattr(provider, "get_tracer"), "an OpenTelemetry TracerProvider"),
            "require_isolation": (self.require_isolation <= PROTECTIONS, f"a bool, or some of {sorted(PROTECTIONS)}"),
            "max_workers": (type(self.max_workers) is int and self.max_workers > 0, "a positive whole number"),
            "middleware": (
                isinstance(self.middleware, list | tuple) and all(map(callable, self.middleware)),
                "a list of async functions, each of (call, context, proceed)",
            ),
            "reuse_workers": (isinstance(self.reuse_workers, bool), "a bool"),
            "look_ahead": (isinstance(self.look_ahead, bool), "a bool"),
            "seal": (isinstance(self.seal, bool), "a bool"),
            "load_data": (self.load_data is None or callable(self.load_data), "a function of the owner"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise DefinitionError(f"{name} is {(vars(self) | vars(self.watchers))[name]!r:.80}; make it {wanted}.")


@dataclass(frozen=True, eq=False)
class SessionHandle:
    """A caller's hold on a stored session.

    Attributes:
        key: What the session is stored under, which follows from its owner and its id.
        inputs: The variables that the session begins with.
        is_named: The caller gave the id, so the session may be older than this process.
        files: The files that it begins with.
    """

    key: str
    idle_seconds: float = 600
    inputs: "Inputs | None" = None
    id: str = ""
    is_named: bool = False
    files: dict[str, bytes] | None = None


# Who chose a request's key. The "caller" names a job with it, and an "sdk" one of its calls. Our "own" is random, and
# only finds a run that was cut off, so the memory store need not keep it once the run has succeeded.
KeyFrom = Literal["caller", "sdk", "own"]


@dataclass(frozen=True, slots=True)
class RunContext:
    """Made by a scope for each request, and passed down to the run, its driver and the invoker.

    Attributes:
        catalog: The tools that are visible, which are those of `whole` that pass `filters`.
        whole: All of the wrapper's tools.
        owner: None for the operator.
        ledger: That of the session or the agent run, or None where each script stands alone.
        outlasts_cancel: Cancelling leaves the run unfinished, so that it can be resumed.
        shapes: Where the shapes of results are learned, under `owner`.
        listeners: The caller's own `on_event` functions.
    """

    catalog: Catalog
    whole: Catalog
    owner: str | None = None
    filters: tuple[Filter, ...] = ()
    data: Any = NO_DATA
    ledger: "Ledger | None" = None
    outlasts_cancel: bool = False
    shapes: ObservedShapes | None = None
    session: SessionHandle | None = None
    listeners: tuple[OnEvent, ...] = ()
    key_from: KeyFrom = "caller"

    @property
    def session_key(self) -> str | None:
        return self.session.key if self.session else None

    @property
    def has_data(self) -> bool:
        """Whether the caller has brought `data` of its own."""
        return self.data is not NO_DATA and self.data is not None

    def can_see(self, record: "Record") -> bool:
        """Say whether the run exists for this caller. The operator sees them all."""
        return self.owner is None or self.owner == record.opened.owner


class Script(NamedTuple):
    """What `execute` was given. A model may have sent anything for the first three. `inputs` is a payload."""

    code: object
    retry_of: object = None
    again: Sequence[object] = ()
    inputs: bytes | None = None
    dry_run: bool = False
    files: dict[str, bytes] | None = None
