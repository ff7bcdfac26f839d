"""Which hypotheses go on at each step: the best, random samples, or those with given terms."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mtkit.backends.pytorch.search import Beam, Rule
from mtkit.text.subwords import EOS, PAD

_BLOCK = 64
LEAST_WIDTH = 10  # in a narrower beam, the groups crowd out the fluent hypotheses


@dataclass(frozen=True)
class TopK:
    """Beam search proper. A width of 1 is greedy search."""

    width: int
    first_width: int = 1

    def extend(self, beam: Beam, next_log_p: Tensor, rules: Sequence[Rule]) -> Beam:
        for rule in rules:
            rule(beam, next_log_p)
        gains, tokens = (grid[beam.occupants] for grid in top_k(next_log_p, self.width))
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
        gains = log_p.gather(1, chosen)[beam.occupants, 0]
        return beam.extended(beam.log_p + gains, places, newest[beam.occupants, 0])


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


class _Candidate(NamedTuple):
    log_p: float
    parent: int
    token: int
    progress: int


@dataclass(frozen=True)
class ConstrainedSearch:
    """Outputs that contain given terms, by dynamic beam allocation (Post and Vilar 2018).

    Hypotheses are grouped by how many of the terms' pieces they have, and the groups take turns
    to fill the beam. The group with the most goes first and gains a piece at each step, so some
    hypothesis always ends with every term.
    """

    terms: Sequence[Sequence[Sequence[int]]]  # the pieces of each term of each sentence
    max_pieces: Sequence[int]
    width: int
    first_width: int = 1

    def extend(self, beam: Beam, next_log_p: Tensor, rules: Sequence[Rule]) -> Beam:
        device, owners = next_log_p.device, beam.owners.tolist()
        # As strings, runs of pieces are found by `in` and `endswith`.
        prefixes = [_spell(prefix) for prefix in beam.prefixes.tolist()]
        terms = {owner: list(map(_spell, self.terms[owner])) for owner in set(owners)}
        needed = [
            [ord(term[_begun(prefix, term)]) for term in terms[owner] if term not in prefix]
            for prefix, owner in zip(prefixes, owners, strict=True)
        ]
        # Read before the rules apply, since a term outranks them.
        most = max(map(len, needed))
        padded = [tokens + [PAD] * (most - len(tokens)) for tokens in needed]
        forced = next_log_p.gather(1, torch.tensor(padded, dtype=torch.int64, device=device))
        for rule in rules:
            rule(beam, next_log_p)
        next_log_p[[row for row, tokens in enumerate(needed) if tokens], EOS] = -torch.inf
        gains, tokens, forced_gains = (
            each.tolist() for each in (*top_k(next_log_p, self.width), forced)
        )

        candidates: list[list[_Candidate]] = [[] for _ in beam.log_p]
        log_p = beam.log_p.flatten().tolist()
        for row, (place, owner) in enumerate(zip(beam.rows.tolist(), owners, strict=True)):
            sentence, parent = divmod(place, beam.log_p.shape[1])
            choices = dict(zip(tokens[row], gains[row], strict=True))
            if beam.length <= self.max_pieces[owner]:
                choices.update(zip(needed[row], forced_gains[row], strict=False))
            for token, gain in choices.items():
                if (total := log_p[place] + gain) > -torch.inf:
                    progress = _progress(prefixes[row] + chr(token), terms[owner])
                    candidates[sentence].append(_Candidate(total, parent, token, progress))
        chosen = [self._allocate(own) for own in candidates]
        grids = ([[candidate[field] for candidate in own] for own in chosen] for field in range(3))
        return beam.extended(*(torch.tensor(grid, device=device) for grid in grids))

    def _allocate(self, candidates: list[_Candidate]) -> list[_Candidate]:
        taken: Counter[int] = Counter()
        turns = []
        for candidate in sorted(candidates, reverse=True):
            # The likeliest of all goes on too, however many groups there are.
            first = not taken
            turns.append((taken[candidate.progress], -candidate.progress, first, candidate))
            taken[candidate.progress] += 1
        turns.sort()
        leader, likeliest = turns[:1], [turn for turn in turns[1:] if turn[2]]
        order = [*leader, *likeliest, *(turn for turn in turns[1:] if not turn[2])]
        empty = [_Candidate(-torch.inf, 0, PAD, 0)] * self.width
        return ([turn[-1] for turn in order] + empty)[: self.width]


def _spell(pieces: Sequence[int]) -> str:
    return "".join(map(chr, pieces))


def _begun(prefix: str, term: str) -> int:
    """How many of the term's first pieces the prefix ends with."""
    return next(count for count in range(len(term) - 1, -1, -1) if prefix.endswith(term[:count]))


def _progress(prefix: str, terms: Sequence[str]) -> int:
    whole = sum(len(term) for term in terms if term in prefix)
    return whole + max((_begun(prefix, term) for term in terms if term not in prefix), default=0)
