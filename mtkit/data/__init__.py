"""From a dataset description to token arrays, and the plan of their batches. No torch."""
