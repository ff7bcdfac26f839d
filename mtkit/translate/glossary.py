"""A user's terms, and where they occur in a text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import regex

from mtkit.corpus.glossary import read_glossary
from mtkit.text.lines import normalize
from mtkit.util.errors import MtkitError

# Chinese, Japanese and Thai mark no word ends, so each of their characters counts as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = regex.compile(rf"[^\W{_UNSPACED}]+|\S")  # unlike re, it keeps vowel signs in their word
Words = tuple[str, ...]


class Glossary:
    def __init__(self, entries: Iterable[tuple[str, str, str]]) -> None:
        """Each entry is where it was written, the source term and the target term."""
        self.origins: dict[str, str] = {}  # of each target term
        self._targets: dict[Words, str] = {}
        self._lengths: dict[str, set[int]] = defaultdict(set)  # by the first word, lower-cased
        for origin, source, target in entries:
            words, target = tuple(_WORD.findall(normalize(source))), normalize(target)
            if not (words and target):
                raise MtkitError(f"{origin}: a term is empty. Give a source and a target term.")
            if (earlier := self._targets.setdefault(words, target)) != target:
                raise MtkitError(
                    f"{origin}: {normalize(source)!r} already has the translation {earlier!r}. "
                    "Keep one."
                )
            self.origins.setdefault(target, origin)
            self._lengths[words[0].lower()].add(len(words))

    @classmethod
    def of(cls, terms: Path | dict[str, str], languages: tuple[str, str]) -> "Glossary":
        if isinstance(terms, dict):
            return cls((f"The glossary's entry {s!r}", s, t) for s, t in terms.items())
        return cls((e.origin, e.source, e.targets[0]) for e in read_glossary(terms, languages))

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        """Where each match starts, and its target term.

        Matches are whole words and do not overlap: the leftmost wins, then the longest. A source
        term in lower case matches any case.
        """
        found = list(_WORD.finditer(text))
        start = 0
        while start < len(found):
            taken = 1
            for length in sorted(self._lengths.get(found[start][0].lower(), ()), reverse=True):
                words = tuple(word[0] for word in found[start : start + length])
                lower = tuple(word.lower() for word in words)
                if target := self._targets.get(words) or self._targets.get(lower):
                    yield found[start].start(), target
                    taken = length
                    break
            start += taken
