"""`mtkit import`"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.cli.console import log, suggest
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import atomic_folder, check_folder_replaceable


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
    from mtkit.convert import hub, verify
    from mtkit.convert.from_huggingface import convert
    from mtkit.model import weights
    from mtkit.store.model import MODEL_LAYOUT

    check_folder_replaceable(out, MODEL_LAYOUT, force)
    if not (Path(name).is_dir() or hub.is_hub_name(Path(name))):
        raise MtkitError(f"{name} is neither a folder nor a hub name such as google-t5/t5-small.")
    original = Path(name) if Path(name).is_dir() else hub.download(name)
    checked = "With the `huggingface` extra, its logits would be checked too."
    with atomic_folder(out) as folder:
        model, ids = convert(original, name, langs, folder)
        if find_spec("transformers"):
            with progress.track("Checking"):
                gap = verify.against_transformers(model, weights.load(model, folder), original, ids)
            checked = f"Its logits match the original's to {gap:.0e}."
    log.info("Imported %s to %s. %s", name, out, checked)
    hub.announce(name, out)
    suggest("translate", "FILE", "--model", out)
