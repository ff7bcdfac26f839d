"""Words and their forms: enough to find a term when it is inflected, and to guess its plural."""

import re
from collections.abc import Callable
from functools import cache, lru_cache

import regex
import snowballstemmer

from mtkit.text.languages import english_name

# These scripts mark no word ends, so each of their characters counts as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
WORD = regex.compile(rf"[^\W{_UNSPACED}]+|\S\p{{M}}*")  # unlike re, it keeps vowel signs

_KOREAN_PARTICLES = re.compile(
    "(?<=[가-힣A-Za-z])들?(?:에게서|에게|에서|한테|으로서?|로서?|부터|까지|처럼|보다|마다|이나|이랑|이다|입니다|[이가을를의에와과나랑])?[은는도만의]?$"
)
# Each ending, and what the word may end in without it.
_ENGLISH_ENDINGS = {
    "s": [""],
    "es": [""],
    "ies": ["y"],
    "ied": ["y"],
    "ed": ["", "e"],
    "ing": ["", "e"],
}
# How a noun may form its plural: a pattern for its end, and what that may become. ¨ is an umlaut.
_PLURALS = {
    "de": {
        "(?<=e)": "n",
        "(?<=ung)|(?<=[hk]eit)|(?<=schaft)|(?<=ion)|(?<=tät)": "en",
        "(?<=e[lr])": "n s ¨ ¨n",
        "(?<=en)": "¨",
        "(?<=nis)": "se sen",
        "(?<=[^e]in)": "nen e en",
        "um|us|[ao]": "en",
        "(?<=[aiouy])": "s",
        "": "e en er s ¨e ¨en ¨er ¨ern",
    },
    "fr": {"al|ail": "aux", "(?<=[ae]u)": "x", "(?<=[^sxz])": "s"},
}
_UMLAUTS = str.maketrans("aouAOU", "äöüÄÖÜ")
_COMPOUNDING = ("de", "nl", "sv", "da", "nb", "nn", "no", "fi", "et", "hu", "is", "af")
_SHORTEST_STEM = 3


def stem(word: str, language: str) -> str:
    """Give the stem of a term's word, which is in lower case."""
    return _stemmer(language)(word)


@lru_cache(1 << 16)
def possible_stems(word: str, language: str) -> frozenset[str]:
    """Give the stems of all that a text's word may be a form of."""
    stems = {word, stem(word, language)}
    if language == "ko":
        stems |= {word[:end] for end in range(1, len(word)) if _KOREAN_PARTICLES.match(word, end)}
    for ending, replacements in _ENGLISH_ENDINGS.items() if language == "en" else ():
        if word.endswith(ending) and len(root := word.removesuffix(ending)) >= _SHORTEST_STEM:
            stems |= {root + x for x in replacements}
            stems.add(root[:-1] if root[-1] == root[-2] else word)
    return frozenset(stems)


def is_form(word: str, term: str, language: str) -> bool:
    """Whether a word is a term's word: as it is, inflected, or in a compound."""
    root = stem(term, language)
    if word == term or root in possible_stems(word, language) or word in _plurals(term, language):
        return True
    if language not in _COMPOUNDING:
        return False
    if len(root) > _SHORTEST_STEM:
        return term in word or root in stem(word, language)
    return len(word) >= len(term) + 5 and len(term) == _SHORTEST_STEM and word.endswith(term)


def plural_candidates(term: str, language: str) -> list[str]:
    """List what a term's plural may be. Its noun comes last in German, and first in French."""
    words = term.split(" ")
    if language == "de":
        return [" ".join([*words[:-1], form]) for form in _plurals(words[-1], language)]
    forms = [[*_plurals(word, language), word][0] for word in words]
    # The words after the noun agree with it, up to a preposition.
    return [" ".join(forms[:count] + words[count:]) for count in range(1, len(words) + 1)]


@lru_cache(1 << 12)
def _plurals(word: str, language: str) -> tuple[str, ...]:
    forms = []
    for pattern, endings in _PLURALS.get(language, {}).items():
        if match := re.search(f"(?:{pattern})$", word):
            root = word[: match.start()]
            last_vowel = r"(?i)(?:a(?=u)|(?<![ae])[aou])(?=u?[^aeiouäöü]*(?:e[lrn])?$)"
            shifted = re.sub(last_vowel, lambda vowel: vowel[0].translate(_UMLAUTS), root, count=1)
            forms += [shifted + x[1:] if x[0] == "¨" else root + x for x in endings.split()]
            if not match[0]:
                break
    return tuple(dict.fromkeys(forms))


@cache
def _stemmer(language: str) -> Callable[[str], str]:
    """Give Snowball's stemmer. English's would take `computer` for a form of `compute`."""
    name = english_name(language).lower().split()[0]
    if language == "en" or name not in snowballstemmer.algorithms():
        return str
    # A stemmer holds its word, so threads cannot share one.
    return lru_cache(1 << 16)(lambda word: str(snowballstemmer.stemmer(name).stemWord(word)))
