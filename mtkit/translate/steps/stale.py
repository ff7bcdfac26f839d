"""Go back to the bare model where a near match has misled it."""

from itertools import islice

from rapidfuzz.distance import Indel

from mtkit.memory.staleness import traces
from mtkit.translate.steps.search import Output, Searcher
from mtkit.translate.steps.segment import NearMatch
from mtkit.translate.steps.verify import sentence_faults

_HYPOTHESES = 4  # of a second steered search
# The lead is how much likelier a translation is for its own source than for the match's, in log P.
_CLEAR_LEAD = 2.0  # for each piece in which the two sources differ
_SHARE, _SLACK = 0.4, 1.0  # a smaller lead must be this share of the bare model's, less the slack


def without_stale(outputs: list[Output], searcher: Searcher) -> list[Output]:
    """Check a sentence's hypotheses. The bare model runs only if one of them is in doubt."""
    sentence = outputs[0].sentence
    if not (near := sentence.near):
        return outputs
    changes = Indel.distance(near.example.pair[0], searcher.pair(outputs[0])[0])

    def is_sound(output: Output, excused: set[str], least_lead: float) -> bool:
        is_clean = _doubts(output, near, searcher) <= excused
        return is_clean and (not changes or _lead(output, near, searcher) >= least_lead)

    if all(is_sound(output, set(), _CLEAR_LEAD * changes) for output in outputs):
        return outputs
    (bare,) = searcher.search([sentence], len(outputs))
    if not bare or [x.text for x in bare] == [x.text for x in outputs]:
        return outputs
    # What the bare model does too is not the memory's doing.
    bar = _doubts(bare[0], near, searcher), _SHARE * _lead(bare[0], near, searcher) - _SLACK
    sound = [output for output in outputs if is_sound(output, *bar)]
    if not sound:
        (others,) = searcher.search([sentence], _HYPOTHESES, is_steered=True)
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
    own, other = searcher.backend.score([(source, target), (near.example.pair[0], target)])
    return sum(own) - sum(other)
