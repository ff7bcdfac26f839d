"""Real processes, real signals and real write failures."""

import multiprocessing
import os
import random
import resource
import signal
import sys
import time
from pathlib import Path

import pytest
from support import assert_same_weights, finish, metrics, mtkit, start, wait_until

from mtkit.store.run import checkpoint_steps

RUN = Path("runs/demo")
ENDLESS = ["train.steps=1000000", "train.save_every=1000000"]

# Children fork from a server that has imported torch, which saves seconds for each.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["mtkit.training.trainer", "mtkit.cli.app", "torch._dynamo", "pytest"])


def train_in(folder, args):
    import torch

    os.chdir(folder)
    torch.set_num_threads(1)
    mtkit("train", *args)


def test_twenty_kills_change_no_bit(small):
    keys = [*small, "train.steps=260", "train.save_every=7", "train.cooldown=0.5"]
    mtkit("train", *keys, "--out", "unbroken")
    rng, torn_saves = random.Random(0), 0
    for kill in range(20):
        job = FORKS.Process(target=train_in, args=(Path.cwd(), keys))
        job.start()
        if kill % 2:
            writing = f".step-*.{job.pid}.mtkit-tmp"
            wait_until(lambda writing=writing: any((RUN / "checkpoints").glob(writing)))
        else:
            goal = max(checkpoint_steps(RUN), default=0) + rng.randrange(8, 16)
            wait_until(lambda goal=goal: goal in metrics(RUN, "step"))
            time.sleep(rng.random() / 200)
        job.kill()
        job.join()
        assert job.exitcode == -signal.SIGKILL
        torn_saves += any((RUN / "checkpoints").glob(f".step-*.{job.pid}.mtkit-tmp"))
    mtkit("train", *keys)

    assert torn_saves >= 3
    assert_same_weights(RUN, "unbroken")
    assert metrics(RUN, "loss") == metrics("unbroken", "loss")
    names = [
        sorted(p.name for p in Path(run, "checkpoints").iterdir()) for run in (RUN, "unbroken")
    ]
    assert names[0] == names[1]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_saves_and_exits(small, number):
    process = start("train", *small, *ENDLESS)
    wait_until(lambda: len(metrics(RUN, "loss")) > 3, process)
    process.send_signal(number)
    message = finish(process, 128 + number).err
    (step,) = checkpoint_steps(RUN)
    assert f"Stopped by {number.name}, and saved step {step}" in message
    assert step == metrics(RUN, "step")[-1]

    for out in (RUN, "unbroken"):
        mtkit("train", *small, *ENDLESS, f"train.steps={step + 5}", "--out", out)
    assert_same_weights(RUN, "unbroken")
    assert f"(steps {step + 5})" in mtkit("average", RUN).err


def test_a_disk_that_takes_no_more(small):
    def limit_file_size():  # room for the weights, but not for the optimiser's state
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    mtkit("train", *small, "--out", "unbroken")
    mtkit("train", *small, "train.steps=10")
    process = start("train", *small, preexec_fn=limit_file_size)
    assert "step-20: File too large" in finish(process, 1).err
    assert [path.name for path in (RUN / "checkpoints").iterdir()] == ["step-10"]
    mtkit("train", *small)
    assert_same_weights(RUN, "unbroken")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_under_stdout(data):
    with Path("/dev/full").open("w") as full:
        process = start("score", data / "test.de", "--ref", data / "test.de", stdout=full)
        assert "No space left on device. Free some disk space" in finish(process, 1).err
