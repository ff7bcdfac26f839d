"""`mtkit export`"""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.cli.console import log


class Target(str, Enum):
    ctranslate2 = "ctranslate2"
    huggingface = "huggingface"


def export(
    to: Annotated[Target, Option(metavar="LIBRARY", help="ctranslate2 or huggingface.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    model: Annotated[
        Path | None,
        Argument(
            metavar="MODEL",
            help="A model, checkpoint or run. By default MTKIT_MODEL, else the newest run.",
        ),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the export at --out.")] = False,
) -> None:
    """Convert a model for CTranslate2 or transformers, and check the result."""
    from mtkit.api.convert import export_model
    from mtkit.convert.hub import locate

    folder = locate(model)
    gap = export_model(folder, to.value, out, force)
    log.info(
        "Exported %s to %s. Its scores on probe text match the original's to %.0e.",
        folder,
        out,
        gap,
    )
