"""Score translations or parses against references."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from mtkit.parsing.evalb import read_gold, read_parses
from mtkit.scoring import metrics
from mtkit.scoring.comet import Comet
from mtkit.scoring.metrics import Bleu, BracketF1, ChrF, Lines, Metric, Statistics, Ter
from mtkit.scoring.page import comparison_page
from mtkit.scoring.results import GroupScore, Score
from mtkit.scoring.scorer import Scorer
from mtkit.scoring.texts import Text, TextOrFile, aligned, read_text, warn_if_tokenized
from mtkit.text.languages import base_language, language_of_file
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import Paths, as_paths, check_file_replaceable, write_text

References = TextOrFile | Sequence[TextOrFile]

# What --metric can add to BLEU and chrF. Each is made from the reference's lines.
_FURTHER_METRICS: dict[str, Callable[[Lines], Metric]] = {
    "chrf++": lambda reference: ChrF(words=True),
    "ter": Ter,
}
_SEED_NUMBER = re.compile(r"(?i)(?<=seed)([-_=]?)\d+|(?<=[-_.]s)\d+|(?<=[-_.])\d+(?=[./]|$)")


def score(hypotheses: TextOrFile, *, ref: References, **options: Any) -> Score:
    """Score one text. It is a list of lines or a file, and so is `ref`, or a list of such.

    The options are those of `mtkit score`: lang, tokenize, metric, paper, lowercased, comet,
    glossary, source, trees and per_line.
    """
    scorer, systems = load_scorer([hypotheses], ref, **options)
    return scorer.score(systems)[0]


def compare(
    hypotheses: Sequence[TextOrFile],
    *,
    ref: References,
    html: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> list[Score]:
    """Score several texts, and test each against the first. `html` names a page to write."""
    ref = _each_reference(ref)
    if html:
        if len(hypotheses) < 2 or options.get("trees"):
            raise UsageError("--html compares systems. Name two or more files of translations.")
        files = [Path(x) for x in (*hypotheses, *ref) if isinstance(x, str | os.PathLike)]
        check_file_replaceable(Path(html), "--html", force, files)
    scorer, systems = load_scorer(hypotheses, ref, **options)
    scores = scorer.score(systems)
    if html:
        write_text(Path(html), comparison_page(scorer, systems, scores), like=files)
    return scores


def compare_seeds(
    hypotheses: Sequence[str | Path], *, ref: References, **options: Any
) -> list[GroupScore]:
    """Group the files of runs that differ only in their seed, and test each against the first."""
    paths = list({Path(path).resolve(): Path(path) for path in hypotheses}.values())
    scorer, systems = load_scorer(paths, ref, **options)
    groups = defaultdict(list)
    for name, system in zip(_group_names(paths), systems, strict=True):
        groups[name].append(system)
    return scorer.score_groups(groups)


def load_scorer(
    hypotheses: Sequence[TextOrFile],
    ref: References,
    *,
    lang: str | None = None,
    tokenize: str | None = None,
    metric: str | Sequence[str] = (),
    paper: bool = False,
    lowercased: bool = False,
    comet: str | Path | None = None,
    glossary: Paths = None,
    source: TextOrFile | None = None,
    trees: bool = False,
    per_line: bool = False,
) -> tuple[Scorer, list[Text]]:
    """Read and check all the texts, and choose the metrics."""
    given_references = _each_reference(ref)
    lang = lang or _language_of(given_references[0])
    source_lang = _language_of(source) or ("en" if lang != "en" else "und")
    references = [read_text(each, "the reference", lang) for each in given_references]
    systems = [read_text(each, "the translation", lang) for each in hypotheses]
    if trees:
        if references[1:] or tokenize or metric or paper or lowercased or comet or glossary:
            raise UsageError("--trees takes one --ref, and no option about translations.")
        gold = Text(references[0].name, read_gold(references[0].lines, references[0].name))
        parses = [
            Text(x.name, read_parses(x.lines, x.name, gold.lines, gold.name)) for x in systems
        ]
        return Scorer([BracketF1()], [gold], per_line), parses

    if source is not None and not (glossary or comet):
        raise UsageError("--source is for --glossary and --comet.")
    given_source = [] if source is None else [read_text(source, "the source", source_lang)]
    texts = iter(aligned([*references, *systems, *given_source]))
    references, systems = ([next(texts) for _ in group] for group in (references, systems))
    sources = next((text.sources or text.lines for text in texts), references[0].sources)
    for text in (*references, *systems):
        warn_if_tokenized(text)

    reference = references[0]
    moses = _moses_metrics(reference, lang, paper, lowercased) if paper or lowercased else []
    chosen: list[Metric] = [_bleu(reference, lang, tokenize), ChrF()]
    chosen += _further_metrics([metric] if isinstance(metric, str) else metric, reference)
    chosen += moses
    if comet:
        if not sources:
            raise UsageError("--comet needs the text that was translated. Add --source FILE.")
        chosen.append(Comet(comet, sources))
    if glossary:
        if not lang:
            raise UsageError("--glossary needs the target language. Add --lang, as in --lang de.")
        chosen.append(TermAccuracy(as_paths(glossary), (source_lang, lang), sources, reference))
    return Scorer(chosen, references, per_line), systems


class TermAccuracy(Metric):
    """The share of a glossary's terms that are used where the source, or else the reference, has
    them."""

    name, label = "term_accuracy", "Terms used, %"

    def __init__(
        self, paths: list[Path], languages: tuple[str, str], sources: Lines, reference: Text
    ) -> None:
        from mtkit.translate.glossary import Glossary  # slow to import

        self._glossary = Glossary.of(paths, languages)
        find = self._glossary.in_source if sources else self._glossary.in_reference
        self._terms = [find(line) for line in sources or reference.lines]
        if not (count := sum(map(len, self._terms))):
            raise MtkitError(
                "No term of the glossary occurs in the text. Check its languages and columns."
            )
        self._signature = f"terms:{count}|in:{'source' if sources else 'reference'}"

    def statistics(self, hypotheses: Lines, references: Sequence[Lines]) -> Statistics:
        lines = zip(self._terms, hypotheses, strict=True)
        return np.array([(self._glossary.count(terms, x), len(terms)) for terms, x in lines], float)

    def score(self, totals: Statistics) -> float:
        used, expected = totals
        return float(100 * used / expected) if expected else 100.0

    def signature(self, reference_count: int = 1) -> str:
        return self._signature


def _each_reference(ref: References) -> list[TextOrFile]:
    """A list of strings is one reference's lines, unless each string names a file."""
    if isinstance(ref, str | os.PathLike):
        return [ref]
    items = list(cast(Iterable[Any], ref))
    is_several = items and all(not isinstance(x, str) or os.path.isfile(x) for x in items)  # noqa: PTH113
    return items if is_several else [items]


