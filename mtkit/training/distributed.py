"""Training in several processes: start them, join them into a group, and stop them together.

`_launch` does torchrun's job on one machine, since torchrun ends any failure or signal with a
traceback and gives a save only 30 seconds. Under torchrun, a process just joins that group.
"""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from multiprocessing.queues import SimpleQueue
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from mtkit.model.hardware import default_device
from mtkit.util import progress
from mtkit.util.errors import MtkitError, StoppedError, UsageError
from mtkit.util.processes import (
    CONTEXT,
    core_count,
    exit_with_parent,
    keep_freed_memory,
    started_by_launcher,
)

T = TypeVar("T")

# gloo reports a dead peer as a plain RuntimeError.
_SIGNS_OF_A_LOST_PEER = ("Connection closed", "Connection reset", "Broken pipe")
STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)
_ECHO_SECONDS = 1  # a launcher passes on a Ctrl-C that the terminal has delivered already
_GRACE_SECONDS = 30  # for the others to end by themselves, and a save to finish, once one fails


class PeerLostError(MtkitError):
    """Another process failed. Its own message, if it left one, tells why."""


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


def run_in_processes(work: Callable[[Group], T], devices: int | None) -> T:
    """Run `work` in one process for each device, and return the first one's result.

    Under torchrun, this process is one of them already.
    """
    if devices is not None and devices < 1:
        raise UsageError("--devices takes a number from 1 up.")
    if started_by_launcher() and devices:
        raise UsageError("torchrun has set the number of processes. Leave out --devices.")
    if started_by_launcher() or (count := process_count(devices)) == 1:
        return _join(work)
    return _launch(work, count)


def _join(work: Callable[[Group], T]) -> T:
    """Work within the container's CPU quota, and leave torch's threads and seed as they were."""
    if started_by_launcher() and os.environ["RANK"] != "0":  # the first speaks for all
        logging.getLogger("mtkit").setLevel(logging.ERROR)
        progress.display = progress.hidden
    with ExitStack() as stack:
        if (threads := torch.get_num_threads()) > core_count():  # only then, as it slows MKL
            torch.set_num_threads(core_count())
            stack.callback(torch.set_num_threads, threads)
        group = stack.enter_context(join_group())
        stack.enter_context(torch.random.fork_rng([group.device] * (group.device.type == "cuda")))
        return work(group)


def _launch(work: Callable[[Group], T], count: int) -> T:
    """Start the processes and leave none running. A worker's error is raised here."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    outcomes: SimpleQueue[T | Exception] = CONTEXT.SimpleQueue()
    workers = [
        CONTEXT.Process(target=_run, args=(work, rank, count, port, outcomes, progress.set_up))
        for rank in range(count)
    ]
    with StopRequest() as stop:
        try:
            for worker in workers:
                worker.start()
            received = _watch(workers, stop, outcomes)
            statuses = [worker.exitcode for worker in workers]
        finally:
            for worker in workers:
                if worker.is_alive():
                    worker.kill()
                    worker.join()
    for rank, status in enumerate(statuses):
        if status and -status in STOP_SIGNALS:  # it had nothing to save
            number = signal.Signals(stop.signal_number or -status)
            raise StoppedError(f"Stopped by {number.name}.", number)
        if status and status < 0:
            raise MtkitError(
                f"Process {rank} was killed by {signal.Signals(-status).name}. If memory ran out, "
                "lower --devices or train.micro_batch_tokens. Run the same command to resume."
            )
    for outcome in received:
        if isinstance(outcome, Exception) and not isinstance(outcome, PeerLostError):
            raise outcome
    if any(statuses) or isinstance(result := received[0], Exception):
        raise MtkitError("A process failed or lost contact. Run the same command to resume.")
    return result


def _watch(
    workers: Sequence[BaseProcess], stop: StopRequest, outcomes: "SimpleQueue[T]"
) -> list[T]:
    """Wait for the workers to end, pass signals on to them, and return what they sent."""
    received: list[T] = []
    told, deadline = False, float("inf")
    while True:
        running = [worker for worker in workers if worker.is_alive()]
        while not outcomes.empty():
            received.append(outcomes.get())
        if not running or time.monotonic() > deadline:
            return received
        if any(worker.exitcode for worker in workers):
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        if stop.signal_number and not told:
            told = True
            for worker in running:
                assert worker.pid is not None
                os.kill(worker.pid, stop.signal_number)
        wait([worker.sentinel for worker in running], timeout=0.2)


def _run(
    work: Callable[[Group], T],
    rank: int,
    count: int,
    port: int,
    outcomes: "SimpleQueue[T | Exception]",
    set_up: Callable[[], None] | None,
) -> None:
    exit_with_parent()
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the parent speaks for all
    if set_up:
        set_up()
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
    try:
        result = _join(work)
        if rank == 0:
            outcomes.put(result)
    except KeyboardInterrupt:
        outcomes.put(StoppedError("Stopped by SIGINT.", signal.SIGINT))
    except (MtkitError, OSError) as error:
        outcomes.put(error)
        sys.exit(not isinstance(error, StoppedError))  # after a stop, the others may still save
