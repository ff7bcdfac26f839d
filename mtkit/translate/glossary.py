"""A user's terms: where they occur in a source, and whether a translation has them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mtkit.formats.corpus.glossary import Entry, read_glossary
from mtkit.text.inflection import WORD, is_form, possible_stems, stem
from mtkit.text.languages import base_language
from mtkit.text.lines import normalize
from mtkit.util.errors import MtkitError

Terms = str | os.PathLike[str] | dict[str, str]  # a file, or each source term's target


class Match(NamedTuple):
    start: int
    end: int
    targets: tuple[str, ...]  # the preferred one first
    is_inflected: bool


class _Term(NamedTuple):
    words: list[str]
    targets: tuple[str, ...]
    rank: int  # of its glossary


@dataclass(slots=True)
class _Node:
    """A trie of terms, by the stems of their words."""

    children: dict[str, "_Node"] = field(default_factory=dict)
    terms: list[_Term] = field(default_factory=list)


class Glossary:
    def __init__(self, glossaries: Iterable[Iterable[Entry]], languages: tuple[str, str]) -> None:
        """Where two of the glossaries have a term, the later one wins."""
        self.languages = base_language(languages[0]), base_language(languages[1])
        self.has_matched = False
        self._root = _Node()
        self._targets: dict[str, tuple[str, ...]] = {}  # by the source term
        for rank, entries in enumerate(glossaries):
            for entry in entries:
                self._add(entry, rank)

    @classmethod
    def of(cls, terms: Terms | Sequence[Terms], languages: tuple[str, str]) -> "Glossary":
        def entries(terms: Terms) -> list[Entry]:
            if isinstance(terms, dict):
                return [Entry(f"The glossary's entry {x!r}", x, (terms[x],)) for x in terms]
            return read_glossary(Path(terms), languages)

        several = [terms] if isinstance(terms, str | os.PathLike | dict) else terms
        return cls(map(entries, several), languages)

    def _add(self, entry: Entry, rank: int) -> None:
        source, targets = normalize(entry.source), tuple(map(normalize, entry.targets))
        if not ((words := WORD.findall(source)) and all(targets)):
            raise MtkitError(f"{entry.origin}: a term is empty. Give a source and a target term.")
        node = self._root
        for word in words:
            key = stem(word.lower(), self.languages[0])
            node = node.children.get(key) or node.children.setdefault(key, _Node())
        node.terms.append(_Term(words, targets, rank))
        self._targets[source] = targets

    def find(self, text: str) -> Iterator[Match]:
        """Find terms as whole words, inflected or not. The leftmost wins, then the longest."""
        tokens = list(WORD.finditer(text))
        words, start = [token[0] for token in tokens], 0
        while start < len(words):
            candidates = []
            for term in self._terms_at(words, start):
                spelling = words[start : start + len(term.words)]
                if self._fits(spelling, term):
                    is_plain = "".join(spelling).lower() == "".join(term.words).lower()
                    merit = len(spelling), is_plain, term.rank, spelling == term.words
                    candidates.append((merit, term.targets))
            (length, is_plain, *_), targets = max(candidates, default=((1, True), ()))
            if targets:
                self.has_matched = True
                end = tokens[start + length - 1].end()
                yield Match(tokens[start].start(), end, targets, not is_plain)
            start += length

    def _terms_at(self, words: list[str], start: int) -> Iterator[_Term]:
        nodes = [self._root]
        while nodes and start < len(words):
            stems = possible_stems(words[start].lower(), self.languages[0])
            nodes = [node.children[x] for node in nodes for x in stems if x in node.children]
            yield from (term for node in nodes for term in node.terms)
            start += 1

    def _fits(self, words: list[str], term: _Term) -> bool:
        """A term in lower case matches any case, and text in capitals matches any term."""
        last = words[-1].lower()
        is_participle = self.languages[0] == "en" and last.endswith(("ed", "ing"))
        if is_participle and term.targets[0][0].isupper() and last != term.words[-1].lower():
            return False  # `ordered` is no form of the noun `order`
        return all(
            word.isupper() or wanted.islower() or word[:2] == wanted[:2]
            for word, wanted in zip(words, term.words, strict=True)
        )

    def occurrences(self, targets: Sequence[str], translation: str) -> list[tuple[int, int]]:
        """Find these terms in a translation: as they are, inflected, or in a compound."""
        tokens = list(WORD.finditer(translation))
        words = [token[0].lower() for token in tokens]
        terms = [[word.lower() for word in WORD.findall(target)] for target in targets]
        spans: list[tuple[int, int]] = []
        for start, token in enumerate(tokens):
            for term in terms if not spans or token.start() >= spans[-1][1] else ():
                pairs = list(zip(words[start : start + len(term)], term, strict=False))
                if len(pairs) == len(term) and all(is_form(*x, self.languages[1]) for x in pairs):
                    spans.append((token.start(), tokens[start + len(term) - 1].end()))
                    break
        return spans

    def in_source(self, source: str) -> list[tuple[str, ...]]:
        """List the targets of each term that a translation should have."""
        return [match.targets for match in self.find(source)]

    def in_reference(self, reference: str) -> list[tuple[str, ...]]:
        """List the targets of each term that a reference has, for when the source is not known."""
        text = reference.lower()
        entries = dict.fromkeys(self._targets.values())
        likely = (x for x in entries if any(target[:2].lower() in text for target in x))
        return [targets for targets in likely for _ in self.occurrences(targets, reference)]

    def count(self, wanted: list[tuple[str, ...]], translation: str) -> int:
        """Count how many of those terms the translation has."""
        return sum(min(wanted.count(x), len(self.occurrences(x, translation))) for x in set(wanted))
