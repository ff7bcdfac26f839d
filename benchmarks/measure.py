"""What the benchmarks share: the machine's name, and a process tree's peak memory."""

import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from mtkit.util.processes import core_count

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@dataclass
class Peak:
    bytes: int = 0
    private: int = 0  # without mapped files, whose pages are the system's cache


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{core_count()} cores of {names[0] if names else platform.processor()}"


@contextmanager
def peak_memory(pid: int | None = None) -> Iterator[Peak]:
    """The resident memory of a process and all its descendants, sampled ten times a second."""
    root, peak, done = psutil.Process(pid), Peak(), threading.Event()

    def sample() -> None:
        while True:
            with suppress(psutil.NoSuchProcess):
                tree = [each.memory_info() for each in (root, *root.children(recursive=True))]
                peak.bytes = max(peak.bytes, sum(each.rss for each in tree))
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
