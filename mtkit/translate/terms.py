"""Have the model write a glossary's terms, so that they and their neighbours inflect.

If a translation lacks a term, the model's scores first choose the term's form, such as its plural.
Then two new translations compete:

- The term is written into the source. Most models copy it, and choose an article to suit it.
- The translation is forced up to the end of the term, and the model goes on from there.

As a last resort, the term replaces the words that the model wrote for it. The caller warns of that.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mtkit.text.inflection import WORD, plural_candidates
from mtkit.translate.glossary import Glossary, Match

_LEAST_SHARE = 0.2  # of a word's attention; below this, the model has left the term out
_NEAR_BEST = 0.6  # of the best word's share, for its neighbours
_SHORTEST_PART = 4  # letters, of a compound
_HEAD_START, _REPLACING_COST = 3.0, 8.0  # in log P
_SHORTEST, _LONGEST = 0.8, 1.6  # a new translation's length, against the expected one
_COPIED = re.compile(r"www\.\w\.com|\b(?:\d+|[A-Z])\b", re.ASCII)  # stand-ins and numbers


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
    """Make a sentence's translation use the terms.

    `original` is the source in its own case, with its stand-ins masked.
    """
    matches = list(glossary.find(original))
    if len(matches) == 1 and not (match := matches[0]).is_inflected:
        before, after = source[: match.start], source[match.end :]
        if not any(map(str.isalnum, before + after)):  # the term is the whole sentence
            terms = [_cased(x, original[match.start].isupper()) for x in match.targets]
            texts = [before + x.removesuffix(after) + after for x in terms]
            return Written(translation if translation in texts else texts[0], [])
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

    def has_more_than(self, forced: str, term: str) -> bool:
        """Whether the model has repeated its own words after a forced term, or made a compound."""
        rest, after = forced[len(self.opening(term)) :].lower(), self.after.lower()
        ending = WORD.match(rest)
        if ending and len(ending[0]) >= _SHORTEST_PART and not re.match(r"-?\w", after):
            return True
        return any(
            rest.count(x) > after.count(x) for x in re.findall(r"\w{3,}", self.words.lower())
        )


class _Writer:
    def __init__(
        self, glossary: Glossary, source: str, model: SentenceModel, matches: list[Match]
    ) -> None:
        self._glossary, self._source, self._model, self._matches = glossary, source, model, matches
        outside = self._with_hints(dict.fromkeys(matches, "_"))
        self._copies = set(_COPIED.findall(outside))

    def write(self, text: str) -> Written:
        if not (missing := self._missing(text)):
            return Written(text, [])
        gaps = {match: self._gap(match, text) for match in missing}
        forms = {match: self._likeliest_form(match, gap) for match, gap in gaps.items()}
        forced = self._completed(text, forms)
        (hinted,) = self._model.search([(self._with_hints(forms), "")])
        if not self._is_progress(hinted, text, len(forced.text)):
            return forced
        copied = self._completed(self._with_right_endings(hinted, forms), forms)
        scores = self._model.score([copied.text, forced.text])
        lead = (
            scores[0] - scores[1] + _REPLACING_COST * (len(forced.replaced) - len(copied.replaced))
        )
        # Scores favour the article of the model's own word, which the forced translation has kept.
        if self._words_before(missing, copied.text) != self._words_before(missing, forced.text):
            lead += _HEAD_START
        return copied if lead >= 0 else forced

    def _with_right_endings(self, hinted: str, forms: dict[Match, str]) -> str:
        """A plural was chosen for another sentence and then copied, so its case may be wrong."""
        for match, form in forms.items():
            if match.is_inflected and (copy := re.search(rf"\b{re.escape(form)}\b", hinted)):
                gap = _Gap(hinted[: copy.start()], form, hinted[copy.end() :])
                hinted = gap.filled(self._likeliest_form(match, gap))
        return hinted

    def _completed(self, text: str, forms: dict[Match, str]) -> Written:
        """Force each term that is still missing, or else put it in."""
        replaced: dict[Match, str] = {}
        for _ in self._matches:  # from left to right, since a search rewrites all that follows
            gaps = {x: self._gap(x, text) for x in self._missing(text, replaced)}
            if not gaps:
                break
            match = min(gaps, key=lambda match: len(gaps[match].before))
            gap = gaps[match]
            form = forms.get(match) or self._likeliest_form(match, gap)
            (forced,) = self._model.search([(self._source, gap.opening(form))])
            is_progress = self._is_progress(forced, text, len(gap.filled(form)))
            if is_progress and not gap.has_more_than(forced, form):
                text = forced
            else:
                text, replaced[match] = gap.filled(form), form
        return Written(text, list(replaced.values()))

    def _is_progress(self, new: str, old: str, expected_length: int) -> bool:
        """Whether a translation has more of the terms, and has lost nothing else."""
        lost = self._copies.intersection(_COPIED.findall(old)).difference(_COPIED.findall(new))
        is_whole = not lost and _SHORTEST <= len(new) / expected_length <= _LONGEST
        return is_whole and self._count(new) > self._count(old)

    def _words_before(self, matches: list[Match], text: str) -> list[list[str]]:
        places = (x for match in matches for x in self._glossary.occurrences(match.targets, text))
        return [text[:start].split()[-1:] for start, _ in places]

    def _count(self, text: str) -> int:
        return self._glossary.count([match.targets for match in self._matches], text)

    def _missing(self, text: str, placed: Collection[Match] = ()) -> list[Match]:
        """List the matches that have no term. Attention tells which, if a term occurs twice."""
        missing = []
        for targets in dict.fromkeys(match.targets for match in self._matches):
            matches = [match for match in self._matches if match.targets == targets]
            places = self._glossary.occurrences(targets, text)
            if 0 < len(places) < len(matches):
                shares = {x: self._model.shares(text, x.start, x.end) for x in matches}
                matches.sort(key=lambda x: -max(shares[x][a:b].max() for a, b in places))
            matches.sort(key=lambda match: match not in placed)
            missing += [match for match in matches[len(places) :] if match not in placed]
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

    def _gap(self, match: Match, text: str) -> _Gap:
        """Find the words that the model wrote for a term. Of a compound, the other parts stay."""
        letters = self._model.shares(text, match.start, match.end)
        free = self._without_taken(text)
        words = [x.span() for x in WORD.finditer(free) if x[0][0].isalnum()]
        if max((_best_part(letters[slice(*x)]) for x in words), default=0) < _LEAST_SHARE:
            return _gap_after(self._model.shares(text, 0, match.start), words, text)
        start, end = _best_words(letters, words, free, self._source.count(" ", *match[:2]))
        meant = start + np.flatnonzero(letters[start:end] > _NEAR_BEST * letters[start:end].max())
        if meant[0] - start >= _SHORTEST_PART and match.targets[0].isalpha():
            start = meant[0]
        if end - meant[-1] > _SHORTEST_PART:
            end = meant[-1] + 1
        return _Gap(text[:start], text[start:end], text[end:])

    def _without_taken(self, text: str) -> str:
        """Blank out the terms that a translation has, and what it copied from outside a term."""
        spans = [x.span() for x in _COPIED.finditer(text) if x[0] in self._copies]
        for targets in {match.targets for match in self._matches}:
            for start, end in self._glossary.occurrences(targets, text):
                # The other parts of a compound may stand for another term.
                term = re.compile(rf"(?i){re.escape(targets[0])}(?:\w{{0,3}}\b)?")
                part = term.search(text, start, end)
                spans.append(part.span() if part else (start, end))
        for start, end in spans:
            text = text[:start] + "\0" * (end - start) + text[end:]
        return text


def _best_words(
    letters: np.ndarray, words: list[tuple[int, int]], text: str, most_spaces: int
) -> tuple[int, int]:
    """Give the span of the run of words that has most of a term's attention.

    An article attends to its noun too, so the run may have no more spaces than the term.
    """
    shares = [_best_part(letters[start:end]) for start, end in words]
    is_near = [share >= _NEAR_BEST * max(shares) for share in shares]
    runs = []
    for first, (start, _) in enumerate(words):
        for last in range(first, len(words)):
            run = text[start : words[last][1]]
            if not is_near[last] or "\0" in run or run.count(" ") > most_spaces:
                break
            runs.append((start, words[last][1]))
    return max(runs, key=lambda run: letters[slice(*run)].sum())


def _gap_after(letters: np.ndarray, words: list[tuple[int, int]], text: str) -> _Gap:
    """Give an empty gap, where most of the words with a share have gone by."""
    gains = np.cumsum([letters[start:end].mean() - 0.5 for start, end in words])
    if not words or gains.max() <= 0:
        return _Gap("", "", f" {text}")
    place = words[int(gains.argmax())][1]
    return _Gap(f"{text[:place]} ", "", text[place:])


def _best_part(letters: np.ndarray) -> float:
    """Give the mean share of a word, or of a compound's best part."""
    size = min(len(letters), _SHORTEST_PART)
    return float(np.convolve(letters, np.ones(size), "valid").max()) / size


def _cased(term: str, is_capital: bool) -> str:
    """A term that starts a sentence gets a capital, unless it has one inside, as iPhone does."""
    return term[0].upper() + term[1:] if is_capital and term.split()[0].islower() else term
