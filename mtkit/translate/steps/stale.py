"""Go back to the bare model where a near match has misled it."""

import math
from dataclasses import replace
from itertools import islice

from rapidfuzz.distance import Indel

from mtkit.memory.staleness import traces
from mtkit.text.subwords import EOS
from mtkit.translate.steps.search import Output, Searcher
from mtkit.translate.steps.segment import NearMatch
from mtkit.translate.steps.verify import sentence_faults

_HYPOTHESES, _WEAKER = 4, 0.4  # of a second steered search, and the share of its rewards
_CLOSE = 0.5  # pieces that are taken out or put in, for each piece of the source
# The lead is how much likelier a translation is for its own source than for the match's, in log P.
_CLEAR_LEAD = 2.0  # for each piece in which the two sources differ
_SHARE, _SLACK = 0.4, 1.0  # a smaller lead must be this share of the bare model's, less the slack


def without_stale(outputs: list[Output], searcher: Searcher) -> list[Output]:
    """Check a sentence's hypotheses. The bare model runs only if one of them is in doubt."""
    sentence = outputs[0].sentence
    if not (near := sentence.near):
        return outputs
    source = searcher.pair(outputs[0])[0]
    changes = Indel.distance(near.example.pair[0], source)
    # Where much differs, the lead is large even if one change is ignored, so it is not computed.
    is_close = changes <= _CLOSE * len(source)

    def lead(output: Output) -> float:
        return _lead(output, near, searcher) if changes and is_close else math.inf

    def is_sound(output: Output, excused: set[str], least_lead: float) -> bool:
        return _doubts(output, near, searcher) <= excused and lead(output) >= least_lead

    if all(is_sound(output, set(), _CLEAR_LEAD * changes) for output in outputs):
        return outputs
    (bare,) = searcher.search([sentence], len(outputs))
    if not bare or [x.text for x in bare] == [x.text for x in outputs]:
        return outputs
    # What the bare model does too is not the memory's doing.
    bar = _doubts(bare[0], near, searcher), _SHARE * lead(bare[0]) - _SLACK
    sound = [output for output in outputs if is_sound(output, *bar)]
    if is_close and not sound:
        weights = [_WEAKER * weight for weight in near.example.weights]
        weaker = near._replace(example=near.example._replace(weights=weights))
        (others,) = searcher.search([replace(sentence, near=weaker)], _HYPOTHESES, is_steered=True)
        sound = list(islice((output for output in others if is_sound(output, *bar)), 1))
    return [*sound, *bare][: len(outputs)]


def _doubts(output: Output, near: NearMatch, searcher: Searcher) -> set[str]:
    """Name all that may be wrong with a translation."""
    sentence, direction = output.sentence, searcher.request.direction
    source, text = sentence.masked(sentence.original), sentence.masked(output.text)
    faults = {fault.message for fault in sentence_faults(output, direction)}
    return faults | traces(source, text, near.entry, direction)


def _lead(output: Output, near: NearMatch, searcher: Searcher) -> float:
    source, target = searcher.pair(output)
    if (key := (*source, EOS, *target)) not in searcher.leads:
        own, other = searcher.backend.score([(source, target), (near.example.pair[0], target)])
        searcher.leads[key] = sum(own) - sum(other)
    return searcher.leads[key]
