"""Start one process for each device of this machine, as torchrun would.

torchrun itself ends any failure or signal with a traceback, and gives a save only 30 seconds.
"""

import os
import signal
import socket
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import torch

from mtkit.errors import MtkitError
from mtkit.processes import CONTEXT, core_count, exit_with_parent
from mtkit.training.group import PeerLostError, require_gpus
from mtkit.training.signals import STOP_SIGNALS, StopRequest

_GRACE_SECONDS = 30  # for the others to end by themselves, and a save to finish, once one fails


def process_count(devices: int | None) -> int:
    """One for each visible GPU, unless the user says otherwise."""
    if torch.cuda.is_available():
        require_gpus(devices or 1)
    elif torch.cuda.device_count():
        raise MtkitError(
            "There is a GPU, but this torch cannot use it. Install a build that fits your driver, "
            "or train on the CPU with CUDA_VISIBLE_DEVICES= before the command."
        )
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
    if told := [status for status in ended if status and status != PeerLostError.STATUS]:
        return told[0]
    if any(ended):
        raise MtkitError("The processes lost contact. Run the same command to resume.")
    return 0


def _watch(workers: Sequence[BaseProcess], stop: StopRequest) -> None:
    orderly = (None, 0, *(128 + number for number in STOP_SIGNALS))
    told, deadline = False, float("inf")
    while (running := [w for w in workers if w.is_alive()]) and time.monotonic() < deadline:
        if any(worker.exitcode not in orderly for worker in workers):
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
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
