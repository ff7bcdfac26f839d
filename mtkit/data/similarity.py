"""Find the pairs that are not translations of each other, with nothing but the corpus itself.

1. Learn from a sample of the corpus which pieces translate which (IBM Model 1).
2. Describe each pair by how well its sides explain each other, by their lengths and by their ends.
3. Spoil some pairs on purpose, and fit a classifier that tells each fault from a real pair.
4. Estimate each fault's share of the real pairs. A pair is as suspect as its own evidence and that
   share make it, so a clean corpus loses almost nothing.

`x` and `y` are batches of sources and of targets, of shape (pairs, pieces) and padded with PAD.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mtkit.store.report import Verdict
from mtkit.store.tokens import Integers, TokenArray
from mtkit.text.subwords import PAD, Subwords
from mtkit.util import progress

Floats = NDArray[np.floating]

MIN_PAIRS = 500  # fewer tell too little
_FAULTS = np.array([Verdict.MISALIGNED, Verdict.CUT_SHORT, Verdict.CUT_SHORT])  # as in `_spoil`
_MIN_SCORE = 0.6  # a bad pair does more harm than a good one does good
_FOLDS = 4
_SAMPLE_LINKS = 15_000_000  # for each fold's table; a link joins a source and a target piece
_SPOILED_PAIRS = 4000  # of each fold
_BATCH_PAIRS = 64
_MOST_PIECES = 250  # of a sentence that are read, since the work grows with the square
_TABLE_SIZE = 4096  # rows and columns; the rarer pieces of a larger vocabulary share theirs
_TABLE_ITERATIONS, _CLASSIFIER_ITERATIONS = 4, 12
_STEM = 4  # characters
_SMOOTHING = 2.0  # a piece that was seen this often counts half as evidence
_UNALIGNED = 0.1  # the share of a good translation's pieces that may have no counterpart
_WORD_FEATURES = 6  # the first features, which do not compare lengths or ends
_COPY_OVERLAP = 0.8  # the share of their pieces that the sides of a copy have in common
_COPY_ODDS, _COPY_ODDS_PER_PIECE = 4.0, 0.25  # log odds that such text has only one language


def judge_pairs(
    sides: Sequence[TokenArray], pairs: Integers, subwords: Subwords, seed: int
) -> tuple[Floats, Integers]:
    """Return each pair's probability of being a translation, and its verdict.

    `pairs` are ascending indices into the array of sources and that of targets.
    """
    random, pieces = np.random.default_rng(seed), _Pieces(subwords)
    scores, verdicts = np.zeros(len(pairs), np.float32), np.zeros(len(pairs), np.uint8)
    with progress.track("Filtering", "pairs", len(pairs)) as task:
        # A table finds the pairs likely that it has learned, so the other folds teach each fold's.
        folds = [pairs[fold::_FOLDS] for fold in range(_FOLDS)]
        tables, examples = [], []
        for fold in folds:
            others = np.setdiff1d(pairs, fold, assume_unique=True)
            tables.append(table := _Table(sides, random.permutation(others), pieces))
            for batch in _batches(sides, random.permutation(fold)[:_SPOILED_PAIRS]):
                versions = _spoil(sides, batch, pairs, pieces, random)
                examples.append([table.features(x, y) for x, y in versions])
        real, *spoiled = np.concatenate(examples, axis=1)
        weights = _fit_classifier(real, spoiled)

        for table, fold in zip(tables, folds, strict=True):
            for batch in _batches(sides, fold):
                x, y = (_padded(side, batch) for side in sides)
                chances, is_copy = _softmax(table.features(x, y) @ weights), table.is_copy(x, y)
                faults = np.where(is_copy, Verdict.COPIED, _FAULTS[chances[:, 1:].argmax(axis=1)])
                places = np.searchsorted(pairs, batch)
                scores[places] = chances[:, 0] * ~is_copy
                verdicts[places] = np.where(scores[places] < _MIN_SCORE, faults, Verdict.KEPT)
                task.done += len(batch)
    return scores, verdicts


class _Pieces:
    """What a piece's spelling tells."""

    def __init__(self, subwords: Subwords) -> None:
        names = subwords.names(range(len(subwords)))
        # A length in bytes varies less in translation than one in pieces. <0xE2> is one byte.
        self.widths = np.array(
            [1 if x[0] == "<" else len(x.replace("▁", " ").encode()) for x in names]
        )
        self.widths[PAD] = 0
        self.starts_word = np.char.startswith(names, "▁")
        # The forms of a word start alike, and so do many words that two languages share.
        stems = [x if x[0] == "<" else x.lstrip("▁").casefold()[:_STEM] for x in names]
        self.stems = np.unique(stems, return_inverse=True)[1]


