"""Batched beam search with the length penalty of section 6.1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from mtkit.text.subwords import BOS, EOS


class Predictor(Protocol):
    """What search needs of a model. Each sentence has as many hypotheses, in adjacent rows."""

    def step(self, tokens: Tensor) -> Tensor:
        """Each hypothesis's newest token, to (hypotheses, vocabulary) log-probabilities."""

    def select(self, hypotheses: Tensor, sentences: Tensor | None) -> None:
        """Go on with these hypotheses, which belong to these sentences (None: all)."""


@dataclass(frozen=True)
class Hypothesis:
    pieces: list[int]  # without EOS
    score: float


def length_penalty(length: Tensor | int, alpha: float) -> Tensor | float:
    """The length counts EOS."""
    return ((5 + length) / 6) ** alpha


def beam_search(
    predictor: Predictor, max_pieces: Sequence[int], beam: int, alpha: float, device: torch.device
) -> list[Hypothesis]:
    """For each sentence, the best output found by log P / length_penalty. Beam 1 is greedy."""
    count = len(max_pieces)
    results = [Hypothesis([], -torch.inf)] * count
    # One row for each sentence that is still searched:
    sentences = torch.arange(count, device=device)
    limits = torch.tensor(max_pieces, device=device)
    best = torch.full((count,), -torch.inf, device=device)  # the score to beat
    log_p = torch.zeros(count, 1, device=device)  # (sentences, hypotheses)
    tokens = torch.full((count, 1, 1), BOS, device=device)  # (sentences, hypotheses, length)

    while len(sentences):
        length = tokens.shape[-1]  # of the outputs, once this step has added a token
        next_log_p = predictor.step(tokens[..., -1].flatten()).unflatten(0, log_p.shape)
        _force_end(next_log_p, limits < length)
        log_p, parents, newest = _best_extensions(log_p, next_log_p, beam)
        rows = torch.arange(len(sentences), device=device)[:, None]
        hypotheses = rows * tokens.shape[1] + parents
        tokens = torch.cat([tokens[rows, parents], newest[..., None]], dim=-1)

        # A finished hypothesis leaves the beam, whose next step fills its place.
        ended = newest == EOS
        scores, winners = torch.where(ended, log_p, -torch.inf).max(dim=1)
        scores = scores / length_penalty(length, alpha)
        better = (scores > best).nonzero()[:, 0]
        for sentence, pieces, score in zip(
            sentences[better].tolist(),
            tokens[better, winners[better], 1:-1].tolist(),
            scores[better].tolist(),
            strict=True,
        ):
            results[sentence] = Hypothesis(pieces, score)
        best = torch.maximum(best, scores)
        log_p = log_p.masked_fill(ended, -torch.inf)

        # log P only falls, so at best a hypothesis keeps it up to the longest length allowed.
        can_win = log_p.amax(dim=1) / length_penalty(limits + 1, alpha) > best
        kept = None if can_win.all() else can_win.nonzero()[:, 0]
        if kept is not None:
            sentences, limits, best = sentences[kept], limits[kept], best[kept]
            log_p, tokens, hypotheses = log_p[kept], tokens[kept], hypotheses[kept]
        if kept is not None or beam > 1:
            predictor.select(hypotheses.flatten(), kept)
    return results


def _force_end(next_log_p: Tensor, at_limit: Tensor) -> None:
    if at_limit.any():
        next_log_p[at_limit, :, :EOS] = -torch.inf
        next_log_p[at_limit, :, EOS + 1 :] = -torch.inf


def _best_extensions(log_p: Tensor, next_log_p: Tensor, beam: int) -> tuple[Tensor, Tensor, Tensor]:
    """The best (log P, parent hypothesis, token) of each sentence, each (sentences, beam)."""
    vocab_size = next_log_p.shape[-1]
    candidates = next_log_p.add_(log_p[..., None]).flatten(1)
    top, index = candidates.topk(min(beam, candidates.shape[1]))
    return top, index // vocab_size, index % vocab_size
