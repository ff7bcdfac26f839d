"""Clean text to pieces, on every core. Length and ratio are judged here, in pieces."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mtkit.data.cleaning import split_pairs
from mtkit.data.description import Cleaning
from mtkit.data.tokens import Sentences
from mtkit.processes import parallel_map
from mtkit.text.subwords import EOS, Subwords


@dataclass(frozen=True)
class Encoded:
    source: Sentences
    target: Sentences
    dropped: Counter[str]


def encode(
    blocks: Iterable[list[bytes]], subwords_folder: Path, settings: Cleaning
) -> Iterator[Encoded]:
    # Workers read the model themselves, once; its time stamp tells them when it is another.
    key = (subwords_folder, subwords_folder.stat().st_mtime_ns)
    return parallel_map(partial(_encode_block, key, settings), blocks)


@lru_cache(maxsize=1)
def _subwords(folder: Path, _written: int) -> Subwords:
    return Subwords.read(folder)


def _encode_block(key: tuple[Path, int], settings: Cleaning, lines: list[bytes]) -> Encoded:
    subwords, texts = _subwords(*key), split_pairs(lines)
    sources, targets = subwords.encode(texts[0]), subwords.encode_target(texts[1])
    lengths = np.array([list(map(len, sources)), list(map(len, targets))], dtype=np.int64)
    longer, shorter = lengths.max(axis=0), lengths.min(axis=0)
    too_long = longer > settings.max_length
    # With EOS counted, a one-piece "Yes" may still face a translation of a few pieces.
    uneven = ~too_long & (longer + 1 > settings.max_ratio * (shorter + 1))
    keep = ~(too_long | uneven)
    return Encoded(
        _flatten(sources, lengths[0], keep),
        _flatten(targets, lengths[1], keep),
        Counter(too_long=int(too_long.sum()), length_ratio=int(uneven.sum())),
    )


def _flatten(
    sentences: list[list[int]], lengths: NDArray[np.int64], keep: NDArray[np.bool_]
) -> Sentences:
    pieces = np.fromiter(chain.from_iterable(compress(sentences, keep.tolist())), dtype=np.int32)
    return Sentences(np.insert(pieces, np.cumsum(lengths[keep]), EOS), lengths[keep] + 1)
