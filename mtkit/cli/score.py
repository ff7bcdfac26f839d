"""`mtkit score`"""

import json as json_module
import re
import sys
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from mtkit.cli.console import log, print_table
from mtkit.cli.streams import is_stdin, open_blocks
from mtkit.text.languages import language_of_file
from mtkit.text.lines import Reading, normalize
from mtkit.util import progress
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import check_file_replaceable, write_text

if TYPE_CHECKING:
    from mtkit.scoring.metrics import Text

_METRICS = {  # each one's label, and the field of its signature
    "bleu": ("BLEU", "signature"),
    "chrf": ("chrF", "chrf_signature"),
    "paper_bleu": ("Paper's BLEU", "paper_signature"),
    "lowercased_bleu": ("Lower-cased Moses BLEU", "lowercased_signature"),
    "term_accuracy": ("Terms used, %", "term_signature"),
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
    glossary: Annotated[
        Path | None, Option(metavar="FILE", help="Add the share of these terms that were used.")
    ] = None,
    source: Annotated[
        Path | None, Option(metavar="FILE", help="With --glossary: the text that was translated.")
    ] = None,
    seeds: Annotated[
        bool, Option("--seeds", help="Group the files of runs that differ only in their seed.")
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
        if len(ref) > 1 or lang or tokenize or paper or lowercased or html or glossary or seeds:
            raise UsageError("--trees takes one --ref, and no option about BLEU.")
        _score_trees(hypotheses or [Path("-")], ref[0], json)
        return
    if source and not glossary:
        raise UsageError("--source is for --glossary.")
    if seeds and (html or not hypotheses):
        raise UsageError("--seeds needs files of translations, and does not go with --html.")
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
        results = [
            result
            for together in ([[system] for system in systems] if seeds else [systems])
            for result in metrics.score(together, references, lang, tokenized, tokenize)
        ]
        if glossary:
            _add_terms(results, systems, references[0].lines, glossary, source, lang)
        if seeds:
            groups: dict[str, list[tuple[metrics.Text, dict[str, Any]]]] = {}
            for name, *member in zip(_group_names(hypotheses or []), systems, results, strict=True):
                groups.setdefault(name, []).append(tuple(member))  # type: ignore[arg-type]
            results = metrics.compare_groups(groups, references, lang, tokenize)
        if html:
            from mtkit.scoring.page import comparison_page

            bleu = metrics.bleu_metric(lang, references[0].lines, tokenize)
            write_text(html, comparison_page(systems, references, bleu, results))
    if json:
        print(json_module.dumps(results, indent=2, ensure_ascii=False))
    else:
        (_print_groups if seeds else _print_results)(results)
    if html:
        log.info("Wrote %s.", html)


def _group_names(paths: list[Path]) -> list[str]:
    """Files in runs go by those runs' recipes. Others go by their names, less the seed's number."""
    from mtkit.store.comparison import compare_runs
    from mtkit.store.run import RUN_FILE

    runs = [path.parent for path in paths if (path.parent / RUN_FILE).exists()]
    if len(runs) < len(paths):
        return [
            re.sub(r"(?i)(?<=seed)([-_=]?)\d+|(?<=[-_.]s)\d+|(?<=[-_.])\d+(?=[./]|$)", "*", str(x))
            for x in paths
        ]
    firsts = {
        run["run"]: group["runs"][0]["run"] for group in compare_runs(runs) for run in group["runs"]
    }
    return [str(Path(firsts[str(path.parent)], path.name)) for path in paths]


def _add_terms(
    results: list[dict[str, Any]],
    systems: list["Text"],
    references: list[str],
    path: Path,
    source: Path | None,
    lang: str | None,
) -> None:
    from mtkit.translate.glossary import Glossary

    source_lang = (source and language_of_file(source)) or ("en" if lang != "en" else "und")
    if not lang:
        raise UsageError("--glossary needs the target language. Add --lang, as in --lang de.")
    glossary = Glossary.of(path, (source_lang, lang))
    sources = _read(source, Reading((source_lang,)))[1] if source else None
    if sources is not None and len(sources) != len(references):
        raise MtkitError(
            f"{source} has {len(sources):,} lines, but the reference has {len(references):,}."
        )
    wanted = (
        [glossary.in_source(x) for x in sources]
        if sources
        else list(map(glossary.in_reference, references))
    )
    if not (total := sum(map(len, wanted))):
        raise MtkitError(f"No term of {path} occurs in the text. Check its languages and columns.")
    for result, system in zip(results, systems, strict=True):
        used = sum(map(glossary.count, wanted, system.lines))
        result |= {
            "term_accuracy": 100 * used / total,
            "term_signature": f"terms:{total}|in:{'source' if source else 'reference'}",
        }


def _print_groups(groups: list[dict[str, Any]]) -> None:
    shown = {
        metric: label for metric, (label, _) in _METRICS.items() if f"{metric}_mean" in groups[0]
    }
    rows = [["Group", "Files", *shown.values()]]
    for group in groups:
        cells = (
            _cell(
                {x: group[f"{x}_mean"], f"{x}_ci": group[f"{x}_sd"], f"{x}_p": group.get(f"{x}_p")},
                x,
            )
            for x in shown
        )
        rows.append([group["group"], str(len(group["files"])), *cells])
    print_table(rows, "<>" + "<" * len(shown))
    print()
    print_table(
        [(label, groups[0]["files"][0][_METRICS[x][1]]) for x, label in shown.items()], "<<"
    )
    print(
        "± is the standard deviation. p is from a bootstrap of sentences and seeds, against the "
        "first group."
    )


def _score_trees(parses: list[Path], gold: Path, json: bool) -> None:
    from mtkit.parsing.evalb import SIGNATURE, score_trees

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
