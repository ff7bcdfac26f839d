"""Faster ways to train on a GPU. Recipe keys turn them on, and `make bench-gpu` times them."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import varlen

from mtkit.config.architecture import Architecture
from mtkit.model.operators import Operators, is_unmodified
from mtkit.model.packing import Batch, Packed
from mtkit.model.transformer import Transformer
from mtkit.training.loss import Loss


class VarlenOperators(Operators):
    """Flash attention straight on the packed tokens, with no grid and no mask."""

    def attention(
        self,
        q: Tensor,
        kv: Tensor,
        queries: Packed,
        keys: Packed,
        shape: Architecture,
        training: bool,
    ) -> Tensor:
        is_plain = keys.mask.dtype == torch.bool and not shape.attention_dropout
        fits = shape.key_size == shape.value_size and shape.key_size % 8 == 0
        if not (is_plain and fits and kv.ndim == 2 and q.dtype != torch.float32):
            return super().attention(q, kv, queries, keys, shape, training)
        q, k, v = (x.unflatten(1, (shape.heads, -1)) for x in (q, *kv.chunk(2, dim=1)))
        # Padding repeats a sentence's last token, so the last column tells where each ends.
        bounds = [F.pad(x.pad_index[:, -1] + 1, (1, 0)).int() for x in (queries, keys)]
        longest = [x.pad_index.shape[1] for x in (queries, keys)]
        heads: Any = varlen.varlen_attn(
            q,
            k,
            v,
            bounds[0],
            bounds[1],
            longest[0],
            longest[1],
            scale=shape.attention_scale,
            window_size=(-1, 0 if keys.causal else -1),
        )
        return heads.flatten(1)


@dataclass(frozen=True)
class CompiledLoss(Loss):
    """The compiler fuses the softmax into few kernels, and keeps no fp32 copy of the logits."""

    def __call__(self, model: Transformer, batch: Batch) -> Tensor:
        has_more = self.r_drop or batch.candidates or model.bias is not None
        if has_more or not is_unmodified(model, [Transformer]):
            return super().__call__(model, batch)
        decoded = model.decode(batch.target, model.encode(batch.source))
        return _compiled()(decoded, model.embedding.output_weight(), batch.labels, self.smoothing)


@cache
def _compiled() -> Any:
    def loss(decoded: Tensor, weight: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        logits = F.linear(decoded, weight).float()
        return F.cross_entropy(logits, labels, label_smoothing=smoothing, reduction="sum")

    return torch.compile(loss, dynamic=True)
