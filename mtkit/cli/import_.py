"""`mtkit import`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.cli.console import log, suggest


def import_(
    name: Annotated[
        str,
        Argument(metavar="NAME_OR_DIR", help="A folder, or a hub name: google-t5/t5-small."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    langs: Annotated[
        str | None,
        Option(metavar="SRC-TGT", help="The direction to take when translate is given none."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the model at --out.")] = False,
) -> None:
    """Convert a Hugging Face model: Marian (OPUS-MT), T5, M2M-100, NLLB or mBART-50."""
    from mtkit.api.convert import import_model
    from mtkit.convert.hub import announce

    checked = "To check its logits, it needs the `huggingface` extra and memory for it in fp32."
    if (gap := import_model(Path(name), out, langs, force)) is not None:
        checked = f"Its logits match the original's to {gap:.0e}."
    log.info("Imported %s to %s. %s", name, out, checked)
    announce(name, out)
    suggest("translate", "FILE", "--model", out)
