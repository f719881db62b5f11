"""Tells whoever is watching what a run does: a callback, the "codetools" logger, and OpenTelemetry."""

import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from codetools.results.call import Call
from codetools.results.result import Result

if TYPE_CHECKING:
    from codetools.observability.tracing import Spans

logger = logging.getLogger("codetools")

EventKind = Literal["script_started", "output", "call_started", "call_ended", "script_ended"]


@dataclass(frozen=True)
class Event:
    """Something that a run has done.

    Attributes:
        kind: What happened. A call that is never made only ends.
        run_id: The run.
        call: The call, for "call_started" and "call_ended".
        text: The code for "script_started", and what was printed for "output".
        result: The result, for "script_ended". It may be a pause.
    """

    kind: EventKind
    run_id: str
    call: Call | None = None
    text: str | None = None
    result: Result | None = None


@dataclass(frozen=True)
class Watchers:
    on_event: Callable[[Event], Any] | None = None
    tracer_provider: Any = None
    record_arguments: bool = False

    def observer(self) -> "Observer | None":
        """Give an observer for one run. It is None if nobody is watching, so that the run pays nothing."""
        spans = None
        if self.tracer_provider or "opentelemetry.trace" in sys.modules:
            from codetools.observability.tracing import Spans

            spans = Spans.if_recording(self.tracer_provider, self.record_arguments)
        return (
            Observer(self, spans) if self.on_event is not None or spans or logger.isEnabledFor(logging.INFO) else None
        )


class Observer:
    """Watches one run."""

    def __init__(self, watchers: Watchers, spans: "Spans | None") -> None:
        self._watchers = watchers
        self._spans = spans

    def call_started(self, run_id: str, call: Call) -> None:
        """Tell of a call, from the task that is about to make it, and make its span the parent of the tool's own."""
        self.emit(Event("call_started", run_id, call))
        if self._spans:
            self._spans.enter(call.id)

    def emit(self, event: Event) -> None:
        if event.call:
            shown = f" {event.call.arguments!r:.500}" if self._watchers.record_arguments else ""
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
        if self._watchers.on_event is not None:
            try:
                self._watchers.on_event(event)
            except Exception:
                logger.exception("The on_event callback failed; the run goes on")
