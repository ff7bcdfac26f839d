"""The table that ends a reproduction. Usage: report.py RUN RECIPE DATASET

It shows the paper's figure only beside a run in the paper's setting.
"""

import sys
from pathlib import Path

from mtkit.api.evaluate import evaluate
from mtkit.cli.console import print_table, reporting
from mtkit.cli.evaluate import print_evaluation
from mtkit.config.recipe import find_recipe, load_recipe
from mtkit.store.comparison import INCIDENTAL_KEYS, find_runs, format_keys, group_runs
from mtkit.store.run import read_metrics, read_run_info, read_run_recipe

PUBLISHED = {"base": "27.3", "big": "28.4", "base-enfr": "38.1", "big-enfr": "41.0"}
HARMLESS = {"seed", "train.precision", "train.valid_every", *INCIDENTAL_KEYS}


def departures(run: Path, recipe: str, dataset: str) -> list[str]:
    """List the ways in which the run is not the built-in recipe on the built-in data."""
    papers, actual = load_recipe(find_recipe(recipe)), read_run_recipe(run).flat()
    expected = papers.flat()
    keys = {key: x for key, x in actual.items() if x != expected[key] and key not in HARMLESS}
    differences = [f"its keys are {format_keys(keys)}"] if keys else []
    if dataset != papers.data.name:
        differences.append(f"its data is described by {dataset}")
    if any((launch.commit or "").endswith("-dirty") for launch in read_run_info(run).launches):
        differences.append("mtkit's checkout had uncommitted edits")
    return differences


def main(run: Path, recipe: str, dataset: str) -> None:
    (seeds,) = (
        [member.run for member in group.runs if member.state == "finished"]
        for group in group_runs(find_runs([run, run.parent]))
        if group.runs[0].run == run
    )
    print_evaluation(evaluate(seeds, paper=True).table())
    totals = {name: value for line in read_metrics(run) for name, value in line.items()}
    rows = [
        ("Updates", f"{totals['step']:,}", f"of {run}"),
        ("Tokens", f"{totals['tokens']:,}", "target side, without padding"),
        ("FLOPs", f"{totals['flops']:.2e}", "matrix products, counted"),
    ]
    if not (differences := departures(run, recipe, dataset)):
        rows.append(("BLEU in the paper", PUBLISHED[recipe], "compare with Paper's BLEU only"))
    print()
    print_table(rows, "<><")
    if differences:
        print("\nThis is not the paper's setting, so it does not compare with the paper's BLEU:")
        print(*(f"- {difference}" for difference in differences), sep="\n")


if __name__ == "__main__":
    with reporting():
        main(Path(sys.argv[1]), *sys.argv[2:])
