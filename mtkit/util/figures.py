"""Images, drawn by the optional matplotlib."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtkit.util.errors import UsageError, import_extra
from mtkit.util.files import atomic_file, check_file_replaceable

_FORMATS = (".png", ".svg", ".pdf")
_INCHES_A_PIECE, _LABEL_INCHES = 0.15, 1.2
_MOST_INCHES = 100


def check_image_path(out: Path, force: bool) -> None:
    if out.suffix.lower() not in _FORMATS:
        raise UsageError(f"{out} must end in one of {', '.join(_FORMATS)}.")
    check_file_replaceable(out, "--out", force)


def new_figure(width: float, height: float) -> Any:
    return import_extra("matplotlib.figure", "plot").Figure((width, height), layout="constrained")


def save_figure(figure: Any, out: Path) -> None:
    with atomic_file(out) as temporary:
        figure.savefig(temporary, format=out.suffix[1:].lower(), dpi=figure.dpi)


def draw_attention(
    attention: dict[str, np.ndarray],
    source: list[str],
    target: list[str],
    kinds: Sequence[str],
    layers: Sequence[int],
    out: Path,
) -> None:
    """A heat map for each layer and head. `layers` count from 1, and none means all."""
    keys, written = [*source, "</s>"], [*target, "</s>"]
    labels = {
        "encoder": (keys, keys),
        "decoder": (written, ["<s>", *target]),
        "cross": (written, keys),
    }
    rows = [
        (kind, number, heads)
        for kind in kinds
        for number, heads in enumerate(attention[kind], 1)
        if number in layers or not layers
    ]
    if not rows:
        raise UsageError("The model has no such --layer. Layers count from 1.")
    heads = len(attention["cross"][0])
    widest = max(len(labels[kind][1]) for kind in kinds)
    width = _LABEL_INCHES + heads * (_INCHES_A_PIECE * widest + 0.2)
    heights = [_INCHES_A_PIECE * len(labels[kind][0]) + _LABEL_INCHES for kind, *_ in rows]
    figure = new_figure(width, sum(heights))
    grid = figure.subplots(len(rows), heads, squeeze=False, height_ratios=heights)
    text = {"fontsize": 8, "parse_math": False}  # a dollar sign is no formula
    for panels, (kind, number, weights) in zip(grid, rows, strict=True):
        queries, read = labels[kind]
        for head, axes in enumerate(panels):
            axes.imshow(weights[head], cmap="Blues", vmin=0, vmax=1, aspect="auto")
            axes.set_title(f"{kind}, layer {number}, head {head + 1}", fontsize=9)
            axes.set_xticks(range(len(read)), read, rotation=90, **text)
            shown = queries if head == 0 else []
            axes.set_yticks(range(len(shown)), shown, **text)
            axes.tick_params(length=0)
    figure.set_dpi(100 * min(1, _MOST_INCHES / max(width, sum(heights))))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a script that the font lacks shows as boxes
        save_figure(figure, out)
