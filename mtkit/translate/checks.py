"""Signs that a sentence's translation has gone wrong. Each is a kind and a message."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"\d+(?:[.,' ]\d{3}\b)*")
_GROUPED_DECIMAL = re.compile(r"\b\d{1,3}(?:(?:,\d{3})+\.|(?:\.\d{3})+,)\d+")
_MOST_IN_WORDS = 20  # a translation may well spell out such a number
_LONG_PIECES, _LEAST_SHARE = 12, 0.4
_LOOP = re.compile(r"(.{1,12}?)\1{3}", re.DOTALL)


def check(
    source: str, translation: str, pieces: tuple[Sequence[int], Sequence[int]]
) -> Iterator[tuple[str, str]]:
    if _DIGIT.search(source) and (lost := _lost_numbers(source, translation)):
        yield "number", f"the translation lacks the number {', '.join(lost)}."
    if len(pieces[0]) >= _LONG_PIECES and len(pieces[1]) < _LEAST_SHARE * len(pieces[0]):
        yield "cut", "a sentence's translation is far shorter than its source."
    if _loops(pieces[1]) and not _loops(pieces[0]):
        yield "repetition", "the translation repeats itself."
    if translation == source and sum(word.islower() for word in source.split()) > 1:
        yield "untranslated", "a sentence was copied, not translated."


def _lost_numbers(source: str, translation: str) -> list[str]:
    """Separators and the script of the digits may change, and 5 pm may become 17."""
    present = {_digits(x) for x in _NUMBER.findall(translation) + re.findall(r"\d+", translation)}
    unexplained = present - {
        _digits(x) for x in _NUMBER.findall(source) + re.findall(r"\d+", source)
    }
    unexplained -= {str(int(x) + 12) for x in re.findall(r"\b\d\d?\b", source)}
    lost = []
    for number in dict.fromkeys(_NUMBER.findall(source)):
        digits = _digits(number)
        is_small = len(digits) < 3 and int(digits or 0) <= _MOST_IN_WORDS
        is_excused = is_small and not unexplained
        if not (is_excused or digits in present or present >= set(map(_digits, number.split()))):
            lost.append(number)
    # 1,299.50 must not become 1.299.50, which has its digits but no decimal mark.
    for number in _GROUPED_DECIMAL.findall(source):
        if number.replace(",", ".") in translation or number.replace(".", ",") in translation:
            lost.append(number)
    return lost


def _digits(number: str) -> str:
    return "".join(str(unicodedata.digit(c)) for c in number if c.isdigit()).lstrip("0")


def _loops(pieces: Sequence[int]) -> bool:
    """Whether a run of pieces stands four times in a row."""
    return len(set(pieces)) + 3 <= len(pieces) and bool(_LOOP.search("".join(map(chr, pieces))))
