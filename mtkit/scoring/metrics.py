"""The `Metric` interface, and BLEU, chrF, TER and a parser's F1 behind it.

This is the only module that calls sacreBLEU's private methods. Its public ones give no statistics
for each line, and hold the n-grams of all references at once, which takes up to 100 KB a line.
"""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import sacrebleu
from numpy.typing import NDArray

from mtkit.parsing.evalb import count_brackets
from mtkit.text.languages import PARSING, base_language
from mtkit.util.errors import UsageError, missing_extra

Lines = Sequence[str]
Statistics = NDArray[np.floating[Any]]

# sacreBLEU's default, 13a, cuts at spaces. These languages have none between words, or few.
TOKENIZERS = {"zh": "zh", "yue": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
TOKENIZERS |= dict.fromkeys(("th", "lo", "km", "my", "bo", "dz"), "char")
HAN_OR_KANA = "\u3040-\u30ff\u4e00-\u9fff"
HANGUL = "\uac00-\ud7a3"
_THAI_TO_KHMER = "\u0e00-\u109f\u1780-\u17ff"  # with Lao, Tibetan and Burmese
_BLOCK_LINES = 100


class Metric(ABC):
    """A metric counts a few statistics in each line, and computes a score from their sums.

    So any subset of the lines can be scored again at little cost, as tests of significance need.
    `references` always holds one or more whole texts, each as long as the hypotheses.
    """

    name: str  # in JSON
    label: str  # in a table
    decimals = 2

    @abstractmethod
    def statistics(self, hypotheses: Lines, references: Sequence[Lines]) -> Statistics:
        """Return a row of numbers for each line."""

    @abstractmethod
    def score(self, totals: Statistics) -> float:
        """Compute the score from a sum of such rows."""

    @abstractmethod
    def signature(self, reference_count: int = 1) -> str:
        """Name all the settings that the score depends on."""

    def details(self, totals: Statistics) -> dict[str, Any]:
        """Return further figures that explain the score, by their names in JSON."""
        return {}

    def corpus_score(self, hypotheses: Lines, references: Sequence[Lines]) -> float:
        return self.score(self.statistics(hypotheses, references).sum(axis=0))

    def line_scores(self, statistics: Statistics) -> list[float]:
        return [self.score(row) for row in statistics]

    def pairwise(self, texts: Lines) -> Statistics:
        """Score each text (a row) with each text as its reference (a column)."""
        rows = (self.statistics([text] * len(texts), [texts]) for text in texts)
        return np.array([self.line_scores(row) for row in rows])


class _SacreBleuMetric(Metric):
    _metric: Any

    def statistics(self, hypotheses: Lines, references: Sequence[Lines]) -> Statistics:
        blocks = []
        for start in range(0, len(hypotheses), _BLOCK_LINES):
            block = slice(start, start + _BLOCK_LINES)
            rows = self._metric._extract_corpus_statistics(
                hypotheses[block], [reference[block] for reference in references]
            )
            blocks.append(np.array(rows, np.float64))
        return np.concatenate(blocks)

    def score(self, totals: Statistics) -> float:
        return float(self._result(totals).score)

    def signature(self, reference_count: int = 1) -> str:
        self._metric.num_refs = reference_count
        return str(self._metric.get_signature())

    def _result(self, totals: Statistics) -> Any:
        return self._metric._compute_score_from_stats(totals.tolist())


class Bleu(_SacreBleuMetric):
    """The tokeniser is `tokenize`, or the language's, or one that suits the reference's script."""

    name, label = "bleu", "BLEU"

    def __init__(
        self,
        language: str | None,
        reference: Lines = (),
        tokenize: str | None = None,
        smooth: str = "exp",
    ) -> None:
        tokenize = tokenize or TOKENIZERS.get(base_language(language or ""))
        tokenize = tokenize or ("char" if is_unspaced(reference) else "13a")
        try:  # `force` mutes a warning about tokenised text, which `score` gives itself
            self._metric = sacrebleu.BLEU(tokenize=tokenize, smooth_method=smooth, force=True)
        except RuntimeError:  # Japanese and Korean need MeCab
            raise missing_extra(tokenize.removesuffix("-mecab")) from None

    def details(self, totals: Statistics) -> dict[str, Any]:
        result = self._result(totals)
        return {
            "length_ratio": result.ratio,
            "brevity_penalty": result.bp,
            "precisions": result.precisions,
        }

    def line_scores(self, statistics: Statistics) -> list[float]:
        """As in `sacrebleu --sentence-level`, a short line counts only the n-grams it can have."""
        metric = copy(self._metric)
        metric.effective_order = True
        return [metric._compute_score_from_stats(row).score for row in statistics.tolist()]


class ChrF(_SacreBleuMetric):
    """With `words`, this is chrF++, which also counts words and pairs of words."""

    def __init__(self, words: bool = False) -> None:
        self.name, self.label = ("chrfpp", "chrF++") if words else ("chrf", "chrF")
        self._metric = sacrebleu.CHRF(word_order=2 if words else 0)

    def pairwise(self, texts: Lines) -> Statistics:
        """Count each text's n-grams once, where sacreBLEU would count them for each pair."""
        if self._metric.word_order:
            return super().pairwise(texts)
        letters = ["".join(text.split()) for text in texts]
        precision, orders = np.zeros((2, len(texts), len(texts)))
        for order in range(1, self._metric.char_order + 1):
            matches = _shared_ngrams(letters, order)
            totals = matches.diagonal()
            precision += matches / totals.clip(min=1)[:, None]
            orders += np.outer(totals, totals) > 0
        precision /= orders.clip(min=1)
        recall, weight = precision.T, self._metric.beta**2
        denominator = (weight * precision + recall).clip(min=1e-16)
        return np.asarray(100 * (1 + weight) * precision * recall / denominator)


class Ter(_SacreBleuMetric):
    """The edits that turn the text into the reference, for each 100 words. Lower is better."""

    name, label = "ter", "TER"

    def __init__(self, reference: Lines = ()) -> None:
        if is_written_in(_THAI_TO_KHMER, reference):
            raise UsageError("TER cannot find the words of this script. Use BLEU and chrF.")
        is_asian = is_written_in(HAN_OR_KANA, reference)
        self._metric = sacrebleu.TER(normalized=is_asian, asian_support=is_asian)


class BracketF1(Metric):
    """EVALB's F1 of parses. Each line is a tree in Penn format, and there is one reference."""

    name, label = "f1", "F1"

    def statistics(self, hypotheses: Lines, references: Sequence[Lines]) -> Statistics:
        counts = map(count_brackets, hypotheses, references[0])
        return np.array([(*each, 1) for each in counts], np.float64)

    def score(self, totals: Statistics) -> float:
        matched, predicted, gold, *_ = totals
        return float(200 * matched / max(predicted + gold, 1))

    def signature(self, reference_count: int = 1) -> str:
        return "evalb|params:COLLINS|tags:gold"

    def details(self, totals: Statistics) -> dict[str, Any]:
        matched, predicted, gold, scored, sentences = map(int, totals)
        return {
            "precision": 100 * matched / max(predicted, 1),
            "recall": 100 * matched / max(gold, 1),
            "sentences": sentences,
            "scored_sentences": scored,
        }


def validation_metric(name: str, language: str, reference: Lines = ()) -> Metric:
    """Give the metric by which training judges a model that writes this language."""
    if language == PARSING[1]:
        return BracketF1()
    return Bleu(language, reference) if name == "bleu" else ChrF()


def is_unspaced(lines: Lines) -> bool:
    return is_written_in(HAN_OR_KANA + _THAI_TO_KHMER, lines)


def is_written_in(script: str, lines: Lines) -> bool:
    """Tell if most lines have more of the script's characters than they have words."""
    find = re.compile(f"[{script}]").findall
    return 2 * sum(len(find(line)) > len(line.split()) for line in lines) > sum(map(bool, lines))


def _shared_ngrams(texts: Lines, order: int) -> Statistics:
    """Count the character n-grams that each text shares with each."""
    # With repeats numbered, the clipped count of matches is the size of an intersection.
    columns: dict[tuple[str, int], int] = {}
    columns_by_text = []
    for text in texts:
        counts = Counter(text[start : start + order] for start in range(len(text) - order + 1))
        numbered = ((ngram, repeat) for ngram, count in counts.items() for repeat in range(count))
        columns_by_text.append([columns.setdefault(each, len(columns)) for each in numbered])
    has_ngram = np.zeros((len(texts), len(columns)), np.float32)
    for row, text_columns in zip(has_ngram, columns_by_text, strict=True):
        row[text_columns] = 1
    return (has_ngram @ has_ngram.T).astype(np.float64)
