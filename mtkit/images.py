"""Figures, by the optional matplotlib."""

from pathlib import Path
from typing import Any

from mtkit.errors import UsageError
from mtkit.extras import import_extra
from mtkit.files import atomic_file, check_file_replaceable

_FORMATS = (".png", ".svg", ".pdf")


def check_image_path(out: Path, force: bool) -> None:
    if out.suffix.lower() not in _FORMATS:
        raise UsageError(f"{out} must end in one of {', '.join(_FORMATS)}.")
    check_file_replaceable(out, "--out", force)


def new_figure(width: float, height: float) -> Any:
    return import_extra("matplotlib.figure", "plot").Figure((width, height), layout="constrained")


def save_figure(figure: Any, out: Path) -> None:
    with atomic_file(out) as temporary:
        figure.savefig(temporary, format=out.suffix[1:].lower(), dpi=figure.dpi)
