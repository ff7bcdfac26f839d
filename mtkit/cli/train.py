"""`mtkit train`"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mtkit.cli.console import log, print_table, suggest
from mtkit.util.files import free_bytes
from mtkit.util.processes import keep_freed_memory
from mtkit.util.progress import format_bytes, format_count, format_duration

if TYPE_CHECKING:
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
    resume_from: Annotated[
        Path | None,
        Option(metavar="CHECKPOINT", help="Go on from this checkpoint, and set later ones aside."),
    ] = None,
) -> None:
    """Train a model. The same command again resumes."""
    from mtkit.api.train import train as train_run

    keep_freed_memory()
    result = train_run(
        name, *overrides or (), out=out, devices=devices, dry_run=dry_run, resume_from=resume_from
    )
    if result.estimate:
        if log.isEnabledFor(logging.INFO):  # of torchrun's processes, only the first speaks
            _print_estimate(result.estimate, result.path)
        return
    if (start := result.start) and (best := result.best):
        log.info(
            "Validation %s: %.2f at the start, %.2f at best.", start.label, start.score, best.score
        )
    if verdict := result.verdict:
        log.log(logging.WARNING if verdict.is_warning else logging.INFO, "%s", verdict.message)
    steps, duration = format_count(result.steps, "step"), format_duration(result.seconds)
    log.info("%s is trained: %s in %s.", result.path, steps, duration)
    suggest("average", result.path)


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
        ("Memory", f"{format_bytes(estimate.memory_bytes)} in each process, in the timed steps"),
        ("Disk", f"at most {format_bytes(estimate.disk_bytes)} in {out} ({free} free)"),
        ("Duration", f"{format_duration(estimate.seconds)} plus validation ({speed})"),
    ]
    print_table(rows, "<<")
    log.info("Nothing was written. Next: the same command without --dry-run.")
