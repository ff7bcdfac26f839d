"""The KV cache against running the whole model again."""

import numpy as np
import pytest
import torch
from support import CHOICES, CPU, random_model, random_sentences

from mtkit.backends.base import SearchOptions
from mtkit.backends.pytorch.decoders import CachedDecoder
from mtkit.backends.pytorch.graphs import GraphDecoder
from mtkit.backends.pytorch.search import EndAtLimit, OnlyText, beam_search
from mtkit.backends.pytorch.strategies import TopK
from mtkit.model.packing import Packed
from mtkit.store.tokens import Sentences, TokenArray
from mtkit.text.subwords import EOS, PAD

SHORTLISTS = torch.tensor(
    [[EOS, *range(5, 25)], [EOS, 4, 36, *[PAD] * 18], [EOS, *range(17, 37)], [EOS, 9, *[PAD] * 19]]
)


class UncachedDecoder:
    """The reference: each step runs the whole model again."""

    def __init__(self, model, sources, shortlists):
        self.model, self.sources, self.shortlists = model, TokenArray.of(sources), shortlists

    def step(self, beam):
        prefixes = beam.prefixes.numpy()
        source = Packed.of(self.sources.take(beam.owners.numpy()), CPU)
        targets = Sentences(prefixes.ravel(), np.full(len(prefixes), beam.length))
        logits = self.model(source, Packed.of(targets, CPU, causal=True))
        logits = logits.unflatten(0, prefixes.shape)[:, -1]
        if self.shortlists is not None:
            allowed = torch.zeros_like(logits).scatter_(1, self.shortlists[beam.owners], 1) > 0
            allowed[:, PAD] = False
            logits = logits.masked_fill(~allowed, -torch.inf)
        return logits.log_softmax(dim=-1)

    def select(self, kept):
        pass


class Twins:
    """Steps two predictors, and checks that they agree."""

    def __init__(self, *members):
        self.members, self.steps = members, 0

    def step(self, beam):
        found = [member.step(beam) for member in self.members]
        torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)
        self.steps += 1
        return found[0]

    def select(self, kept):
        for member in self.members:
            member.select(kept)


@pytest.mark.parametrize(
    ("keys", "shortlists", "lengths"),
    [
        *((choice, None, [9, 2, 19, 5]) for choice in CHOICES),
        ({"skip_brackets": True, "brackets": 16}, None, [9, 2, 19, 5]),
        ({"d_model": 21, "d_k": 3, "d_v": 11, "output_bias": True}, SHORTLISTS, [1, 1, 1, 1]),
    ],
)
@torch.inference_mode()
def test_the_cache_gives_the_plain_probabilities(keys, shortlists, lengths):
    model, sources, limits = random_model(37, **keys), random_sentences(lengths), [20, 3, 9, 12]
    twins = Twins(*(kind(model, sources, shortlists) for kind in (UncachedDecoder, CachedDecoder)))
    rules = [OnlyText([], CPU), EndAtLimit(limits, CPU)]
    found = beam_search(twins, TopK(3), rules, limits, SearchOptions(alpha=3), CPU)
    assert twins.steps > 17  # past the cache's first capacity
    for (best,), allowed in zip(found, [] if shortlists is None else shortlists, strict=False):
        assert set(best.pieces) <= set(allowed.tolist())


@pytest.mark.parametrize("keys", [{}, {"positions": "relative"}, {"positions": "rotary"}])
@torch.inference_mode()
def test_the_cache_of_fixed_shape_gives_them_too(keys):
    model, sources, limits = (
        random_model(37, **keys),
        random_sentences([9, 2, 19, 5]),
        [20, 3, 9, 12],
    )
    twins = Twins(UncachedDecoder(model, sources, None), GraphDecoder(model, sources, 3, 21))
    beam_search(
        twins,
        TopK(3),
        [OnlyText([], CPU), EndAtLimit(limits, CPU)],
        limits,
        SearchOptions(alpha=3),
        CPU,
    )
    assert twins.steps == 21
