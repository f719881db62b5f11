"""Search by meaning: with a function, and with the real default model."""

import subprocess
import sys

import numpy as np
import pytest

from codetools.discovery import Entry, Index
from codetools.discovery.onnx_model import load_model
from codetools.discovery.semantic import DEFAULT_MODEL
from codetools.discovery.vectors import cached_vectors
from codetools.errors import DefinitionError
from support.programs import unavailable

CATALOG = [
    Entry(name, f"tools.{name}", description, {})
    for name, description in {
        "send_email": "Deliver a message to a recipient.",
        "get_forecast": "Weather, rain and temperature for a city.",
        "issue_refund": "Pay a customer back.",
    }.items()
]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CODETOOLS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def model():
    try:
        return load_model(DEFAULT_MODEL)
    except DefinitionError as error:
        unavailable(str(error))


def wetness(texts):
    return [[1, 0] if "rain" in text or "umbrella" in text else [0, 1] for text in texts]


def first(query, embed):
    return [match.name for match in Index(CATALOG, embed=embed).search(query, 1)]


def test_a_function_finds_what_words_cannot():
    assert first("umbrella", None) == []
    assert first("umbrella", wetness) == ["get_forecast"]


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    ("query", "expected"), [("umbrella", "get_forecast"), ("reimburse", "issue_refund"), ("refnd", "issue_refund")]
)
def test_the_default_model(query, expected):
    assert first(query, True) == [expected]


@pytest.mark.usefixtures("model")
def test_an_english_model_finds_a_chinese_description_by_meaning():
    catalog = [Entry("a", "tools.a", "查询股票行情", {}), Entry("b", "tools.b", "查询天气预报", {})]
    assert Index(catalog, embed=True).search("umbrella")[0].name == "b"
    assert Index(catalog, embed=True).search("nasdaq")[0].name == "a"


@pytest.mark.usefixtures("model")
def test_a_model_in_a_folder(tmp_path):
    from huggingface_hub import hf_hub_download

    for name, source in (("model.onnx", "onnx/model.onnx"), ("tokenizer.json", "tokenizer.json")):
        (tmp_path / name).symlink_to(hf_hub_download(DEFAULT_MODEL, source, local_files_only=True))
    assert first("umbrella", tmp_path) == ["get_forecast"]


def test_a_texts_vector_does_not_depend_on_its_batch(model):
    assert np.allclose(model(["a long text " * 200, "rain"])[1], model(["rain"])[0], atol=1e-4)


def test_only_new_texts_are_embedded_and_a_damaged_cache_is_rebuilt(cache):
    asked = []

    def embed(texts):
        asked.extend(texts)
        return wetness(texts)

    cached_vectors(embed, ["rain"], "model")
    assert cached_vectors(embed, ["sun", "rain"], "model").tolist() == [[0, 1], [1, 0]]
    assert asked == ["rain", "sun"]
    next(cache.iterdir()).write_bytes(b"damaged")
    assert cached_vectors(embed, ["rain"], "model").tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("embed", "remedy"),
    [(3, "Give True"), (lambda texts: [[1.0]], "one vector"), (lambda texts: None, "one vector")],
)
def test_a_setting_that_cannot_work_names_the_remedy(embed, remedy):
    with pytest.raises(DefinitionError, match=remedy):
        first("rain", embed)


def test_a_folder_without_a_model_says_what_it_needs(tmp_path):
    with pytest.raises(DefinitionError, match=r"needs tokenizer\.json"):
        first("rain", tmp_path)


def test_the_default_search_loads_no_model_library():
    program = (
        "import sys; from codetools.discovery import Entry, Index; Index([Entry('a', 'tools.a', '', {})]).search('a');"
        "print(sorted({'numpy', 'onnxruntime'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
