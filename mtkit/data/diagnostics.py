"""Detect swapped, shifted or tokenised corpora. Each check returns the end of a warning."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from mtkit.text.languages import known_as, odds

SAMPLE_PAIRS = 200
_LEAST_PAIRS = 10
_WINDOW, _FARTHEST = 100, 5  # pairs; lines of shift
_MARKUP = re.compile(r"</?[a-zA-Z]\w*(?: [^<>]*)?/?>")
_TOKENISED = re.compile(r"\w [.,](?: |$)|@@ |\u2581|&apos;|&quot;")


def find_shift(sources: Sequence[str], targets: Sequence[str], lines: Sequence[int]) -> str | None:
    """A sentence and its translation have like lengths. After a shift, its neighbour's fits."""
    lengths = np.log1p([[len(text) for text in side] for side in (sources, targets)])
    is_whole = lengths.all(axis=0)
    (x, y), numbers = lengths[:, is_whole], np.asarray(lines)[is_whole]
    size = min(_WINDOW, len(x) - 2 * _FARTHEST)
    if size < _WINDOW // 2:
        return None
    places = np.arange(_FARTHEST, len(x) - _FARTHEST - size + 1, size // 2)[:, None] + np.arange(
        size
    )
    shifts = np.arange(-_FARTHEST, _FARTHEST + 1)
    fits = np.stack([_correlation(x[places], y[places + shift]) for shift in shifts], axis=1)
    best, own = fits.max(axis=1), fits[:, _FARTHEST]
    for window in np.flatnonzero((best > 0.6) & (best > own + 0.4))[:1]:
        shift = shifts[fits[window].argmax()]
        return (
            f"looks shifted near line {numbers[places[window, 0]]:,}: by their lengths, the "
            f"translations stand {abs(shift)} {'below' if shift > 0 else 'above'} their sources. "
            "Look for a missing or split line there."
        )
    is_varied = min(x.std(), y.std()) > 0.2
    if is_varied and len(x) >= 3 * _WINDOW and _correlation(x[None], y[None])[0] < 0.15:
        return (
            f"looks misaligned from line {lines[0]:,} on: the lengths of the two sides are "
            "unrelated. Check that each line faces its translation."
        )
    return None


def examine(
    sources: Sequence[str], targets: Sequence[str], languages: tuple[str, str]
) -> Iterator[str]:
    """Of a sample of the corpus."""
    if len(sources) < _LEAST_PAIRS:
        return
    same = np.mean([source == target for source, target in zip(sources, targets, strict=True)])
    if same > 0.3:
        yield f"has identical sides in {same:.0%} of a sample. Remove what is not translated."
    for language, side in zip(languages, (sources, targets), strict=True):
        if len(set(side)) < 0.1 * len(side):
            yield f"repeats a few texts in {language}, such as {side[0][:30]!r}. Check --columns."
        if np.mean([bool(_TOKENISED.search(text)) for text in side]) > 0.3:
            yield f"looks tokenised in {language}. mtkit takes raw text, so detokenise it."
    if np.mean([bool(_MARKUP.search(text)) for text in targets]) > 0.1:
        yield "has tags such as <b> in its text. The model will learn to write them."
    # One known language is enough: it must fit its own side better than the other.
    votes = [
        odds(other, code) > 2 * odds(own, code)
        for code, own_side, other_side in zip(
            map(known_as, languages), (sources, targets), (targets, sources), strict=True
        )
        if code
        for own, other in zip(own_side, other_side, strict=True)
    ]
    if votes and np.mean(votes) > 0.5:
        yield (
            f"looks swapped: its source reads as {languages[1]} and its target as {languages[0]}. "
            "Check --langs, --columns and the names of its files or columns."
        )


def _correlation(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of each row."""
    x, y = (each - each.mean(axis=1, keepdims=True) for each in (x, y))
    spread = np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
    return np.asarray((x * y).sum(axis=1) / (spread + 1e-6))
