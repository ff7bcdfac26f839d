"""The result of `evaluate`, and the table that shows it."""

import json
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, Literal

from mtkit.scoring.results import GroupScore, notes_on_seeds
from mtkit.scoring.tables import Table, as_csv
from mtkit.store.comparison import RunSummary, format_keys
from mtkit.util.errors import UsageError
from mtkit.util.progress import format_duration


@dataclass(frozen=True)
class EvaluatedGroup(GroupScore):
    """How runs that differ only in their seed did on one test set."""

    test: str  # the reference's file
    keys: dict[str, Any]  # where the runs differ from the first group's on that test set
    runs: list[RunSummary]  # in the order of `files`
    parameters: int
    not_improved: list[str]  # the runs whose model is the one that they started from

    @property
    def seconds(self) -> float:
        """The mean time of training."""
        return fmean(run.seconds for run in self.runs)

    def as_json(self) -> dict[str, Any]:
        runs = [asdict(run) | {"run": str(run.run)} for run in self.runs]
        facts = {"keys": self.keys, "parameters": self.parameters, "seconds": self.seconds}
        facts["not_improved"] = self.not_improved
        return {"test": self.test, **super().as_json(), **facts, "runs": runs}


@dataclass(frozen=True)
class Evaluation:
    groups: list[EvaluatedGroup]  # by test set
    left_out: list[RunSummary]  # unfinished runs, and repeats of a seed

    def format(self, format: Literal["markdown", "latex", "csv", "json"]) -> str:
        if format == "json":
            objects = [group.as_json() for group in self.groups]
            return json.dumps(objects, indent=2, ensure_ascii=False, default=str) + "\n"
        writers = {"markdown": self.table().markdown, "latex": self.table().latex, "csv": self._csv}
        if format not in writers:
            raise UsageError(f"The format is markdown, latex, csv or json, not {format}.")
        return writers[format]()

    def table(self) -> Table:
        """Columns that no row fills are left out."""
        groups, tests = self.groups, list(dict.fromkeys(group.test for group in self.groups))
        columns = [
            ("Test set", "<", [group.test if tests[1:] else "" for group in groups]),
            ("Runs", "<", [group.group for group in groups]),
            ("Differs in", "<", [format_keys(group.keys) for group in groups]),
            ("Seeds", ">", [str(len(group.runs)) for group in groups]),
        ]
        for name, label in self._labels().items():
            means = [group.metrics.get(name) for group in groups]
            columns.append((label, ">", [str(mean or "") for mean in means]))
            columns.append(("p", ">", [mean.p_text if mean else "" for mean in means]))
        columns.append(("Parameters", ">", [f"{group.parameters:,}" for group in groups]))
        columns.append(("Training", ">", [format_duration(group.seconds) for group in groups]))
        labels, sides, cells = zip(*(column for column in columns if any(column[2])), strict=True)
        rows = [list(labels), *map(list, zip(*cells, strict=True))]
        return Table(rows, "".join(sides), self._notes(tests))

    def _labels(self) -> dict[str, str]:
        return {name: mean.label for group in self.groups for name, mean in group.metrics.items()}

    def _notes(self, tests: list[str]) -> list[str]:
        notes = [] if tests[1:] else [f"Test set: {tests[0]}"]
        for test in tests:
            groups = [group for group in self.groups if group.test == test]
            for mean in groups[0].metrics.values():
                notes.append(f"{mean.label}{f' on {test}' if tests[1:] else ''}: {mean.signature}")
        for test in tests:
            notes += notes_on_seeds([group for group in self.groups if group.test == test])
        for run in (run for group in self.groups for run in group.runs):
            if run.state != "finished":
                notes.append(f"{run.run} has not finished: {run.state} at step {run.steps:,}.")
        for name in (name for group in self.groups for name in group.not_improved):
            notes.append(f"{name} did not beat its starting model, so that model is scored.")
        for score in (score for group in self.groups for score in group.files):
            if "f1" in score.metrics:
                scored = f"{score.scored_sentences:,} of {score.sentences:,}"
                notes.append(f"{score.file}: EVALB scored {scored} sentences.")
        for run in self.left_out:
            reason = f"repeats seed {run.seed}" if run.state == "finished" else run.state
            notes.append(f"Left out: {run.run} ({reason}).")
        return list(dict.fromkeys(notes))

    def _csv(self) -> str:
        """Each figure has a column of its own, and all its digits."""
        names = self._labels()
        header = ["test", "group", "keys", "seeds", "parameters", "seconds"]
        header += [f"{name}_{part}" for name in names for part in ("mean", "sd", "p", "signature")]
        header.append("not_improved")
        rows = []
        for group in self.groups:
            fields = group.as_json() | {"keys": format_keys(group.keys), "seeds": len(group.runs)}
            fields |= {f"{name}_signature": mean.signature for name, mean in group.metrics.items()}
            fields["not_improved"] = " ".join(group.not_improved)
            rows.append([fields.get(column) for column in header])
        return as_csv([header, *rows])
