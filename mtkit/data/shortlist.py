"""Learn a lexical shortlist from parallel text, by word alignment."""

from collections.abc import Iterator, Sequence

import numpy as np

from mtkit.store.shortlist import Shortlist
from mtkit.store.tokens import Integers, Sentences, TokenArray
from mtkit.text.subwords import EOS, PAD, Subwords
from mtkit.util.errors import MtkitError

_COMMON, _PER_PIECE = 100, 24
_LEAST_PAIRS, _COVERAGE = 100, 0.997
_SAMPLE_TOKENS = 8_000_000
_DIGITS = [*"▁.,", *(space + digit for space in ("", "▁") for digit in "0123456789")]
_CHUNK_PAIRS = 4096
_REACH = 6  # a piece may translate one that is this far from the diagonal
_ITERATIONS = 3
_MOST_CELLS = 1 << 24
_LEAST_LINK = 0.1  # probability


def learn_shortlist(
    source: TokenArray, target: TokenArray, subwords: Subwords, common: int = _COMMON
) -> Shortlist:
    """The `common` most frequent pieces are always allowed."""
    size, every = len(subwords), -(-len(target.tokens) // _SAMPLE_TOKENS)
    # In blocks, so that only those parts of a large corpus are read.
    pairs = (
        np.arange(0, len(target), every * _CHUNK_PAIRS)[:, None] + np.arange(_CHUNK_PAIRS)
    ).ravel()
    pairs = pairs[pairs < len(target)]
    links, counts = np.unique(_align(source, target, pairs, size), return_counts=True)
    sources, targets = np.divmod(links, size)
    frequencies = np.bincount(target.take(pairs).tokens, minlength=size)
    ranked = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies)]
    # A number may be written another way in the target language, so digits are always there.
    digits = subwords.pieces_named(_DIGITS)
    always = np.union1d(ranked[:common], [EOS, *digits])

    useful = ~np.isin(targets, always)
    order = np.lexsort((-counts[useful], sources[useful]))
    sources, targets = sources[useful][order], targets[useful][order]
    ranks = np.arange(len(sources)) - np.searchsorted(sources, sources)
    kept = (ranks < _PER_PIECE) & (sources != EOS)
    translations = np.full((size, _PER_PIECE), PAD, dtype=np.int32)
    translations[sources[kept], ranks[kept]] = targets[kept]
    return Shortlist(always.astype(np.int32), translations)


def fit_shortlist(
    pairs: Sequence[tuple[list[int], list[int]]], subwords: Subwords
) -> tuple[Shortlist, float]:
    """With as many common pieces as held-out lines need. Also returns the share that they find.

    Little text aligns few of a large model's words, so more pieces must always be allowed.
    """
    if len(pairs) < _LEAST_PAIRS:
        raise MtkitError(
            f"A shortlist needs at least {_LEAST_PAIRS} lines, and is best with 10,000."
        )

    def learn(chosen: Sequence[tuple[list[int], list[int]]], common: int) -> Shortlist:
        source, target = (TokenArray.of(Sentences.of(side)) for side in zip(*chosen, strict=True))
        return learn_shortlist(source, target, subwords, common)

    held, rest = pairs[::20], [pair for index, pair in enumerate(pairs) if index % 20]
    common, seen = _COMMON, len({piece for _, target in rest for piece in target})
    while True:
        lists = learn(rest, common).for_sentences([source for source, _ in held])
        found = np.concatenate([np.isin(y, own) for (_, y), own in zip(held, lists, strict=True)])
        if found.mean() >= _COVERAGE or common >= seen:
            return learn(pairs, common), float(found.mean())
        common *= 2


def _align(source: TokenArray, target: TokenArray, pairs: Integers, size: int) -> Integers:
    """IBM Model 1 near the diagonal. Each likely link is source piece * size + target piece.

    The table of counts is hashed, so its memory does not grow with the vocabulary's square.
    """
    cells = min(_MOST_CELLS, 32 * len(target.tokens)) | 1
    counts, totals = np.ones(cells, dtype=np.float32), np.ones(size, dtype=np.float32)
    likely = []
    for iteration in range(_ITERATIONS + 1):
        new_counts, new_totals = np.full_like(counts, 1e-9), np.full_like(totals, 1e-2)
        for sources, targets, is_real in _candidates(source, target, pairs):
            links = sources * size + targets
            places = links % cells
            p = counts[places] / totals[sources] * is_real
            p /= p.sum(axis=1, keepdims=True)
            if iteration < _ITERATIONS:
                np.add.at(new_counts, places.ravel(), p.ravel())
                np.add.at(new_totals, sources.ravel(), p.ravel())
            else:
                likely.append(links[p > _LEAST_LINK])
        counts, totals = new_counts, new_totals
    return np.concatenate(likely)


def _candidates(
    source: TokenArray, target: TokenArray, pairs: Integers
) -> Iterator[tuple[Integers, Integers, np.ndarray]]:
    """For each target token: the source tokens within reach, itself, and which of those exist."""
    for start in range(0, len(pairs), _CHUNK_PAIRS):
        sources, targets = (side.take(pairs[start:][:_CHUNK_PAIRS]) for side in (source, target))
        pair = np.repeat(np.arange(len(targets.lengths)), targets.lengths)
        source_length, target_length = sources.lengths[pair], targets.lengths[pair]
        position = np.arange(len(pair)) - (np.cumsum(targets.lengths)[pair] - target_length)
        diagonal = (2 * position + 1) * source_length // (2 * target_length)
        near = diagonal[:, None] + np.arange(-_REACH, _REACH + 1)
        is_real = (near >= 0) & (near < source_length[:, None])
        first = np.cumsum(sources.lengths)[pair] - source_length
        tokens = sources.tokens[first[:, None] + near * is_real]
        yield tokens.astype(np.int64), targets.tokens[:, None].astype(np.int64), is_real
