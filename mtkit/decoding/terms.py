"""Search for outputs that contain given terms, by dynamic beam allocation (Post and Vilar 2018).

Hypotheses are grouped by how many of the terms' pieces they have, and the groups take turns to
fill the beam. The group with the most goes first, and gains a piece at each step, so some
hypothesis always ends with every term.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mtkit.decoding.beam import Beam, Rule
from mtkit.decoding.strategies import top_k
from mtkit.text.subwords import EOS, PAD

LEAST_WIDTH = 10  # in a narrower beam, the groups crowd out the fluent hypotheses


class _Candidate(NamedTuple):
    log_p: float
    parent: int
    token: int
    progress: int


@dataclass(frozen=True)
class WithTerms:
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
