"""Batched beam search with the length penalty of section 6.1.

A step asks the predictor for the next token's probabilities, lets the rules forbid some, and lets
the strategy choose which hypotheses go on. None of that reads a value from the device.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from mtkit.text.subwords import BOS, EOS

STEPS_BETWEEN_LOOKS = {"cpu": 1, "cuda": 8}  # each look at the beam makes the host wait for a GPU
_GRACE = 2  # under pruning, the free steps that a hypothesis gets to beat a finished one
_LEAST_FULL = 0.7  # a batch with fewer of its sentences alive is worth copying without the rest


@dataclass(frozen=True)
class Hypothesis:
    pieces: list[int]  # without EOS
    score: float


@dataclass(frozen=True)
class Beam:
    """A grid of places, (sentences, width). Only the places in `rows` go through the model."""

    sentences: Tensor  # (sentences,) the number of each in the batch
    tokens: Tensor  # (sentences, width, length), from BOS on
    log_p: Tensor  # (sentences, width), -inf in an empty place
    parents: Tensor  # (sentences, width) each hypothesis's place one step ago
    rows: Tensor  # (rows,) places in the flattened grid

    @classmethod
    def start(cls, count: int, width: int, device: torch.device) -> "Beam":
        tokens = torch.full((count, width, 1), BOS, device=device)
        log_p = torch.zeros(count, width, device=device)
        return cls(torch.arange(count, device=device), tokens, log_p, log_p.long(), _all(log_p))

    @property
    def length(self) -> int:
        """Of the outputs, once the coming step has added a token."""
        return self.tokens.shape[-1]

    @cached_property
    def prefixes(self) -> Tensor:
        """(rows, length)"""
        return self.tokens.flatten(0, 1).index_select(0, self.rows)

    @cached_property
    def owners(self) -> Tensor:
        """(rows,) the number of each row's sentence in the batch"""
        return self.sentences.index_select(0, self.rows // self.log_p.shape[1])

    @cached_property
    def occupants(self) -> Tensor:
        """(sentences, width) each place's row. An empty place borrows the first."""
        rows = self.rows.new_zeros(self.log_p.numel()).scatter_(0, self.rows, _all(self.rows))
        return rows.view_as(self.log_p)

    def extended(self, log_p: Tensor, parents: Tensor, newest: Tensor) -> "Beam":
        """Each argument is (sentences, new width)."""
        past = self.tokens.gather(1, parents[..., None].expand(-1, -1, self.length))
        tokens = torch.cat([past, newest[..., None]], dim=-1)
        return Beam(self.sentences, tokens, log_p, parents, _all(log_p))

    def select(self, kept: Tensor) -> "Beam":
        grids = (self.sentences, self.tokens, self.log_p, self.parents)
        sentences, tokens, log_p, parents = (grid.index_select(0, kept) for grid in grids)
        return Beam(sentences, tokens, log_p, parents, _all(log_p))


class Predictor(Protocol):
    """What search needs of a model, or of several."""

    def step(self, beam: Beam) -> Tensor:
        """The next token's log-probabilities, (rows, vocabulary)."""

    def select(self, kept: Tensor) -> None:
        """Go on with these of the beam's sentences alone."""


class Strategy(Protocol):
    @property
    def first_width(self) -> int: ...

    def extend(self, beam: Beam, next_log_p: Tensor, rules: Sequence["Rule"]) -> Beam:
        """The beam one token later. Only tokens that the rules leave may be chosen."""


Rule = Callable[[Beam, Tensor], None]  # sets the log-probability of forbidden tokens to -inf


def length_penalty(length: int, alpha: float) -> float:
    """The length counts EOS."""
    return ((5 + length) / 6) ** alpha


@dataclass(frozen=True)
class Goal:
    max_pieces: Sequence[int]  # of each sentence's output
    alpha: float
    nbest: int = 1
    margin: float | None = None  # prune what trails the leader by this much log P


def beam_search(
    predictor: Predictor,
    strategy: Strategy,
    rules: Sequence[Rule],
    goal: Goal,
    device: torch.device,
) -> list[list[Hypothesis]]:
    """For each sentence, the best outputs found by log P / length_penalty, best first."""
    count, longest = len(goal.max_pieces), max(goal.max_pieces)
    beam = Beam.start(count, strategy.first_width, device)
    finished = _Finished(count, goal.nbest, longest, device)
    penalties = [length_penalty(pieces + 1, goal.alpha) for pieces in goal.max_pieces]
    last_penalties = torch.tensor(penalties, device=device)

    for length in range(1, longest + 2):
        beam = strategy.extend(beam, predictor.step(beam), rules)

        # A finished hypothesis leaves the beam, whose next step fills its place.
        ended, penalty = beam.tokens[..., -1] == EOS, length_penalty(length, goal.alpha)
        to_beat = finished.add(beam, beam.log_p.masked_fill(~ended, -torch.inf) / penalty)
        # log P only falls, so at best a hypothesis keeps it up to the longest length allowed.
        can_win = ~ended & (beam.log_p / last_penalties[beam.sentences, None] > to_beat)
        if goal.margin:
            can_win &= beam.log_p > beam.log_p.amax(dim=1, keepdim=True) - goal.margin
            can_win &= beam.log_p / length_penalty(length + _GRACE, goal.alpha) > to_beat
        beam = replace(beam, log_p=beam.log_p.masked_fill(~can_win, -torch.inf))

        if length % STEPS_BETWEEN_LOOKS[device.type] == 0:
            alive = can_win.any(dim=1).nonzero()[:, 0]
            if not len(alive):
                break
            if len(alive) < _LEAST_FULL * len(can_win):
                beam, can_win = beam.select(alive), can_win[alive]
                predictor.select(alive)
            beam = replace(beam, rows=can_win.flatten().nonzero()[:, 0])
    return finished.hypotheses()


class _Finished:
    """Each sentence's best finished hypotheses so far."""

    def __init__(self, count: int, nbest: int, max_pieces: int, device: torch.device) -> None:
        self._scores = torch.full((count, nbest), -torch.inf, device=device)
        self._tokens = torch.full((count, nbest, max_pieces + 1), EOS, device=device)

    def add(self, beam: Beam, scores: Tensor) -> Tensor:
        """Returns the score that a newcomer must now beat, (sentences, 1)."""
        tokens = self._tokens[..., : beam.length - 1]
        scores = torch.cat([self._scores[beam.sentences], scores], dim=1)
        candidates = torch.cat([tokens[beam.sentences], beam.tokens[..., 1:]], dim=1)
        scores, best = scores.topk(self._scores.shape[1])
        self._scores[beam.sentences] = scores
        tokens[beam.sentences] = candidates.take_along_dim(best[..., None], dim=1)
        return scores[:, -1:]

    def hypotheses(self) -> list[list[Hypothesis]]:
        return [
            [
                Hypothesis(tokens[: tokens.index(EOS)], score)
                for tokens, score in zip(*sentence, strict=True)
                if score > -torch.inf
            ]
            for sentence in zip(self._tokens.tolist(), self._scores.tolist(), strict=True)
        ]


def _all(grid: Tensor) -> Tensor:
    return torch.arange(grid.numel(), device=grid.device)
