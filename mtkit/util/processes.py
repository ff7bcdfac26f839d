"""Worker processes that use every core and never outlive their parent."""

import ctypes
import math
import multiprocessing
import os
import platform
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import chain, islice
from multiprocessing.context import SpawnContext, SpawnProcess
from pathlib import Path
from types import ModuleType
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MOST_WORKERS = 32  # as many as one reader can feed
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_WORTH_A_POOL = 4  # items; fewer are done before a pool has started


class _Worker(SpawnProcess):
    def start(self) -> None:
        """A spawned process would run the caller's script again, and call mtkit anew."""
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = main


class _Context(SpawnContext):
    """Forking would copy the locks of the display's thread, and CUDA's state."""

    Process = _Worker


CONTEXT = _Context()


def core_count() -> int:
    """The cores that this process may use. A container often has fewer than it sees."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = _cgroup_limits("", "cpu.max") + _cgroup_limits(
        "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    )
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in limits)])


def memory_bytes() -> int:
    """The machine's memory, or its container's."""
    limits = _cgroup_limits("", "memory.max") + _cgroup_limits("memory", "memory.limit_in_bytes")
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *chain(*limits)])


def _cgroup_limits(controller: str, *names: str) -> list[list[int]]:
    """The numbers in these files, for each cgroup above this process that sets a limit.

    Version 1 has a tree for each controller, and version 2 has one, whose name is empty.
    """
    limits = []
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents) if controller in controllers.split(",") else ():
            files = [_CGROUPS / controller / folder / name for name in names]
            words = [word for file in files if file.exists() for word in file.read_text().split()]
            if words and all(map(str.isdecimal, words)):  # "max" and -1 mean no limit
                limits.append(list(map(int, words)))
    return limits


def thread_count() -> int:
    """OMP_NUM_THREADS, else all cores."""
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(int(wanted), core_count()) if wanted.isdecimal() and int(wanted) else core_count()


def keep_freed_memory() -> None:
    """Stop glibc from mapping each large tensor afresh, for the kernel to zero page by page.

    It cannot be undone, so only mtkit's own processes call it, and no function of the API.
    """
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
    """Run native code where Ctrl-C can stop it, and where its memory is freed afterwards."""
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
    callers = set(multiprocessing.active_children())
    try:
        with ProcessPoolExecutor(size, CONTEXT, initializer=_start_worker) as pool:
            try:
                yield pool
            except (KeyboardInterrupt, SystemExit):  # the pool would wait for their work
                for worker in set(multiprocessing.active_children()) - callers:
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