class _Table:
    """What a sample tells of each piece, and how often it was aligned with each other piece.

    An array of shape (2, vocabulary) has a row for the sources and a row for the targets.
    """

    def __init__(self, sides: Sequence[TokenArray], pairs: Integers, pieces: _Pieces) -> None:
        """Learn from as many of the first `pairs` as there is time for."""
        widths, stems = pieces.widths, pieces.stems
        links = np.multiply(*(side.lengths(pairs).clip(max=_MOST_PIECES + 1) for side in sides))
        sample = pairs[links.cumsum() - links < _SAMPLE_LINKS]
        seen, seen_last = np.zeros((2, 2, len(widths)), np.float32)
        for index, sentences in enumerate(side.take(sample) for side in sides):
            ends = sentences.lengths.cumsum() - 1  # where EOS stands
            np.add.at(seen[index], np.delete(sentences.tokens, ends), np.float32(1))
            np.add.at(seen_last[index], sentences.tokens[ends - 1], np.float32(1))
        totals = seen.sum(axis=1, keepdims=True)
        self._widths, self._usual_ratio = widths, np.log(seen[1] @ widths / (seen[0] @ widths))
        self._end_chance = np.log((seen_last + 0.2) / (seen + 1))
        self._source_odds = np.subtract(*np.log((seen + 1) / totals)) * (widths > 0)

        ranks = np.argsort(np.argsort(-np.bincount(stems, seen.sum(axis=0)), kind="stable"))
        self._size = min(len(ranks), _TABLE_SIZE)
        self._rows = np.minimum(ranks, _TABLE_SIZE // 2 + ranks % (_TABLE_SIZE // 2))[stems]
        seen = np.array([np.bincount(self._rows, side)[self._rows] for side in seen], np.float32)
        self._certainty = seen / (seen + _SMOOTHING) * (widths > 0)
        self._rarity = np.sqrt(totals.mean()) / (seen + _SMOOTHING) * (widths > 0)

        batches = [[_padded(side, batch) for side in sides] for batch in _batches(sides, sample)]
        self._counts: Floats | None = None
        for _ in range(_TABLE_ITERATIONS):
            counts = np.eye(self._size, dtype=np.float32).ravel()  # a name translates as itself
            for x, y in batches:
                cells = self._cells(x, y)
                np.add.at(counts, cells.ravel(), self._align(x, y, cells).ravel())
            self._counts = counts

    def _cells(self, x: Integers, y: Integers) -> Integers:
        return np.asarray(self._rows[x][:, :, None] * self._size + self._rows[y][:, None, :])

    def _align(self, x: Integers, y: Integers, cells: Integers) -> Floats:
        """Return each link's probability, as the mean of the two directions."""
        links = _outer(x != PAD, y != PAD).astype(np.float32)
        if self._counts is not None:  # how much more often than by chance, smoothed towards 1
            links -= _outer(self._certainty[0, x], self._certainty[1, y])
            links += _outer(self._rarity[0, x], self._rarity[1, y]) * self._counts.take(cells)
        return links * sum(0.5 / (links.sum(axis, keepdims=True) + 1e-9) for axis in (1, 2))

    def features(self, x: Integers, y: Integers) -> Floats:
        """Return the classifier's input, of shape (pairs, features)."""
        assert self._counts is not None
        counts = self._counts.take(self._cells(x, y))
        lengths = np.array([(x != PAD).sum(axis=1), (y != PAD).sum(axis=1)]).clip(1)
        features, ends = [np.ones(len(x))], []
        for side, (pieces, others, table) in enumerate(((x, y, counts), (y, x, counts.mT))):
            # How much likelier the other side makes each piece than its frequency alone does.
            support = (table @ self._rarity[1 - side, others][:, :, None])[:, :, 0]
            certainty = self._certainty[1 - side, others].sum(axis=1, keepdims=True)
            gain = support * self._rarity[side, pieces] - certainty * self._certainty[side, pieces]
            evidence = np.log1p((1 - _UNALIGNED) * gain / lengths[1 - side, :, None]).sum(axis=1)
            features += [evidence / lengths[side], evidence / np.sqrt(lengths[side])]
            ends.append(self._end_chance[side, pieces[np.arange(len(x)), lengths[side] - 1]])
        source_bytes, target_bytes = (self._widths[side].sum(axis=1).clip(1) for side in (x, y))
        excess = np.log(target_bytes / source_bytes) - self._usual_ratio
        scale = np.log(lengths.max(axis=0) + 1)  # a long pair keeps closer to the usual ratio
        return np.stack([*features, scale, excess * scale, np.abs(excess) * scale, *ends], axis=1)

    def is_copy(self, x: Integers, y: Integers) -> NDArray[np.bool_]:
        """Tell which pairs have one text twice, in words that belong to one language alone.

        A name or "OK" occurs on both sides of a corpus, and so may be its own translation.
        """
        odds = np.maximum(self._source_odds[y].sum(axis=1), -self._source_odds[x].sum(axis=1))
        is_copy: NDArray[np.bool_] = odds > _COPY_ODDS + _COPY_ODDS_PER_PIECE * (x != PAD).sum(1)
        for pair in np.flatnonzero(is_copy):
            source, target = set(x[pair]) - {PAD}, set(y[pair]) - {PAD}
            is_copy[pair] = len(source & target) >= _COPY_OVERLAP * len(source | target)
        return is_copy


def _batches(sides: Sequence[TokenArray], pairs: Integers) -> Iterator[Integers]:
    """Group pairs of like lengths, which need little padding."""
    pairs = pairs[np.lexsort((sides[1].lengths(pairs), sides[0].lengths(pairs) // 4))]
    return (pairs[at : at + _BATCH_PAIRS] for at in range(0, len(pairs), _BATCH_PAIRS))


def _padded(side: TokenArray, batch: Integers) -> Integers:
    """Return these sentences without EOS."""
    lengths = np.minimum(side.lengths(batch) - 1, _MOST_PIECES)[:, None]
    columns = np.arange(max(lengths.max(), 1))
    tokens = side.tokens.take(side.offsets[batch, None] + columns, mode="clip")
    return np.where(columns < lengths, tokens, PAD).astype(np.intp)


def _outer(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.asarray(rows[:, :, None] * columns[:, None, :])


def _spoil(
    sides: Sequence[TokenArray],
    batch: Integers,
    pairs: Integers,
    pieces: _Pieces,
    random: np.random.Generator,
) -> list[tuple[Integers, Integers]]:
    """Return a batch as it is, with other targets, with cut sources and with cut targets."""
    x, y = (_padded(side, batch) for side in sides)
    neighbours = pairs[(np.searchsorted(pairs, batch) + 1) % len(pairs)]
    others = np.where(random.random(len(batch)) < 0.5, neighbours, random.choice(pairs, len(batch)))
    cut_x, cut_y = _cut(x, pieces, random), _cut(y, pieces, random)
    return [(x, y), (x, _padded(sides[1], others)), (cut_x, y), (x, cut_y)]


def _cut(sentences: Integers, pieces: _Pieces, random: np.random.Generator) -> Integers:
    """Keep about the first half of each sentence, and end with a whole word if there is one."""
    lengths = (sentences != PAD).sum(axis=1) * random.uniform(0.3, 0.7, len(sentences))
    columns, lengths = np.arange(sentences.shape[1]), np.ceil(lengths)[:, None]
    word_start = (columns * pieces.starts_word[sentences] * (columns <= lengths)).max(axis=1)
    return np.where(columns < np.where(word_start, word_start, lengths.T).T, sentences, PAD)


def _fit_classifier(real: Floats, spoiled: list[Floats]) -> Floats:
    """Return weights whose softmax gives the probabilities of no fault, and of each fault.

    Each fault has a logistic regression against the real pairs, fitted by Newton's method. A real
    pair counts as far as it seems good, since the corpus has faults of its own.
    """
    inputs = [np.concatenate([real, examples]) for examples in spoiled]
    inputs[0][:, _WORD_FEATURES:] = 0  # a sentence aligner's errors have plausible lengths
    weights = np.zeros((real.shape[1], 1 + len(spoiled)))
    is_good: Floats = np.ones(len(real))
    is_spoiled, ridge = np.repeat([0, 1], len(real)), np.eye(real.shape[1])
    for _ in range(_CLASSIFIER_ITERATIONS):
        importance = np.concatenate([is_good / is_good.mean(), np.ones(len(real))])
        for fault, features in enumerate(inputs, 1):
            chance = 0.5 + 0.5 * np.tanh(features @ weights[:, fault] / 2)
            gradient = features.T @ (importance * (chance - is_spoiled)) + weights[:, fault]
            hessian = (features.T * importance * chance * (1 - chance)) @ features + ridge
            weights[:, fault] -= np.linalg.solve(hessian, gradient)
        log_shares = np.log(_shares(real @ weights[:, 1:], [x @ weights[:, 1:] for x in spoiled]))
        is_good = _softmax(real @ weights + log_shares)[:, 0]
    weights[0] += log_shares  # the first feature is constant
    return weights


def _shares(real: Floats, spoiled: list[Floats]) -> Floats:
    """Estimate the share of good pairs and of each fault, from the classifiers' scores.

    Half of a fault's pairs score above the median of the spoiled ones. Where the classifier is
    weak, good pairs stray there too, about as often as spoiled ones stray below the median of the
    real ones. That is taken off, in full from a fifth on, so a corpus that it cannot judge stays.
    """
    shares = []
    for fault, examples in enumerate(spoiled):
        real_scores, spoiled_scores = real[:, fault], examples[:, fault]
        is_like = (real_scores > np.median(spoiled_scores)) & (real.argmax(axis=1) == fault)
        strays = np.mean(spoiled_scores < np.median(real_scores))
        shares.append(2 * (is_like.mean() - min(strays, 5 * strays**2)))
    return np.array([1 - sum(shares), *shares]).clip(1e-6, 1)


def _softmax(logits: Floats) -> Floats:
    odds: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
