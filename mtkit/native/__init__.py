"""The compiled module, whose sources are in csrc/. An install without a compiler lacks it."""

import logging
import os
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from mtkit.util.errors import MtkitError

if TYPE_CHECKING:
    from mtkit.native._core import Kernels

log = logging.getLogger(__name__)


def fast_paths_enabled() -> bool:
    """Read the switch that leaves only the plain code, as a debugger needs."""
    return os.environ.get("MTKIT_FAST_PATHS") != "0"


def kernels() -> "Kernels | None":
    """Return the fastest kernels that this processor runs, or those that MTKIT_KERNELS names."""
    if not fast_paths_enabled() or not _is_built():
        return None
    from mtkit.native._core import supported_kernels

    supported = {each.name: each for each in supported_kernels()}
    name = os.environ.get("MTKIT_KERNELS") or next(iter(supported))
    if name not in supported:
        raise MtkitError(f"MTKIT_KERNELS is {name}, but this CPU runs only {', '.join(supported)}.")
    return supported[name]


@cache
def _is_built() -> bool:
    if find_spec("mtkit.native._core"):
        return True
    log.info(
        "mtkit was installed without its compiled module, so it is slower on a CPU. "
        "Install a C++ compiler and Python's headers, and then mtkit again."
    )
    return False
