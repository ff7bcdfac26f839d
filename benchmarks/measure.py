"""What the benchmarks share: the machine's name, and a process tree's peak memory."""

import multiprocessing
import platform
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import psutil

from mtkit.config.recipe import Precision
from mtkit.util.processes import core_count

if TYPE_CHECKING:
    import torch

MTKIT = [sys.executable, "-m", "mtkit"]
PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"
Result = TypeVar("Result")


@dataclass
class Peak:
    bytes: int = 0
    private: int = 0  # without mapped files, whose pages are the system's cache
    children: int = 0  # without the first process


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{core_count()} cores of {names[0] if names else platform.processor()}"


def in_fresh_process(function: Callable[[], Result]) -> Result:
    """Run a function of the benchmark's script, which mtkit's own workers do not import."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function).result()


@contextmanager
def peak_memory(pid: int | None = None) -> Iterator[Peak]:
    """The resident memory of a process and all its descendants, sampled ten times a second."""
    root, peak, done = psutil.Process(pid), Peak(), threading.Event()

    def sample() -> None:
        while True:
            with suppress(psutil.NoSuchProcess):
                tree = [each.memory_info() for each in (root, *root.children(recursive=True))]
                peak.bytes = max(peak.bytes, sum(each.rss for each in tree))
                peak.children = max(peak.children, sum(each.rss for each in tree[1:]))
                peak.private = max(peak.private, sum(each.rss - each.shared for each in tree))
            if done.wait(0.1):
                return

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peak
    finally:
        done.set()
        sampler.join()


def matrix_product_rate(device: "torch.device", precision: Precision, size: int) -> float:
    """FLOP/s of one large product: the best of twenty."""
    import torch

    from mtkit.model.hardware import DTYPES

    x, times = torch.randn(size, size, device=device).to(DTYPES[precision]), []
    for _ in range(20):
        began = time.monotonic()
        (x @ x)[0, 0].item()
        times.append(time.monotonic() - began)
    return 2 * size**3 / min(times)