def _language_of(given: TextOrFile | None) -> str | None:
    return language_of_file(Path(given)) if isinstance(given, str | os.PathLike) else None


def _bleu(reference: Text, language: str | None, tokenize: str | None) -> Bleu:
    # A script does not tell the language for certain. Han can fall back on characters; Hangul not.
    is_known = tokenize or base_language(language or "") in metrics.TOKENIZERS
    ambiguous = metrics.HANGUL if language else metrics.HANGUL + metrics.HAN_OR_KANA
    if not is_known and metrics.is_written_in(ambiguous, reference.lines):
        raise _unknown_language(reference)
    return Bleu(language, reference.lines, tokenize)


def _further_metrics(names: Sequence[str], reference: Text) -> list[Metric]:
    wanted = {name for each in names for name in each.lower().split(",")} - {"bleu", "chrf"}
    if unknown := wanted - _FURTHER_METRICS.keys():
        raise UsageError(f"--metric is {' or '.join(_FURTHER_METRICS)}, not {min(unknown)}.")
    return [make(reference.lines) for name, make in _FURTHER_METRICS.items() if name in wanted]


def _moses_metrics(
    reference: Text, language: str | None, paper: bool, lowercased: bool
) -> list[Metric]:
    from mtkit.scoring.tokenized import LowercasedBleu, PaperBleu  # slow to import

    if metrics.is_unspaced(reference.lines):
        raise UsageError(
            f"--paper and --lowercased count the words between spaces, and {reference.name} is "
            "written without spaces. Leave them out: BLEU and chrF suit its script."
        )
    if not language:
        raise _unknown_language(reference)
    kinds = [(PaperBleu, paper), (LowercasedBleu, lowercased)]
    return [kind(base_language(language)) for kind, is_wanted in kinds if is_wanted]


def _unknown_language(reference: Text) -> UsageError:
    return UsageError(
        f"BLEU's tokeniser depends on the language of {reference.name}. Name it with --lang, as "
        "in --lang de, --lang zh or --lang ko."
    )


def _group_names(paths: list[Path]) -> list[str]:
    """Files in runs go by those runs' groups. Others go by their names, less the seed's number."""
    from mtkit.store.comparison import group_runs  # slow to import
    from mtkit.store.run import RUN_FILE

    runs = [next((run for run in x.parents if (run / RUN_FILE).exists()), None) for x in paths]
    if not all(runs):
        return [_SEED_NUMBER.sub("*", str(path)) for path in paths]
    groups = group_runs([run for run in runs if run])
    first_run = {member.run: group.runs[0].run for group in groups for member in group.runs}
    pairs = zip(paths, filter(None, runs), strict=True)
    return [str(first_run[run] / path.relative_to(run)) for path, run in pairs]
