"""`mtkit runs`"""

import json as json_module
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mtkit.cli.console import log, print_table
from mtkit.util.errors import MtkitError
from mtkit.util.progress import format_duration


def runs(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="RUN...", help="Runs, or folders of runs. By default runs/."),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print a JSON list, one object a group.")] = False,
) -> None:
    """List runs with their differences and best validation scores. Seeds are grouped."""
    from mtkit.store.comparison import compare_runs
    from mtkit.store.run import RUNS, all_runs, read_run_recipe

    found = []
    for path in paths or [RUNS]:
        if not (own := all_runs(path)):
            raise MtkitError(f"Found no run in {path}. Name one, or start one with `mtkit train`.")
        for run in own:
            try:
                read_run_recipe(run)
                found.append(run)
            except MtkitError as error:
                log.warning("Passing over %s: %s", run, error)
    if not found:
        raise MtkitError("None of these runs can be read.")
    groups = compare_runs(found)
    if json:
        print(json_module.dumps(groups, indent=2, ensure_ascii=False))
    else:
        _print_groups(groups)


def _print_groups(groups: list[dict[str, Any]]) -> None:
    metrics = dict.fromkeys(run["metric"].upper() for group in groups for run in group["runs"])
    rows = [
        [
            "Run",
            "Seed",
            " or ".join(metrics),
            "Perplexity",
            "Steps",
            "Time",
            "State",
            "Differs in" * (len(groups) > 1),
        ]
    ]
    # Each key is shown where it differs from its commonest value.
    values = {key: [group["keys"][key] for group in groups] for key in groups[0]["keys"]}
    usual = {key: max(own, key=own.count) for key, own in values.items()}
    for group in groups:
        own = (
            f"{key}={x}"
            for key, x in group["keys"].items()
            if x != usual[key] or values[key].count(x) == 1
        )
        keys = " ".join(own).replace("=None", "=null")
        for run in group["runs"]:
            figures = _figure(run["score"]), _figure(run["perplexity"]), f"{run['steps']:,}"
            rows.append(
                [
                    run["run"],
                    str(run["seed"]),
                    *figures,
                    format_duration(run["seconds"]),
                    run["state"],
                    keys,
                ]
            )
        if group["score_sd"] is not None:
            means = (
                f"{group[f'{x}_mean']:.2f} ± {group[f'{x}_sd']:.2f}"
                for x in ("score", "perplexity")
            )
            rows.append(["  mean ± standard deviation", "", *means, "", "", "", ""])
    print_table(rows, "<>>>>><<")
    if shared := " ".join(f"{key}={x}" for key, x in usual.items() if values[key].count(x) > 1):
        print(f"\nUnless a row says otherwise: {shared.replace('=None', '=null')}")


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"
