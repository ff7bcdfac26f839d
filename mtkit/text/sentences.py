"""Split a line into sentences, since a model trained on sentences drops parts of a paragraph."""

import re
from functools import cache

from mtkit.text.languages import base_language

_CLOSERS = "\"'’”“»«)\\]」』）"
_OPENERS = "\"'‘“„«»(\\[¿¡"
_END = re.compile(
    rf"(?<![.!?…؟।])(?P<stop>[.!?…؟।]+)[{_CLOSERS}]* (?=[{_OPENERS}]*(?P<next>\w))"
    rf"|[。！？]+[{_CLOSERS}]* ?"
)
_DOTTED_LETTERS = re.compile(r"(?:[^\W\d]{1,2}\.)+[^\W\d]|[^\W\d]")  # U.S, z.B, an initial


def split_sentences(text: str, language: str) -> list[str]:
    """Cut normalised text. Each part keeps the space that follows it, so they join to `text`."""
    parts, start = [], 0
    for end in _END.finditer(text):
        if end.end() < len(text) and _ends_sentence(text, end, language):
            parts.append(text[start : end.end()])
            start = end.end()
    return [*parts, text[start:]] if text else []


def _ends_sentence(text: str, end: re.Match[str], language: str) -> bool:
    if not end["stop"]:  # East Asian stops are never ambiguous
        return True
    if end["next"].islower():
        return False
    if end["stop"] != ".":
        return True
    word = text[text.rfind(" ", 0, end.start()) + 1 : end.start()].lstrip(_OPENERS)
    is_list_number = word.isdigit() and len(word) == end.start()
    if is_list_number or (_DOTTED_LETTERS.fullmatch(word) and word.lower() != word.upper()):
        return False
    always, before_numbers = _abbreviations(base_language(language))
    return word not in always and not (word in before_numbers and end["next"].isdigit())


@cache
def _abbreviations(language: str) -> tuple[set[str], set[str]]:
    """Moses' non-breaking prefixes: those that always hold, and those that need a number."""
    from sacremoses.corpus import NonbreakingPrefixes  # slow to import, and seldom needed

    lines = list(NonbreakingPrefixes().words(language))
    numeric = {line.split()[0] for line in lines if "#NUMERIC_ONLY#" in line}
    return {line.split()[0] for line in lines} - numeric, numeric
