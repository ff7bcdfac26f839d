"""`mtkit average`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.cli.console import log, suggest
from mtkit.util.errors import UsageError
from mtkit.util.files import check_folder_replaceable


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
    """Average a run's checkpoints into a model. The recipe says which, unless you do."""
    if last and best:
        raise UsageError("Give --last or --best, not both.")

    from mtkit.config.prompt import SEVERAL
    from mtkit.model import weights
    from mtkit.store import run as runs
    from mtkit.store.model import MODEL_LAYOUT, read_config

    run = runs.find_run(run)
    recipe = runs.read_run_recipe(run)
    count = last or best or recipe.average.checkpoints
    by_score = best or (not last and recipe.average.choose == "best")
    choose = runs.best_checkpoints if by_score else runs.last_checkpoints
    chosen = choose(runs.require_checkpoints(run), count)
    if len(chosen) < count:
        log.warning("%s has only %d of the %d checkpoints wanted.", run, len(chosen), count)
    elif count > recipe.average.checkpoints:
        log.warning(
            "%s keeps only its last and best %d checkpoints (average.checkpoints).",
            run,
            recipe.average.checkpoints,
        )
    # The run's own average is ours to redo.
    check_folder_replaceable(out or run / runs.AVERAGE, MODEL_LAYOUT, force or out is None)
    out = out or run / runs.AVERAGE

    weights.average(chosen, out, recipe.search, runs.checkpoint_steps(run)[-1])
    steps = ", ".join(str(step) for step in sorted(checkpoint.step for checkpoint in chosen))
    log.info("Averaged %s (steps %s) into %s.", run, steps, out)
    config = read_config(out)
    test = recipe.data / f"test.{config.source_language}"
    rest = ["--output", run / f"hyp.{config.target_language}"]
    if config.prompt and config.source_language == SEVERAL:
        rest = ["--langs", config.prompt.directions[-1]]
    suggest("translate", test if test.exists() else "FILE", "--model", out, *rest)
