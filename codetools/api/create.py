"""`create_code_tools`: checks the configuration and puts a wrapper together."""

import inspect
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from codetools.api.wrapper import CodeTools, Shared, read_keep
from codetools.errors import DefinitionError
from codetools.observability.events import Event, Watchers
from codetools.results.result import Call
from codetools.runs.stores import MemoryStore, Store, open_store
from codetools.tools.catalog import Catalog
from codetools.tools.toolkit import read_tools
from codetools_sandbox.limits import Limits
from codetools_sandbox.outcome import PROTECTIONS

if TYPE_CHECKING:
    from codetools.execution.engine import Engine


def create_code_tools(
    tools: Any,
    *,
    keep: bool | Iterable[str] = True,
    limits: Limits = Limits(),  # noqa: B008 - it is frozen
    approve: Callable[[Call], Any] | None = None,
    store: str | os.PathLike[str] | Store | None = None,
    embed: Any = None,
    on_event: Callable[[Event], Any] | None = None,
    tracer_provider: Any = None,
    record_arguments: bool = False,
    require_isolation: bool | Iterable[str] = False,
    max_workers: int = 32,
) -> CodeTools:
    """Give a model `discover_tools` and `execute_tools`, with which it searches `tools` and calls them from scripts.

    `keep` says which of the given tools stay in the mapping beside those two. `approve` decides the calls that need
    approval; without it, such a run pauses until `resume`. `store` keeps runs in a SQLite file or in PostgreSQL.
    `embed` adds search by meaning. `on_event` is told what each run does, and spans go to `tracer_provider` or the
    global one; logs and spans hold arguments only with `record_arguments`. `require_isolation` refuses scripts on a
    machine that lacks any protection, or any of those named. At most `max_workers` scripts run at once.
    """
    required = PROTECTIONS if require_isolation is True else frozenset(require_isolation or ())
    rules = {
        "limits": (limits, isinstance(limits, Limits), "a Limits, such as Limits(cpu_seconds=5)"),
        "approve": (approve, approve is None or callable(approve), "a function of the call"),
        "on_event": (on_event, on_event is None or _is_plain_function(on_event), "a plain function, not an async one"),
        "tracer_provider": (
            tracer_provider,
            tracer_provider is None or hasattr(tracer_provider, "get_tracer"),
            "an OpenTelemetry TracerProvider",
        ),
        "require_isolation": (require_isolation, required <= PROTECTIONS, f"a bool, or some of {sorted(PROTECTIONS)}"),
        "max_workers": (max_workers, type(max_workers) is int and max_workers > 0, "a positive whole number"),
    }
    for name, (value, holds, wanted) in rules.items():
        if not holds:
            raise DefinitionError(f"{name} is {value!r:.80}; make it {wanted}.")
    if embed is not None:
        from codetools.discovery.semantic import check_embed

        check_embed(embed)
    catalog = Catalog(read_tools(tools), embed)
    kept = read_keep(keep, catalog)
    opened = MemoryStore() if store is None else open_store(store)

    def build_engine() -> "Engine":
        from codetools.execution.approval import Approver
        from codetools.execution.engine import Engine
        from codetools.execution.settings import Settings

        watchers = Watchers(on_event, tracer_provider, record_arguments)
        approver = None if approve is None else Approver(approve)
        return Engine(Settings(limits, opened, approver, watchers, required), max_workers)

    shared = Shared(catalog, limits, opened, build_engine)
    shared.owns_store = store is not None and opened is not store
    return CodeTools(shared, kept)


def _is_plain_function(function: Any) -> bool:
    return callable(function) and not inspect.iscoroutinefunction(function)
