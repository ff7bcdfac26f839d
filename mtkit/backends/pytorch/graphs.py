"""Search whose every step has the same shapes, so that a GPU replays it as one CUDA graph.

`--cuda-graphs` turns it on, and `make bench-gpu` measures it.
"""

import torch
from torch import Tensor

from mtkit.backends.pytorch.search import Beam
from mtkit.model.attention import KeysValues, KVCache
from mtkit.model.packing import Packed
from mtkit.model.transformer import Transformer
from mtkit.store.tokens import Sentences
from mtkit.text.subwords import BOS


class FixedCache(KVCache):
    def __init__(self, size: int, newest: Tensor) -> None:
        """`newest` holds the entries that the current step writes."""
        super().__init__()
        self._size, self._newest = size, newest

    def append(self, kv: Tensor) -> Tensor:
        if self.store is None:
            self.store = kv.new_zeros(len(kv), self._size, kv.shape[2])
        return self.store.index_copy_(1, self._newest, kv)


class GraphDecoder:
    """It decodes every slot of every sentence to the end, live or not. All state changes in
    place."""

    def __init__(self, model: Transformer, sources: Sentences, width: int, steps: int) -> None:
        count, device = len(sources.lengths), model.device
        self._model, source = model, Packed.of(sources, device)
        self._memory = [KeysValues(source.pad(kv), source) for kv, _ in model.encode(source)]
        self._tokens = torch.full((count, width), BOS, device=device)
        self._parents, self._positions = (
            torch.zeros_like(self._tokens),
            torch.zeros_like(self._tokens),
        )
        self._newest = torch.arange(width, device=device)
        self._caches = [FixedCache(steps * width, self._newest) for _ in self._memory]
        self._mask = source.mask.new_zeros(count, width, steps * width)
        self._itself = torch.eye(width, dtype=torch.bool, device=device).expand(count, -1, -1)
        self._slots = torch.arange(count * width, device=device)
        self._steps = torch.arange(steps * width, device=device)[None] // width
        self._graph: torch.cuda.CUDAGraph | None = None

    def step(self, beam: Beam) -> Tensor:
        width = beam.parents.shape[1]  # 1 at first
        self._tokens[beam.sentences, :width] = beam.tokens[..., -1]
        self._parents[beam.sentences, :width] = beam.parents
        if self._tokens.is_cuda and beam.length == 2:  # the first step has warmed the kernels up
            self._capture()
        if self._graph:
            self._graph.replay()
        else:
            self._log_p = self._decode()
        return self._log_p[beam.owners * self._tokens.shape[1] + beam.rows % width]

    def select(self, kept: Tensor) -> None:
        """Do nothing, since its shapes must stay the same."""

    def _capture(self) -> None:
        # torch.cuda.graph would also collect garbage and empty the allocator, for each batch.
        self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(self._tokens.device)
        stream.wait_stream(torch.cuda.current_stream(self._tokens.device))
        with torch.cuda.stream(stream):
            self._graph.capture_begin(capture_error_mode="thread_local")
            self._log_p = self._decode()
            self._graph.capture_end()
        torch.cuda.current_stream(self._tokens.device).wait_stream(stream)

    def _decode(self) -> Tensor:
        self._mask.copy_(self._mask.take_along_dim(self._parents[..., None], dim=1))
        self._mask.index_copy_(2, self._newest, self._itself)
        grid = self._slots, self._slots.view_as(self._tokens), self._mask[:, None]
        newest = Packed(
            self._tokens.flatten(), self._positions.flatten(), *grid, key_positions=self._steps
        )
        logits = self._model.logits(self._model.decode(newest, self._memory, self._caches))
        self._positions += 1
        self._newest += len(self._newest)
        return logits.log_softmax(dim=-1, dtype=torch.float32)
