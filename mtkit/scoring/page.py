"""One self-contained HTML page that compares systems. It has no script, and loads nothing."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from html import escape

from mtkit.scoring.metrics import ChrF, Metric, is_unspaced
from mtkit.scoring.results import Score
from mtkit.scoring.scorer import Scorer
from mtkit.scoring.texts import Text

_LENGTHS = (1, 10, 15, 20, 30, 50)  # where each group of reference lengths starts
_SHOWN = 15  # sentences, for each of two systems
_SIGNIFICANT = 0.05
_STYLE = """
:root { color-scheme: light dark; --line: #8884; }
body { font: 16px/1.45 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere; }
table { border-collapse: collapse; width: 100%; margin: .5rem 0; }
th, td { text-align: start; vertical-align: top; padding: .3rem .6rem;
  border-bottom: 1px solid var(--line); font-variant-numeric: tabular-nums; }
.bar { height: .4rem; background: #3b82c4; }
.sentence { margin: 1.2rem 0; table-layout: fixed; }
.sentence th { width: 22%; font-weight: normal; opacity: .75; }
.sentence td:last-child { width: 5.5rem; text-align: end; }
caption { text-align: start; font-weight: bold; padding: 0 .6rem; }
mark { background: #f5b94266; color: inherit; border-radius: .2rem; }
small { opacity: .75; }
"""


def comparison_page(scorer: Scorer, systems: Sequence[Text], scores: Sequence[Score]) -> str:
    """Compare each system with the first."""
    references, bleu = scorer.references, scorer.metrics[0]
    lines = list(zip(*(reference.lines for reference in references), strict=True))
    spaced = not is_unspaced(references[0].lines)
    names = ", ".join(reference.name for reference in references)
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; """
        """style-src 'unsafe-inline'">""",
        f"<title>Comparison of translations</title>\n<style>{_STYLE}</style>",
        "<h1>Comparison of translations</h1>",
        f"<p>{len(lines):,} sentences, against {escape(names)}.</p>",
        *_scores(scores),
        *_by_length(systems, lines, bleu, spaced),
        *(part for other in systems[1:] for part in _differences(systems[0], other, lines, spaced)),
        "</html>\n",
    ]
    return "\n".join(parts)


def _row(head: str, *cells: str, kind: str = "td") -> str:
    """`head` is text, and the cells are HTML."""
    return f"<tr><th>{escape(head)}</th>{''.join(f'<{kind}>{c}</{kind}>' for c in cells)}</tr>"


def _scores(scores: Sequence[Score]) -> Iterator[str]:
    metrics = scores[0].metrics.values()
    yield '<h2>Scores</h2>\n<table id="scores">'
    yield _row("System", *(escape(x.label) for x in metrics), "BLEU against the first", kind="th")
    for score in scores:
        verdict = ""
        if (p := score.bleu_p) is not None:
            chance = "significant" if p < _SIGNIFICANT else "not significant"
            verdict = f"{score.bleu - scores[0].bleu:+.2f}, {chance} (p = {p:.4f})"
        yield _row(score.file, *map(str, score.metrics.values()), verdict)
    signatures = "<br>".join(escape(metric.signature) for metric in metrics)
    yield "</table>\n<p><small>± is the 95% interval, and p is from a paired bootstrap.<br>"
    yield f"{signatures}</small></p>"


def _by_length(
    systems: Sequence[Text], lines: list[tuple[str, ...]], bleu: Metric, spaced: bool
) -> Iterator[str]:
    lengths = [len(first.split() if spaced else first) for first, *_ in lines]
    yield '<h2>BLEU by sentence length</h2>\n<table id="lengths">'
    unit = "Words" if spaced else "Characters"
    yield _row(
        f"{unit} in the reference", "Sentences", *(escape(s.name) for s in systems), kind="th"
    )
    for least, beyond in zip(_LENGTHS, (*_LENGTHS[1:], None), strict=True):
        chosen = [i for i, n in enumerate(lengths) if least <= n and (not beyond or n < beyond)]
        if chosen:
            references = list(zip(*(lines[i] for i in chosen), strict=True))
            scores = (bleu.corpus_score([s.lines[i] for i in chosen], references) for s in systems)
            bars = (f'{x:.1f}<div class="bar" style="width:{x / 8:.1f}rem"></div>' for x in scores)
            yield _row(
                f"{least} to {beyond - 1}" if beyond else f"{least} or more",
                f"{len(chosen):,}",
                *bars,
            )
    yield "</table>"


def _differences(
    first: Text, other: Text, lines: list[tuple[str, ...]], spaced: bool
) -> Iterator[str]:
    chrf, systems, references = ChrF(), (first, other), list(zip(*lines, strict=True))
    by_system = (chrf.line_scores(chrf.statistics(system.lines, references)) for system in systems)
    scores = list(zip(*by_system, strict=True))
    for winner, loser in ((1, 0), (0, 1)):
        leads = {index: each[winner] - each[loser] for index, each in enumerate(scores)}
        ahead = sorted((index for index in leads if leads[index] > 0), key=lambda i: -leads[i])
        yield f"<h2>Where {escape(systems[winner].name)} beats {escape(systems[loser].name)}</h2>"
        yield f"<p>By chrF, in {len(ahead):,} of {len(lines):,} sentences. The widest gaps come "
        yield "first, and what differs between the two is marked.</p>"
        for index in ahead[:_SHOWN]:
            yield f'<table class="sentence"><caption>Line {index + 1:,}</caption>'
            for reference in lines[index]:
                yield _row("Reference", f'<div dir="auto">{escape(reference)}</div>', "chrF")
            marked = _marked(first.lines[index], other.lines[index], spaced)
            for system, text, score in zip(systems, marked, scores[index], strict=True):
                yield _row(system.name, f'<div dir="auto">{text}</div>', f"{score:.1f}")
            yield "</table>"


def _marked(one: str, other: str, spaced: bool) -> list[str]:
    """Return both texts as HTML, and mark in each what the other lacks."""
    texts = [re.findall(r" ?[^\s.,!?;:]+| ?." if spaced else ".", text) for text in (one, other)]
    first, second = ([token.strip() for token in text] for text in texts)
    marked = ["", ""]
    for kind, *bounds in SequenceMatcher(None, first, second, autojunk=False).get_opcodes():
        for side, text in enumerate(texts):
            span = "".join(text[bounds[2 * side] : bounds[2 * side + 1]])
            if kind == "equal" or not span.strip():
                marked[side] += escape(span)
            else:
                marked[side] += f"{' ' * span.startswith(' ')}<mark>{escape(span.lstrip())}</mark>"
    return marked
