"""Run a command's work in one process for each device."""

import os
import sys
from collections.abc import Callable
from functools import partial

from mtkit.cli.console import keep_quiet, reporting
from mtkit.training.distributed import Group, PeerLostError, join_group, launch, process_count
from mtkit.util.errors import UsageError
from mtkit.util.processes import started_by_launcher

Work = Callable[[Group], None]


def run_in_processes(work: Work, devices: int | None) -> None:
    """Under torchrun, this process is one of them already."""
    if started_by_launcher() and devices:
        raise UsageError("torchrun has set the number of processes. Leave out --devices.")
    if started_by_launcher() or (count := process_count(devices)) == 1:
        _join(work)
    elif status := launch(partial(_as_worker, work), count):
        sys.exit(status)


def _as_worker(work: Work) -> None:
    with reporting():
        try:
            _join(work)
        except PeerLostError:  # the one that failed, or else the launcher, gives the reason
            sys.exit(PeerLostError.STATUS)


def _join(work: Work) -> None:
    if started_by_launcher() and os.environ["RANK"] != "0":
        keep_quiet()
    with join_group() as group:
        work(group)
