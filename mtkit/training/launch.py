"""Start one process for each device of this machine, as torchrun would.

torchrun itself ends any failure or signal with a traceback, and gives a save only 30 seconds.
"""

import os
import signal
import socket
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import torch

from mtkit.errors import MtkitError
from mtkit.processes import CONTEXT, core_count, exit_with_parent
from mtkit.training.group import require_gpus
from mtkit.training.signals import STOP_SIGNALS, StopRequest

_GRACE_SECONDS = 10  # for the others to end by themselves, once one has


def process_count(devices: int | None) -> int:
    """One for each visible GPU, unless the user says otherwise."""
    if devices and torch.cuda.is_available():
        require_gpus(devices)
    return devices or max(1, torch.cuda.device_count())


def launch(work: Callable[[], None], count: int) -> int:
    """Run `work` in `count` processes. Returns the exit status, and leaves none running."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    workers = [
        CONTEXT.Process(target=_run, args=(work, rank, count, port)) for rank in range(count)
    ]
    with StopRequest() as stop:
        try:
            for worker in workers:
                worker.start()
            _watch(workers, stop)
            ended = [worker.exitcode for worker in workers]
        finally:
            for worker in workers:
                if worker.is_alive():
                    worker.kill()
                    worker.join()
    for rank, status in enumerate(ended):
        if status and status < 0:
            if -status in STOP_SIGNALS:  # it was still starting, so it had nothing to save
                return 128 + (stop.signal_number or -status)
            raise MtkitError(
                f"Process {rank} was killed by {signal.Signals(-status).name}. If memory ran out, "
                "lower train.micro_batch_tokens. Run the same command to resume."
            )
    return next((status for status in ended if status), 0)


def _watch(workers: list[BaseProcess], stop: StopRequest) -> None:
    told = False
    while running := [worker for worker in workers if worker.is_alive()]:
        if any(
            worker.exitcode not in (None, 0, *(128 + s for s in STOP_SIGNALS)) for worker in workers
        ):
            for worker in running:
                worker.join(_GRACE_SECONDS / len(running))
            return
        if stop.signal_number and not told:
            told = True
            for worker in running:
                assert worker.pid is not None
                os.kill(worker.pid, stop.signal_number)
        wait([worker.sentinel for worker in running], timeout=0.2)


def _run(work: Callable[[], None], rank: int, count: int, port: int) -> None:
    exit_with_parent()
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(count),
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
    )
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, core_count() // count))
    work()
