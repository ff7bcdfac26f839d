"""Runs side by side: where their recipes differ, and how each did."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mtkit.store.run import (
    AVERAGE,
    checkpoint_path,
    checkpoint_steps,
    read_metrics,
    read_run_info,
    read_run_recipe,
    read_state,
)
from mtkit.util.errors import DamagedError
from mtkit.util.files import is_locked

SCORES = ("score", "perplexity")


def compare_runs(runs: Sequence[Path]) -> list[dict[str, Any]]:
    """A group for each set of runs that differ only in their seed."""
    recipes = {run: read_run_recipe(run).flat() for run in runs}
    # Data is what it holds, wherever its folder lies.
    data = {run: read_run_info(run).data for run in runs}
    differing = [
        key for key in recipes[runs[0]] if len({str(x[key]) for x in recipes.values()}) > 1
    ]
    keys = [key for key in differing if key not in ("seed", "data")]
    keys = ["data"] * (len(set(data.values())) > 1) + keys
    groups = defaultdict(list)
    for run, recipe in recipes.items():
        groups[(data[run], *(str(recipe[key]) for key in keys if key != "data"))].append(run)
    found = []
    for members in groups.values():
        own = [_summary(run, recipes[run]) for run in members]
        group: dict[str, Any] = {
            "keys": {key: recipes[members[0]][key] for key in keys},
            "runs": own,
        }
        for name in SCORES:  # an unfinished run would pull the mean down
            finished = [each for each in own if each["state"] == "finished"]
            values = [each[name] for each in finished or own if each[name] is not None]
            group |= {
                f"{name}_mean": statistics.fmean(values) if values else None,
                f"{name}_sd": statistics.stdev(values) if len(values) > 1 else None,
            }
        found.append(group)
    return found


def _summary(run: Path, recipe: dict[str, Any]) -> dict[str, Any]:
    lines = read_metrics(run)
    validations = [line for line in lines if line.get("valid_perplexity") and line["step"]]
    metric = "f1" if any("valid_f1" in line for line in lines) else "bleu"
    last = lines[-1] if lines else {}
    return {
        "run": str(run),
        "seed": recipe["seed"],
        "metric": metric,
        "score": max((line[f"valid_{metric}"] for line in validations), default=None),
        "perplexity": min((line["valid_perplexity"] for line in validations), default=None),
        "steps": last.get("step", 0),
        "seconds": last.get("seconds", 0),
        "state": _state(run),
    }


def _state(run: Path) -> str:
    if is_locked(run):
        return "running"
    if (launches := read_run_info(run).launches) and launches[-1].diverged:
        return "diverged"
    try:
        state = read_state(checkpoint_path(run, max(checkpoint_steps(run), default=0)))
    except DamagedError:  # its checkpoints were deleted, perhaps after the average
        return "finished" if (run / AVERAGE).exists() else "stopped"
    return "finished" if state.is_finished(read_run_recipe(run).train) else "stopped"
