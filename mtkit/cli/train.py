"""`mtkit train`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mtkit.cli.console import log, print_table, suggest
from mtkit.util.files import free_bytes
from mtkit.util.progress import format_bytes, format_count, format_duration

if TYPE_CHECKING:
    from mtkit.config.recipe import Recipe
    from mtkit.training.distributed import Group
    from mtkit.training.dry_run import Estimate


def train(
    name: Annotated[
        str, Argument(metavar="RECIPE", help="A YAML file, or a built-in name such as base.")
    ],
    overrides: Annotated[
        list[str] | None,
        Argument(metavar="KEY=VALUE", help="Recipe keys to set, such as train.steps=1000."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default runs/RECIPE.")] = None,
    devices: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Processes to start. By default one per visible GPU."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the run's size, cost and duration, and stop.")
    ] = False,
) -> None:
    """Train a model. The same command again resumes."""
    from mtkit.config.recipe import find_recipe, load_recipe

    path = find_recipe(name)
    recipe = load_recipe(path, overrides or ())  # before torch loads, so a typo shows at once

    from mtkit.cli.processes import run_in_processes
    from mtkit.store.run import RECIPE_FILE, RUN_FILE, RUNS, checkpoint_steps
    from mtkit.training.finetuning import find_init, with_inherited
    from mtkit.training.trainer import open_data

    is_a_runs_recipe = path.name == RECIPE_FILE and (path.parent / RUN_FILE).exists()
    out = out or (path.parent if is_a_runs_recipe else RUNS / path.stem)
    recipe = with_inherited(recipe, out)
    data = open_data(recipe)
    if not checkpoint_steps(out):
        find_init(recipe, data)
    run_in_processes(partial(_train, recipe, out, dry_run), devices)


def _train(recipe: "Recipe", out: Path, dry_run: bool, group: "Group") -> None:
    from mtkit.training import dry_run as estimating
    from mtkit.training import trainer

    if dry_run:
        estimate = estimating.dry_run(recipe, group)
        if group.is_first:
            _print_estimate(estimate, out)
        return
    state = trainer.train(recipe, out, group)
    duration = format_duration(state.seconds)
    log.info("%s is trained: %s in %s.", out, format_count(state.step, "step"), duration)
    suggest("average", out)


def _print_estimate(estimate: "Estimate", out: Path) -> None:
    from mtkit.model.cost import FLOPS_METHOD

    speed = f"{estimate.tokens_per_second:,.0f} tokens/s in {estimate.timed_steps} timed steps"
    free = format_bytes(free_bytes(out))
    rows = [
        ("Parameters", f"{estimate.parameters:,}"),
        ("Devices", f"{estimate.devices}, {estimate.precision}"),
        ("Updates", f"{estimate.steps:,}"),
        ("Tokens per update", f"{estimate.tokens_per_update:,.0f} target tokens"),
        ("Micro-batch", f"at most {estimate.micro_batch_tokens:,} tokens with padding"),
        ("Epochs", f"{estimate.epochs:,.1f}"),
        ("FLOPs", f"{estimate.flops:.2e} ({FLOPS_METHOD})"),
        ("Disk", f"at most {format_bytes(estimate.disk_bytes)} in {out} ({free} free)"),
        ("Duration", f"{format_duration(estimate.seconds)} plus validation ({speed})"),
    ]
    print_table(rows, "<<")
    log.info("Nothing was written. Next: the same command without --dry-run.")
