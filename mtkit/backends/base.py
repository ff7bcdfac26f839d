"""The interface between text and a model: token ids in, hypotheses out. No torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mtkit.store.tokens import batches_by_length

Result = TypeVar("Result")
Pair = tuple[list[int], list[int]]  # a source's pieces and a target's, without EOS
Attention = NDArray[np.float32]  # (layers, heads, target pieces + 1, source pieces + 1)


class Example(NamedTuple):
    """A source like the one to translate, and the translation that the user wants for it."""

    pair: Pair
    weights: list[float]  # of the reward for each piece of the target, and for EOS


@dataclass(frozen=True, eq=False)
class Segment:
    """One sentence, as the model reads it."""

    source: list[int]  # without EOS
    limit: int  # the most pieces that the output may have
    prefix: Sequence[int] = ()  # that the output must start with; it counts as certain
    seed: tuple[int, int] = (0, 0)  # its line, and its number in that line: for sampling
    example: Example | None = None  # see steering.py


@dataclass(frozen=True)
class Hypothesis:
    pieces: list[int]  # without EOS
    score: float  # log P / length penalty


@dataclass(frozen=True)
class SearchOptions:
    beam: int = 1  # or, when sampling, the number of samples
    alpha: float = 0.6
    nbest: int = 1
    margin: float | None = None  # prune hypotheses that trail the best by this much log P
    no_repeat: int | None = None
    shortlist: bool = False
    sample: bool = False
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    seed: int = 1

    def draws(self, segment: Segment) -> NDArray[np.float64]:
        """Draw (steps, samples) random numbers, which do not depend on the segment's batch."""
        random = np.random.default_rng([self.seed, *segment.seed])
        return random.random((segment.limit + 1, self.beam))


Finished = list[tuple[Segment, list[Hypothesis]]]
Take = Callable[[int], list[Segment]]  # from a number of tokens to segments that fit in it


class Backend(ABC):
    """Every method may be called from several threads at once."""

    workers = 1  # batches that are best searched side by side

    def unsupported(self, options: SearchOptions) -> str | None:
        """Name the feature that this backend lacks for such a search, if any."""
        return None

    @abstractmethod
    def search(self, batch: Sequence[Segment], options: SearchOptions) -> list[list[Hypothesis]]:
        """Return each segment's hypotheses, best first."""

    @abstractmethod
    def score(self, pairs: Sequence[Pair]) -> list[list[float]]:
        """Return the log-probability of each target piece, and of EOS."""

    @abstractmethod
    def attention(self, pairs: Sequence[Pair]) -> list[Attention]:
        """Return the decoder's cross attention when it is forced to write each target."""

    def batch_tokens(self, options: SearchOptions) -> int:
        """Return the number of source tokens that a batch may have, with padding."""
        return 1024

    def stream(self, take: Take, options: SearchOptions) -> Iterator[Finished]:
        """Search until `take` has no more. A backend may also refill a batch as it runs."""
        while batch := take(self.batch_tokens(options)):
            yield list(zip(batch, self.search(batch, options), strict=True))


def length_penalty(length: int, alpha: float) -> float:
    """Return what search divides a hypothesis's log P by (section 6.1). The length counts EOS."""
    return float(((5 + length) / 6) ** alpha)


def in_batches(
    work: Callable[[list[Pair]], list[Result]], pairs: Sequence[Pair], tokens: int
) -> list[Result]:
    """Give `work` pairs of like length, up to that many padded tokens at a time."""
    lengths = np.array([max(map(len, pair)) + 1 for pair in pairs])
    order = np.argsort(-lengths, kind="stable")
    results: dict[int, Result] = {}
    for batch in batches_by_length(lengths[order], tokens):
        indices = order[batch].tolist()
        results.update(zip(indices, work([pairs[index] for index in indices]), strict=True))
    return [results[index] for index in range(len(pairs))]
