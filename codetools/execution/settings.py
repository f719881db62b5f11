"""What a wrapper was configured with."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from codetools.errors import DefinitionError
from codetools.observability.events import Watchers
from codetools.results.call import Answer, Call
from codetools.runs.stores import MemoryStore, Store
from codetools.tools.context import CallContext
from codetools_sandbox.host.pool import Pool, shared
from codetools_sandbox.limits import Limits
from codetools_sandbox.outcome import PROTECTIONS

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
    pool: Pool = shared

    def __post_init__(self) -> None:
        on_event, provider = self.watchers.on_event, self.watchers.tracer_provider
        rules = {
            "limits": (isinstance(self.limits, Limits), "a Limits, such as Limits(cpu_seconds=5)"),
            "approve": (self.approve is None or callable(self.approve), "a function of the call"),
            "on_event": (
                on_event is None or (callable(on_event) and not inspect.iscoroutinefunction(on_event)),
                "a plain function, not an async one",
            ),
            "tracer_provider": (provider is None or hasattr(provider, "get_tracer"), "an OpenTelemetry TracerProvider"),
            "require_isolation": (self.require_isolation <= PROTECTIONS, f"a bool, or some of {sorted(PROTECTIONS)}"),
            "max_workers": (type(self.max_workers) is int and self.max_workers > 0, "a positive whole number"),
            "middleware": (
                isinstance(self.middleware, list | tuple) and all(map(callable, self.middleware)),
                "a list of async functions, each of (call, context, proceed)",
            ),
            "reuse_workers": (isinstance(self.reuse_workers, bool), "a bool"),
            "load_data": (self.load_data is None or callable(self.load_data), "a function of the owner"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise DefinitionError(f"{name} is {(vars(self) | vars(self.watchers))[name]!r:.80}; make it {wanted}.")
