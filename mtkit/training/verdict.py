"""What a run's validations say of it, and what to do when it has failed."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mtkit.config.recipe import Recipe
from mtkit.config.settings import spelt
from mtkit.store.model import read_config
from mtkit.store.run import RECIPE_FILE, State, best_checkpoints, list_checkpoints

_SETTLED_STEPS = 100
_NOTICEABLE = 1.02  # a ratio of perplexities
_OF_THE_UPDATE = (
    *("lr", "embedding_lr_scale", "new_piece_lr_scale", "warmup", "schedule", "momentum"),
    *("beta1", "beta2", "epsilon", "weight_decay", "clip_norm", "label_smoothing", "r_drop"),
    *("sampled_pieces", "precision"),
)


@dataclass(frozen=True)
class Verdict:
    kind: Literal["in_warmup", "no_gain", "unstable", "over_fitted", "improving", "levelled_off"]
    message: str

    @property
    def is_warning(self) -> bool:
        return self.kind in ("in_warmup", "no_gain", "unstable")


def has_diverged(perplexity: float, vocab_size: int, step: int, warmup: int) -> bool:
    """A blind guess has the vocabulary's size as its perplexity. Random weights have somewhat
    more."""
    return not math.log(perplexity) < math.log(vocab_size) * (
        1 if step > max(warmup, _SETTLED_STEPS) else 4
    )


def judge(metrics: Sequence[dict[str, Any]], state: State, warmup: int) -> Verdict | None:
    if (start := state.start) and (best := state.best) and best.score <= start.score:
        return Verdict(
            "no_gain",
            f"The run ended {'below' if best.score < start.score else 'level with'} its starting "
            f"model: {best.label} {best.score:.2f} at best, against {start.score:.2f}. `mtkit "
            "average` writes the better one. Try a lower train.lr, in a new --out.",
        )
    if state.step < warmup:
        return Verdict(
            "in_warmup",
            f"The run ended within its {warmup:,} steps of warm-up, so it has learned little. "
            "Raise train.minutes or train.steps, and run again to go on.",
        )
    points = [
        (line["valid_perplexity"], line["step"])
        for line in metrics
        if line.get("valid_perplexity") and line["step"]
    ]
    if len(points) < 2:
        return None
    (lowest, lowest_at), (last, end) = min(points), points[-1]
    if last > _NOTICEABLE * lowest:
        rise = f"validation perplexity rose from {lowest:.2f} at step {lowest_at:,} to {last:.2f}"
        losses = {line["step"]: line["loss"] for line in metrics if line.get("loss")}
        if losses.get(end, 0) > losses.get(lowest_at, math.inf):
            advice = "and so did the training loss. A lower train.lr may do better."
            return Verdict("unstable", f"The run got worse: {rise}, {advice}")
        advice = "A new one with more model.dropout may do better."
        return Verdict("over_fitted", f"The run over-fitted: {rise}. {advice}")
    # The end of a cooldown gains little, however much a longer run would.
    earlier, since = next((x for x in points[::-1] if x[1] <= 0.8 * end), points[0])
    if earlier > _NOTICEABLE * last:
        return Verdict(
            "improving",
            f"The run was still improving: validation perplexity fell from {earlier:.2f} at step "
            f"{since:,} to {last:.2f}. A longer one would gain more.",
        )
    return Verdict(
        "levelled_off", f"The run has levelled off, at a validation perplexity of {last:.2f}."
    )


def remedy(run: Path, recipe: Recipe) -> str:
    """How a failed run goes on from its best checkpoint. It takes back the keys that were changed
    since then, or else halves the learning rate."""
    best = best_checkpoints([each for each in list_checkpoints(run) if each.has_state], 1)
    earlier = read_config(best[0].path).origin.recipe.get("train", {}) if best else {}
    now = recipe.train.model_dump(mode="json")
    changed = [key for key in _OF_THE_UPDATE if earlier.get(key, now[key]) != now[key]]
    keys = [f"train.{key}={spelt(earlier[key])}" for key in changed]
    keys = keys or [f"train.lr={recipe.peak_lr / 2:.3g}"]
    if not best:
        return "Run it again with a lower train.lr or a longer train.warmup."
    command = ["mtkit", "train", str(run / RECIPE_FILE), *keys, "--resume-from", str(best[0].path)]
    return f"Its best checkpoint is intact. To go on from there:\n  {shlex.join(command)}"
