"""The steps as functions: the same results as the commands, and a host that stays as it was."""

import sys
from pathlib import Path

import pytest
from support import SMALL, environment, finish, start, write_corpus
from support import mtkit as command

import mtkit

SCRIPT = """
import ctypes, logging, signal, sys
import mtkit
assert "torch" not in sys.modules
import torch
from mtkit.util import processes

def host():
    log = logging.getLogger("mtkit")
    handlers = [signal.getsignal(x) for x in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)]
    loggers = logging.root.handlers[:], log.handlers[:], log.level, log.propagate
    return handlers, loggers, torch.get_num_threads(), torch.get_rng_state().tolist()

print("started")
processes._M_MMAP_MAX = "a call that tunes malloc fails on this"
before = host()
report = mtkit.prepare("demo", out="data/demo")
run = mtkit.train("demo", "data=data/demo", *sys.argv[1:], out="runs/demo")
model = mtkit.average(run.path)
hypotheses = mtkit.Translator.load(model.path).translate(["The dog sees a cat."])
mtkit.score(hypotheses, ref=["Der Hund sieht eine Katze."])
assert list(processes.parallel_map(abs, [-1] * 9)) == [1] * 9
assert mtkit.train("demo", "train.steps=3", out="runs/demo", devices=2).steps == 3
assert host() == before
print(report.kept)
"""


def test_a_script_needs_no_main_guard_and_its_host_stays_as_it_was():
    Path("script.py").write_text(SCRIPT)
    script = [sys.executable, "script.py"]
    done = finish(start(*SMALL, "train.steps=2", command=script, env=environment()))
    assert done.out.split() == ["started", "20000"]


def test_the_functions_give_the_commands_weights_and_text(demo_pairs):
    write_corpus("text", demo_pairs[:300])
    command("prepare", "a", "--langs=en-de", "--train=text", "--vocab-size=400")
    command("train", "demo", "data=data/a", *SMALL, "--out=a")
    command("average", "a")
    report = mtkit.prepare("b", langs="en-de", train="text", vocab_size=400)
    model = mtkit.average(mtkit.train("demo", f"data={report.path}", *SMALL, out="b").path)

    weights = (Path(name, "model/model.safetensors").read_bytes() for name in "ab")
    assert next(weights) == next(weights)
    sources = Path("data/a/valid.en").read_text().splitlines()
    printed = command("translate", "data/a/valid.en", "--model=a").out.splitlines()
    assert mtkit.Translator.load(model.path).translate(sources) == printed


def test_a_workers_error_reaches_the_caller(small):
    Path("taken").mkdir()
    Path("taken/file").touch()
    with pytest.raises(mtkit.MtkitError, match="exists and is not a run"):
        mtkit.train(*small, out="taken", devices=2)


def test_no_summary_in_the_help_is_cut_short():
    assert "..." not in command("--help").out.partition("Commands:")[2]
