"""Ask the model about a request's sentences, and turn its pieces into text with offsets."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mtkit.backends.base import Backend, Hypothesis, Pair, Segment
from mtkit.store.model import ModelSpec
from mtkit.text.numbers import number_edits
from mtkit.text.subwords import UNK
from mtkit.translate.doubts import Doubt
from mtkit.translate.steps.align import Alignment
from mtkit.translate.steps.annotate import DIGIT
from mtkit.translate.steps.request import Request
from mtkit.translate.steps.segment import Edit, Sentence, edited
from mtkit.translate.steps.unknown import fill_unknown, word_with_gap

if TYPE_CHECKING:
    from mtkit.translate.glossary import Glossary

# A beam search beside the first one. It takes segments, and how many hypotheses each is to have.
SearchAgain = Callable[[Sequence[Segment], int], list[list[Hypothesis]]]


@dataclass(slots=True)
class Output:
    """One translation of one sentence. With no `searcher`, it is a copy."""

    sentence: Sentence
    text: str
    searcher: "Searcher | None" = None
    score: float = 0.0
    pieces: Sequence[int] = ()
    piece_ends: Callable[[], Sequence[int]] = tuple  # gives their offsets in `text`
    damaged_word: str = ""  # it has lost a character, which the vocabulary lacks
    is_cut: bool = False
    is_remembered: bool = False  # the user's own words are neither checked nor changed
    doubts: tuple[Doubt, ...] = ()
    alignment: Alignment | None = None  # made on demand, since it costs a pass through the model

    def shares(self, start: int, end: int) -> np.ndarray:
        """For each character, how much of it comes from sentence.text[start:end]."""
        if not (self.searcher and self.text):
            places = np.linspace(0, len(self.sentence.text), len(self.text), endpoint=False)
            return ((start <= places) & (places < end)).astype(float)
        self.alignment = self.alignment or self.searcher.align(self)
        return self.alignment.shares(start, end)


@dataclass(slots=True)
class Searcher:
    """The model, prompted for one request."""

    model: ModelSpec
    request: Request
    backend: Backend
    search_again: SearchAgain
    protects: bool
    glossary: "Glossary | None" = None
    room: int = 1  # multiplies the limit of a translation's length
    leads: dict[Hashable, float] = field(default_factory=dict)  # that stale.py has computed

    def segment(
        self,
        sentence: Sentence,
        index: int = 0,
        forced: Sequence[int] = (),
        is_steered: bool = False,
    ) -> Segment:
        """`index` counts the line's sentences. The translation must start with `forced`."""
        start, prefix = self.request.prompt[0], [*self.request.prompt[1], *forced]
        limit = self._limit(sentence, len(prefix))
        example = sentence.near.example if sentence.near and is_steered else None
        seed = self.request.number, index
        return Segment(start + sentence.pieces, limit, prefix, seed, example)

    def search(
        self, sentences: Sequence[Sentence], count: int, is_steered: bool = False
    ) -> list[list[Output]]:
        """Find up to `count` translations of each sentence."""
        segments = [self.segment(x, is_steered=is_steered) for x in sentences if x.pieces]
        return self.outputs(sentences, self.search_again(segments, count) if segments else [])

    def outputs(
        self, sentences: Sequence[Sentence], hypotheses: Sequence[list[Hypothesis]]
    ) -> list[list[Output]]:
        """There is a list of hypotheses for each sentence that has pieces. The rest are copied."""
        remaining = iter(hypotheses)
        return [
            [self.output(sentence, x) for x in next(remaining)]
            if sentence.pieces
            else [Output(sentence, self._respelled(sentence, sentence.original)[0])]
            for sentence in sentences
        ]

    def output(self, sentence: Sentence, hypothesis: Hypothesis) -> Output:
        subwords, prompted = self.model.subwords, len(self.request.prompt[1])
        pieces = hypothesis.pieces[prompted:]
        fills, damaged_word = [], ""
        if UNK in pieces:
            language, score = self.request.direction.target, partial(self.score, sentence)
            fills = fill_unknown(subwords, pieces, sentence, language, score)
            damaged_word = word_with_gap(subwords, pieces, fills)
        text, offsets = self._respelled(sentence, subwords.decode(pieces, fills))

        def ends() -> list[int]:
            return [offsets[end] for end in subwords.decoded_ends(pieces, fills)]

        is_cut = len(hypothesis.pieces) >= self._limit(sentence, prompted)
        return Output(sentence, text, self, hypothesis.score, pieces, ends, damaged_word, is_cut)

    def with_terms(self, output: Output) -> Output:
        """Make an output use the glossary's terms."""
        if output.is_remembered or not (self.glossary and output.searcher):
            return output
        from mtkit.translate.terms import write_terms

        sentence = output.sentence
        model, original = _SentenceModel(self, sentence), sentence.masked(sentence.original)
        written = write_terms(self.glossary, sentence.text, output.text, model, original)
        if written.text == output.text:
            return output
        doubts = [
            Doubt("term", f"{term!r} has replaced the model's words, so check the grammar.")
            for term in written.replaced
        ]
        rewritten = self.forced(sentence, written.text)
        return replace(rewritten, score=output.score, doubts=(*output.doubts, *doubts))

    def forced(self, sentence: Sentence, text: str) -> Output:
        """Treat a given text as the model's translation of a sentence."""
        subwords, room = self.model.subwords, self.model.max_pieces - len(self.request.prompt[1])
        pieces = subwords.encode_target([text])[0][:room]

        def ends() -> list[int]:
            return [*subwords.encoded_ends(text, is_target=True)[: len(pieces) - 1], len(text)]

        return Output(sentence, text, self, 0.0, pieces, ends)

    def remembered(self, sentence: Sentence, text: str) -> Output:
        """Take a sentence's translation from the memory. It has the words that were hidden."""
        shown = [x for x in sentence.stand_ins if not x[0].is_hidden]
        sentence = replace(sentence, stand_ins=shown, style=None)
        return replace(self.forced(sentence, text), is_remembered=True)

    def score(self, sentence: Sentence, texts: Sequence[str]) -> list[float]:
        """The log-probability of each text as the sentence's translation."""
        pairs = [self.pair(self.forced(sentence, text)) for text in texts]
        return [sum(x[len(self.request.prompt[1]) :]) for x in self.backend.score(pairs)]

    def align(self, output: Output) -> Alignment:
        (cross,) = self.backend.attention([self.pair(output)])
        columns, rows = map(len, self.request.prompt)
        sentence = output.sentence
        ends = sentence.piece_ends(), output.piece_ends()
        return Alignment(cross[..., rows:, columns:], sentence.text, *ends)

    def pair(self, output: Output) -> Pair:
        source, target = self.request.prompt
        return source + output.sentence.pieces, [*target, *output.pieces]

    def _limit(self, sentence: Sentence, forced_count: int) -> int:
        most = self.room * output_limit(self.model, sentence.pieces) + forced_count
        return min(most, self.model.max_pieces)

    def _respelled(self, sentence: Sentence, text: str) -> tuple[str, Sequence[int]]:
        """Write numbers as the target language does, and undo what the tokenizer did to a "…"."""
        source = sentence.masked(sentence.original)
        edits: list[Edit] = []
        if self.protects:
            if DIGIT.search(source):
                edits += number_edits(source, sentence.masked(text), self.request.direction)
            if "…" in source and "..." not in source:
                edits += [(*dots.span(), "…") for dots in re.finditer(r"\.\.\.", text)]
            if sentence.is_fragment and source[-1].isalnum() and re.search(r"[^\W\d]\.$", text):
                edits.append((len(text) - 1, len(text), ""))  # the sentence does not end here
        return edited(text, sorted(edits))


