"""The brackets that a parse shares with the gold tree, as EVALB (Sekine and Collins) counts them
with COLLINS.prm. Punctuation is found by the gold tags, since our parser predicts none."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import compress, groupby
from operator import itemgetter
from typing import NamedTuple

from mtkit.parsing.trees import Leaf, Tree, as_penn, parse_trees, simplified
from mtkit.util.errors import MtkitError

log = logging.getLogger(__name__)

_PUNCTUATION = {",", ":", ".", "``", "''"}
_SAME_LABELS = {"PRT": "ADVP"}
Span = tuple[str, int, int]


class Brackets(NamedTuple):
    matched: int = 0
    predicted: int = 0
    gold: int = 0
    is_scored: bool = False  # EVALB leaves out a missing parse, and one over other words


def count_brackets(parse: str, gold: str) -> Brackets:
    trees = [_trees_by_line([text], "A tree").get(1, []) for text in (parse, gold)]
    parse_leaves, gold_leaves = ([x for x in tree if isinstance(x, Leaf)] for tree in trees)
    tagged = gold_leaves if len(parse_leaves) == len(gold_leaves) else parse_leaves
    is_word = [[x.tag not in _PUNCTUATION for x in leaves] for leaves in (tagged, gold_leaves)]
    parse_words, gold_words = (
        [leaf.word.casefold() for leaf in compress(leaves, marks)]
        for leaves, marks in zip((parse_leaves, gold_leaves), is_word, strict=True)
    )
    if not parse_leaves or parse_words != gold_words:
        return Brackets()
    predicted, expected = map(_spans, trees, is_word)
    return Brackets((predicted & expected).total(), predicted.total(), expected.total(), True)


def read_gold(lines: Sequence[str], name: str) -> list[str]:
    """Put each sentence's tree on one line."""
    if not (trees := _trees_by_line(lines, name)):
        raise MtkitError(f"{name} has no trees. Give a file in Penn format.")
    return [as_penn(tree) for tree in trees.values()]


def read_parses(lines: Sequence[str], name: str, gold: Sequence[str], gold_name: str) -> list[str]:
    """Return a line for each gold tree, which is blank if the sentence has no parse."""
    parses = {line: as_penn(tree) for line, tree in _trees_by_line(lines, name).items()}
    if len(parses) != len(gold):
        if max(parses, default=0) > len(gold) or len(lines) < len(gold):
            raise MtkitError(
                f"{name} has {len(parses):,} trees, but {gold_name} has {len(gold):,}. "
                "Give one parse, or one blank line, for each."
            )
        parses = {line: parses.get(line, "") for line in range(1, len(gold) + 1)}
    mismatched = [
        line
        for (line, parse), tree in zip(parses.items(), gold, strict=True)
        if parse and not count_brackets(parse, tree).is_scored
    ]
    if mismatched:
        log.warning(
            "%s: %d trees have other words than the gold ones, first at line %d. As in EVALB, "
            "they are left out.",
            *(name, len(mismatched), mismatched[0]),
        )
    return list(parses.values())


def _trees_by_line(lines: Sequence[str], name: str) -> dict[int, Tree]:
    """To EVALB, all that starts on one line is one sentence."""
    return {
        line: [item for _, tree in trees for item in simplified(tree)]
        for line, trees in groupby(parse_trees(lines, name), key=itemgetter(0))
    }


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
