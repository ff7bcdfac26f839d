"""The rules that need a pair's pieces, or that compare it with the rest of its corpus."""

import numpy as np

from mtkit.data.cleaning import PairTable
from mtkit.data.encoding import EncodedPairs
from mtkit.data.similarity import MIN_PAIRS, Floats, judge_pairs
from mtkit.store.report import Verdict
from mtkit.store.tokens import Integers

_RATIO_SLACK = 20  # bytes, so that a short line may differ more than a long one
# A side that was cut lacks several words. "Magnifier" and "Lupe" are both whole.
_CUT_RATIO, _CUT_SLACK = 1.2, 60


def drop_bad_pairs(encoded: EncodedPairs) -> None:
    table, description = encoded.table, encoded.table.description
    for side in encoded.sides:
        pieces = np.diff(side.offsets) - 1
        table.verdicts[encoded.pairs[pieces > description.cleaning.max_length]] = Verdict.TOO_LONG
    if description.is_treebank:
        return
    # A corpus is judged by its own habits, but those that are too small are judged together.
    corpora = list(map(table.kept, table.corpora))
    groups = [pairs for pairs in corpora if len(pairs) >= MIN_PAIRS]
    if small := [pairs for pairs in corpora if 0 < len(pairs) < MIN_PAIRS]:
        groups.append(np.concatenate(small))
    for pairs in groups:
        if description.cleaning.similarity_filter and len(pairs) >= MIN_PAIRS:
            _drop_dissimilar(encoded, pairs)
        is_uneven = _length_ratios(table, pairs, _RATIO_SLACK) > description.cleaning.max_ratio
        table.verdicts[pairs[is_uneven]] = Verdict.LENGTH_RATIO
        table.verdicts[pairs[table.records["is_confirmed"][pairs]]] = Verdict.KEPT


def _drop_dissimilar(encoded: EncodedPairs, pairs: Integers) -> None:
    table, rows = encoded.table, np.searchsorted(encoded.pairs, pairs)
    scores, verdicts = judge_pairs(encoded.sides, rows, encoded.subwords, table.description.seed)
    is_whole = _length_ratios(table, pairs, _CUT_SLACK) < _CUT_RATIO
    verdicts[is_whole & (verdicts == Verdict.CUT_SHORT)] = Verdict.KEPT
    has_other_numbers = table.records["has_other_numbers"][pairs]
    verdicts[has_other_numbers & (verdicts == Verdict.KEPT)] = Verdict.OTHER_NUMBERS
    table.scores[pairs], table.verdicts[pairs] = scores, verdicts


def _length_ratios(table: PairTable, pairs: Integers, slack: int) -> Floats:
    """Tell for each pair how many times longer one side is than is usual among these pairs.

    What that side has in brackets does not count, since a translator may explain a term there.
    """
    records = table.records
    sizes, unbracketed = records["bytes"][pairs], records["unbracketed_bytes"][pairs]
    usual_ratio = np.median(sizes[:, 1] / sizes[:, 0])
    scales = np.sqrt([usual_ratio, 1 / usual_ratio], dtype=np.float32)
    ratios = (unbracketed * scales + slack) / (sizes * scales + slack)[:, ::-1]
    return np.asarray(ratios.max(axis=1))
