"""The Transformer as search sees it: one position at a time, with cached keys and values."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from mtkit.data.tokens import Sentences
from mtkit.decoding.beam import Beam, Predictor
from mtkit.decoding.network import Network
from mtkit.model.attention import concat_heads, split_heads
from mtkit.model.config import Architecture
from mtkit.model.packing import Packing, to_device
from mtkit.text.subwords import PAD

_STEPS_AHEAD = 16  # that a cache makes room for at once


class IncrementalDecoder:
    """A sentence's cache keeps every place of every step, and is never reordered. A mask tells
    each hypothesis which of those entries are its own past."""

    def __init__(self, network: Network, sources: Sentences, shortlists: Tensor | None) -> None:
        """`shortlists`: (sentences, pieces), all that each output may use, padded with PAD."""
        self._network, device = network, network.device
        tokens = to_device(sources.tokens.astype(np.int64), device)
        source, shape = Packing.of(sources.lengths, device), network.transformer.shape
        memories = network.transformer.encode(tokens, source)
        self._memories = [_Memory(shape, *each.by_head(), source.mask) for each in memories]
        self._caches = [_Cache(shape) for _ in memories]
        # (sentences, width, entries): 0 for a hypothesis's own past, -inf for the rest
        self._mask = memories[0].kv.new_zeros(len(sources.lengths), 1, 0)
        self._shortlist = None if shortlists is None else _Shortlist(network, shortlists)

    def step(self, beam: Beam) -> Tensor:
        count, width = beam.parents.shape
        past = self._mask.take_along_dim(beam.parents[..., None], dim=1)
        itself = torch.eye(width, dtype=past.dtype, device=past.device).log_()
        self._mask = torch.cat([past, itself.expand(count, -1, -1)], dim=-1)
        positions = torch.full_like(beam.rows, beam.length - 1)
        newest = Packing(positions, beam.rows, beam.occupants, self._mask[:, None])
        decoded = self._network.transformer.decode(
            beam.prefixes[:, -1], newest, self._memories, self._caches
        )
        if self._shortlist:
            return self._shortlist.log_p(decoded, newest)
        logits = self._network.logits(decoded).float()
        return torch.log_softmax(logits, dim=-1, out=logits)

    def select(self, kept: Tensor) -> None:
        self._mask = self._mask.index_select(0, kept)
        for part in (*self._memories, *self._caches, self._shortlist):
            if part:
                part.select(kept)


class _Memory:
    """The encoder's keys and values, padded once. A sentence's hypotheses all share its own."""

    def __init__(self, shape: Architecture, *keys_values_mask: Tensor) -> None:
        self._shape, self._held = shape, list(keys_values_mask)

    def attend(self, projected: Tensor, packing: Packing) -> Tensor:
        q, (k, v, mask) = split_heads(packing.pad(projected), self._shape), self._held
        return packing.pack(concat_heads(scaled_dot_product_attention(q, k, v, mask)))

    def select(self, kept: Tensor) -> None:
        self._held = [each.index_select(0, kept) for each in self._held]


class _Cache:
    """One layer's keys and values, each (sentences, heads, capacity, d)."""

    def __init__(self, shape: Architecture) -> None:
        self._shape, self._sizes = shape, [shape.keys_width, shape.keys_width, shape.values_width]
        self._stores: list[Tensor] = []
        self._used = 0

    def attend(self, projected: Tensor, packing: Packing) -> Tensor:
        parts = packing.pad(projected).split(self._sizes, dim=2)
        q, *newest = (split_heads(part, self._shape) for part in parts)
        start, self._used = self._used, self._used + q.shape[2]
        if not self._stores or self._used > self._stores[0].shape[2]:
            capacity = self._used + _STEPS_AHEAD * packing.occupants.shape[1]
            self._stores = [_with_capacity(old, capacity) for old in self._stores or newest]
        for store, new in zip(self._stores, newest, strict=True):
            store[:, :, start : self._used] = new
        k, v = (store[:, :, : self._used] for store in self._stores)
        return packing.pack(concat_heads(scaled_dot_product_attention(q, k, v, packing.mask)))

    def select(self, kept: Tensor) -> None:
        self._stores = [store.index_select(0, kept) for store in self._stores]


def _with_capacity(old: Tensor, capacity: int) -> Tensor:
    store = old.new_empty(*old.shape[:2], capacity, old.shape[3])
    store[:, :, : old.shape[2]] = old
    return store


class _Shortlist:
    """The output projection, for each sentence's own few hundred pieces."""

    def __init__(self, network: Network, pieces: Tensor) -> None:
        model = network.transformer
        self._pieces, self._vocab_size = pieces, len(model.embedding.weight)
        self._weight = torch.embedding(model.embedding.weight, pieces)
        bias = torch.zeros_like(pieces).float() if model.bias is None else model.bias[pieces]
        self._bias = bias.masked_fill(pieces == PAD, -torch.inf)[:, None]

    def log_p(self, decoded: Tensor, newest: Packing) -> Tensor:
        logits = newest.pack(torch.baddbmm(self._bias, newest.pad(decoded), self._weight.mT))
        pieces = self._pieces.index_select(0, newest.slots // newest.occupants.shape[1])
        log_p = logits.log_softmax(dim=-1, dtype=torch.float32)
        nothing = log_p.new_full((len(pieces), self._vocab_size), -torch.inf)
        return nothing.scatter_(1, pieces, log_p)

    def select(self, kept: Tensor) -> None:
        self._pieces, self._weight, self._bias = (
            each.index_select(0, kept) for each in (self._pieces, self._weight, self._bias)
        )


class Ensemble:
    def __init__(self, members: Sequence[Predictor]) -> None:
        self._members = members

    def step(self, beam: Beam) -> Tensor:
        return mean_probability([member.step(beam) for member in self._members])

    def select(self, kept: Tensor) -> None:
        for member in self._members:
            member.select(kept)


def mean_probability(log_p: list[Tensor]) -> Tensor:
    """In logarithms, as it came."""
    if len(log_p) == 1:
        return log_p[0]
    return torch.stack(log_p).logsumexp(dim=0) - math.log(len(log_p))
