"""What scoring returns. Each field of a result's JSON is also an attribute of the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mtkit.scoring.significance import FEWEST_SEEDS


@dataclass(frozen=True)
class Measurement:
    """One metric's score of one text, or the mean of its scores over several seeds."""

    label: str
    decimals: int
    signature: str
    value: float
    spread: float | None = None  # half a text's 95% interval, or the seeds' standard deviation
    p: float | None = None  # against the first text or group
    details: dict[str, Any] = field(default_factory=dict)
    lines: list[float] | None = field(default=None, repr=False)

    def __str__(self) -> str:
        figures = (figure for figure in (self.value, self.spread) if figure is not None)
        return " ± ".join(f"{figure:.{self.decimals}f}" for figure in figures)

    @property
    def p_text(self) -> str:
        return "" if self.p is None else f"{self.p:.4f}" if self.p >= 0.0001 else "< 0.0001"


@dataclass(frozen=True)
class _Result:
    metrics: dict[str, Measurement]

    def as_json(self) -> dict[str, Any]:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        # pickle and copy ask for attributes before there are any
        if vars(self) and name in (fields := self.as_json()):
            return fields[name]
        raise AttributeError(f"This result has no {name!r}.")


@dataclass(frozen=True)
class Score(_Result):
    """The scores of one text."""

    file: str

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"file": self.file}
        for index, (name, measured) in enumerate(self.metrics.items()):
            signature = f"{name.partition('_')[0]}_signature" if index else "signature"
            fields |= {name: measured.value, signature: measured.signature, **measured.details}
            if measured.spread is not None:
                fields |= {f"{name}_ci": measured.spread, f"{name}_p": measured.p}
            if measured.lines is not None:
                fields[f"{name}_lines"] = measured.lines
        return fields


@dataclass(frozen=True)
class GroupScore(_Result):
    """The scores of texts from runs that differ only in their seed."""

    group: str
    files: list[Score]

    @property
    def too_few_seeds(self) -> bool:
        """Whether there are too few for any claim about this group."""
        return len(self.files) < FEWEST_SEEDS

    def as_json(self) -> dict[str, Any]:
        files = [score.as_json() for score in self.files]
        fields = {"group": self.group, "files": files, "too_few_seeds": self.too_few_seeds}
        for name, mean in self.metrics.items():
            fields |= {f"{name}_mean": mean.value, f"{name}_sd": mean.spread, f"{name}_p": mean.p}
        return fields


def notes_on_seeds(groups: Sequence[GroupScore]) -> list[str]:
    """Say under a table what its spreads and p-values are, and why any are missing."""
    notes = []
    if not all(group.too_few_seeds for group in groups):
        notes.append("± is the standard deviation over seeds.")
    if any(mean.p is not None for group in groups for mean in group.metrics.values()):
        notes.append("p is from a t-test over seeds and test sentences, against the first group.")
    if len(groups) > 1 and any(group.too_few_seeds for group in groups):
        notes.append(
            "One seed is too few for any claim. A comparison needs two in each group, and "
            "better three or more."
        )
    return notes
