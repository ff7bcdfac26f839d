"""`mtkit score`"""

import json as json_module
import sys
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from mtkit.cli.console import log, print_table
from mtkit.cli.streams import is_stdin, open_blocks
from mtkit.text.languages import language_of_file
from mtkit.text.lines import Reading, normalize
from mtkit.util import progress
from mtkit.util.errors import UsageError
from mtkit.util.files import check_file_replaceable, write_text

_METRICS = {  # each one's label, and the field of its signature
    "bleu": ("BLEU", "signature"),
    "chrf": ("chrF", "chrf_signature"),
    "paper_bleu": ("Paper's BLEU", "paper_signature"),
    "lowercased_bleu": ("Lower-cased Moses BLEU", "lowercased_signature"),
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
    tokenize: Annotated[
        Literal["13a", "intl", "char", "zh", "ja-mecab", "ko-mecab", "none"] | None,
        Option(
            metavar="NAME",
            help="BLEU's tokeniser: 13a, intl, char, zh, ja-mecab, ko-mecab or none. "
            "By default it suits the language.",
        ),
    ] = None,
    paper: Annotated[
        bool, Option("--paper", help="Add the tokenised BLEU that the paper reports.")
    ] = False,
    lowercased: Annotated[
        bool,
        Option("--lowercased", help="Add the lower-cased, tokenised BLEU of Multi30k's papers."),
    ] = False,
    trees: Annotated[
        bool, Option("--trees", help="Score parses against gold trees, as EVALB does.")
    ] = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a page that compares the systems.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the file at --html.")] = False,
    json: Annotated[bool, Option("--json", help="Print a JSON list, one object a file.")] = False,
) -> None:
    """Score translations with sacreBLEU and chrF, or parses with EVALB's F1."""
    from mtkit.scoring import metrics

    if not hypotheses and sys.stdin.isatty():
        raise UsageError("Name a file of translations, or pipe them in.")
    if trees:
        if len(ref) > 1 or lang or tokenize or paper or lowercased or html:
            raise UsageError("--trees takes one --ref, and no option about BLEU.")
        _score_trees(hypotheses or [Path("-")], ref[0], json)
        return
    if html:
        if len(hypotheses or ()) < 2:
            raise UsageError("--html compares systems. Name two or more files of translations.")
        check_file_replaceable(html, "--html", force)
    lang = lang or language_of_file(ref[0])
    reading = Reading((lang,) if lang else ())
    references = [metrics.Text(*_read(path, reading)) for path in ref]
    systems = [metrics.Text(*_read(path, reading)) for path in hypotheses or [Path("-")]]
    tokenized = ["paper"] * paper + ["lowercased"] * lowercased
    with progress.track("Scoring"):
        results = metrics.score(systems, references, lang, tokenized, tokenize)
        if html:
            from mtkit.scoring.page import comparison_page

            bleu = metrics.bleu_metric(lang, references[0].lines, tokenize)
            write_text(html, comparison_page(systems, references, bleu, results))
    if json:
        print(json_module.dumps(results, indent=2, ensure_ascii=False))
    else:
        _print_results(results)
    if html:
        log.info("Wrote %s.", html)


def _score_trees(parses: list[Path], gold: Path, json: bool) -> None:
    from mtkit.scoring.brackets import SIGNATURE, score_trees

    trees = _read(gold, Reading())
    results = [score_trees(*_read(path, Reading()), *trees) for path in parses]
    if json:
        print(json_module.dumps(results, indent=2, ensure_ascii=False))
        return
    rows = [["File", "Precision", "Recall", "F1", "Scored"]]
    for result in results:
        figures = (f"{result[name]:.2f}" for name in ("precision", "recall", "f1"))
        rows.append(
            [result["file"], *figures, "{scored_sentences:,} of {sentences:,}".format(**result)]
        )
    print_table(rows, "<>>>>")
    print(f"\n{SIGNATURE}")


def _read(path: Path, reading: Reading) -> tuple[str, list[str]]:
    name = "standard input" if is_stdin(path) else str(path)
    with open_blocks(path, reading) as blocks:
        lines = [line for block in blocks for line in block]
    if composed := sum(not unicodedata.is_normalized("NFC", line) for line in lines):
        log.warning(
            "%s: changed %s to Unicode NFC, which sacreBLEU alone would not do.",
            name,
            progress.format_count(composed, "line"),
        )
    return name, [normalize(line) for line in lines]


def _print_results(results: list[dict[str, Any]]) -> None:
    shown = {metric: names for metric, names in _METRICS.items() if metric in results[0]}
    rows = [["File", *(label for label, _ in shown.values())]]
    rows += [[result["file"], *(_cell(result, metric) for metric in shown)] for result in results]
    print_table(rows, "<" * len(rows[0]))
    print()
    print_table([(label, results[0][signature]) for label, signature in shown.values()], "<<")
    if len(results) > 1:
        print("± is the 95% interval, and p is from a paired bootstrap against the first file.")


def _cell(result: dict[str, Any], metric: str) -> str:
    cell = f"{result[metric]:.2f}"
    if (interval := result.get(f"{metric}_ci")) is not None:
        cell += f" ± {interval:.2f}"
    if (p_value := result.get(f"{metric}_p")) is not None:
        cell += f" (p = {p_value:.4f})"
    return cell
