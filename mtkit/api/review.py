"""What `translate-file` tells a reviewer: its report, and its warnings with their summary."""

import csv
import io
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from mtkit.api.streams import json_line
from mtkit.formats.corpus.delimited import as_text
from mtkit.formats.documents.base import Document
from mtkit.text.markup import visible_text
from mtkit.util.files import write_bytes
from mtkit.util.progress import format_count

log = logging.getLogger(__name__)

_FEW = 20  # warnings, which need no summary


@dataclass(frozen=True)
class Row:
    """One passage. A warning about a file's syntax has a row of its own, with no text."""

    file: str
    line: int
    output: str
    confidence: float
    match: int
    warnings: tuple[str, ...]  # each has a kind, a colon and a message
    source: str = ""
    translation: str = ""


class Review:
    """Collects the passages of a run. With a report, only the first warnings are logged."""

    def __init__(self, report: Path | None) -> None:
        self.rows: list[Row] = []
        self._report = report
        self._kinds: Counter[str] = Counter()

    def add(self, document: Document, output: Path) -> None:
        rows = list(_rows(document, str(output)))
        self.rows += rows if self._report else []
        for line, warning in sorted({(row.line, x) for row in rows for x in row.warnings}):
            kind, _, message = warning.partition(": ")
            self._kinds[kind] += 1
            if not self._report or self._kinds.total() <= _FEW:
                log.warning("%s, line %d: %s", document.name, line, message)

    def finish(self, sources: Iterable[Path]) -> None:
        if self._report:
            rows = sorted(self.rows, key=lambda row: (not row.warnings, row.confidence))
            is_csv = self._report.suffix.lower() == ".csv"
            text = _csv(rows) if is_csv else "".join(json_line(asdict(x)) + "\n" for x in rows)
            write_bytes(self._report, text.encode(errors="backslashreplace"), like=sources)
        if self._kinds.total() > _FEW:
            counts = ", ".join(f"{count:,} {kind}" for kind, count in self._kinds.most_common())
            where = self._report or "With --report FILE, a file"
            total = format_count(self._kinds.total(), "warning")
            log.warning("%s in all: %s. %s lists them, worst first.", total, counts, where)


def _rows(document: Document, output: str) -> Iterator[Row]:
    for line, message in dict.fromkeys(document.warnings):
        yield Row(document.name, line, output, 0.0, 0, (f"kept: {message}",))
    for index, outcome in document.outcomes.items():
        unit, warnings = document.units[index], tuple(map(str, outcome.warnings))
        texts = visible_text(unit.markup), visible_text(outcome.markup)
        confidence = round(outcome.confidence, 3)
        yield Row(document.name, unit.line, output, confidence, outcome.match, warnings, *texts)


def _csv(rows: list[Row]) -> str:
    text = io.StringIO()
    text.write("\ufeff")  # by this, Excel knows UTF-8
    writer = csv.DictWriter(text, [field.name for field in fields(Row)])
    writer.writeheader()
    for row in rows:
        cells = asdict(row) | {"warnings": "\n".join(row.warnings)}
        writer.writerow({key: as_text(str(cell)) for key, cell in cells.items()})
    return text.getvalue()
