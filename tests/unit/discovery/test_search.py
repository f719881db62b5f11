"""What a query finds, with no model."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codetools.discovery import Entry, Field, Index, Ranker, nearest
from codetools.text.chinese import gloss
from security.fuzzing import FUZZ


def tool(name, description="", properties=None, **rest):
    return Entry(name, f"tools.{name}", description, {"type": "object", "properties": properties or {}}, **rest)


CATALOG = [
    tool("getCurrentWeather", "Conditions at a place.", {"unit": {"enum": ["celsius", "fahrenheit"]}}),
    tool("send_email", "Deliver a message.", {"bcc": {"type": "string", "description": "Hidden recipients"}}),
    tool("issue_refund", "Pay a customer back."),
    tool("get_user", "One account."),
    tool("get_user_orders", "What a user bought: get user orders by user."),
    tool("user_get_avatar", "A picture."),
    tool("ship", "Dispatch a parcel.", output_schema={"properties": {"trackingNumber": {"type": "string"}}}),
    tool("git.log", "Recent commits.", toolkit="git"),
    tool("trains", "查询两个城市之间的火车票"),
    tool("read_file", "The text at a file path."),
    tool("quarterly_report", "Builds the report."),
]
INDEX = Index(CATALOG)


def names(query, limit=5):
    return [match.name for match in INDEX.search(query, limit)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("current weather", "getCurrentWeather"),
        ("sendEmail", "send_email"),
        ("refunds", "issue_refund"),
        ("refnd", "issue_refund"),
        ("weath", "getCurrentWeather"),
        ("Could you please pay this customer back for me?", "issue_refund"),
        ("bcc", "send_email"),
        ("hidden recipient", "send_email"),
        ("fahrenheit", "getCurrentWeather"),
        ("tracking_number", "ship"),
        ("git", "git.log"),
        ("我想买火车票", "trains"),
        ("train tickets", "trains"),
        ("北京的天气如何", "getCurrentWeather"),
        ("photo", "user_get_avatar"),
        ("what is in /data/quarterly/report.txt", "read_file"),
        ("get_user", "get_user"),
        ("await tools.get_user(id=1)", "get_user"),
    ],
)
def test_the_first_match(query, expected):
    assert names(query)[0] == expected


def test_a_pattern_puts_names_with_its_literals_in_order_first():
    assert set(names("get.*user", 2)) == {"get_user", "get_user_orders"}
    assert names("^user.*", 1) == ["user_get_avatar"]


def test_each_branch_of_a_pattern_is_served():
    assert set(names("weather|email", 2)) == {"getCurrentWeather", "send_email"}


def test_a_pattern_that_would_backtrack_is_read_as_its_letters():
    index = Index([tool("b"), tool("a" * 60 + "_z")])
    assert [match.name for match in index.search("(a+)+(a*)*z$")] == ["a" * 60 + "_z"]


def test_nonsense_finds_nothing():
    assert names("zzqxv") == []


def test_an_empty_query_gives_the_start_of_the_catalog():
    assert names("", 2) == names("*", 2) == ["getCurrentWeather", "send_email"]


@FUZZ
@given(st.text(st.characters() | st.sampled_from("()|*.^$\\[] user")), st.integers(-1, 20))
def test_any_query_gives_distinct_matches_best_first_within_the_limit(query, limit):
    matches = INDEX.search(query, limit)
    scores = [match.score for match in matches]
    assert len({match.name for match in matches}) == len(matches) <= max(limit, 0)
    assert scores == sorted(scores, reverse=True)


def test_threads_that_race_to_build_the_index_agree():
    index = Index(CATALOG)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(index.search, ["user orders"] * 32)) == [INDEX.search("user orders")] * 32


def test_a_rare_word_outranks_a_common_one():
    ranker = Ranker([Field()], [["red apple"], ["red pear"], ["red plum"], ["green plum"]])
    assert ranker.rank("red green")[0][0] == 3


@pytest.mark.parametrize("slip", ["send_emial", "sendEmail", "email_send", "email"])
def test_did_you_mean(slip):
    assert nearest(slip, ["get_user", "send_email"]) == ["send_email"]


def test_nothing_is_suggested_for_an_unlike_name():
    assert nearest("refund", ["get_user", "send_email"]) == []


def test_the_gloss_takes_the_longest_word_and_passes_over_unknown_ones():
    assert gloss("查询贵州茅台的股票和文件夹, please") == ["query", "stock", "folder"]
