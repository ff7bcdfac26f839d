"""Which pairs make each update, and how an update is cut among processes and micro-batches.

An update is a random draw that depends only on the seed and its step, so it is the same on any
number of devices and after a resume. Batching by length happens inside the update.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtkit.store.prepared import Share
from mtkit.store.tokens import Integers, TokenArray, batches_by_length


class Plan:
    def __init__(
        self, target: TokenArray, batch_tokens: int, seed: int, shares: Sequence[Share] = ()
    ) -> None:
        self._target, self._seed = target, seed
        shares = shares or [Share(name="", pairs=len(target))]
        ends = np.cumsum([share.pairs for share in shares]).tolist()
        # Each corpus's pairs, and how many an epoch takes of them.
        self._draws = [
            (range(end - share.pairs, end), math.ceil(share.weight * share.pairs))
            for share, end in zip(shares, ends, strict=True)
            if share.pairs
        ]
        self._epoch_tokens = sum(
            int(target.offsets[own.stop] - target.offsets[own.start]) * count / len(own)
            for own, count in self._draws
        )
        # Every update of an epoch gets the same share of it, so none is a small remainder.
        most = sum(count for _, count in self._draws)
        self.updates_per_epoch = max(1, min(round(self._epoch_tokens / batch_tokens), most))
        self._epoch: int | None = None

    @property
    def tokens_per_update(self) -> float:
        return self._epoch_tokens / self.updates_per_epoch

    def pairs(self, step: int) -> Integers:
        """The pairs of update `step`, which counts from 1."""
        epoch, update = divmod(step - 1, self.updates_per_epoch)
        if epoch != self._epoch:
            self._shuffle(epoch)
        return self._order[self._bounds[update] : self._bounds[update + 1]].astype(np.int64)

    def _shuffle(self, epoch: int) -> None:
        # NumPy promises that this generator's stream never changes.
        random = np.random.RandomState([self._seed, epoch])
        self._order = np.concatenate([_draw(own, count, random) for own, count in self._draws])
        random.shuffle(self._order)
        # Two bytes a pair are read at random far sooner than the offsets' eight.
        lengths, offsets = np.empty(len(self._target), np.uint16), self._target.offsets
        np.subtract(offsets[1:], offsets[:-1], out=lengths, casting="unsafe")
        totals = lengths[self._order].astype(np.int64)
        self._bounds = _even_bounds(np.cumsum(totals, out=totals), self.updates_per_epoch)
        self._epoch = epoch


@dataclass(frozen=True)
class Split:
    """Cuts a set of pairs into one process's micro-batches."""

    micro_batch_tokens: int
    rank: int = 0
    processes: int = 1
    threads: int = 1  # threads of a process that each take a share

    def __call__(self, source_lengths: Integers, target_lengths: Integers) -> list[list[Integers]]:
        """The micro-batches of each thread, as places in the given lengths.

        All threads of all processes get as many, with equal work, so none waits for another.
        """
        widths, shares = np.maximum(source_lengths, target_lengths), self.processes * self.threads
        order = np.argsort(-widths, kind="stable")
        # Padding costs next to nothing, so equal numbers of real tokens are equal work.
        work = np.cumsum((source_lengths + target_lengths)[order])
        batches: list[Integers] = [
            order[x] for x in _even_batches(widths[order], work, self.micro_batch_tokens, shares)
        ]
        first = self.rank * self.threads
        # Dealt there and back, since the longer sentences' attention costs more.
        owners = [min(i % (2 * shares), ~i % (2 * shares)) for i in range(len(batches))]
        return [
            [batch for batch, owner in zip(batches, owners, strict=True) if owner == share]
            for share in range(first, first + self.threads)
        ]


def _even_batches(widths: Integers, work: Integers, tokens: int, multiple: int) -> list[slice]:
    """The fewest that fit and are a multiple of that many, with the least work in the largest.

    `widths` fall, and `work` is a running total.
    """
    count = min(
        math.ceil(len(batches_by_length(widths, tokens)) / multiple) * multiple, len(widths)
    )

    def cut(most_work: int) -> list[slice]:
        batches: list[slice] = []
        start = 0
        while start < len(widths) and len(batches) <= count:
            by_work = int(np.searchsorted(work, most_work + (start and work[start - 1]), "right"))
            for_the_rest = len(widths) - (count - len(batches) - 1)
            stop = max(start + 1, min(start + tokens // int(widths[start]), by_work, for_the_rest))
            batches.append(slice(start, stop))
            start = stop
        return batches

    total = int(work[-1]) if count else 0
    return cut(bisect_left(range(total), True, key=lambda most_work: len(cut(most_work)) <= count))


def _draw(own: range, count: int, random: "np.random.RandomState") -> Integers:
    """Every pair as often as fits in `count`, and for the rest a random choice."""
    pairs = np.arange(own.start, own.stop, dtype=np.uint32)
    if count % len(own):
        random.shuffle(pairs)
    return np.resize(pairs, count)


def _even_bounds(running_total: Integers, parts: int) -> Integers:
    """Bounds of `parts` ranges with nearly equal totals. None is empty if the items suffice."""
    count = len(running_total)
    if count <= parts:
        return np.minimum(np.arange(parts + 1), count)
    index = np.arange(parts + 1)
    bounds = np.searchsorted(running_total, running_total[-1] * index // parts, side="right")
    bounds = np.maximum.accumulate(bounds - index).clip(max=count - parts) + index
    return np.asarray(bounds)
