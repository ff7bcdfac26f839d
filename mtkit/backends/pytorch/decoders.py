"""The model as search sees it: a beam in, the next token's log-probabilities out."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from mtkit.backends.pytorch.search import Beam, Decoder
from mtkit.model.attention import KeysValues, KVCache
from mtkit.model.packing import Packed
from mtkit.model.transformer import Transformer
from mtkit.store.tokens import Sentences
from mtkit.text.subwords import PAD


class CachedDecoder:
    """Decode one position at a time, with a KV cache."""

    def __init__(self, model: Transformer, sources: Sentences, shortlists: Tensor | None) -> None:
        """`shortlists` is (sentences, pieces): all that each output may use, padded with PAD."""
        self._model, self._shortlists = model, shortlists
        source = Packed.of(sources, model.device)
        self._memory = [KeysValues(source.pad(kv), source) for kv, _ in model.encode(source)]
        self._caches = [KVCache() for _ in self._memory]
        # (sentences, width, entries): which entries of the cache are a hypothesis's own past
        self._mask = source.mask.new_zeros(len(sources.lengths), 1, 0)
        self._steps = source.tokens.new_zeros(1, 0)  # that wrote each entry

    def step(self, beam: Beam) -> Tensor:
        model, (count, width) = self._model, beam.parents.shape
        past = self._mask.take_along_dim(beam.parents[..., None], dim=1)
        itself = torch.eye(width, dtype=past.dtype, device=past.device)
        self._mask = torch.cat([past, itself.expand(count, -1, -1)], dim=-1)
        self._steps = F.pad(self._steps, (0, width), value=beam.length - 1)
        tokens, grid = beam.prefixes[:, -1], (beam.rows, beam.pad_index, self._mask[:, None])
        positions = torch.full_like(tokens, beam.length - 1)
        newest = Packed(tokens, positions, *grid, prefixes=beam.prefixes, key_positions=self._steps)
        logits = model.logits(model.decode(newest, self._memory, self._caches))
        return _log_softmax(logits, self._shortlists, beam)

    def select(self, kept: Tensor) -> None:
        self._mask = self._mask[kept]
        source = replace(self._memory[0].source, mask=self._memory[0].source.mask[kept])
        self._memory = [KeysValues(kv[kept], source) for kv, _ in self._memory]
        for cache in self._caches:
            cache.store = None if cache.store is None else cache.store[kept]


class Ensemble:
    def __init__(self, members: Sequence[Decoder]) -> None:
        self._members = members

    def step(self, beam: Beam) -> Tensor:
        return mean_probability([member.step(beam) for member in self._members])

    def select(self, kept: Tensor) -> None:
        for member in self._members:
            member.select(kept)


def mean_probability(log_p: list[Tensor]) -> Tensor:
    """Return the log of the mean probability."""
    if len(log_p) == 1:
        return log_p[0]
    return torch.stack(log_p).logsumexp(dim=0) - math.log(len(log_p))


def _log_softmax(logits: Tensor, shortlists: Tensor | None, beam: Beam) -> Tensor:
    if shortlists is not None:
        pieces = shortlists[beam.owners]
        allowed = logits.gather(1, pieces).masked_fill(pieces == PAD, -torch.inf)
        logits = torch.full_like(logits, -torch.inf).scatter_(1, pieces, allowed)
    return logits.log_softmax(dim=-1, dtype=torch.float32)
