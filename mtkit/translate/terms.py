"""Have the model write a glossary's terms, so that they and their neighbours inflect.

A translation that lacks a term gets up to three attempts:

1. The term is written into the source, in the form that the model finds likeliest. Models copy it,
   and choose its article and adjectives.
2. The translation is forced up to the end of the term, and the model goes on from there.
3. The term replaces the words that the model wrote for it. The caller warns of that.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mtkit.text.inflection import WORD, plural_candidates
from mtkit.translate.glossary import Glossary, Match

_LEAST_SHARE = 0.2  # of a word's attention; below this, the model has left the term out
_NEAR_BEST = 0.6  # of the best word's share, for its neighbours
_SHORTEST_PART = 4  # letters, of a compound


class SentenceModel(Protocol):
    """The model, for one sentence and one direction. All texts are plain."""

    def search(self, requests: Sequence[tuple[str, str]]) -> list[str]:
        """Give the best translation of each source that starts with the prefix beside it."""

    def score(self, translations: Sequence[str]) -> list[float]:
        """Give the log-probability of each translation of the sentence."""

    def shares(self, translation: str, start: int, end: int) -> np.ndarray:
        """Give, for each character of a translation, how much it comes from source[start:end]."""


class Written(NamedTuple):
    text: str
    replaced: list[str]  # the terms that the model would not write, and that were put in


def write_terms(
    glossary: Glossary, source: str, translation: str, model: SentenceModel, original: str
) -> Written:
    """Make a sentence's translation use the terms. `original` is the source in its own case."""
    matches = list(glossary.find(original))
    if len(matches) == 1 and not matches[0].is_inflected:
        (match,) = matches
        before, after = original[: match.start], original[match.end :]
        if not any(map(str.isalnum, before + after)):  # the term is the whole sentence
            term = _cased(match.targets[0], is_capital=original[match.start].isupper())
            return Written(before + term + ("" if term.endswith(after) else after), [])
    return _Writer(glossary, source, model, matches).write(translation)


class _Gap(NamedTuple):
    """A translation without the words that stand for a term."""

    before: str
    words: str
    after: str

    def opening(self, term: str) -> str:
        """Give the translation up to the end of the term."""
        if self.before[-1:].isalpha() and self.words:  # in a compound
            return self.before + (term.lower() if term.istitle() else term)
        is_first = not any(map(str.isalnum, self.before))
        return self.before + _cased(term, is_capital=is_first and self.words[:1].isupper())

    def filled(self, term: str) -> str:
        return self.opening(term) + self.after


