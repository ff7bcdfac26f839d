"""What a run's validations say of it."""

import math
from collections.abc import Sequence
from typing import Any

from mtkit.store.model import Validation

_SETTLED_STEPS = 100
_NOTICEABLE = 1.02  # a ratio of perplexities


def has_diverged(perplexity: float, vocab_size: int, step: int, warmup: int) -> bool:
    """A blind guess has the vocabulary's size as its perplexity. Random weights have somewhat
    more."""
    return not math.log(perplexity) < math.log(vocab_size) * (
        1 if step > max(warmup, _SETTLED_STEPS) else 4
    )


def verdict(
    metrics: Sequence[dict[str, Any]], start: Validation | None, best: Validation | None
) -> str | None:
    """`start` is the score of the model that was fine-tuned."""
    if start and best and best.score <= start.score:
        return (
            f"The run ended {'below' if best.score < start.score else 'level with'} its starting "
            f"model: {best.label} {best.score:.2f} at best, against {start.score:.2f}. Try "
            "another train.lr, in a new --out."
        )
    points = [
        (x["valid_perplexity"], x["step"])
        for x in metrics
        if x.get("valid_perplexity") and x["step"]
    ]
    if len(points) < 2:
        return None
    (lowest, lowest_at), (last, end) = min(points), points[-1]
    if last > _NOTICEABLE * lowest:
        return (
            f"The run over-fitted: validation perplexity rose from {lowest:.2f} at step "
            f"{lowest_at:,} to {last:.2f}. Use `mtkit average --best 1`, or train anew with more "
            "model.dropout."
        )
    earlier, since = min(points[:-1], key=lambda point: abs(point[1] - 0.8 * end))
    if earlier > _NOTICEABLE * last:
        return (
            f"The run was still improving: validation perplexity fell from {earlier:.2f} at step "
            f"{since:,} to {last:.2f}. A longer one would gain more."
        )
    return f"The run has levelled off, at a validation perplexity of {last:.2f}."
