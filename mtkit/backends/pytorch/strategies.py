"""Which hypotheses go on at each step: the best ones, or random samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mtkit.backends.pytorch.search import Beam, Rule

_BLOCK = 64


@dataclass(frozen=True)
class TopK:
    """Beam search proper. A width of 1 is greedy search."""

    width: int
    first_width: int = 1

    def extend(self, beam: Beam, next_log_p: Tensor, rules: Sequence[Rule]) -> Beam:
        for rule in rules:
            rule(beam, next_log_p)
        gains, tokens = (grid[beam.pad_index] for grid in top_k(next_log_p, self.width))
        candidates = (beam.log_p[..., None] + gains).flatten(1)
        log_p, best = candidates.topk(min(self.width, candidates.shape[1]))
        return beam.extended(log_p, best // gains.shape[-1], tokens.flatten(1).gather(1, best))


@dataclass(frozen=True)
class Sampling:
    """Each slot draws its own tokens. Scores stay the model's, whatever the temperature."""

    draws: Tensor  # (sentences, samples, steps), uniform
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None

    @property
    def first_width(self) -> int:
        return self.draws.shape[1]

    def extend(self, beam: Beam, next_log_p: Tensor, rules: Sequence[Rule]) -> Beam:
        for rule in rules:
            rule(beam, next_log_p)
        log_p, tokens = next_log_p, None
        if self.top_k or self.top_p:
            log_p, tokens = top_k(next_log_p, self.top_k or next_log_p.shape[1])
        p = (log_p / self.temperature).softmax(dim=1)
        if self.top_p:
            p = p.masked_fill(p.cumsum(dim=1) - p >= self.top_p, 0)
        total = p.cumsum(dim=1, dtype=torch.float64)
        draws = self.draws[beam.sentences, :, beam.length - 1].flatten()[beam.rows, None]
        chosen = torch.searchsorted(total, draws * total[:, -1:], right=True)
        chosen = chosen.clamp(max=total.shape[1] - 1)
        newest = chosen if tokens is None else tokens.gather(1, chosen)
        places = torch.arange(self.first_width, device=p.device).expand_as(beam.parents)
        gains = log_p.gather(1, chosen)[beam.pad_index, 0]
        return beam.extended(beam.log_p + gains, places, newest[beam.pad_index, 0])


def top_k(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Equal to `x.topk(k)`. A CPU finds maxima far faster than it sorts, and the k largest
    values of a row lie in the k blocks that have the largest maxima."""
    size = x.shape[1]
    whole = size - size % _BLOCK
    if not x.is_cpu or whole < 4 * k * _BLOCK:
        values, columns = x.topk(min(k, size))
        return values, columns
    blocks = x[:, :whole].unflatten(1, (-1, _BLOCK)).amax(dim=2).topk(k).indices
    columns = (blocks[..., None] * _BLOCK + torch.arange(_BLOCK)).flatten(1)
    if whole < size:
        columns = torch.cat([columns, torch.arange(whole, size).expand(len(x), -1)], dim=1)
    values, best = x.gather(1, columns).topk(k)
    return values, columns.gather(1, best)
