"""Steer a search towards the wording of examples: similar sources with their given translations.

The model first scores each example. Where it finds a piece of the translation unlikely, its own
wording differs from the user's, and that piece gets the missing log-probability as a reward
whenever a hypothesis comes to the same words. So the example's translation costs nothing for its
own source, and for another source just as much as that makes it less likely. A name or number
that the model would copy anyway earns no reward, and changes with the source.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mtkit.backends.base import Backend, Segment
from mtkit.text.subwords import BOS, EOS, PAD

# The share of a reward that a piece gets anywhere, and more after the same one and two pieces.
_SHARES = (0.2, 0.5, 0.3)
_MARGINS = (0, 0, 2)


class Reward(NamedTuple):
    """All rewards that apply are added to a piece's log-probability, which stays at most 0."""

    before_last: int  # of the hypothesis; PAD stands for any piece
    last: int
    piece: int
    amount: float


def rewards_for(batch: Sequence[Segment], backend: Backend) -> list[list[Reward]]:
    pairs = [pair for segment in batch for pair, _ in segment.examples]
    scores = iter(backend.score(pairs) if pairs else ())
    rewards = []
    for segment in batch:
        amounts = Counter[tuple[int, int, int]]()
        for (_, target), weights in segment.examples:
            pieces = [PAD, BOS, *target, EOS]
            runs = zip(pieces, pieces[1:], pieces[2:], strict=False)
            for run, log_p, weight in zip(runs, next(scores), weights, strict=True):
                for length, (share, margin) in enumerate(zip(_SHARES, _MARGINS, strict=True), 1):
                    key = (PAD, PAD, *run[-length:])[-3:]
                    amounts[key] = max(amounts[key], margin - weight * share * log_p)
        rewards.append([Reward(*key, amount) for key, amount in amounts.items() if amount > 0.01])
    return rewards
