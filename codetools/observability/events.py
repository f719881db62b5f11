"""Tells whoever is watching what a run does: a callback, the "codetools" logger, and OpenTelemetry."""

import inspect
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from codetools.errors import DefinitionError
from codetools.results.call import Call
from codetools.results.result import Result

if TYPE_CHECKING:
    from codetools.observability.tracing import Spans

logger = logging.getLogger("codetools")

EventKind = Literal["script_started", "output", "call_started", "progress", "call_ended", "script_ended", "search"]


@dataclass(frozen=True)
class Event:
    """Something that a run has done, or a search.

    Attributes:
        kind: What happened. A call that is never made only ends.
        run_id: The run. It is empty for a search.
        call: The call, for "call_started", "progress" and "call_ended".
        text: The code for "script_started", what was printed for "output", what the tool says for "progress", and the
            query for "search".
        result: The result, for "script_ended". It may be a pause.
    """

    kind: EventKind
    run_id: str
    call: Call | None = None
    text: str | None = None
    result: Result | None = None


OnEvent = Callable[[Event], object]


def check_on_event(on_event: object) -> None:
    """Raise `DefinitionError` for what cannot be an `on_event`."""
    if on_event is not None and (not callable(on_event) or inspect.iscoroutinefunction(on_event)):
        raise DefinitionError(f"on_event is {on_event!r:.80}; make it a plain function, not an async one.")


@dataclass(frozen=True)
class Watchers:
    """Who watches all of a wrapper's runs."""

    on_event: OnEvent | None = None
    tracer_provider: Any = None
    record_arguments: bool = False

    def observer(self, owner: str | None, listeners: Sequence[OnEvent]) -> "Observer | None":
        """Return an observer for one caller's run. It is None if nobody is watching, so that the run pays nothing."""
        spans = None
        if self.tracer_provider or "opentelemetry.trace" in sys.modules:
            from codetools.observability.tracing import Spans

            spans = Spans.if_recording(self.tracer_provider, self.record_arguments, owner)
        if self.on_event is not None:
            listeners = self.on_event, *listeners
        if listeners or spans or logger.isEnabledFor(logging.INFO):
            return Observer(listeners, spans, self.record_arguments)
        return None


class Observer:
    """Watches one run, or one search."""

    def __init__(self, listeners: Sequence[OnEvent], spans: "Spans | None", record_arguments: bool) -> None:
        self._listeners = listeners
        self._spans = spans
        self._record_arguments = record_arguments

    @contextmanager
    def searching(self, query: str) -> Iterator[None]:
        """Tell of a search, and give it a span."""
        self.emit(Event("search", "", text=query))
        with self._spans.search(query) if self._spans else nullcontext():
            yield

    def call_started(self, run_id: str, call: Call) -> None:
        """Tell of a call, from the task that is about to make it, and make its span the parent of the tool's own."""
        self.emit(Event("call_started", run_id, call))
        if self._spans:
            self._spans.enter(call.id)

    def emit(self, event: Event) -> None:
        if event.call:
            shown = f" {event.call.arguments!r:.500}" if self._record_arguments else ""
            logger.debug("%s %s: %r%s, %s", event.kind, event.call.id, event.call.tool, shown, event.call.status)
        elif result := event.result:
            state = result.error.kind if result.error else result.status
            logger.info("script_ended %s: %s, %d calls", event.run_id, state, len(result.calls))
        elif event.kind == "script_started":
            logger.debug("script_started %s", event.run_id)
        if self._spans:
            try:
                self._spans.note(event)
            except Exception:
                logger.exception("Tracing failed; the run goes on")
        for listener in self._listeners:
            try:
                listener(event)
            except Exception:
                logger.exception("The on_event callback failed; the run goes on")
