"""CAPITALS and Title Case: take the style off a source, and put it on its translation."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Literal

from mtkit.text.languages import base_language
from mtkit.text.subwords import UNK, Subwords

Style = Literal["upper", "title"]

_WORD = re.compile(r"[^\W\d_]+")
_ENDING = re.compile(r"(?<=\w['’])[^\W\d_]{1,2}\b")  # of man's and we'll
_MINOR = re.compile("an?|and|as|at|but|by|for|from|in|into|nor|of|on|or|the|to|via|vs|with")
_PIECE_COST = 2.5  # by Zipf's law, a piece's -log p is about this plus the log of its rank
_CAPITAL_COST = 2.0  # a word is in lower case, unless it is that much likelier with a capital
_SURE_TITLE = 5  # words with a capital; fewer may be a first word and names, as in "Call Bill"


def style_of(sentence: str) -> Style | None:
    if sentence[1:].islower():  # most sentences
        return None
    if "Lo" in map(unicodedata.category, sentence):  # in a script without case, capitals are names
        return None
    if sentence.isupper():
        return "upper" if sum(map(str.isupper, sentence)) > 3 else None
    words = _WORD.findall(_ENDING.sub("", sentence))
    capitalised = sum(word.istitle() for word in words)
    if capitalised < 2 or 2 * capitalised <= len(words) - sum(map(str.isupper, words)):
        return None
    is_prose = words[0].islower() or any(x.islower() and not _MINOR.fullmatch(x) for x in words)
    return None if is_prose else "title"


def has_capital_nouns(language: str) -> bool:
    return base_language(language) in ("de", "lb")


class Truecaser:
    """Takes a style off. It needs no data, since a vocabulary lists its commonest pieces first."""

    def __init__(self, subwords: Subwords) -> None:
        self._subwords = subwords
        self.usual = lru_cache(1 << 16)(self._usual_form)

    def __call__(self, sentence: str, style: Style, language: str) -> str:
        """Give each word its usual case. The length stays, so that offsets hold."""
        language, first = base_language(language), _WORD.search(sentence)
        may_have_names = sum(map(str.istitle, _WORD.findall(sentence))) < _SURE_TITLE

        def recased(match: re.Match[str]) -> str:
            word = match[0]
            if _ENDING.match(sentence, match.start()):
                new = word.lower()
            elif style == "title" and self.keeps_capitals(word, may_have_names):
                new = word
            else:
                new = self.usual(word, language)
            if first and match.start() == first.start() and new.islower():
                new = word[0] + new[1:]
            return new if len(new) == len(word) else word

        return _WORD.sub(recased, sentence)

    def is_known(self, word: str) -> bool:
        """Whether the vocabulary has a word whole, in some case, or all but its last letter."""
        forms = [y for x in (word.lower(), word.title()) for y in (x, x[:-1] or x)]
        return any(len(pieces) == 1 for pieces in self._subwords.encode(forms))

    def keeps_capitals(self, word: str, may_be_a_name: bool) -> bool:
        """SAP and iPhone do. So may a name, unless the vocabulary has it in lower case only."""
        lower, capitalised = self._subwords.encode([word.lower(), word])
        if not word.istitle() or UNK in lower:
            return True
        is_known_only_lower = len(lower) == 1 and len(capitalised) > 1
        return may_be_a_name and len(word) > 1 and not is_known_only_lower

    def _usual_form(self, word: str, language: str) -> str:
        lower = (word.translate({73: "ı", 304: "i"}) if language in ("tr", "az") else word).lower()
        forms = [lower, word[0] + lower[1:], word]
        costs = [
            sum(_PIECE_COST + math.log(len(self._subwords) ** 2 if x == UNK else x) for x in pieces)
            for pieces in self._subwords.encode(forms)
        ]
        if len(word) > 1 and not has_capital_nouns(language):
            costs[0] -= _CAPITAL_COST
        return forms[costs.index(min(costs))]


def styled(word: str, style: Style | None, language: str, follows: str = "") -> str:
    """Put a style on a word that comes after the text `follows`. Only English has Title Case."""
    if style == "upper":
        is_turkic = base_language(language) in ("tr", "az")
        return word.translate({ord("ß"): "ẞ", ord("i"): "İ" if is_turkic else "I"}).upper()
    if style and base_language(language) == "en" and word.islower() and not _MINOR.fullmatch(word):
        return word if follows in ("'", "’") else word[0].upper() + word[1:]
    return word
