"""The operators that the model is built from. A fast path passes in a subclass."""

import torch.nn.functional as F
from torch import Tensor, nn

from mtkit.model.packing import Packed


class Operators:
    Linear: type[nn.Linear] = nn.Linear
    LayerNorm: type[nn.LayerNorm] = nn.LayerNorm

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return F.dropout(x, rate)

    def attention(self, q: Tensor, kv: Tensor, queries: Packed, keys: Packed, heads: int) -> Tensor:
        """softmax(Q K^T / sqrt(d_k)) V, for each head of each sentence.

        q: (query tokens, heads * d_k). kv: (key tokens, heads * d_k + heads * d_v).
        """
        k, v = keys.pad(kv).tensor_split([q.shape[1]], dim=2)
        # Each becomes (sentences, heads, width, d).
        q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (queries.pad(q), k, v))
        mask = None if keys.causal else keys.mask
        mixed = F.scaled_dot_product_attention(q, k, v, mask, is_causal=keys.causal)
        return queries.pack(mixed.transpose(1, 2).flatten(2))


PLAIN = Operators()
