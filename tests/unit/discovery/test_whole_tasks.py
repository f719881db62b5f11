"""What a query of several steps finds."""

import pytest

from codetools import create_code_tools
from codetools.discovery import Entry, Index


def entry(name, description, required=(), result=None):
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in required}, "required": [*required]}
    return Entry(name, f"tools.{name}", description, schema, result)


def operation(name, summary, route, result=None):
    required = [part.strip("{}") for part in route.split("/") if "{" in part]
    return entry(name, f"{summary}\n\n{route}", required, result)


def resource(kind):
    """As in Kubernetes, every operation but the one that deletes gives the whole object, which speaks of deletion."""
    notes = {"deletedAt": f"When the {kind} was deleted.", "spec": f"The {kind} to keep, or the {kind} to delete."}
    whole = {"properties": {key: {"description": text} for key, text in notes.items()}}
    one = f"/{kind}s/{{{kind}_id}}"
    yield operation(f"{kind}s", f"All {kind}s", f"GET /{kind}s", whole)
    yield operation(f"new_{kind}", f"A new {kind}", f"POST /{kind}s", whole)
    for part in "status", "scale", "history":
        yield operation(f"{kind}_{part}", f"The {part} of a {kind}", f"GET {one}/{part}", whole)
        yield operation(f"set_{kind}_{part}", f"Replace the {part} of a {kind}", f"PUT {one}/{part}", whole)
    yield operation(f"retire_{kind}", f"Retire one {kind}", f"DELETE {one}")


KINDS = "kiln glaze shelf wheel mould apron".split()
STUDIO = Index(
    [
        *(each for kind in KINDS for each in resource(kind)),
        operation("lookup", "Search by a surname", "GET /search/potter"),
        operation("awards", "The awards that were won", "GET /potter/{potter_id}/awards"),
        operation("firings", "Firings", "GET /kilns/{kiln_id}/firings"),
        operation("curve", "The temperature curve", "GET /kilns/{kiln_id}/firings/{firing_id}/curve"),
        operation("bookings", "The bookings of a member", "GET /members/{name}/bookings"),
        operation("own_bookings", "The bookings of the current user", "GET /me/bookings"),
    ]
)


def names(query, limit=5, index=STUDIO):
    return [match.name for match in index.search(query, limit)]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("remove a kiln", "retire_kiln"),
        ("delete the glaze", "retire_glaze"),
        ("create a wheel", "new_wheel"),
        ("What is the status of the mould?", "mould_status"),
        ("Replace the status of a mould", "set_mould_status"),
        ("my bookings", "own_bookings"),
    ],
)
def test_the_verb_and_the_summary_outweigh_schema_text(query, first):
    assert names(query)[0] == first


def test_each_step_has_a_match():
    found = names("Replace the history of the kiln, then remove the apron and create a wheel")
    assert {"set_kiln_history", "retire_apron", "new_wheel"} <= set(found)


def test_each_need_among_keywords_has_a_match():
    found = names("replace kiln status history bookings")
    assert any("bookings" in name for name in found)


def test_a_match_brings_the_tool_that_yields_its_id():
    assert names("Which awards has Lucie Rie won?", 2) == ["awards", "lookup"]


def test_each_id_of_a_match_is_supplied():
    assert set(names("temperature curve", 3)) == {"curve", "firings", "kilns"}


def test_an_id_is_supplied_among_plain_functions_too():
    tools = [entry("issue_refund", "Pay back.", ["order_id"]), entry("delete_orders", ""), entry("list_orders", "")]
    assert names("pay back", index=Index(tools)) == ["issue_refund", "list_orders"]


def test_a_hidden_tool_is_not_brought_in():
    assert names("awards", index=STUDIO.within({"awards", "kilns"})) == ["awards"]


@pytest.mark.parametrize("joiner", [", ", " ", " and "])
def test_every_name_in_a_query_gets_its_signature(joiner):
    wanted = [f"{kind}_scale" for kind in KINDS] + ["curve"]
    tools = create_code_tools({each.name: lambda: None for each in STUDIO._entries}, keep=False)
    reply = tools.call_sync("discover_tools", {"query": joiner.join(wanted)})
    assert all(f"async def {name}(" in reply for name in wanted)


def test_a_name_in_a_sentence_comes_first():
    assert names("the awards of the potter, with tools.retire_apron()")[0] == "retire_apron"


def test_the_last_line_names_the_next_ten_matches():
    last = STUDIO.reply("kiln status").splitlines()[-1]
    assert last == f"# Next matches: {', '.join(names('kiln status', 15)[5:])}"
    assert last.count(",") == 9


@pytest.mark.parametrize("between", [",", ";", " / ", " -> ", " → ", " 2) "])
def test_steps_are_parted_by_any_usual_mark(between):
    steps = "create a kiln", "remove a glaze", "the history of a wheel"
    assert names(between.join(steps)) == names(", ".join(steps))


def test_each_of_many_steps_is_named_in_the_reply():
    reply = STUDIO.reply(", ".join(f"{verb} a {kind}" for kind in KINDS for verb in ("create", "remove")))
    wanted = [f"{verb}_{kind}" for kind in KINDS for verb in ("new", "retire")]
    assert [name for name in wanted if name not in reply] == []


def test_a_verb_in_a_parameters_description_is_not_the_tools_verb():
    def logs(kind, note):
        return Entry(f"{kind}_logs", "tools.logs", f"Get {kind} logs", {"properties": {"all": {"description": note}}})

    index = Index([logs("kiln", "Include everything."), logs("wheel", "Show everything.")])
    first, second = index.search("show logs")
    assert (first.name, second.name) == ("kiln_logs", "wheel_logs")


def test_a_name_that_no_tool_has_is_reported():
    assert "# No tool is named: melt_glaze\n" in STUDIO.reply("new_kiln, melt_glaze, awards")
    assert "No tool is named" not in STUDIO.reply("the firings of a kiln_id")


def test_every_name_asked_for_is_in_a_reply_that_cannot_show_them_all():
    wanted = [f"reconcile_the_ledger_{n:02}" for n in range(60)]
    reply = Index(entry(name, "Check the books. " * 20, ["account"]) for name in wanted).reply(" ".join(wanted))
    assert [name for name in wanted if name not in reply] == []
