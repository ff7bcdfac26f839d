"""`mtkit average`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.cli.console import log, suggest

_NAMES = {
    "average": "the average",
    "checkpoint": "the checkpoint",
    "start": "the starting model",
    "mix": "the mix with the starting model",
}


def average(
    run: Annotated[
        Path | None,
        Argument(metavar="RUN", help="By default that of MTKIT_MODEL, else the newest run."),
    ] = None,
    last: Annotated[
        int | None, Option(metavar="N", min=1, help="Average the last N checkpoints.")
    ] = None,
    best: Annotated[
        int | None, Option(metavar="N", min=1, help="Average the N that validated best.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default RUN/model.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the model at --out.")] = False,
) -> None:
    """Write a run's best model: its average, or one that validates better."""
    from mtkit.api.average import average as average_run
    from mtkit.store.run import read_run_recipe

    result = average_run(run, last=last, best=best, out=out, force=force)
    for kind, scores in result.candidates.items():
        bleu = "" if scores.bleu is None else f", BLEU {scores.bleu:.2f}"
        log.info(
            "%s: validation %s %.2f%s, perplexity %.2f.",
            *(_NAMES[kind].capitalize(), scores.label, scores.score, bleu, scores.perplexity),
        )
    steps = f" (steps {', '.join(map(str, result.steps))})" if result.steps else ""
    log.info("Wrote %s%s to %s.", _NAMES[result.chosen], steps, result.path)
    if result.chosen == "start":
        log.warning(
            "Training did not improve on the starting model, so it is handed over as it is."
        )
    if out or not any(read_run_recipe(result.run).data.glob("test.*")):
        _suggest_translating(result.path)
    else:
        suggest("evaluate", result.run)


def _suggest_translating(model: Path) -> None:
    from mtkit.config.prompt import SEVERAL
    from mtkit.store.model import read_config

    config = read_config(model)
    langs = (
        ["--langs", config.prompt.directions[-1]]
        if config.prompt and SEVERAL in config.languages
        else []
    )
    suggest("translate", "FILE", "--model", model, *langs)