class _Writer:
    def __init__(
        self, glossary: Glossary, source: str, model: SentenceModel, matches: list[Match]
    ) -> None:
        self._glossary, self._source, self._model, self._matches = glossary, source, model, matches

    def write(self, text: str) -> Written:
        if not (missing := self._missing(text)):
            return Written(text, [])
        forms = {match: self._likeliest_form(match, self._gap(match, text)) for match in missing}
        (hinted,) = self._model.search([(self._with_hints(forms), "")])
        drafts = [text]
        if self._count(hinted) > self._count(text):
            drafts.append(self._with_right_endings(hinted, forms))
        results = [self._completed(draft, forms) for draft in drafts]
        scores = self._model.score([x.text for x in results]) if len(results) > 1 else [0.0]
        return min(zip(results, scores, strict=True), key=lambda x: (len(x[0].replaced), -x[1]))[0]

    def _with_right_endings(self, hinted: str, forms: dict[Match, str]) -> str:
        """A plural was chosen for another sentence and then copied, so its case may be wrong."""
        for match, form in forms.items():
            if match.is_inflected and (copy := re.search(rf"\b{re.escape(form)}\b", hinted)):
                gap = _Gap(hinted[: copy.start()], form, hinted[copy.end() :])
                hinted = gap.filled(self._likeliest_form(match, gap))
        return hinted

    def _completed(self, text: str, forms: dict[Match, str]) -> Written:
        """Force each term that is still missing, or else put it in."""
        replaced = []
        for _ in self._matches:  # from left to right, since a search rewrites all that follows
            if not (gaps := {match: self._gap(match, text) for match in self._missing(text)}):
                break
            match = min(gaps, key=lambda match: len(gaps[match].before))
            gap, form = gaps[match], forms.get(match, match.targets[0])
            forced = self._model.search([(self._source, gap.opening(form))])[0]
            if self._is_sound(forced, text, gap, form):
                text = forced
            else:
                text = gap.filled(form)
                replaced.append(form)
        return Written(text, replaced)

    def _count(self, text: str) -> int:
        return self._glossary.count([match.targets for match in self._matches], text)

    def _missing(self, text: str) -> list[Match]:
        """List the matches that have no term. Attention tells which, if a term occurs twice."""
        missing = []
        for targets in dict.fromkeys(match.targets for match in self._matches):
            matches = [match for match in self._matches if match.targets == targets]
            places = self._glossary.occurrences(targets, text)
            if 0 < len(places) < len(matches):
                shares = {x: self._model.shares(text, x.start, x.end) for x in matches}
                matches.sort(key=lambda x: -max(shares[x][a:b].max() for a, b in places))
            missing += matches[len(places) :]
        return sorted(missing)

    def _likeliest_form(self, match: Match, gap: _Gap) -> str:
        """Choose between a term and its possible plurals, by the model's score in a gap."""
        forms = [match.targets[0]]
        if match.is_inflected:
            forms += plural_candidates(forms[0], self._glossary.languages[1])
        if len(forms := list(dict.fromkeys(forms))) == 1:
            return forms[0]
        scores = self._model.score(list(map(gap.filled, forms)))
        return forms[int(np.argmax(scores))]

    def _with_hints(self, forms: dict[Match, str]) -> str:
        source = self._source
        for match in sorted(forms, reverse=True):
            hint = _cased(forms[match], is_capital=not match.start and source[0].isupper())
            source = source[: match.start] + hint + source[match.end :]
        return source

    def _is_sound(self, forced: str, text: str, gap: _Gap, form: str) -> bool:
        """Whether the model went on from a forced term, and did not write its own word as well."""
        rest = forced[len(gap.opening(form)) :].lower()
        words = re.findall(r"\w{3,}", gap.words.lower())
        repeats = any(rest.count(word) > gap.after.lower().count(word) for word in words)
        return self._count(forced) > self._count(text) and not repeats

    def _gap(self, match: Match, text: str) -> _Gap:
        """Find the words that the model wrote for a term. Of a compound, the other parts stay."""
        letters = self._model.shares(text, match.start, match.end)
        for other in self._matches:
            for start, end in self._glossary.occurrences(other.targets, text):
                letters[start:end] = 0
        words = [x.span() for x in WORD.finditer(text) if x[0][0].isalnum()]
        shares = [_best_part(letters[start:end]) for start, end in words]
        if max(shares, default=0) < _LEAST_SHARE:
            earlier = self._model.shares(text, 0, match.start)
            gains = np.cumsum([earlier[start:end].mean() - 0.5 for start, end in words])
            if not words or gains.max() <= 0:
                return _Gap("", "", f" {text}")
            place = words[int(gains.argmax())][1]
            return _Gap(f"{text[:place]} ", "", text[place:])
        # An article attends to its noun, but the term has only so many words.
        most_spaces = self._source[match.start : match.end].count(" ")
        masses = [letters[start:end].sum() for start, end in words]
        is_near = [share >= _NEAR_BEST * max(shares) for share in shares]
        first = last = max(range(len(words)), key=lambda i: (is_near[i], masses[i]))
        while options := [
            (low, high)
            for low, high in ((first - 1, last), (first, last + 1))
            if low >= 0 and high < len(words) and is_near[low] and is_near[high]
            if text[words[low][0] : words[high][1]].count(" ") <= most_spaces
        ]:
            first, last = max(options, key=lambda x: sum(masses[x[0] : x[1] + 1]))
        start, end = words[first][0], words[last][1]
        meant = start + np.flatnonzero(letters[start:end] > _NEAR_BEST * letters[start:end].max())
        if meant[0] - start >= _SHORTEST_PART and match.targets[0].isalpha():
            start = meant[0]
        if end - meant[-1] > _SHORTEST_PART:
            end = meant[-1] + 1
        return _Gap(text[:start], text[start:end], text[end:])


def _best_part(letters: np.ndarray) -> float:
    """Give the mean share of a word, or of a compound's best part."""
    size = min(len(letters), _SHORTEST_PART)
    return float(np.convolve(letters, np.ones(size), "valid").max()) / size


def _cased(term: str, is_capital: bool) -> str:
    """A term that starts a sentence gets a capital, unless it has one inside, as iPhone does."""
    return term[0].upper() + term[1:] if is_capital and term.split()[0].islower() else term
