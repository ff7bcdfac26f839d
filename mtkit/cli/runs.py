"""`mtkit runs`"""

import json as json_module
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mtkit.cli.console import print_table
from mtkit.util.progress import format_duration

if TYPE_CHECKING:
    from mtkit.store.comparison import RunGroup

_FIGURES = ("score", "perplexity")


def runs(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="RUN...", help="Runs, or folders of runs. By default runs/."),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print a JSON list, one object a group.")] = False,
) -> None:
    """List runs, their differences and best scores."""
    from mtkit.store.comparison import find_runs, group_runs
    from mtkit.store.run import RUNS

    groups = group_runs(find_runs(paths or [RUNS]))
    if json:
        objects = [_as_json(group) for group in groups]
        print(json_module.dumps(objects, indent=2, ensure_ascii=False, default=str))
    else:
        _print_groups(groups)


def _as_json(group: "RunGroup") -> dict[str, Any]:
    fields = asdict(group)
    for figure in _FIGURES:
        fields[f"{figure}_mean"], fields[f"{figure}_sd"] = group.mean_and_deviation(figure)
    return fields


def _print_groups(groups: list["RunGroup"]) -> None:
    from mtkit.store.comparison import format_keys
    from mtkit.store.model import METRIC_LABELS

    labels = {METRIC_LABELS[run.metric] for group in groups for run in group.runs}
    metrics = "Score" if len(labels) > 1 else min(labels)
    differs = "Differs in" if len(groups) > 1 else ""
    rows = [["Run", "Seed", metrics, "Perplexity", "Steps", "Time", "State", differs]]
    usual = _usual_keys(groups)
    for group in groups:
        unusual = {key: x for key, x in group.keys.items() if key not in usual or usual[key] != x}
        for run in group.runs:
            figures = ["" if x is None else f"{x:.2f}" for x in (run.score, run.perplexity)]
            if figures[0] and len(labels) > 1:
                figures[0] += f" {METRIC_LABELS[run.metric]}"
            progress = f"{run.steps:,}", format_duration(run.seconds), run.state
            rows.append([str(run.run), str(run.seed), *figures, *progress, format_keys(unusual)])
        means = [group.mean_and_deviation(figure) for figure in _FIGURES]
        if all(deviation is not None for _, deviation in means):
            cells = (f"{mean:.2f} ± {deviation:.2f}" for mean, deviation in means)
            rows.append(["  mean ± standard deviation", "", *cells, "", "", "", ""])
    print_table(rows, "<>>>>><<")
    if usual:
        print(f"\nUnless a row says otherwise: {format_keys(usual)}")


def _usual_keys(groups: list["RunGroup"]) -> dict[str, Any]:
    """Return each key's commonest value, where several groups have it."""
    usual = {}
    for key in groups[0].keys:
        values = [group.keys[key] for group in groups]
        if values.count(commonest := max(values, key=values.count)) > 1:
            usual[key] = commonest
    return usual
