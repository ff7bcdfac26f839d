"""A table with notes under it, in Markdown, LaTeX or CSV. A name in it stays text in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mtkit.formats.corpus.delimited import as_text

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # At the start of a row, these would be arguments of the \\ before it.
    "[": "{[}",
    "*": "{*}",
}


class Table(NamedTuple):
    rows: list[list[str]]  # the first is the header
    align: str  # `<` or `>` for each column
    notes: list[str]

    def markdown(self) -> str:
        header, *body = (f"| {' | '.join(map(_markdown, row))} |" for row in self.rows)
        rule = "".join("| --- " if side == "<" else "| ---: " for side in self.align) + "|"
        return "\n".join([header, rule, *body, "", *(f"- {_markdown(x)}" for x in self.notes), ""])

    def latex(self) -> str:
        """Return a `tabular`, which needs no package."""
        header, *body = (" & ".join(map(_latex, row)) + r" \\" for row in self.rows)
        columns = self.align.replace("<", "l").replace(">", "r")
        notes = (
            rf"\multicolumn{{{len(columns)}}}{{l}}{{\scriptsize {_latex(note)}}} \\"
            for note in self.notes
        )
        lines = [r"\hline", header, r"\hline", *body, r"\hline", *notes]
        return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *lines, r"\end{tabular}", ""])


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue()


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash


def _csv_cell(value: object) -> object:
    return as_text(value) if isinstance(value, str) else value
