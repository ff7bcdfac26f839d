"""Load each update's pairs as micro-batches on the device."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch

from mtkit.config.recipe import Recipe
from mtkit.model.packing import Batch, Candidates
from mtkit.parsing.subwords import ParserSubwords
from mtkit.store.prepared import Prepared
from mtkit.store.tokens import DATA_REMEDY, Integers, Sentences, TokenArray
from mtkit.training.batches.noise import Noise
from mtkit.training.batches.plan import Plan, Split
from mtkit.training.batches.sampling import Sampler
from mtkit.training.batches.subword_dropout import SubwordDropout
from mtkit.util.errors import DamagedError


@dataclass(frozen=True)
class Update:
    shares: list[list[Batch]]  # this process's micro-batches, for each of its threads
    source_lengths: Integers  # of the pairs of all processes
    target_lengths: Integers
    outputs: int | None = None  # of a sampled softmax

    @classmethod
    def of(
        cls, source: Sentences, target: Sentences, split: Split, device: torch.device
    ) -> "Update":
        sources, targets = TokenArray.of(source), TokenArray.of(target)
        shares = [
            [Batch.of(sources.take(part), targets.take(part), device) for part in share]
            for share in split(source.lengths, target.lengths)
        ]
        return cls(shares, source.lengths, target.lengths)

    def among(self, candidates: Candidates) -> "Update":
        """The same update, with a softmax over those pieces."""
        shares = [[replace(x, candidates=candidates) for x in share] for share in self.shares]
        return replace(self, shares=shares, outputs=len(candidates.pieces))

    @property
    def batches(self) -> list[Batch]:
        return [batch for share in self.shares for batch in share]

    @property
    def tokens(self) -> int:
        return int(self.target_lengths.sum())


class Loader:
    def __init__(self, recipe: Recipe, data: Prepared, split: Split, device: torch.device) -> None:
        self._data, self._seed, self._device, self.split = data, recipe.seed, device, split
        self.plan = Plan(data.target, recipe.train.batch_tokens, recipe.seed, data.meta.corpora)
        rate = recipe.train.subword_dropout
        self._dropout = SubwordDropout(data.subwords, rate, data.meta.longest) if rate else None
        rate = 0 if isinstance(data.subwords, ParserSubwords) else recipe.train.noise
        self._noise = Noise(data.subwords, rate, data.meta.longest, data.starts()) if rate else None
        sampled, size = recipe.train.sampled_pieces, data.meta.vocab_size
        self._sampler = Sampler(data.target.tokens, size, sampled) if sampled else None

    def load(self, step: int, share: float = 1.0) -> Update:
        """Update number `step`, or a share of its pairs."""
        pairs = self.plan.pairs(step)
        pairs = pairs[: math.ceil(share * len(pairs))]
        source, target = self._data.source.take(pairs), self._data.target.take(pairs)
        if not (source.tokens.all() and target.tokens.all()):  # large arrays were not hashed
            raise DamagedError("The training data holds zeros in place of tokens", DATA_REMEDY)
        if self._noise:
            source, target = self._noise(
                source, target, np.random.RandomState([self._seed, step, 1])
            )
        if self._dropout:
            random = np.random.RandomState([self._seed, step, 0])
            source, target = self._dropout(source, random), self._dropout(target, random)
        update = Update.of(source, target, self.split, self._device)
        if self._sampler:
            random = np.random.RandomState([self._seed, step, 2])
            return update.among(self._sampler(target.tokens, random, self._device))
        return update

    def updates(self, first_step: int) -> Iterator[Update]:
        """For a GPU, a thread loads one update ahead. A CPU has no idle core for that."""
        if self._device.type == "cpu":
            yield from map(self.load, count(first_step))
            return
        # The current device is a setting of each thread.
        with ThreadPoolExecutor(1, "", torch.cuda.set_device, (self._device,)) as thread:
            coming = thread.submit(self.load, first_step)
            for step in count(first_step + 1):
                ready, coming = coming.result(), thread.submit(self.load, step)
                yield ready
