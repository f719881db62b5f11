"""Events, logs, spans, and how a result is shown."""

import json
import logging
from html.parser import HTMLParser

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from codetools import DefinitionError, create_code_tools
from support.effects import all_of

SECRET = "await tools.write(1, note='hunter2')"


@pytest.fixture
def traced():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter.get_finished_spans


@pytest.mark.anyio
async def test_events_tell_of_each_thing_once_across_a_pause(shop, store):
    events = []
    tools = shop.tools(store=store, on_event=events.append)
    paused = await tools.execute("print('a')\nawait tools.write(1)\nprint('b')\nawait tools.refund(1)\nprint('c')")
    done = await tools.resume(paused.run_id, all_of(paused))
    assert " ".join(each.text.strip() if each.kind == "output" else each.kind for each in events) == (
        "script_started a call_started call_ended b script_ended script_started call_started call_ended c script_ended"
    )
    assert [each.call.status for each in events if each.call] == ["pending", "ok"] * 2
    assert [each.result for each in events if each.result] == [paused, done]
    assert {each.run_id for each in events} == {done.run_id}


def test_a_callback_that_raises_is_logged_and_changes_nothing(shop, caplog):
    assert shop.tools(on_event=lambda event: 1 / 0).execute_sync(SECRET).value == 1
    assert "The on_event callback failed" in caplog.text


async def async_callback(event):
    pass


@pytest.mark.parametrize("setting", [{"on_event": async_callback}, {"tracer_provider": True}, {"approve": True}])
def test_a_watcher_that_cannot_work_is_refused_at_once(setting):
    with pytest.raises(DefinitionError, match=f"{next(iter(setting))} is .*; make it"):
        create_code_tools({}, **setting)


@pytest.mark.parametrize("record_arguments", [False, True])
def test_logs_and_spans_hold_arguments_only_when_asked(shop, traced, caplog, record_arguments):
    provider, spans = traced
    tools = shop.tools(tracer_provider=provider, record_arguments=record_arguments)
    with caplog.at_level(logging.DEBUG, "codetools"):
        result = tools.execute_sync(f"{SECRET}\nawait tools.write('hunter' + '2')")
    assert f"script_ended {result.run_id}: tool, 2 calls" in caplog.messages
    assert ("hunter2" in caplog.text) == record_arguments
    assert ["hunter2" in span.to_json() for span in spans()] == [record_arguments] * 3
    if record_arguments:
        assert json.loads(spans()[0].attributes["gen_ai.tool.call.arguments"]) == {"n": 1, "note": "hunter2"}


@pytest.mark.anyio
async def test_spans_nest_from_the_caller_down_to_the_tools_own(shop, traced):
    provider, spans = traced
    tracer = provider.get_tracer("test")

    def query() -> None:
        tracer.start_span("sql").end()

    tools = shop.tools(query, tracer_provider=provider, approve=lambda call: False)
    with tracer.start_as_current_span("agent"):
        result = await tools.execute("await tools.query()\nawait tools.refund(1)")
    sql, call, denied, script, agent = spans()
    assert [each.parent.span_id for each in (sql, call, denied, script)] == [
        each.context.span_id for each in (call, script, script, agent)
    ]
    assert (call.name, script.name) == ("execute_tool query", "execute_tool execute_tools")
    assert dict(call.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "query",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": result.calls[0].id,
        "codetools.status": "ok",
    }
    assert (denied.status.status_code, denied.attributes["error.type"]) == (StatusCode.ERROR, "denied")


def test_a_pause_and_a_kept_tool_have_spans_and_are_no_errors(shop, traced):
    provider, spans = traced
    tools = shop.tools(tracer_provider=provider)
    tools.call_sync("write", {"n": 1})
    tools.call_sync("refund", {"order": 1})
    assert [(span.attributes["codetools.status"], span.status.is_ok) for span in spans()] == [
        ("ok", True),
        ("paused", True),
    ]


def test_a_terminal_shows_the_outcome_and_a_row_for_each_call(shop):
    result = shop.tools().execute_sync("print('hi')\nawait tools.write(1)\nawait tools.refund(2)")
    heading, output, calls = str(result).split("\n\n")
    assert (heading, output) == (f"Run {result.run_id}: paused for approval", "Output:\nhi")
    assert [(row.split()[0], "#" in row) for row in calls.splitlines()[1:]] == [("ok", True), ("pending", False)]
    assert repr(result) == f"<Result paused: 1 to approve (2 calls, run {result.run_id})>"


@pytest.mark.parametrize("ending", ["text", "raise ValueError(text)"])
def test_markup_and_control_characters_stay_text(shop, ending):
    code = f"""
    text = "<script>x</script><img src=x>\\x1b[2J\\u202e\\ud800\\nok      | forged"
    print(text)
    await tools.write(1, note=text)
    for call in lambda: tools[text](), lambda: tools.write(**{{text: 1}}):
        try: await call()
        except ToolError: pass
    {ending}
    """
    result, tags = shop.tools().execute_sync(code), set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(result._repr_html_())
    assert tags == {"div", "b", "pre", "table", "tr", "td", "code"}
    assert all(text.replace("\n", "").isprintable() for text in (str(result), repr(result), result._repr_html_()))
    assert len(str(result).partition("Calls:\n")[2].splitlines()) == len(result.calls) == 3
