"""The one switch for every fast path."""

import os


def enabled() -> bool:
    chosen = os.environ.get("MTKIT_FAST_PATHS")
    return chosen != "0"


def on_trial(name: str) -> bool:
    """A path for a GPU that no GPU has measured. Only benchmarks/gpu.py turns these on."""
    return name in os.environ.get("MTKIT_GPU_TRIALS", "").split(",")
