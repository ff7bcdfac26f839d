"""`mtkit plot`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mtkit.cli.console import log
from mtkit.util.figures import check_image_path


def plot(
    runs: Annotated[list[Path], Argument(metavar="RUN", help="Runs, finished or not.")],
    out: Annotated[Path, Option(metavar="FILE", help="PNG, SVG or PDF.")] = Path("curves.png"),
    by: Annotated[Literal["time", "step"], Option(metavar="AXIS", help="time or step.")] = "time",
    force: Annotated[bool, Option("--force", help="Replace the file at --out.")] = False,
) -> None:
    """Draw the loss, validation scores, learning rate and speed of runs into an image."""
    from mtkit.training import curves

    check_image_path(out, force)
    curves.plot(runs, out, by_step=by == "step")
    log.info("Wrote %s.", out)
