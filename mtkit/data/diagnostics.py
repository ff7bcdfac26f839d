"""Notice a corpus that is swapped, shifted, tokenised or otherwise not what it should be."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mtkit.data.cleaning import PairTable, split_pairs
from mtkit.data.description import listed
from mtkit.store.report import Verdict, WarningKind
from mtkit.store.tokens import Integers
from mtkit.text.languages import base_language, known_as, odds
from mtkit.util.errors import MtkitError
from mtkit.util.progress import format_count

_MIN_PAIRS, _SAMPLE_PAIRS, _IDENTIFIED_PAIRS = 10, 2000, 200
_WINDOW, _MAX_WINDOWS, _MAX_SHIFT = 100, 20_000, 5  # a window is a run of pairs
_MARKUP = re.compile(r"</?[a-zA-Z]\w*(?: [^<>]*)?/?>")
_TOKENISED = re.compile(r"\w [.,](?: |$)|@@ |\u2581|&apos;|&quot;")
# Each finds, inside a word, the characters that keyboards and fonts give for one letter.
_SPELLINGS = [
    re.compile(rf"(?<=\w)[{characters}](?=\w)")
    for characters in (
        "'\u2019\u2018\u00b4`\u02bc\u02bb\ua78c\u2032",  # the apostrophe, or a glottal stop
        "\u015f\u0219",  # Romanian s, with a cedilla or a comma
        "\u0163\u021b",
        "\u064a\u06cc",  # yeh, as in Arabic or as in Persian
        "\u0643\u06a9",
    )
]


class Problem(NamedTuple):
    kind: WarningKind
    message: str
    is_certain: bool = False  # so that the corpus is refused


class SuspectCorpusError(MtkitError):
    """A corpus is plainly wrong."""


def check_corpora(table: PairTable) -> list[Problem]:
    """Refuse a corpus or a held-out set that is plainly wrong, and return the lesser problems."""
    description, problems = table.description, []
    if description.is_treebank:
        return []

    def add(name: str, own_problems: Iterator[Problem]) -> None:
        for problem in own_problems:
            problems.append(problem._replace(message=f"{name} {problem.message}"))

    for corpus, pairs in zip(description.train, table.corpora, strict=True):
        records = table.records[pairs]
        sample = split_pairs(table.sample(_SAMPLE_PAIRS, pairs))
        add(corpus.name, examine_text(*sample, description.languages))
        for texts, language in zip(sample, description.languages, strict=True):
            add(corpus.name, _mixed_spellings(texts, language, description.languages[0]))
        # An audit file may be sorted, so that its rejected rows stand together.
        is_open = records["verdict"] != Verdict.REJECTED
        add(corpus.name, examine_lengths(records["bytes"][is_open], records["line"][is_open]))
        add(corpus.name, _malformed(records["line"][records["verdict"] == Verdict.MALFORMED]))
    for corpora, lines in ((description.valid, table.valid), (description.test, table.test)):
        for corpus in listed(corpora):
            sample = split_pairs(line for line in dict.fromkeys(lines) if line.strip())
            add(corpus.name, examine_text(*sample, description.languages))
            sizes = np.array([list(map(len, line[:-1].split(b"\t"))) for line in lines])
            add(corpus.name, examine_lengths(sizes, np.arange(1, len(lines) + 1)))

    for problem in problems:
        if problem.is_certain and not description.cleaning.allow_suspect:
            raise SuspectCorpusError(f"{problem.message} To use it as it is, add --allow-suspect.")
    return problems


def examine_lengths(sizes: Integers, lines: Integers) -> Iterator[Problem]:
    """Find a shift: a sentence is then about as long as its neighbour's translation, not its own.

    `sizes` has the length of each pair's two sides.
    """
    is_whole = sizes.all(axis=1)
    (x, y), lines = np.log(sizes[is_whole], dtype=np.float32).T, lines[is_whole]
    size = min(_WINDOW, len(x) - 2 * _MAX_SHIFT)
    if size < _WINDOW // 2:
        return
    step = max(size // 2, len(x) // _MAX_WINDOWS)
    starts = np.arange(_MAX_SHIFT, len(x) - _MAX_SHIFT - size + 1, step)
    windows, shifts = starts[:, None] + np.arange(size), np.arange(-_MAX_SHIFT, _MAX_SHIFT + 1)
    fits = np.stack([_correlation(x[windows], y[windows + shift]) for shift in shifts], axis=1)
    best_fit, own_fit = fits.max(axis=1), fits[:, _MAX_SHIFT]
    is_shifted = (best_fit > 0.6) & (best_fit > own_fit + 0.4)
    is_varied = np.minimum(x[windows].std(axis=1), y[windows].std(axis=1)) > 0.2
    is_unrelated = is_varied & (own_fit < 0.15)

    # A short stretch that comes right again is left to the similarity filter.
    if is_shifted.any():
        first = is_shifted.argmax()
        shift = shifts[fits[first].argmax()]
        yield Problem(
            "shifted",
            f"looks shifted near line {lines[starts[first]]:,}: by their lengths, the "
            f"translations stand {abs(shift)} {'below' if shift > 0 else 'above'} their sources. "
            "Look for a missing or split line there.",
            is_certain=(is_shifted | is_unrelated).mean() >= 0.25 or is_shifted[-2:].all(),
        )
    elif is_unrelated.sum() >= max(3, 0.25 * len(starts)):
        yield Problem(
            "misaligned",
            f"looks misaligned from about line {lines[starts[is_unrelated.argmax()]]:,}: the "
            "lengths of the two sides are unrelated. Check that each line faces its translation.",
            is_certain=True,
        )


def examine_text(
    sources: Sequence[str], targets: Sequence[str], languages: tuple[str, str]
) -> Iterator[Problem]:
    """Find the problems that show in a sample of distinct pairs."""
    if len(sources) < _MIN_PAIRS:
        return
    same = np.mean([source == target for source, target in zip(sources, targets, strict=True)])
    are_variants = base_language(languages[0]) == base_language(languages[1])
    if same > 0.3 and not are_variants:
        message = f"has identical sides in {same:.0%} of a sample. Remove what is not translated."
        yield Problem("identical_sides", message, is_certain=bool(same > 0.9))
    for language, side in zip(languages, (sources, targets), strict=True):
        if len(set(side)) < min(0.1 * len(side), 50):
            message = f"repeats a few texts in {language}, such as {side[0][:30]!r}."
            yield Problem("few_texts", f"{message} Check --columns.", is_certain=True)
        if np.mean([bool(_TOKENISED.search(text)) for text in side]) > 0.3:
            message = f"looks tokenised in {language}. mtkit takes raw text, so detokenise it."
            yield Problem("tokenised", message)
    if np.mean([bool(_MARKUP.search(text)) for text in targets]) > 0.1:
        message = "has tags such as <b> in its text. The model will learn to write them."
        yield Problem("tags", message)
    if not are_variants:
        step = len(sources) // _IDENTIFIED_PAIRS or 1
        yield from _swapped(sources[::step], targets[::step], languages)


def _swapped(
    sources: Sequence[str], targets: Sequence[str], languages: tuple[str, str]
) -> Iterator[Problem]:
    """Count the pairs in which a language fits the other side better, and those in which its own.

    So it is enough that the identifier knows one of the two.
    """
    right = wrong = 0
    for code, sides in zip(
        map(known_as, languages), ((sources, targets), (targets, sources)), strict=True
    ):
        for own_text, other_text in zip(*sides, strict=True) if code else ():
            own_odds, other_odds = odds(own_text, str(code)), odds(other_text, str(code))
            right += own_odds > 2 * other_odds
            wrong += other_odds > 2 * own_odds
    if wrong >= max(_MIN_PAIRS, right / 2):
        yield Problem(
            "swapped",
            f"looks swapped in {wrong / (right + wrong):.0%} of a sample: its source reads as "
            f"{languages[1]} and its target as {languages[0]}. Check --langs, --columns and the "
            "names of its files or columns.",
            is_certain=wrong > 4 * right,
        )


def _mixed_spellings(texts: Sequence[str], language: str, source: str) -> Iterator[Problem]:
    caveat = ", if you map the text to translate too" * (language == source)
    for pattern in _SPELLINGS:
        counts = Counter(pattern.findall("\n".join(texts))).most_common()
        if sum(count for _, count in counts[1:]) >= max(_MIN_PAIRS, 0.02 * len(texts)):
            shown = ", ".join(f"{x} (U+{ord(x):04X}, {count:,} times)" for x, count in counts)
            mapping = ", ".join(f'"{x}": "{counts[0][0]}"' for x, _ in counts[1:])
            yield Problem(
                "spellings",
                f"spells one character in several ways in a sample of {language}: {shown}. "
                f"A description can map them{caveat}: "
                f"cleaning.characters: {{{language}: {{{mapping}}}}}",
            )


def _malformed(lines: Integers) -> Iterator[Problem]:
    if len(lines):
        yield Problem(
            "malformed",
            f"has {format_count(len(lines), 'row')} with too many cells, first at line "
            f"{lines[0]:,}. Such rows are dropped. To keep them, put each cell that holds the "
            "separator in quotes.",
        )


def _correlation(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return Pearson's correlation of each row of `x` with that row of `y`."""
    x, y = (each - each.mean(axis=1, keepdims=True) for each in (x, y))
    spread = np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
    return np.asarray((x * y).sum(axis=1) / (spread + 1e-6))
