"""The report of `mtkit prepare`, for a reader."""

from mtkit.cli.console import print_table
from mtkit.data.report import Report

_SHOWN_CHARACTERS = 36
_MOST_CORPORA = 10
_LABELS = {"held_out": "  held out for validation"}


def print_report(report: Report) -> None:
    counts = {
        "Training pairs read": report.read,
        **{
            _LABELS.get(reason, f"  dropped, {reason}"): count
            for reason, count in report.dropped.items()
            if count
        },
        "Training pairs kept": report.kept,
        "Validation pairs": report.valid_pairs,
        "  source also in training": report.valid_sources_in_train,
        "Test pairs": report.test_pairs,
        "  source also in training ": report.test_sources_in_train,
        "Subword pieces": report.vocab_size,
    }
    shown = [(label, f"{n:,}") for label, n in counts.items() if n or not label.startswith(" ")]
    print_table(shown, "<>")

    rows = [("Pieces", "mean", "median", "95%", "longest", "per word")]
    for side, of in (("source", report.source_lengths), ("target", report.target_lengths)):
        figures = str(of.median), str(of.p95), str(of.longest)
        rows.append((side, f"{of.mean:.1f}", *figures, f"{of.pieces_per_word:.2f}"))
    print()
    print_table(rows, "<>>>>>")

    for corpus in report.corpora[:_MOST_CORPORA]:
        examples = [
            (f"  {reason}", f"line {each.line:,}", _quoted(each.source), _quoted(each.target))
            for reason, found in corpus.examples.items()
            for each in found[:2]
            if reason != "held_out"
        ]
        if examples or len(report.corpora) > 1:
            print(f"\n{corpus.name}: kept {corpus.kept:,} of {corpus.read:,}")
        if examples:
            print_table(examples, "<><<")


def _quoted(text: str) -> str:
    """`repr` also keeps a control character from reaching the terminal."""
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…")
