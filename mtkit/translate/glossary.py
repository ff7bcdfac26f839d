"""A user's terms: where they occur in a source, and whether a translation has them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import regex
import snowballstemmer

from mtkit.formats.corpus.glossary import Entry, read_glossary
from mtkit.text.languages import base_language, english_name
from mtkit.text.lines import normalize
from mtkit.util.errors import MtkitError

# These scripts mark no word ends, so each of their characters counts as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
_WORD = regex.compile(
    rf"[^\W{_UNSPACED}]+|\S\p{{M}}*"
)  # unlike re, it keeps vowel signs in their word
_PARTICLES = re.compile(
    "(?<=[가-힣A-Za-z])들?(?:에게서|에게|에서|한테|으로서?|로서?|부터|까지|처럼|보다|마다|이나|이랑|이다|입니다|[이가을를의에와과나랑])?[은는도만의]?$"
)
_ENGLISH_ENDINGS = {
    "s": [""],
    "es": [""],
    "ies": ["y"],
    "ied": ["y"],
    "ed": ["", "e"],
    "ing": ["", "e"],
}
_COMPOUNDING = ("de", "nl", "sv", "da", "nb", "nn", "no", "fi", "et", "hu", "is", "af")
_SHORTEST_STEM = 3


class Match(NamedTuple):
    start: int
    end: int
    targets: tuple[str, ...]  # the preferred one first


class Glossary:
    def __init__(self, entries: Iterable[Entry], languages: tuple[str, str]) -> None:
        self._languages = base_language(languages[0]), base_language(languages[1])
        self.has_matched = False
        # By each form of the first word.
        self._terms: dict[str, list[tuple[list[str], tuple[str, ...]]]] = defaultdict(list)
        for entry in entries:
            words, targets = (
                _WORD.findall(normalize(entry.source)),
                tuple(map(normalize, entry.targets)),
            )
            if not (words and all(targets)):
                raise MtkitError(
                    f"{entry.origin}: a term is empty. Give a source and a target term."
                )
            self._terms[_stemmer(self._languages[0])(words[0].lower())].append((words, targets))

    @classmethod
    def of(cls, terms: Path | dict[str, str], languages: tuple[str, str]) -> "Glossary":
        if isinstance(terms, dict):
            return cls(
                (Entry(f"The glossary's entry {s!r}", s, (t,)) for s, t in terms.items()), languages
            )
        return cls(read_glossary(terms, languages), languages)

    def find(self, text: str) -> Iterator[Match]:
        """Matches are whole words, which may be inflected. The leftmost wins, then the longest."""
        found, start = list(_WORD.finditer(text)), 0
        while start < len(found):
            matches = []
            for key in sorted(_stems(found[start][0].lower(), self._languages[0])):
                for words, targets in self._terms.get(key, ()):
                    own = [word[0] for word in found[start : start + len(words)]]
                    if self._fits(own, words, targets[0]):
                        is_uninflected = "".join(own).lower() == "".join(words).lower()
                        matches.append((len(words), is_uninflected, own == words, targets))
            length, *_, targets = max(matches, default=(1, False, False, ()))
            if targets:
                self.has_matched = True
                yield Match(found[start].start(), found[start + length - 1].end(), targets)
            start += length

    def _fits(self, words: list[str], term: list[str], target: str) -> bool:
        """A term in small letters matches any case, and so does text in capitals."""
        language = self._languages[0]
        if len(words) != len(term):
            return False
        is_participle = language == "en" and words[-1].lower().endswith(("ed", "ing"))
        if is_participle and target[0].isupper() and words[-1].lower() != term[-1].lower():
            return False  # `ordered` is no form of the noun `order`
        return all(
            _stemmer(language)(wanted.lower()) in _stems(word.lower(), language)
            and (word.isupper() or wanted.islower() or word[:2] == wanted[:2])
            for word, wanted in zip(words, term, strict=True)
        )

    def occurrences(self, targets: Sequence[str], translation: str) -> list[tuple[int, int]]:
        """Where the translation has one of these terms: as it is, inflected, or in a compound."""
        found, language = list(_WORD.finditer(translation)), self._languages[1]
        stem = _stemmer(language)
        spans: list[tuple[int, int]] = []

        def is_form(word: str, term: str) -> bool:
            root = stem(term)
            is_part = (
                language in _COMPOUNDING
                and len(root) > _SHORTEST_STEM
                and (term in word or root in stem(word))
            )
            return word == term or root in _stems(word, language) or is_part

        terms = [[word.lower() for word in _WORD.findall(target)] for target in targets]
        for start in range(len(found)):
            for words in terms if not spans or found[start].start() >= spans[-1][1] else ():
                own = found[start : start + len(words)]
                if len(own) == len(words) and all(map(is_form, (x[0].lower() for x in own), words)):
                    spans.append((own[0].start(), own[-1].end()))
                    break
        return spans

    def in_source(self, source: str) -> list[tuple[str, ...]]:
        """The targets of each term that a translation should have."""
        return [match.targets for match in self.find(source)]

    def in_reference(self, reference: str) -> list[tuple[str, ...]]:
        """The same where the source is not known: the terms that a reference has."""
        text = reference.lower()
        entries = dict.fromkeys(targets for terms in self._terms.values() for _, targets in terms)
        likely = (x for x in entries if any(target[:2].lower() in text for target in x))
        return [targets for targets in likely for _ in self.occurrences(targets, reference)]

    def count(self, wanted: list[tuple[str, ...]], translation: str) -> int:
        """How many of those terms the translation has."""
        return sum(min(wanted.count(x), len(self.occurrences(x, translation))) for x in set(wanted))


@lru_cache(1 << 16)
def _stems(word: str, language: str) -> frozenset[str]:
    """Those of the terms that this word may be a form of."""
    stems = {word, _stemmer(language)(word)}
    if language == "ko":
        stems |= {word[:end] for end in range(1, len(word)) if _PARTICLES.match(word, end)}
    for ending, replacements in _ENGLISH_ENDINGS.items() if language == "en" else ():
        if word.endswith(ending) and len(root := word.removesuffix(ending)) >= _SHORTEST_STEM:
            stems |= {root + x for x in replacements} | {
                root[:-1] if root[-1] == root[-2] else word
            }
    return frozenset(stems)


@cache
def _stemmer(language: str) -> Callable[[str], str]:
    """Not English's, which would take `computer` for a form of `compute`."""
    name = english_name(language).lower().split()[0]
    if language == "en" or name not in snowballstemmer.algorithms():
        return str
    # A stemmer holds its word, so threads cannot share one.
    return lru_cache(1 << 16)(lambda word: str(snowballstemmer.stemmer(name).stemWord(word)))
