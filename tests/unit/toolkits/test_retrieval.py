"""Search and reading over real folders and over texts in memory."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codetools.errors import DefinitionError
from codetools.toolkits.retrieval import _spans, retrieval_toolkit
from security.fuzzing import FUZZ
from support.calling import call, failure

HANDBOOK = "# Shipping\nParcels leave on Mondays.\n\n# Refunds\n```\n# a comment\n```\nMoney returns in a fortnight.\n"
TEXTS = {"handbook.md": HANDBOOK, "café.txt": "The café closes when it rains.", "zh.txt": "发票在月底寄出。"}
TOOLS = retrieval_toolkit(TEXTS).tools


@pytest.mark.parametrize(
    ("query", "document", "heading"),
    [
        ("When does my parcel leave?", "handbook.md", "Shipping"),
        ("fortnigth", "handbook.md", "Refunds"),
        ("cafe", "café.txt", ""),
        ("发票", "zh.txt", ""),
    ],
)
def test_a_search_gives_the_passage_and_where_to_read_on(query, document, heading):
    best = call(TOOLS["search"], query=query)[0]
    assert (best["document"], best["heading"]) == (document, heading)
    assert call(TOOLS["read"], document=document, start=best["start"])["text"].startswith(best["text"])


def test_nothing_is_found_for_nonsense_or_in_no_documents():
    assert call(TOOLS["search"], query="zzqxv") == []
    assert call(retrieval_toolkit({}, embed=lambda texts: []).tools["search"], query="parcel") == []


def test_reading_on_from_next_start_gives_the_whole_document():
    text, start = "", 0
    while start is not None:
        excerpt = call(TOOLS["read"], document="handbook.md", start=start, max_chars=20)
        text, start = text + excerpt["text"], excerpt["next_start"]
    assert text == HANDBOOK


def test_an_unknown_document_gets_a_suggestion():
    assert "Did you mean 'handbook.md'?" in str(failure(TOOLS["read"], document="handbok.md"))


@FUZZ
@given(st.lists(st.sampled_from(["word", " ", "\n", "\n# ", "\n```", ". ", "字" * 70])).map("".join))
def test_passages_are_bounded_and_lose_no_text(text):
    spans = list(_spans("name", text, 50))
    assert all(len(span.text) <= 50 and text.startswith(span.text, span.start) for span in spans)
    assert "".join("".join(span.text for span in spans).split()) == "".join(text.split())


def test_embeddings_find_what_words_cannot():
    def wetness(texts):
        return [[1, 0] if "rain" in text or "umbrella" in text else [0, 1] for text in texts]

    [found] = call(retrieval_toolkit(TEXTS, embed=wetness).tools["search"], query="umbrella")
    assert found["document"] == "café.txt"


def test_a_folder_gives_its_text_files_but_not_hidden_ones_or_links(tmp_path):
    root = tmp_path / "root"
    for name in ("root/a.md", "root/deep/B.TXT", "root/.git/c.md", "root/d.png", "outside/e.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes("é\r\n".encode("utf-16"))
    (root / "link.md").symlink_to(tmp_path / "outside/e.md")
    (root / "linked").symlink_to(tmp_path / "outside")
    assert call(retrieval_toolkit(root).tools["list_documents"]) == {"a.md": 2, "deep/B.TXT": 2}


def test_documents_that_cannot_be_read_are_refused_with_a_remedy(tmp_path):
    with pytest.raises(DefinitionError, match="suffixes="):
        retrieval_toolkit(tmp_path)
    with pytest.raises(DefinitionError, match="Check the path"):
        retrieval_toolkit(tmp_path / "absent")
    with pytest.raises(DefinitionError, match="mapping of names to strings"):
        retrieval_toolkit({"a": b"bytes"})
    (tmp_path / "old.txt").write_bytes("café".encode("cp1252"))
    with pytest.raises(DefinitionError, match=r"old\.txt: line 1 .* UTF-8"):
        retrieval_toolkit(tmp_path)


def test_tools_can_be_chosen_and_set():
    kit = retrieval_toolkit(TEXTS, name="wiki", only=["search"], settings={"search": {"max_runs": 3}})
    assert (kit.name, list(kit.tools)) == ("wiki", ["search"])
    assert (kit.tools["search"].max_runs, kit.tools["search"].read_only) == (3, True)
