"""Training in several processes: start them, join them into a group, and stop them together.

`launch` does torchrun's job on one machine, since torchrun ends any failure or signal with a
traceback and gives a save only 30 seconds. Under torchrun, a process just joins that group.
"""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from mtkit.model.hardware import default_device
from mtkit.util.errors import MtkitError
from mtkit.util.processes import CONTEXT, core_count, exit_with_parent, started_by_launcher

T = TypeVar("T")

# gloo reports a dead peer as a plain RuntimeError.
_SIGNS_OF_A_LOST_PEER = ("Connection closed", "Connection reset", "Broken pipe")
STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)
_ECHO_SECONDS = 1  # a launcher passes on a Ctrl-C that the terminal has delivered already
_GRACE_SECONDS = 30  # for the others to end by themselves, and a save to finish, once one fails


class PeerLostError(MtkitError):
    """Another process failed. Its own message, if it left one, tells why."""

    STATUS = 3  # between the launcher and its workers only


@dataclass(frozen=True)
class Group:
    """Every process must make the same calls in the same order."""

    device: torch.device
    rank: int = 0
    size: int = 1
    # Decisions travel between hosts over gloo, so that they never wait for a GPU.
    control: dist.ProcessGroup | None = None

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def maximum(self, *values: float) -> list[float]:
        if self.size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(tensor, dist.ReduceOp.MAX, self.control)
        return tensor.tolist()

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, self.control)
        return values


@contextmanager
def join_group() -> Iterator[Group]:
    if not started_by_launcher() or os.environ["WORLD_SIZE"] == "1":
        yield Group(default_device())
        return
    index = int(os.environ.get("LOCAL_RANK", "0"))
    if torch.cuda.is_available():
        require_gpus(index + 1)
        torch.cuda.set_device(index)
    device = default_device(index)
    try:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        group = Group(
            device, dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo")
        )
        yield group
        group.maximum(0)  # nobody hangs up while another still talks
    except RuntimeError as error:
        rank = os.environ["RANK"]
        if any(sign in str(error) for sign in _SIGNS_OF_A_LOST_PEER):
            raise PeerLostError(
                f"Process {rank} lost contact with another. Run the same command to resume."
            ) from None
        if isinstance(error, dist.DistError) or "gloo" in str(error):
            raise MtkitError(
                f"Process {rank} cannot reach the others: {error}\nNCCL_DEBUG=INFO shows more. "
                "Across nodes, set GLOO_SOCKET_IFNAME to the interface that joins them. In a "
                "container, raise the size of /dev/shm."
            ) from None
        raise
    dist.destroy_process_group()


def require_gpus(count: int) -> None:
    if count > (visible := torch.cuda.device_count()):
        raise MtkitError(f"{count} processes need as many GPUs, but {visible} are visible.")


class StopRequest:
    """While entered, a signal is only noted. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.signal_number = 0
        self._asked_at = 0.0
        self._earlier: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            self._earlier = {number: signal.signal(number, self._note) for number in STOP_SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        # A worker that is on its way out must not die of its launcher's echo.
        is_leaving = self.signal_number and started_by_launcher()
        for number, handler in self._earlier.items():
            signal.signal(number, signal.SIG_IGN if is_leaving else handler)

    def _note(self, number: int, _frame: object) -> None:
        if not self.signal_number:
            self.signal_number, self._asked_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > self._asked_at + _ECHO_SECONDS:
            raise KeyboardInterrupt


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
                "lower --devices or train.micro_batch_tokens. Run the same command to resume."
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
        os.environ["OMP_NUM_THREADS"] = str(threads := max(1, core_count() // count))
        torch.set_num_threads(threads)
    work()
