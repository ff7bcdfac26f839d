"""The one switch for every fast path.

A fast path restates formulas of the files below, so it would ignore an edit to them. Whoever edits
one gets the plain code and a warning, until they have run the tests and confirmed it here.
"""

import logging
import os
import zlib
from functools import cache
from pathlib import Path

log = logging.getLogger(__name__)

RESTATED = [
    *(
        f"model/{name}.py"
        for name in ("transformer", "attention", "embedding", "operators", "variants")
    ),
    "training/loss.py",
]
TESTED_CHECKSUM = "3ada26dd"


def enabled() -> bool:
    chosen = os.environ.get("MTKIT_FAST_PATHS")
    return chosen != "0"


def on_trial(name: str) -> bool:
    """A path for a GPU that no GPU has measured. Only benchmarks/gpu.py turns these on."""
    return name in os.environ.get("MTKIT_GPU_TRIALS", "").split(",")


def source_checksum() -> str:
    package = Path(__file__).parents[1]
    return f"{zlib.crc32(b''.join((package / name).read_bytes() for name in RESTATED)):08x}"


@cache
def _is_as_tested() -> bool:
    if source_checksum() != TESTED_CHECKSUM:
        log.warning(
            "The model or the loss was edited, so the fast paths are off. `make test` compares "
            "them with your code. If they agree, set MTKIT_FAST_PATHS=1, or in %s set "
            'TESTED_CHECKSUM = "%s".',
            *(__file__, source_checksum()),
        )
    return source_checksum() == TESTED_CHECKSUM
