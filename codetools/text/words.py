"""Splits names and prose into words, the same way for documents and for queries."""

import re
import unicodedata

from codetools.text.chinese import gloss

# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul (whose particles join their word).
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # `\w` leaves out their vowel signs
# These two are slow to compile, so that is left until there is text other than ASCII.
_RUN = rf"[{_UNSPACED}]+|[{_INDIC}]+|[^\W_{_UNSPACED}{_INDIC}]+"
_UNSPACED_START = f"[{_UNSPACED}]"
_CASE_CHANGE = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s(?![a-z]))[a-z])|(?<=\d)(?=\D)|(?<=\D)(?=\d)"  # "URLs" stays whole
)
_ASCII_GAPS = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))
_ACCENTS = re.compile("[\u0300-\u036f]")


def runs(text: str) -> list[str]:
    """Give the unbroken stretches of letters and digits, with their case."""
    if text.isascii():
        return text.encode().translate(_ASCII_GAPS).decode().split()
    return re.findall(_RUN, unicodedata.normalize("NFKC", text))


def is_unspaced(word: str) -> bool:
    return not word.isascii() and re.match(_UNSPACED_START, word) is not None


def split_run(run: str) -> list[str]:
    """Split a run into words: `getHTTPStatus` gives its three words.

    Text without spaces gives its gloss, characters and their pairs.
    """
    if run.isascii() and run.isalpha() and run[1:].islower():  # as most are
        return [run.lower()]
    if is_unspaced(run):
        return [*gloss(run), *run, *(run[i : i + 2] for i in range(len(run) - 1))]
    if not run.isascii():
        run = _ACCENTS.sub("", unicodedata.normalize("NFD", run))
    return [part.casefold() for part in _CASE_CHANGE.split(run)]


def words(text: str) -> list[str]:
    return [word for run in runs(text) for word in split_run(run)]


def squash(name: str) -> str:
    """Give one spelling for `get_user`, `getUser` and `Get User`."""
    return "".join(runs(name)).casefold()
