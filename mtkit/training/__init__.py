"""From a recipe to a run: loss, optimiser, loop, checkpoints and processes."""
