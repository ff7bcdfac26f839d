import os
import signal
import socket
import sys
from pathlib import Path

import pytest
from support import environment, final_weights, finish, metrics, mtkit, start, wait_until
from torch.testing import assert_close

from mtkit.store.run import checkpoint_steps
from mtkit.training.distributed import process_count
from mtkit.util.errors import MtkitError

RUN = Path("runs/demo")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="finds workers through /proc")


@pytest.fixture
def keys(small):
    return [*small, "model.dropout=0", "train.steps=50", "train.micro_batch_tokens=70"]


def assert_same_run(run, other):
    assert metrics(run, "loss") == pytest.approx(metrics(other, "loss"), abs=1e-4)
    assert metrics(run, "grad_norm") == pytest.approx(metrics(other, "grad_norm"), rel=1e-3)
    assert metrics(run, "tokens") == metrics(other, "tokens")
    for key in ("valid_perplexity", "valid_chrf"):
        assert metrics(run, key)[-1] == pytest.approx(metrics(other, key)[-1], rel=1e-3)


def workers_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return [
        int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize("devices", [2, 3])
def test_any_number_of_processes_gives_the_same_losses(keys, devices):
    mtkit("train", *keys, "--out", "one")
    message = finish(start("train", *keys, "--devices", devices)).err
    assert message.count(f"{devices} x CPU") == 1
    assert len(metrics(RUN, "loss")) == 50
    assert metrics(RUN, "epoch")[-1] > 2
    assert_same_run(RUN, "one")


def test_a_process_without_pairs_keeps_in_step(keys):
    keys += ["train.batch_tokens=1", "train.steps=5", "train.optimizer=muon", "train.epsilon=1e-6"]
    mtkit("train", *keys, "--out", "one")
    finish(start("train", *keys, "--devices", 2))
    assert_same_run(RUN, "one")
    assert_close(final_weights(RUN), final_weights("one"))


def test_two_torchrun_nodes_resume_a_one_process_run(keys):
    mtkit("train", *keys, "--out", "one")
    mtkit("train", *keys, "train.steps=20")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    # mtkit's stderr goes to files, apart from torchrun's own, whose exit barrier can log a
    # traceback when the first node leaves just before the second.
    torchrun += ["--redirects=2"]
    nodes = [
        start(
            f"--node-rank={n}",
            f"--log-dir=node{n}",
            "-m",
            "mtkit",
            "train",
            *keys,
            command=torchrun,
        )
        for n in (0, 1)
    ]
    try:
        outputs = [node.communicate(timeout=240) for node in nodes]
    finally:
        for node in nodes:
            node.kill()
    first, second = (next(Path(f"node{n}").rglob("stderr.log")).read_text() for n in (0, 1))
    assert [node.returncode for node in nodes] == [0, 0], (outputs, first, second)
    assert "Traceback" not in first + second
    assert "2 x CPU" in first
    assert "validation" not in second
    assert_same_run(RUN, "one")


@linux_only
@pytest.mark.parametrize(
    ("victim", "number", "status", "message"),
    [
        (1, signal.SIGKILL, 1, "Process 1 was killed by SIGKILL"),
        (1, signal.SIGUSR1, 128 + signal.SIGUSR1, "Stopped by SIGUSR1, and saved"),
        (None, signal.SIGTERM, 128 + signal.SIGTERM, "Stopped by SIGTERM, and saved"),
        (None, signal.SIGKILL, -signal.SIGKILL, ""),
    ],
    ids=["killed rank", "signal to one rank", "signal to the launcher", "killed launcher"],
)
def test_a_job_ends_as_one_and_resumes(keys, victim, number, status, message):
    process = start("train", *keys, "train.steps=1000000", "--devices", 2)
    wait_until(lambda: checkpoint_steps(RUN), process)
    workers = workers_of(process)
    assert len(workers) == 2
    os.kill(process.pid if victim is None else workers[victim], number)
    assert message in finish(process, status, timeout=60).err
    wait_until(lambda: all(map(is_gone, workers)), timeout=30)

    steps = f"train.steps={checkpoint_steps(RUN)[-1] + 3}"
    assert "Resuming" in mtkit("train", *keys, steps).err
    mtkit("train", *keys, steps, "--out", "one")
    assert_same_run(RUN, "one")


def test_a_gpu_that_torch_cannot_use_is_no_reason_for_cpu_processes(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 8)
    with pytest.raises(MtkitError, match="cannot use it"):
        process_count(None)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert (process_count(None), process_count(2)) == (8, 2)
    with pytest.raises(MtkitError, match="but 8 are visible"):
        process_count(9)


def test_a_failure_to_connect_is_told(keys):
    env = environment(GLOO_SOCKET_IFNAME="no-such-interface")
    message = finish(start("train", *keys, "--devices", 2, env=env), 1).err
    assert "cannot reach the others" in message
    assert "no-such-interface" in message
