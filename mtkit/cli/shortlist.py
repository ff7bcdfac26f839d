"""`mtkit shortlist`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.cli.console import log, suggest


def shortlist(
    source: Annotated[Path, Argument(metavar="SOURCE", help="Text like that to be translated.")],
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    target: Annotated[
        Path | None,
        Argument(
            metavar="TARGET", help="Its translation, line for line. By default the model's own."
        ),
    ] = None,
    model: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="A model, run or hub name. By default MTKIT_MODEL, else the newest run.",
        ),
    ] = None,
    langs: Annotated[
        str | None, Option(metavar="SRC-TGT", help="The direction, if the model has several.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the model at --out.")] = False,
) -> None:
    """Copy a model, with a shortlist that makes --fast faster."""
    from mtkit.api.shortlist import add_shortlist

    result = add_shortlist(source, target, model=model, out=out, langs=langs, force=force)
    log.info(
        "Wrote %s. Its shortlist always allows %s pieces, and misses %.2f%% of those needed.",
        *(out, f"{result.always:,}", 100 * (1 - result.coverage)),
    )
    suggest("translate", "FILE", "--model", out, *(["--langs", langs] if langs else []), "--fast")
