"""Steer a search towards the wording of an example: a similar source with a given translation.

The model first scores the example. Where it finds a piece of the translation unlikely, its own
wording differs from the user's, and that piece gets the missing log-probability as a reward
whenever a hypothesis comes to the same words. So the example's translation costs nothing for its
own source, and for another source just as much as that makes it less likely. A name or number
that the model would copy anyway earns no reward, and changes with the source.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mtkit.backends.base import Backend, Example, Segment
from mtkit.text.subwords import BOS, EOS, PAD

# The share of a reward that a piece gets anywhere, and more after the same one and two pieces.
_SHARES = (0.15, 0.45, 0.4)
_MARGIN = (
    2.0  # more after the same two pieces, since any change of a source moves all log P a little
)


class Reward(NamedTuple):
    """All rewards that apply are added to a piece's log-probability, which stays at most 0.

    None applies to a piece that would repeat a run of three, or a loop would cost nothing.
    """

    before_last: int  # of the hypothesis; PAD stands for any piece, and BOS for the start
    last: int
    piece: int
    amount: float


def rewards_for(batch: Sequence[Segment], backend: Backend) -> list[list[Reward]]:
    pairs = [segment.example.pair for segment in batch if segment.example]
    scores = iter(backend.score(pairs) if pairs else ())
    return [_rewards(x.example, next(scores)) if x.example else [] for x in batch]


def _rewards(example: Example, log_probs: list[float]) -> list[Reward]:
    amounts = defaultdict[tuple[int, int, int], float](float)
    pieces = [BOS, BOS, *example.pair[1], EOS]
    for index, (log_p, weight) in enumerate(zip(log_probs, example.weights, strict=True)):
        first, second, piece = pieces[index : index + 3]
        runs = (PAD, PAD, piece), (PAD, second, piece), (first, second, piece)
        for run, share, margin in zip(runs, _SHARES, (0, 0, _MARGIN), strict=True):
            amounts[run] = max(amounts[run], weight * (margin - share * log_p))
    return [Reward(*run, amount) for run, amount in amounts.items() if amount > 0]