@dataclass
class _SentenceModel:
    """What terms.py may ask of the model about one sentence."""

    searcher: Searcher
    sentence: Sentence
    outputs: dict[str, Output] = field(default_factory=dict)  # each keeps its alignment

    def search(self, requests: Sequence[tuple[str, str]]) -> list[str]:
        """Translate each source, with the given text forced as the start of its translation."""
        searcher, sentences, segments = self.searcher, [], []
        room = searcher.model.max_pieces - max(map(len, searcher.request.prompt)) - 1
        for source, start in requests:
            (pieces,) = searcher.model.subwords.encode([source])
            sentence = replace(self.sentence, text=source, pieces=pieces[:room])
            (forced,) = searcher.model.subwords.encode_target([start])
            sentences.append(sentence)
            segments.append(searcher.segment(sentence, forced=forced[:room]))
        outputs = searcher.outputs(sentences, searcher.search_again(segments, 1))
        return [best[0].text if best else "" for best in outputs]

    def score(self, translations: Sequence[str]) -> list[float]:
        return self.searcher.score(self.sentence, translations)

    def shares(self, translation: str, start: int, end: int) -> np.ndarray:
        output = self.searcher.forced(self.sentence, translation)
        return self.outputs.setdefault(translation, output).shares(start, end)


def output_limit(model: ModelSpec, source: Sequence[int]) -> int:
    """The most pieces that a translation may have."""
    return min(max(len(source) + model.config.search.extra_length, 2), model.max_pieces)
