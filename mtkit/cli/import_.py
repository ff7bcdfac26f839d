"""`mtkit import`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.cli.console import log, suggest
from mtkit.util import progress
from mtkit.util.files import atomic_folder, check_folder_replaceable


def import_(
    name: Annotated[
        str,
        Argument(
            metavar="NAME_OR_DIR", help="A folder, or a hub name: Helsinki-NLP/opus-mt-en-de."
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    langs: Annotated[
        str | None, Option(metavar="SRC-TGT", help="By default those that the model names.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the model at --out.")] = False,
) -> None:
    """Convert a Hugging Face Marian model (OPUS-MT), ready to translate and fine-tune."""
    from mtkit.convert.from_huggingface import import_marian
    from mtkit.model import weights
    from mtkit.store.model import MODEL_LAYOUT

    check_folder_replaceable(out, MODEL_LAYOUT, force)
    with progress.track("Converting and checking"):
        model, transformer, gap = import_marian(name, langs)
        with atomic_folder(out) as folder:
            weights.save(model, transformer.state_dict(), folder)
    log.info("Imported %s to %s. Its logits match the original's to %.0e.", name, out, gap)
    suggest("translate", "FILE", "--model", out)
