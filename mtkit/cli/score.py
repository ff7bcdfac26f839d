"""`mtkit score`"""

import json as json_module
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from mtkit.cli.console import log, print_table
from mtkit.util.errors import UsageError

if TYPE_CHECKING:
    from mtkit.scoring.results import GroupScore, Measurement, Score

# `evaluate` has these options too.
Tokenize = Annotated[
    Literal["13a", "intl", "char", "zh", "ja-mecab", "ko-mecab", "none"] | None,
    Option(
        metavar="NAME",
        help="BLEU's tokeniser: 13a, intl, char, zh, ja-mecab, ko-mecab or none. "
        "By default it suits the language.",
    ),
]
Metrics = Annotated[
    list[str] | None, Option(metavar="NAME", help="Add chrf++ or ter. Repeat it for both.")
]
Paper = Annotated[bool, Option("--paper", help="Add the tokenised BLEU that the paper reports.")]
Lowercased = Annotated[
    bool, Option("--lowercased", help="Add the lower-cased, tokenised BLEU of Multi30k's papers.")
]
CometModel = Annotated[
    str | None, Option(metavar="MODEL", help="Add COMET, by its own command comet-score.")
]

# How a table shows the figures that explain a metric's score.
_DETAILS = {
    "bleu": {
        "Length ratio": "{length_ratio:.3f}",
        "Brevity penalty": "{brevity_penalty:.3f}",
        "Precisions": "/".join(f"{{precisions[{order}]:.1f}}" for order in range(4)),
    },
    "f1": {
        "Precision": "{precision:.2f}",
        "Recall": "{recall:.2f}",
        "Scored": "{scored_sentences:,} of {sentences:,}",
    },
}


def score(
    ref: Annotated[list[Path], Option(metavar="FILE", help="A reference. Repeat it for several.")],
    hypotheses: Annotated[
        list[Path] | None,
        Argument(
            metavar="HYP",
            help="Translations; by default standard input. Several are tested against the first.",
        ),
    ] = None,
    lang: Annotated[
        str | None,
        Option(metavar="CODE", help="The target language. By default the reference's suffix."),
    ] = None,
    tokenize: Tokenize = None,
    metric: Metrics = None,
    paper: Paper = False,
    lowercased: Lowercased = False,
    comet: CometModel = None,
    trees: Annotated[
        bool, Option("--trees", help="Score parses against gold trees, as EVALB does.")
    ] = False,
    glossary: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="Add the share of these terms that were used. Repeat it for several.",
        ),
    ] = None,
    source: Annotated[
        Path | None,
        Option(metavar="FILE", help="The text that was translated, for --glossary and --comet."),
    ] = None,
    per_line: Annotated[bool, Option("--per-line", help="Print the scores of each line.")] = False,
    seeds: Annotated[
        bool, Option("--seeds", help="Group the files of runs that differ only in their seed.")
    ] = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a page that compares the systems.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the file at --html.")] = False,
    json: Annotated[bool, Option("--json", help="Print a JSON list, one object a file.")] = False,
) -> None:
    """Score translations or parses against references."""
    if not hypotheses and sys.stdin.isatty():
        raise UsageError("Name a file of translations, or pipe them in.")
    if seeds and (html or per_line or not hypotheses):
        raise UsageError("--seeds needs files of translations, and takes no --html or --per-line.")

    from mtkit.api.score import compare, compare_seeds

    files = hypotheses or [Path("-")]
    options: dict[str, Any] = {
        **{"ref": ref, "lang": lang, "tokenize": tokenize, "metric": metric or ()},
        **{"paper": paper, "lowercased": lowercased, "comet": comet, "trees": trees},
        **{"glossary": glossary, "source": source, "per_line": per_line},
    }
    if seeds:
        groups = compare_seeds(files, **options)
        (_print_json if json else _print_groups)(groups)
    else:
        scores = compare(files, html=html, force=force, **options)
        (_print_json if json else _print_lines if per_line else _print_scores)(scores)
    if html:
        log.info("Wrote %s.", html)


def _print_json(results: Sequence["Score | GroupScore"]) -> None:
    print(json_module.dumps([each.as_json() for each in results], indent=2, ensure_ascii=False))


def _print_scores(scores: Sequence["Score"]) -> None:
    details = _DETAILS[next(iter(scores[0].metrics))]
    rows = [["File", *_labels(scores[0]), *details]]
    for each in scores:
        figures = (template.format(**each.as_json()) for template in details.values())
        rows.append([each.file, *map(_cell, each.metrics.values()), *figures])
    print_table(rows, "<" * len(rows[0]))
    _print_signatures(scores[0])
    if len(scores) > 1:
        print("± is the 95% interval, and p is from a paired bootstrap against the first file.")
        print("It compares these files. To compare ways of training, `evaluate` several seeds.")


def _print_lines(scores: Sequence["Score"]) -> None:
    rows = [["File", "Line", *_labels(scores[0])]]
    for each in scores:
        columns = ([f"{x:.{m.decimals}f}" for x in m.lines or ()] for m in each.metrics.values())
        for number, figures in enumerate(zip(*columns, strict=True), 1):
            rows.append([each.file, str(number), *figures])
    print_table(rows, "<".ljust(len(rows[0]), ">"))


def _print_groups(groups: Sequence["GroupScore"]) -> None:
    from mtkit.scoring.results import notes_on_seeds

    rows = [["Group", "Files", *_labels(groups[0])]]
    rows += [[x.group, str(len(x.files)), *map(_cell, x.metrics.values())] for x in groups]
    print_table(rows, "<>".ljust(len(rows[0]), "<"))
    _print_signatures(groups[0])
    for note in notes_on_seeds(groups):
        print(note)


def _print_signatures(result: "Score | GroupScore") -> None:
    print()
    print_table([(each.label, each.signature) for each in result.metrics.values()], "<<")


def _labels(result: "Score | GroupScore") -> list[str]:
    return [measurement.label for measurement in result.metrics.values()]


def _cell(measurement: "Measurement") -> str:
    if not (p := measurement.p_text):
        return str(measurement)
    return f"{measurement} (p {p if p.startswith('<') else f'= {p}'})"
