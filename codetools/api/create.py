"""`create_code_tools`: checks the configuration and puts a wrapper together."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from codetools.api.scope import Scope, Shared
from codetools.api.wrapper import CodeTools
from codetools.errors import DefinitionError
from codetools.execution.context import ApproveFunction, Middleware, Settings
from codetools.observability.events import Event, Watchers
from codetools.runs.stores import Store, open_store
from codetools.tools.catalog import META_TOOLS, Catalog
from codetools.tools.crossing import warn_if_it_cannot_cross, warn_if_it_seals_nothing
from codetools.tools.tool import Tool
from codetools.tools.toolkit import read_tools
from codetools.tools.untrusted import Ask, ask_tool, reveal_tool
from codetools_sandbox.limits import Limits
from codetools_sandbox.outcome import PROTECTIONS

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from codetools.discovery import Embed


def create_code_tools(
    tools: Iterable[object] | object,
    *,
    keep: bool | Iterable[str] = True,
    limits: Limits = Limits(),  # noqa: B008 - it is frozen
    approve: ApproveFunction | None = None,
    store: str | os.PathLike[str] | Store | None = None,
    embed: "Embed" = None,
    on_event: Callable[[Event], object] | None = None,
    tracer_provider: "TracerProvider | None" = None,
    record_arguments: bool = False,
    require_isolation: bool | Iterable[str] = False,
    max_workers: int = 32,
    middleware: Sequence[Middleware] = (),
    load_data: Callable[[str], Any] | None = None,
    parse_json: bool = False,
    reuse_workers: bool = False,
    packages: Sequence[str] = (),
    look_ahead: bool = False,
    seal: bool = False,
    ask: Ask | Tool | None = None,
) -> CodeTools:
    """Give a model `discover_tools` and `execute_tools`, with which it searches `tools` and calls them from scripts.

    Args:
        tools: A list of tools, a mapping of names to tools, or one toolkit or server. A tool is a function, a `Tool`, a
            dict or an SDK's own tool object.
        keep: Which of the tools stay in the mapping beside those two: all, none, or these names. Scripts reach all.
        limits: The bounds on each script.
        approve: Decides each call that needs approval, with a bool, `Approve` or `Deny`. It may be async. Without it,
            such a run pauses until `resume`.
        store: Where runs are kept: a SQLite file, a postgresql:// URL or a `Store`. In memory if left out.
        embed: Adds search by meaning: True, a model's name or folder, or a function from texts to vectors.
        on_event: Is told what each run does.
        tracer_provider: Gets the spans, in the place of OpenTelemetry's global provider.
        record_arguments: Lets logs and spans hold scripts and arguments.
        require_isolation: Refuses scripts on a machine that lacks any protection, or any of those named.
        max_workers: How many scripts run at once. More wait their turn.
        middleware: Async functions of `(call, context, proceed)` around every call. The first is outermost.
        load_data: Gives an owner's `CallContext.data`, where a scope has none or the operator resumes an owned run. It
            may be async.
        parse_json: Turns a result that is a JSON object or array as text into data. A tool's own setting wins.
        reuse_workers: Lets one confined process run successive scripts of one owner. SECURITY.md says what that costs.
        packages: Installed packages that scripts can import, such as pandas. Only the kernel wall then holds a script,
            so seccomp is required.
        look_ahead: At a pause, a copy of the script goes on with no writes, so that later calls can be decided too.
        seal: Keeps the text of `untrusted` tools in the host. Scripts get opaque values, and the tool `reveal`.
        ask: A function of a prompt and a JSON Schema that asks a model with no tools. Scripts get it as the tool `ask`.

    Returns:
        A mapping of names to tools, which also runs scripts and exports the tools to each SDK.

    Raises:
        DefinitionError: A tool or an option cannot work. The message names the remedy.
        StoreError: The store cannot be opened.
    """
    settings = Settings(
        limits=limits,
        approve=approve,
        watchers=Watchers(on_event, tracer_provider, record_arguments),
        require_isolation=PROTECTIONS if require_isolation is True else frozenset(require_isolation or ()),
        max_workers=max_workers,
        middleware=middleware,
        load_data=load_data,
        reuse_workers=reuse_workers,
        look_ahead=look_ahead,
        seal=seal,
    )
    if packages not in ((), [], None):
        settings = _with_packages(settings, packages)
    return assemble(tools, settings, keep=keep, store=store, embed=embed, parse_json=parse_json, ask=ask)


def _with_packages(settings: Settings, given: object) -> Settings:
    from codetools_sandbox.host.packages import checked, pool_for

    try:
        names = checked(given)
    except ValueError as error:
        raise DefinitionError(str(error)) from None
    if settings.reuse_workers:
        raise DefinitionError("packages keep state that cannot be cleared between scripts; leave out reuse_workers.")
    required = settings.require_isolation | {"seccomp"}
    return replace(settings, packages=names, pool=pool_for(names), require_isolation=required)


def assemble(
    tools: object,
    settings: Settings,
    *,
    keep: bool | Iterable[str] = True,
    store: str | os.PathLike[str] | Store | None = None,
    embed: "Embed" = None,
    parse_json: bool = False,
    ask: Ask | Tool | None = None,
) -> CodeTools:
    """Put a wrapper together from `Settings`, which also lets a test choose the pool."""
    if embed is not None:
        from codetools.discovery.semantic import check_embed

        check_embed(embed)
    if not isinstance(parse_json, bool):
        raise DefinitionError(
            f"parse_json is {parse_json!r:.80}; make it a bool, and set it on a Tool to single one out."
        )
    given = read_tools(tools)
    added = ({"reveal": reveal_tool()} if settings.seal else {}) | ({} if ask is None else {"ask": ask_tool(ask)})
    if taken := added.keys() & given.keys():
        raise DefinitionError(f"{min(taken)!r} is the name of a tool that seal or ask adds; rename yours.")
    catalog = Catalog({**given, **added}, embed, parse_json=parse_json)
    for name, tool in catalog.tools.items():
        warn_if_it_cannot_cross(name, tool)
        if settings.seal:
            warn_if_it_seals_nothing(name, tool)
    kept = read_keep(keep, catalog)
    if store is not None:  # last, so that a wrong option creates no file
        settings = replace(settings, store=open_store(store))
    return CodeTools(
        Scope(Shared(catalog, settings, owns_store=store is not None and settings.store is not store)), kept
    )


def read_keep(keep: Any, catalog: Catalog) -> bool | frozenset[str]:
    """Check the option `keep`. Raises `DefinitionError`."""
    if isinstance(keep, bool):
        return keep
    if isinstance(keep, str) or not hasattr(keep, "__iter__"):
        raise DefinitionError(f"keep is {keep!r}; make it True, False or a list of names.")
    catalog.check_names("keep", (names := frozenset(keep)).difference(META_TOOLS))
    return names
