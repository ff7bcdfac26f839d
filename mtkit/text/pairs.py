"""Two files, read side by side as sentence pairs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from mtkit.errors import MtkitError
from mtkit.text.lines import read_lines

Block = tuple[list[str], list[str]]  # source lines, and as many target lines

_BLOCK_LINES = 10_000
_SEGMENT = re.compile(r"<seg\b[^>]*>(.*)</seg>", re.IGNORECASE)


@dataclass(frozen=True)
class Side:
    path: Path
    name: str  # as the user knows it: an archive's member is stored under a name of ours

    def lines(self, mark_bad_bytes: bool) -> Iterator[str]:
        lines = read_lines(self.path, mark_bad_bytes=mark_bad_bytes)
        try:
            yield from _segments(lines, self.name) if ".sgm" in Path(self.name).suffixes else lines
        except MtkitError as error:
            raise MtkitError(str(error).replace(str(self.path), self.name)) from None


def read_pairs(source: Side, target: Side, mark_bad_bytes: bool = False) -> Iterator[Block]:
    sources, targets = source.lines(mark_bad_bytes), target.lines(mark_bad_bytes)
    count = 0
    while True:
        block = list(islice(sources, _BLOCK_LINES)), list(islice(targets, _BLOCK_LINES))
        if len(block[0]) != len(block[1]):
            shared = min(map(len, block))
            totals, has_surplus_text = [count + shared] * 2, False
            for side, rest in enumerate((sources, targets)):
                for line in chain(block[side][shared:], rest):
                    totals[side] += 1
                    has_surplus_text |= bool(line.strip())
            if has_surplus_text:  # blank lines that an editor left at the end shift nothing
                raise MtkitError(
                    f"{source.name} has {totals[0]:,} lines, but {target.name} has "
                    f"{totals[1]:,}. Line N of one must translate line N of the other: "
                    "add or remove lines until they match."
                )
            block = block[0][:shared], block[1][:shared]
        if not block[0]:
            return
        count += len(block[0])
        yield block


def _segments(lines: Iterator[str], name: str) -> Iterator[str]:
    """WMT's SGML is not XML: a segment is one line, and sacreBLEU decodes no entity in it."""
    for number, line in enumerate(lines, 1):
        if match := _SEGMENT.search(line):
            yield match[1]
        elif line.lstrip().lower().startswith("<seg"):
            raise MtkitError(f"{name}, line {number}: no </seg>. Put each segment on one line.")
