"""Labelled precision, recall and F1 of parses, as EVALB (Sekine and Collins) computes them with
COLLINS.prm. Punctuation is found by the gold tags, since our parser predicts none."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from mtkit.parsing.trees import Leaf, Tree, parse_trees, simplified
from mtkit.util.errors import MtkitError

log = logging.getLogger(__name__)

SIGNATURE = "evalb|params:COLLINS|tags:gold"
_PUNCTUATION = {",", ":", ".", "``", "''"}
_SAME_LABELS = {"PRT": "ADVP"}
Span = tuple[str, int, int]


def score_trees(
    name: str, lines: Sequence[str], gold_name: str, gold_lines: Sequence[str]
) -> dict[str, Any]:
    gold, parses = _by_line(gold_lines, gold_name), _by_line(lines, name)
    if not gold:
        raise MtkitError(f"{gold_name} has no trees. Give a file in Penn format.")
    if len(parses) != len(gold):  # a blank line is a sentence with no parse
        if max(parses, default=0) > len(gold) or len(lines) < len(gold):
            raise MtkitError(
                f"{name} has {len(parses):,} trees, but {gold_name} has {len(gold):,}. "
                "Give one parse, or one blank line, for each."
            )
        parses = {line: parses.get(line, []) for line in range(1, len(gold) + 1)}

    matched = wanted = found = skipped = 0
    mismatched = []
    for (line, parse), reference in zip(parses.items(), gold.values(), strict=True):
        if not parse:
            skipped += 1
        elif spans := _spans_of_both(parse, reference):
            ours, theirs = spans
            matched += (ours & theirs).total()
            found, wanted = found + ours.total(), wanted + theirs.total()
        else:
            mismatched.append(line)
    if mismatched:
        log.warning(
            "%s: %d trees have other words than the gold ones, first at line %d. As in EVALB, "
            "they are left out.",
            *(name, len(mismatched), mismatched[0]),
        )
    return {
        "file": name,
        "precision": 100 * matched / max(found, 1),
        "recall": 100 * matched / max(wanted, 1),
        "f1": 200 * matched / max(found + wanted, 1),
        "sentences": len(gold),
        "scored_sentences": len(gold) - skipped - len(mismatched),
        "signature": SIGNATURE,
    }


def _by_line(lines: Sequence[str], name: str) -> dict[int, Tree]:
    """To EVALB, what starts on one line is one sentence."""
    together = groupby(parse_trees(lines, name), key=lambda found: found[0])
    return {line: [i for _, tree in trees for i in simplified(tree)] for line, trees in together}


def _spans_of_both(parse: Tree, gold: Tree) -> tuple[Counter[Span], Counter[Span]] | None:
    ours, theirs = ([item for item in tree if isinstance(item, Leaf)] for tree in (parse, gold))
    counts = [leaf.tag not in _PUNCTUATION for leaf in theirs]
    own = counts if len(ours) == len(theirs) else [leaf.tag not in _PUNCTUATION for leaf in ours]
    words = [
        [leaf.word.casefold() for leaf, is_word in zip(leaves, marks, strict=True) if is_word]
        for leaves, marks in ((ours, own), (theirs, counts))
    ]
    return (_spans(parse, own), _spans(gold, counts)) if words[0] == words[1] else None


def _spans(tree: Tree, is_word: list[bool]) -> Counter[Span]:
    spans: Counter[Span] = Counter()
    starts, position, leaves = [], 0, iter(is_word)
    for item in tree:
        if isinstance(item, Leaf):
            position += next(leaves)
        elif item[0] == "(":
            starts.append(position)
        elif (start := starts.pop()) < position:
            spans[_SAME_LABELS.get(item[1:], item[1:]), start, position] += 1
    return spans
