"""The few hundred output pieces that a sentence is likely to need, learned from word alignment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from mtkit.data.tokens import Integers, TokenArray
from mtkit.text.subwords import EOS, PAD, Subwords

SHORTLIST_FILE = "shortlist.safetensors"

_COMMON, _PER_PIECE = 100, 24
_SAMPLE_TOKENS = 8_000_000
_DIGITS = "0 1 2 3 4 5 6 7 8 9"
_CHUNK_PAIRS = 4096
_REACH = 6  # a piece may translate one that is this far from the diagonal
_ITERATIONS = 3
_MOST_CELLS = 1 << 24
_LEAST_LINK = 0.1  # probability


@dataclass(frozen=True)
class Shortlist:
    always: Integers  # (pieces,)
    translations: Integers  # (vocabulary, pieces), likeliest first and padded with PAD

    @classmethod
    def read(cls, path: Path) -> "Shortlist":
        return cls(**load_file(path))

    def write(self, folder: Path) -> None:
        (folder / SHORTLIST_FILE).write_bytes(save(vars(self)))

    def joined(self, other: "Shortlist") -> "Shortlist":
        translations = np.concatenate([self.translations, other.translations], axis=1)
        return Shortlist(np.union1d(self.always, other.always), translations)

    def for_sentences(self, sentences: Sequence[Sequence[int]]) -> Integers:
        """(sentences, pieces), padded with PAD. A sentence's own pieces are always among them,
        so names, numbers and characters that training never saw can be copied."""
        lists = [
            np.unique(np.concatenate([self.always, own, self.translations[own].ravel()]))
            for own in map(np.asarray, sentences)
        ]
        table = np.full((len(lists), max(map(len, lists))), PAD, dtype=np.int64)
        for row, pieces in zip(table, lists, strict=True):
            pieces = pieces[pieces != PAD]
            row[: len(pieces)] = pieces
        return table


def learn_shortlist(source: TokenArray, target: TokenArray, subwords: Subwords) -> Shortlist:
    size = len(subwords)
    pairs = np.arange(0, len(target), -(-len(target.tokens) // _SAMPLE_TOKENS))
    links, counts = np.unique(_align(source, target, pairs, size), return_counts=True)
    sources, targets = np.divmod(links, size)
    common = np.argsort(-np.bincount(target.take(pairs).tokens, minlength=size), kind="stable")
    # A number may be written another way in the target language, so digits are always there.
    digits = subwords.pieces_named("0123456789.,") + subwords.encode_target([_DIGITS])[0]
    always = np.union1d(common[:_COMMON], [EOS, *digits])

    useful = ~np.isin(targets, always)
    order = np.lexsort((-counts[useful], sources[useful]))
    sources, targets = sources[useful][order], targets[useful][order]
    ranks = np.arange(len(sources)) - np.searchsorted(sources, sources)
    kept = (ranks < _PER_PIECE) & (sources != EOS)
    translations = np.full((size, _PER_PIECE), PAD, dtype=np.int32)
    translations[sources[kept], ranks[kept]] = targets[kept]
    return Shortlist(always.astype(np.int32), translations)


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
