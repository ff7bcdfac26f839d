"""Worker processes that use every core and never outlive their parent."""

import ctypes
import multiprocessing
import os
import platform
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Forking would copy the locks of the display's thread, and CUDA's state.
CONTEXT = multiprocessing.get_context("spawn")
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_MEMORY_QUOTA = Path("/sys/fs/cgroup/memory.max")
_MOST_WORKERS = 32  # as many as one reader can feed
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_WORTH_A_POOL = 4  # items; fewer are done before a pool has started


def core_count() -> int:
    """Those that this process may use: a container often has fewer than it sees."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        quota, period = map(int, _CPU_QUOTA.read_text().split())
    except (OSError, ValueError):  # no such file, or "max"
        return cores or 1
    return min(cores or 1, -(-quota // period))


def memory_bytes() -> int:
    """The machine's, or the container's."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    try:
        return min(physical, int(_MEMORY_QUOTA.read_text()))
    except (OSError, ValueError):
        return physical


def thread_count() -> int:
    """OMP_NUM_THREADS, else all cores."""
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(int(wanted), core_count()) if wanted.isdecimal() and int(wanted) else core_count()


def keep_freed_memory() -> None:
    """Otherwise glibc maps each large tensor afresh, and the kernel zeroes it page by page."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_ARENA_MAX, 1)  # a thread's own arena gives its memory back regardless
        mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on every core, in order. It reads only a few items ahead, so memory is bounded."""
    items = iter(items)
    head = list(islice(items, _WORTH_A_POOL))
    workers = min(core_count(), _MOST_WORKERS)
    if len(head) < _WORTH_A_POOL or workers == 1:
        yield from map(function, chain(head, items))
        return
    with _pool(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in chain(head, items):
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


def in_subprocess(function: Callable[[], Result]) -> Result:
    """Run native code where Ctrl-C can stop it, and whence its memory comes back."""
    with _pool(1) as pool:
        return pool.submit(function).result()


def exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _pool(size: int) -> Iterator[ProcessPoolExecutor]:
    try:
        with ProcessPoolExecutor(size, CONTEXT, initializer=_start_worker) as pool:
            try:
                yield pool
            except (KeyboardInterrupt, SystemExit):  # the pool would wait for their work
                for worker in multiprocessing.active_children():
                    worker.kill()
                raise
    except BrokenProcessPool:
        raise ChildProcessError(
            "A worker process was killed, perhaps for lack of memory. Run the command again."
        ) from None


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the parent speaks for all
    exit_with_parent()


def started_by_launcher() -> bool:
    return "RANK" in os.environ and "WORLD_SIZE" in os.environ
