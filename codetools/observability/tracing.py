"""OpenTelemetry spans for a run and its calls, by the GenAI conventions for `execute_tool`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from opentelemetry import context, trace

from codetools.results.json_form import jsonable

if TYPE_CHECKING:
    from codetools.observability.events import Event


class Spans:
    def __init__(self, provider: Any, record_arguments: bool, owner: str | None) -> None:
        self._owner = owner
        self._tracer = provider.get_tracer("codetools")
        self._record_arguments = record_arguments
        self._open: dict[str, trace.Span] = {}

    @classmethod
    def if_recording(cls, provider: Any, record_arguments: bool, owner: str | None) -> "Spans | None":
        provider = provider or trace.get_tracer_provider()
        idle = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
        return None if idle else cls(provider, record_arguments, owner)

    def note(self, event: "Event") -> None:
        if event.kind == "script_started":
            self._start(event.run_id, "execute_tools", {"code": event.text}, None)
        elif call := event.call:
            if call.id not in self._open:
                self._start(call.id, call.tool, call.arguments, self._open.get(event.run_id))
            if event.kind == "call_ended":
                self._end(call.id, call.status, call.status != "ok")
        elif result := event.result:
            state = result.error.kind if result.error else result.status
            self._end(event.run_id, state, result.error is not None)

    @contextmanager
    def search(self, query: str) -> Iterator[None]:
        """Give a search a span."""
        self._start("", "discover_tools", {"query": query}, None)
        try:
            yield
        except BaseException:
            self._end("", "error", True)
            raise
        self._end("", "ok", False)

    def enter(self, call_id: str) -> None:
        """Make the call's span the parent of the tool's own. The call has a context to itself, so nothing is undone."""
        if span := self._open.get(call_id):
            context.attach(trace.set_span_in_context(span))

    def _start(self, key: str, tool: str, arguments: Any, parent: trace.Span | None) -> None:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.type": "function",
        }
        if key:
            attributes["gen_ai.tool.call.id"] = key
        if self._owner:
            attributes["codetools.owner"] = self._owner
        if self._record_arguments:
            attributes["gen_ai.tool.call.arguments"] = json.dumps(jsonable(arguments))
        within = trace.set_span_in_context(parent) if parent else None
        self._open[key] = self._tracer.start_span(f"execute_tool {tool}", within, attributes=attributes)

    def _end(self, key: str, state: str, failed: bool) -> None:
        if span := self._open.pop(key, None):
            span.set_attribute("codetools.status", state)
            if failed:  # with no message, which could quote an argument
                span.set_attribute("error.type", state)
                span.set_status(trace.StatusCode.ERROR)
            span.end()
