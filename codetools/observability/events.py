"""Tells whoever is watching what a run does: a callback, the "codetools" logger, and OpenTelemetry."""

import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from codetools.results.result import Call, Result

if TYPE_CHECKING:
    from codetools.observability.tracing import Spans

logger = logging.getLogger("codetools")


@dataclass(frozen=True)
class Event:
    """`kind` is "script_started" (with `text`, the code), "output" (with `text`), "call_started" or "call_ended"
    (with `call`), or "script_ended" (with `result`). A call that is never made only ends."""

    kind: str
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
        """None if nobody is watching, so that the run pays nothing."""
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
        self.spans = spans

    def emit(self, event: Event) -> None:
        if event.call:
            shown = f" {event.call.arguments!r:.500}" if self._watchers.record_arguments else ""
            logger.debug("%s %s: %r%s, %s", event.kind, event.call.id, event.call.tool, shown, event.call.status)
        elif result := event.result:
            state = result.error.kind if result.error else "ok" if result.ok else "paused"
            logger.info("script_ended %s: %s, %d calls", event.run_id, state, len(result.calls))
        elif event.kind == "script_started":
            logger.debug("script_started %s", event.run_id)
        if self.spans:
            try:
                self.spans.note(event)
            except Exception:
                logger.exception("Tracing failed; the run goes on")
        if self._watchers.on_event is not None:
            try:
                self._watchers.on_event(event)
            except Exception:
                logger.exception("The on_event callback failed; the run goes on")
