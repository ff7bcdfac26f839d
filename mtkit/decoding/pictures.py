"""Draw attention as a grid of heat maps: a row for each layer, a column for each head."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from mtkit.decoding.insight import Attention
from mtkit.errors import UsageError
from mtkit.images import new_figure, save_figure

_INCHES_A_PIECE, _LABEL_INCHES = 0.15, 1.2
_MOST_INCHES = 100


def draw_attention(
    attention: Attention,
    source: list[str],
    target: list[str],
    kinds: Sequence[str],
    layers: Sequence[int],
    out: Path,
) -> None:
    """`layers` count from 1; none means all. A row is a query, and a column is what it reads."""
    keys, written = [*source, "</s>"], [*target, "</s>"]
    labels = {
        "encoder": (keys, keys),
        "decoder": (written, ["<s>", *target]),
        "cross": (written, keys),
    }
    rows = [
        (kind, number, heads)
        for kind in kinds
        for number, heads in enumerate(getattr(attention, kind), 1)
        if number in layers or not layers
    ]
    if not rows:
        raise UsageError("The model has no such --layer. Layers count from 1.")
    heads = len(attention.cross[0])
    widest = max(len(labels[kind][1]) for kind in kinds)
    width = _LABEL_INCHES + heads * (_INCHES_A_PIECE * widest + 0.2)
    heights = [_INCHES_A_PIECE * len(labels[kind][0]) + _LABEL_INCHES for kind, *_ in rows]
    figure = new_figure(width, sum(heights))
    grid = figure.subplots(len(rows), heads, squeeze=False, height_ratios=heights)
    text = {"fontsize": 8, "parse_math": False}  # a dollar sign is no formula
    for panels, (kind, number, weights) in zip(grid, rows, strict=True):
        queries, read = labels[kind]
        for head, axes in enumerate(panels):
            axes.imshow(weights[head].numpy(), cmap="Blues", vmin=0, vmax=1, aspect="auto")
            axes.set_title(f"{kind}, layer {number}, head {head + 1}", fontsize=9)
            axes.set_xticks(range(len(read)), read, rotation=90, **text)
            shown = queries if head == 0 else []
            axes.set_yticks(range(len(shown)), shown, **text)
            axes.tick_params(length=0)
    figure.set_dpi(100 * min(1, _MOST_INCHES / max(width, sum(heights))))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a script that the font lacks shows as boxes
        save_figure(figure, out)
