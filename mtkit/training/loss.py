"""The loss as the papers state it. fast/chunked_loss.py is its fast path."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtkit.config.recipe import Precision
from mtkit.model.hardware import autocast
from mtkit.model.packing import Batch
from mtkit.model.transformer import Transformer


@dataclass(frozen=True)
class Loss:
    """Section 5.4: cross entropy with label smoothing, summed over tokens.

    R-Drop (Liang et al. 2021) takes the mean of two passes p and q with different dropout, and
    adds alpha / 4 * (KL(p || q) + KL(q || p)).
    """

    smoothing: float = 0.0
    r_drop: float = 0.0  # alpha

    @property
    def passes(self) -> int:
        return 2 if self.r_drop else 1

    def __call__(self, model: Transformer, batch: Batch) -> Tensor:
        logits = torch.stack([model(batch.source, batch.target) for _ in range(self.passes)])
        logits = logits.to(model.embedding.weight.dtype)  # (passes, tokens, vocabulary)
        labels = batch.labels
        if sample := batch.candidates:
            logits, labels = logits[..., sample.pieces] + sample.bias, sample.index(labels)
        loss = F.cross_entropy(
            logits.flatten(0, 1),
            labels.repeat(self.passes),
            label_smoothing=self.smoothing,
            reduction="sum",
        )
        if self.r_drop:
            log_p, log_q = logits.log_softmax(dim=-1)
            loss = loss + self.r_drop / 2 * ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum()
        return loss / self.passes


class Objective(nn.Module):
    """A batch's loss. It is a module because DDP must see every use of a parameter."""

    def __init__(
        self, model: Transformer, loss: Loss, precision: Precision, casts: bool = True
    ) -> None:
        super().__init__()
        self.model, self.loss, self.precision = model, loss, precision
        self.autocast: Precision = precision if casts else "fp32"

    def forward(self, batch: Batch) -> Tensor:
        with autocast(self.model.device, self.autocast):
            return self.loss(self.model, batch)
