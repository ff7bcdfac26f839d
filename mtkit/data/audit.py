"""Tell what became of the pairs: in sum for the report, and one by one for the audit file."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mtkit.data.cleaning import PairTable, foreign_side, split_pairs
from mtkit.formats.corpus.delimited import as_text
from mtkit.store.report import VERDICTS, CorpusReport, Example, Verdict
from mtkit.text.languages import identify

_EXAMPLES = 3  # of each reason
_EXAMPLE_CHARACTERS = 2000  # more than a sentence has that is short enough to train on


def report_corpus(table: PairTable, corpus: slice, name: str) -> CorpusReport:
    verdicts = table.verdicts[corpus]
    kept, *dropped = np.bincount(verdicts, minlength=len(VERDICTS)).tolist()
    examples = {}
    for verdict in np.unique(verdicts[verdicts != Verdict.KEPT]):
        pairs = np.flatnonzero(verdicts == verdict)[:_EXAMPLES] + corpus.start
        examples[VERDICTS[verdict]] = [_example(table, pair) for pair in pairs]
    return CorpusReport(
        name=name,
        read=len(verdicts),
        kept=kept,
        dropped=dict(zip(VERDICTS[1:], dropped, strict=True)),
        examples=examples,
    )


def _example(table: PairTable, pair: int) -> Example:
    (source,), (target,) = split_pairs(table.lines(np.array([pair])))
    record, side = table.records[pair], None
    if table.verdicts[pair] == Verdict.WRONG_LANGUAGE:
        side = foreign_side((source, target), table.description.languages)
    return Example(
        file=table.files[record["file"]],
        line=record["line"],
        source=source[:_EXAMPLE_CHARACTERS],
        target=target[:_EXAMPLE_CHARACTERS],
        failed_side=None if side is None else ("source", "target")[side],
        looks_like=None if side is None else next(iter(identify((source, target)[side]))),
    )


def write_audit(path: Path, tables: Sequence[PairTable]) -> None:
    """Write every training pair as TSV. Among several directions, a row names its languages."""
    has_languages = len(tables) > 1
    header = ["source", "target", "verdict", "score", "file", "line"]
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, "excel-tab", lineterminator="\n")
        writer.writerow(header + ["source_lang", "target_lang"] * has_languages)
        for table in tables:
            languages = table.description.languages * has_languages
            writer.writerows((*row, *languages) for row in _rows(table))


def _rows(table: PairTable) -> Iterator[tuple[object, ...]]:
    files, records = list(map(as_text, table.files)), table.records
    lines = table.lines(np.arange(len(records)))
    columns = lines, table.verdicts, table.scores, records["file"], records["line"]
    for line, verdict, score, file, line_number in zip(*columns, strict=True):
        source, target = map(as_text, line[:-1].decode().split("\t"))
        shown_score = "" if np.isnan(score) else f"{score:.3f}"
        yield source, target, VERDICTS[verdict], shown_score, files[file], line_number
