"""The Transformer as search sees it: one position at a time, with cached keys and values."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mtkit.data.tokens import Sentences
from mtkit.model.attention import Cache
from mtkit.model.packing import Packing, to_device
from mtkit.model.transformer import Transformer
from mtkit.text.subwords import BOS, EOS, PAD, UNK


class IncrementalDecoder:
    def __init__(self, model: Transformer, sources: Sentences, blank_pieces: Sequence[int]) -> None:
        device = model.embedding.weight.device
        self._model = model
        self._memories = model.encode(
            to_device(sources.tokens.astype(np.int64), device), Packing.of(sources.lengths, device)
        )
        self._caches = [Cache() for _ in self._memories]
        self._position = 0
        self._never = torch.tensor([PAD, UNK, BOS], device=device)
        self._no_text = torch.tensor([EOS, *blank_pieces], device=device)

    def step(self, tokens: Tensor) -> Tensor:
        newest = Packing(torch.full_like(tokens, self._position))
        decoded = self._model.decode(tokens, newest, self._memories, self._caches)
        log_p = self._model.logits(decoded).log_softmax(dim=-1, dtype=torch.float32)
        log_p.index_fill_(1, self._never, -torch.inf)
        # No output is empty: it cannot end at once, and after a leading blank comes text.
        if self._position == 0:
            log_p[:, EOS] = -torch.inf
        elif self._position == 1:
            log_p[torch.isin(tokens, self._no_text).nonzero(), self._no_text] = -torch.inf
        self._position += 1
        return log_p

    def select(self, hypotheses: Tensor, sentences: Tensor | None) -> None:
        for cache in self._caches:
            cache.select(hypotheses)
        if sentences is not None:
            self._memories = [memory.select(sentences) for memory in self._memories]
