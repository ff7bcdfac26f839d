"""Choose a validation set where none is given, and keep held-out text from training."""

import hashlib
import heapq
import re
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from mtkit.data.cleaning import PairTable, spelled_alike, split_pairs
from mtkit.store.report import Verdict
from mtkit.util.errors import MtkitError

_MAX_HELD_OUT, _HELD_OUT_SHARE = 2000, 0.05
_NO_LETTER = re.compile(r"\W+")


def hold_out(tables: Sequence[PairTable]) -> tuple[int, int]:
    """Give each direction a validation set, and keep all held-out text from training.

    Return how many validation sources, and how many test sources, training then still has.
    """
    directions = [table.description.languages for table in tables]
    for index, table in enumerate(tables):
        table.require_pairs()
        if not table.description.valid:  # the reverse of a direction holds out the same pairs
            _take_validation_set(table, side=int(directions[index][::-1] in directions[:index]))
    overlap = _drop_held_out_text(tables)
    for table in tables:
        table.require_pairs()
    return overlap


def _take_validation_set(table: PairTable, side: int) -> None:
    """Take the validation set from the real pairs, by a hash of one side.

    A memory that has grown then gives no pair that an earlier fine-tuning on it was trained on.
    """
    key = str(table.description.seed).encode()[:64]

    def place(line: bytes) -> float:
        digest = hashlib.blake2b(line[:-1].split(b"\t")[side], digest_size=6, key=key).digest()
        return int.from_bytes(digest, "big") / (1 << 48)

    corpora = zip(table.corpora, table.description.train, strict=True)
    real = [table.kept(pairs) for pairs, corpus in corpora if not corpus.back_translated]
    places = (zip(map(place, table.lines(pairs)), pairs, strict=True) for pairs in real)
    if not (lowest := heapq.nsmallest(_MAX_HELD_OUT, chain(*places))):
        raise MtkitError("All training text is back-translated. Give real text as --valid.")
    chosen = [pair for at, pair in lowest if at < _HELD_OUT_SHARE] or [lowest[0][1]]
    table.held_out_share = lowest[-1][0] if len(chosen) == _MAX_HELD_OUT else _HELD_OUT_SHARE
    table.valid = list(table.lines(np.array(chosen)))
    table.verdicts[chosen] = Verdict.HELD_OUT


def _drop_held_out_text(tables: Sequence[PairTable]) -> tuple[int, int]:
    """Drop each pair with a side that any direction's validation or test set has, on either side.

    A benchmark drops only the very same pairs.
    """
    drops_all = tables[0].description.cleaning.drop_held_out
    key: Callable[[str], str] = _letters if drops_all else str

    def as_trained(table: PairTable, lines: list[bytes]) -> list[tuple[str, str]]:
        sources, targets = spelled_alike(table.description, split_pairs(lines))
        return list(zip(map(key, sources), map(key, targets), strict=True))

    valid = [pair for table in tables for pair in as_trained(table, table.valid)]
    test = [pair for table in tables for pair in as_trained(table, table.test)]
    held_out_pairs, held_out_texts = {*valid, *test}, set(chain(*valid, *test))
    overlap = set()
    for table in tables:
        pairs = table.kept()
        for pair, line in zip(pairs, table.lines(pairs), strict=True):
            source, target = map(key, line[:-1].decode().split("\t"))
            if source in held_out_texts or target in held_out_texts:
                is_same = not held_out_pairs.isdisjoint([(source, target), (target, source)])
                if is_same or drops_all:
                    table.verdicts[pair] = Verdict.IN_VALID_OR_TEST
                else:
                    overlap |= {source, target}
    return sum(x in overlap for x, _ in valid), sum(x in overlap for x, _ in test)


def _letters(text: str) -> str:
    """Texts that differ only in case, punctuation or spacing give each other away."""
    return _NO_LETTER.sub("", text).casefold() or text
