"""The text that `discover_tools` gives a model."""

import ast
import re

import pytest
from pydantic import Field

from codetools import DefinitionError, Tool, create_code_tools
from codetools.discovery import Entry, Index

SCHEMA = {"properties": {"account": {"type": "integer", "description": "Which account. " * 30}}}
CATALOG = [
    Entry(f"{kit}.task_{n}", f"tools.{kit}.task_{n}", f"A {kit} job. " * 40, SCHEMA, None, kit, f"Mind the {kit}.")
    for kit, count in (("billing", 200), ("mail", 2))
    for n in range(count)
]
INDEX = Index(CATALOG)


def test_a_reply_is_python_with_each_toolkits_guidelines_once():
    reply = INDEX.reply("mail")
    assert [node.name for node in ast.parse(reply).body] == ["task_0", "task_1"]
    assert reply.count("Mind the mail.") == 1


@pytest.mark.parametrize("query", ["billing", "*", "zzqxv"])
@pytest.mark.parametrize("budget", [0, 30, 200, 1000, 4000])
def test_a_reply_keeps_to_its_budget(query, budget):
    reply = INDEX.reply(query, 20, budget)
    assert len(reply) <= budget
    assert bool(reply) == bool(budget)


def test_a_reply_names_what_it_shortened_and_left_out():
    reply = INDEX.reply("billing", 10, 1800)
    assert "# Shortened to fit: billing.task_0" in reply
    assert "billing.task_9" in reply.partition("# Left out to fit:")[2]


def test_the_overview_shows_a_small_toolkit_whole_and_counts_the_rest():
    overview = INDEX.reply("*", max_chars=400)
    assert "mail (2): task_0, task_1" in overview
    billing = next(line for line in overview.splitlines() if line.startswith("billing (200)"))
    assert billing.count("task_") + int(billing.split()[-2]) == 200


def test_no_match_gives_the_nearest_names():
    assert "Nearest names: mail.task_0" in INDEX.reply("mxxl")


def test_a_listing_has_signatures_then_names_then_toolkits():
    assert "await tools.mail.task_1(account: int = ...)  # A mail job." in Index(CATALOG[-2:]).listing(500)
    assert f"billing (200): {', '.join(f'task_{n}' for n in range(200))}\n" in INDEX.listing(5000)
    assert INDEX.listing(500).endswith("billing (200): about task\nmail (2): task_0, task_1")


@pytest.mark.parametrize(
    ("count", "shown"), [(30, "await tools.book_room_29("), (300, "book_room_299"), (3000, "3000")]
)
def test_the_description_says_what_there_is_within_its_size(count, shown):
    def book(hotel: str, first_day: str, nights: int = 1, guests: list[str] | None = None) -> dict[str, int]:
        """Reserve a room in a hotel for some nights, and return the number of the booking. It costs money."""

    tools = {f"book_room_{n}": book for n in range(count)}
    first, second = (create_code_tools(tools)["execute_tools"].description for _ in range(2))
    assert shown in first
    assert len(first) <= 8000
    assert first == second


def test_a_listing_keeps_a_parameters_format():
    day = {"type": "string", "description": "The first day. Must be in format YYYY-MM-DD. Defaults to today."}
    entry = Entry("book", "tools.book", "Book a room.", {"properties": {"day": day, "note": {"description": "Any."}}})
    assert Index([entry]).listing(500).endswith("# Book a room. (day: format YYYY-MM-DD)")


def test_a_comment_is_repeated_only_where_another_has_come_between():
    notes = "Which order.", "Which order.", "Which parcel.", "Which order."
    schemas = [{"properties": {"id": {"enum": ["a  # b"], "description": note}}} for note in notes]
    reply = Index(Entry(f"job_{n}", f"tools.job_{n}", "", each) for n, each in enumerate(schemas)).reply("job")
    assert re.findall(r"Which \w+", reply) == ["Which order", "Which parcel", "Which order"]
    assert reply.count('"a  # b"') == 4


def test_an_empty_catalog_says_so():
    assert Index([]).reply("anything") == "There are no tools."


@pytest.mark.parametrize("query", ["list all tools", "List tools", "available tools", "What tools do you have?", "all"])
def test_asking_for_the_tools_in_words_gives_the_overview(query):
    index = Index([Entry(name, f"tools.{name}", "", {}) for name in ("send_email", "list_orders")])
    assert index.reply(query) == index.reply("*")
    assert index.search(query) == index.search("*")


@pytest.mark.parametrize(("query", "name"), [("list tools", "list_tools"), ("list all order tools", "list_orders")])
def test_a_tools_name_or_a_subject_is_still_a_search(query, name):
    index = Index([Entry(each, f"tools.{each}", "", {}) for each in ("send_email", name)])
    assert f"async def {name}(" in index.reply(query)


def record(name, depth):
    fields = {f"{name}_{n}": {"type": "string", "description": "A field. " * 8} for n in range(20)}
    inner = {f"part_{n}": record(f"{name}{n}", depth - 1) for n in range(2)} if depth else {}
    return {"type": "object", "properties": fields | inner}


DEEP = Index(Entry(f"get_{n}", f"tools.get_{n}", "Read a record.", SCHEMA, record(n, 3)) for n in "abcde")


def test_depth_is_cut_before_breadth():
    reply = DEEP.reply("read a record")
    assert sum(isinstance(node, ast.AsyncFunctionDef) for node in ast.parse(reply).body) == 5
    assert all(f"{n}_19: NotRequired[str]" in reply for n in "abcde")
    assert "a0_19" not in reply


def test_an_exact_name_shows_more():
    assert "c11_19: NotRequired[str]" in DEEP.reply("get_c")


def test_an_error_shows_the_call_of_a_tool_with_a_large_result():
    tools = create_code_tools({"read": Tool(lambda account: {}, output_schema=record("a", 3))})
    assert "async def read(account" in tools.execute_sync("await tools.read()").text


def test_examples_are_shown_and_a_tools_own_are_checked():
    def find(day: str = Field(examples=["2027-01-31"]), limit: int = 5): ...

    schema = {"properties": {"from": {"examples": ["OSL", "BGO"]}}, "examples": [{"from": "OSL"}]}
    fly = Tool(lambda arguments: None, input_schema=schema)
    tools = create_code_tools({"find": Tool(find, examples=[{"day": "today", "limit": 1}]), "fly": fly})
    reply = tools.call_sync("discover_tools", {"query": "find|fly"})
    for shown in 'e.g. "2027-01-31"', 'find(day="today", limit=1)', 'e.g. "OSL" or "BGO"', 'fly(**{"from": "OSL"})':
        assert shown in reply
    for wrong in [{"limit": 1}], [{"day": "x", "limt": 1}], [{"day": 1}], {"day": "x"}:
        with pytest.raises(DefinitionError, match="example"):
            Tool(find, examples=wrong)


def test_notes_are_cut_short_before_thirty_signatures_are_given_up():
    schema = {"properties": {f"parameter_number_{n}": {"type": "string"} for n in range(5)}}
    about = "Reserve a room in a hotel for some nights, and return the number of the booking."
    tools = [Tool(lambda **_: 1, name=f"book_room_{n}", description=about, input_schema=schema) for n in range(32)]
    assert "await tools.book_room_29(" in create_code_tools(tools)["execute_tools"].description


def test_many_inputs_leave_the_description_within_its_size():
    session = create_code_tools({"book": lambda: 1}).session(inputs={f"variable_{n}": n for n in range(1000)})
    description = session["execute_tools"].description
    assert "await tools.book(" in description
    assert len(description) <= 8000
