"""From a dataset description to token arrays, and the plan of updates. No torch."""
