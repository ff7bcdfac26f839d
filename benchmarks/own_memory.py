"""A process's own peak memory. It needs only the standard library, so peers can import it."""

import re
from pathlib import Path


def peak_bytes() -> int:
    """Not `ru_maxrss`, which starts at the size of the parent that started the process."""
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)
