"""The learning rate, and how much of a run's budget is spent."""

from mtkit.training.recipe import Recipe, Training


def share_spent(train: Training, steps: int, seconds: float) -> float:
    """From 0 to 1, by steps or by time, whichever runs out first."""
    by_time = seconds / (60 * train.minutes) if train.minutes else 0.0
    return min(1.0, max(steps / train.steps, by_time))


def learning_rate(recipe: Recipe, step: int, seconds: float) -> float:
    """Section 5.3 by default: d_model^-0.5 * min(step^-0.5, step * warmup^-1.5)."""
    train = recipe.train
    peak = train.lr or (recipe.model.d_model * train.warmup) ** -0.5
    after_warmup = (train.warmup / step) ** 0.5 if train.schedule == "inverse_sqrt" else 1.0
    rate = peak * min(step / train.warmup, after_warmup)
    if train.cooldown:  # a straight line to zero over the last part of the budget
        rate *= min(1.0, (1 - share_spent(train, step - 1, seconds)) / train.cooldown)
    return rate
