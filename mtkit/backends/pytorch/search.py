"""Batched beam search with the length penalty of section 6.1.

At each step a decoder gives the next token's probabilities, the rules forbid or favour some, and a
strategy chooses the hypotheses that go on. None of that needs a host sync.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

from mtkit.backends.base import Hypothesis, SearchOptions, length_penalty
from mtkit.backends.steering import Reward
from mtkit.text.subwords import BOS, EOS, PAD, UNK

STEPS_BETWEEN_SYNCS = {"cpu": 1, "cuda": 8}  # only then does the host read the beam
_GRACE = 2  # under pruning, the free steps that a hypothesis gets to beat a finished one
_LEAST_FULL = 0.7  # a batch with fewer of its sentences alive is worth copying without the rest


@dataclass(frozen=True)
class Beam:
    """A grid of slots, (sentences, width). Only the slots in `rows` go through the model."""

    sentences: Tensor  # (sentences,) the number of each in the batch
    tokens: Tensor  # (sentences, width, length), from BOS on
    log_p: Tensor  # (sentences, width), -inf in an empty slot
    parents: Tensor  # (sentences, width) each hypothesis's slot one step ago
    rows: Tensor  # (rows,) slots in the flattened grid

    @classmethod
    def start(cls, count: int, width: int, device: torch.device) -> "Beam":
        tokens = torch.full((count, width, 1), BOS, device=device)
        log_p = torch.zeros(count, width, device=device)
        return cls(torch.arange(count, device=device), tokens, log_p, log_p.long(), _all(log_p))

    @property
    def length(self) -> int:
        """The length of the outputs, once the coming step has added a token."""
        return self.tokens.shape[-1]

    @cached_property
    def prefixes(self) -> Tensor:
        """The tokens of each row so far, (rows, length)."""
        return self.tokens.flatten(0, 1).index_select(0, self.rows)

    @cached_property
    def owners(self) -> Tensor:
        """The number of each row's sentence in the batch, (rows,)."""
        return self.sentences.index_select(0, self.rows // self.log_p.shape[1])

    @cached_property
    def pad_index(self) -> Tensor:
        """The row of each slot, (sentences, width). An empty slot borrows the first."""
        rows = self.rows.new_zeros(self.log_p.numel()).scatter_(0, self.rows, _all(self.rows))
        return rows.view_as(self.log_p)

    def extended(self, log_p: Tensor, parents: Tensor, newest: Tensor) -> "Beam":
        """Add a token to each chosen parent. Each argument is (sentences, new width)."""
        past = self.tokens.gather(1, parents[..., None].expand(-1, -1, self.length))
        tokens = torch.cat([past, newest[..., None]], dim=-1)
        return Beam(self.sentences, tokens, log_p, parents, _all(log_p))

    def select(self, kept: Tensor) -> "Beam":
        grids = (self.sentences, self.tokens, self.log_p, self.parents)
        sentences, tokens, log_p, parents = (grid.index_select(0, kept) for grid in grids)
        return Beam(sentences, tokens, log_p, parents, _all(log_p))


class Decoder(Protocol):
    """What search needs of a model, or of several."""

    def step(self, beam: Beam) -> Tensor:
        """Return the next token's log-probabilities, (rows, vocabulary)."""

    def select(self, kept: Tensor) -> None:
        """Go on with these of the beam's sentences alone."""


class Strategy(Protocol):
    @property
    def first_width(self) -> int:
        """The number of hypotheses at the first step."""

    def extend(self, beam: Beam, next_log_p: Tensor, rules: Sequence["Rule"]) -> Beam:
        """Return the beam one token later, with only tokens that the rules allow."""


Rule = Callable[[Beam, Tensor], None]  # sets the log-probability of forbidden tokens to -inf


def beam_search(
    decoder: Decoder,
    strategy: Strategy,
    rules: Sequence[Rule],
    limits: Sequence[int],
    options: SearchOptions,
    device: torch.device,
) -> list[list[Hypothesis]]:
    """Find each sentence's best outputs within its limit, by log P / length_penalty."""
    count, longest = len(limits), max(limits)
    beam = Beam.start(count, strategy.first_width, device)
    finished = _Finished(count, options.nbest, longest, device)
    penalties = [length_penalty(pieces + 1, options.alpha) for pieces in limits]
    last_penalties = torch.tensor(penalties, device=device)

    for length in range(1, longest + 2):
        beam = strategy.extend(beam, decoder.step(beam), rules)

        # A finished hypothesis leaves the beam, whose next step fills its slot.
        ended, penalty = beam.tokens[..., -1] == EOS, length_penalty(length, options.alpha)
        to_beat = finished.add(beam, beam.log_p.masked_fill(~ended, -torch.inf) / penalty)
        # log P only falls, so at best a hypothesis keeps it up to the longest length allowed.
        can_win = ~ended & (beam.log_p / last_penalties[beam.sentences, None] > to_beat)
        if options.margin:
            can_win &= beam.log_p > beam.log_p.amax(dim=1, keepdim=True) - options.margin
            can_win &= beam.log_p / length_penalty(length + _GRACE, options.alpha) > to_beat
        beam = replace(beam, log_p=beam.log_p.masked_fill(~can_win, -torch.inf))

        if length % STEPS_BETWEEN_SYNCS[device.type] == 0:
            alive = can_win.any(dim=1).nonzero()[:, 0]
            if not len(alive):
                break
            if len(alive) < _LEAST_FULL * len(can_win):
                beam, can_win = beam.select(alive), can_win[alive]
                decoder.select(alive)
            beam = replace(beam, rows=can_win.flatten().nonzero()[:, 0])
    return finished.hypotheses()


class _Finished:
    """Each sentence's best finished hypotheses so far."""

    def __init__(self, count: int, nbest: int, max_pieces: int, device: torch.device) -> None:
        self._scores = torch.full((count, nbest), -torch.inf, device=device)
        self._tokens = torch.full((count, nbest, max_pieces + 1), EOS, device=device)

    def add(self, beam: Beam, scores: Tensor) -> Tensor:
        """Add the beam's hypotheses, and return the score to beat from now on, (sentences, 1)."""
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


class ForcedPrefix:
    """Each output starts with given pieces, such as a language's token. All have as many."""

    def __init__(self, prefixes: Sequence[Sequence[int]], device: torch.device) -> None:
        self._prefixes = torch.tensor(prefixes, dtype=torch.int64, device=device)

    def __call__(self, beam: Beam, next_log_p: Tensor) -> None:
        if beam.length <= self._prefixes.shape[1]:
            next_log_p.fill_(-torch.inf).scatter_(
                1, self._prefixes[beam.owners, beam.length - 1, None], 0
            )


class Rewards:
    """Make the pieces of examples likelier. backends/steering.py tells by how much."""

    def __init__(self, rewards: Sequence[Sequence[Reward]], device: torch.device) -> None:
        width, nothing = max(map(len, rewards)), Reward(PAD, PAD, PAD, 0.0)
        rows = [[*each, *[nothing] * (width - len(each))] for each in rewards]
        table = torch.tensor(rows, device=device)  # (sentences, rewards, 4)
        self._pieces, self._amounts = table[..., :3].long(), table[..., 3]

    def __call__(self, beam: Beam, next_log_p: Tensor) -> None:
        pieces = self._pieces[beam.owners]
        runs = pad(beam.prefixes, (2, 0), value=BOS).unfold(1, 3, 1)  # (rows, runs, 3)
        last_two = runs[:, -1:, 1:]
        applies = ((pieces[..., :2] == PAD) | (pieces[..., :2] == last_two)).all(dim=-1)
        repeating = torch.where((runs[..., :2] == last_two).all(dim=-1), runs[..., 2], PAD)
        applies &= (pieces[..., 2:] != repeating[:, None]).all(dim=-1)
        amounts = self._amounts[beam.owners] * applies
        next_log_p.scatter_add_(1, pieces[..., 2], amounts).clamp_(max=0)


class OnlyText:
    """Forbid control tokens, and an output that ends at once or after a lone blank."""

    def __init__(
        self, blanks: Sequence[int], device: torch.device, prefix: int = 0, allow_unk: bool = False
    ) -> None:
        self._no_text, self._prefix = torch.tensor([EOS, *blanks], device=device), prefix
        self._never = torch.tensor([PAD, BOS] if allow_unk else [PAD, UNK, BOS], device=device)

    def __call__(self, beam: Beam, next_log_p: Tensor) -> None:
        next_log_p.index_fill_(1, self._never, -torch.inf)
        if beam.length == self._prefix + 1:
            next_log_p[:, EOS] = -torch.inf
        elif beam.length == self._prefix + 2:
            is_blank = (beam.prefixes[:, -1:] == self._no_text).any(dim=1, keepdim=True)
            next_log_p.scatter_(1, torch.where(is_blank, self._no_text, PAD), -torch.inf)


class EndAtLimit:
    def __init__(self, max_pieces: Sequence[int], device: torch.device) -> None:
        self._least, self._limits = min(max_pieces), torch.tensor(max_pieces, device=device)

    def __call__(self, beam: Beam, next_log_p: Tensor) -> None:
        if beam.length > self._least:
            at_limit = self._limits[beam.owners, None] < beam.length
            for others in (next_log_p[:, :EOS], next_log_p[:, EOS + 1 :]):
                others.masked_fill_(at_limit, -torch.inf)


class NoRepeats:
    """No run of `size` pieces occurs twice."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __call__(self, beam: Beam, next_log_p: Tensor) -> None:
        if beam.length > self._size:
            runs = beam.prefixes.unfold(1, self._size, 1)  # (rows, runs, size)
            would_repeat = (runs[..., :-1] == runs[:, -1:, 1:]).all(dim=-1)
            next_log_p.scatter_(1, torch.where(would_repeat, runs[..., -1], PAD), -torch.inf)
