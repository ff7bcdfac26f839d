"""Go back to the bare model where a near match has misled it."""

from mtkit.memory.staleness import traces
from mtkit.translate.steps.search import Output, Searcher
from mtkit.translate.steps.verify import sentence_faults


def without_stale(choices: list[list[Output]], searcher: Searcher) -> list[list[Output]]:
    """Check each sentence's hypotheses. The bare model runs only where one is in doubt."""
    doubted = [
        index
        for index, outputs in enumerate(choices)
        if outputs[0].sentence.examples and any(_doubts(x, searcher) for x in outputs)
    ]
    count = max((len(choices[index]) for index in doubted), default=0)
    sentences = [choices[index][0].sentence for index in doubted]
    for index, bare in zip(doubted, searcher.search(sentences, count), strict=True):
        # What the bare model does too is not the memory's doing.
        excused = _doubts(bare[0], searcher) if bare else set()
        sound = [x for x in choices[index] if _doubts(x, searcher) <= excused]
        if bare:
            choices[index] = sound if sound and sound[0] is choices[index][0] else bare
    return choices


def _doubts(output: Output, searcher: Searcher) -> set[str]:
    """Name all that may be wrong with a translation."""
    sentence = output.sentence
    source, text = sentence.masked(sentence.original), sentence.masked(output.text)
    doubts = {fault.message for fault in sentence_faults(output, searcher.request.direction)}
    return doubts.union(
        *(traces(source, text, x, searcher.request.direction) for x in sentence.examples)
    )
