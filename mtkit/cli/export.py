"""`mtkit export`"""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.cli.console import log
from mtkit.parsing.subwords import ParserSubwords
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import atomic_folder, check_folder_replaceable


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
    from mtkit.convert import to_ctranslate2, to_huggingface
    from mtkit.convert.hub import locate
    from mtkit.model import weights
    from mtkit.store.model import ModelSpec

    converter = to_ctranslate2 if to is Target.ctranslate2 else to_huggingface
    check_folder_replaceable(out, converter.LAYOUT, force)
    folder = locate(model)
    loaded = ModelSpec.read(folder)
    if isinstance(loaded.subwords, ParserSubwords):
        raise MtkitError(
            f"{folder} is a parser, whose search only mtkit has. Use mtkit.Translator."
        )
    with progress.track("Converting and checking"), atomic_folder(out) as partial:
        gap = converter.export(loaded, weights.load(loaded, folder), partial)
    log.info(
        "Exported %s to %s. Its scores on probe text match the original's to %.0e.",
        folder,
        out,
        gap,
    )
