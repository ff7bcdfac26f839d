"""Keep the native backend from ignoring an edit to the Python model or search, which it restates.

Comparing the two needs torch, which takes seconds to import. So the comparison is skipped for the
code that the tests have compared, and a success is remembered for any other.
"""

import logging
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial

from mtkit.backends.base import SearchOptions
from mtkit.backends.native import MismatchError, NativeBackend
from mtkit.native._core import Kernels
from mtkit.store.model import ModelSpec
from mtkit.util.files import remembered
from mtkit.util.source import PACKAGE, code_hash

log = logging.getLogger(__name__)

_RESTATED = (
    "model/**/*.py",
    "backends/pytorch/**/*.py",
    "config/architecture.py",
    "config/positions.py",
)
TESTED_HASH = "67346e034636"


class CheckedBackend(NativeBackend):
    """The native backend, which declines each search that the Python code does differently."""

    def unsupported(self, options: SearchOptions) -> str | None:
        return self._edit(replace(options, seed=1))

    @cached_property
    def _edit(self) -> Callable[[SearchOptions], str | None]:
        return lru_cache(partial(_find_edit, self.model, self.kernels))


def _find_edit(model: ModelSpec, kernels: Kernels, options: SearchOptions) -> str | None:
    def compare() -> None:
        from mtkit.backends.pytorch.comparison import differing_part

        if part := differing_part(model, options, kernels):
            raise MismatchError(f"your edit to the Python {part}")

    try:
        # Code that is imported already may have been patched, which no file shows.
        if "mtkit.model" in sys.modules or "mtkit.backends.pytorch" in sys.modules:
            compare()
        elif restated_hash() != TESTED_HASH:
            remembered((restated_hash(), model.config.model, options), compare)
        if restated_hash() != TESTED_HASH:
            _mention_unseen_edit()
    except MismatchError as edit:
        log.warning("The native backend lacks %s, so it is not used.", edit)
        return str(edit)
    return None


@cache
def _mention_unseen_edit() -> None:
    log.info(
        "Your edit to the model or the search changes nothing on a miniature, so the fast paths "
        "stay on. If it acts only on rare inputs, set MTKIT_FAST_PATHS=0."
    )


@cache
def restated_hash() -> str:
    paths = sorted(path for pattern in _RESTATED for path in PACKAGE.glob(pattern))
    # Parsing them would add a tenth to the time that a translation takes to start.
    return remembered([path.read_bytes() for path in paths], lambda: code_hash(paths))
