"""`make test-gpu` runs these."""

import copy
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import CPU, finish, metrics, mtkit, random_model, random_sentences, start, trainer_of
from torch.nn.attention import SDPBackend, sdpa_kernel

from mtkit import Translator
from mtkit.model.hardware import best_precision
from mtkit.training.batches.loader import Update
from mtkit.training.batches.plan import Split
from mtkit.training.distributed import Group
from mtkit.training.memory import micro_batch_tokens, worst_case_batch
from mtkit.training.metrics import Meter

pytestmark = pytest.mark.gpu
GPU = torch.device("cuda", 0)
SHAPE = {"d_model": 128, "d_ff": 256, "heads": 2}


def on_gpu(*args):
    return finish(start(*args, env=os.environ))


def update_on(device):
    lengths = np.random.default_rng(0).integers(2, 40, (2, 60))
    source, target = (random_sentences(side, 203) for side in lengths)
    return Update.of(source, target, Split(600), device)


@pytest.fixture(params=["fp32", "fp16", "bf16"])
def precision(request):
    if request.param == "bf16" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this card has no bf16")
    return request.param


@pytest.mark.parametrize("compiled", [False, True])
def test_an_update_with_fused_attention_agrees_with_the_cpu(precision, compiled):
    model = random_model(203, **SHAPE)
    trainer = trainer_of(copy.deepcopy(model).to(GPU), precision, compile=compiled)
    expected = trainer_of(model).step(update_on(CPU))
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):
        found = trainer.step(update_on(GPU))
    tolerance = 1e-3 if precision == "fp32" else 3e-2
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=0, check_device=False)


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_an_update_never_makes_the_host_wait(precision, optimizer):
    model = random_model(203, dropout=0.1, **SHAPE).to(GPU)
    trainer = trainer_of(model, precision, optimizer=optimizer, clip_norm=1.0)
    trainer.step(update_on(GPU))
    torch.cuda.set_sync_debug_mode("error")
    try:
        _, loss, norm = trainer.step(update_on(GPU))
        Meter(GPU).add(loss, norm, 1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def test_the_fitted_micro_batch_fits():
    model = random_model(8000, d_model=1024, d_ff=16384, heads=16).to(GPU)
    objective = trainer_of(model).objective
    total = torch.cuda.get_device_properties(GPU).total_memory
    torch.cuda.set_per_process_memory_fraction(min(1.0, 0.1 + 7e9 / total))
    try:
        tokens = micro_batch_tokens(objective, 25_000, 250, Group(GPU))
        objective(worst_case_batch(tokens, 250, GPU)).backward()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert 250 <= tokens < 16384


def test_the_demo_trains_resumes_on_a_cpu_and_translates():
    mtkit("prepare", "demo")
    on_gpu("train", "demo", "train.steps=400", "--devices", 1)
    assert metrics("runs/demo", "valid_chrf")[-1] > 90
    here = mtkit("translate", "data/demo/test.en").out.splitlines()
    there = on_gpu("translate", "data/demo/test.en").out.splitlines()
    assert sum(a == b for a, b in zip(here, there, strict=True)) >= 495
    mtkit("train", "demo", "train.steps=402", "train.precision=fp32")
    assert metrics("runs/demo", "valid_chrf")[-1] > 90


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_all_gpus_reproduce_one(small):
    keys = [*small, "model.dropout=0", "train.precision=fp32"]
    on_gpu("train", *keys, "--devices", 1)
    shutil.move("runs/demo", "one")
    assert f"{torch.cuda.device_count()} x " in on_gpu("train", *keys).err
    assert metrics(Path("runs/demo"), "loss") == pytest.approx(metrics("one", "loss"), abs=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"half": False},
        {},
        {"fast": True, "no_repeat": 3},
        {"mbr": 4},
        {"glossary": {"dog": "Köter"}},
    ],
)
def test_each_search_on_the_gpu_gives_the_cpus_lines(trained, options):
    lines = (trained.parent / "data/test.en").read_text("utf-8").splitlines()
    here, there = (Translator.load(trained, device=x, **options) for x in ("cpu", "cuda"))
    found = there.translate(lines)
    assert sum(a == b for a, b in zip(here.translate(lines), found, strict=True)) >= 95
    scores = ([each.score for each in side.score(lines, found)] for side in (here, there))
    assert next(scores) == pytest.approx(next(scores), abs=0.1)


@pytest.mark.parametrize(
    "keys", [{"gpu_attention": "varlen"}, {"gpu_loss": "chunked"}, {"gpu_loss": "compiled"}]
)
def test_each_other_way_to_train_agrees_with_the_cpu(keys, caplog):
    model = random_model(203, **SHAPE)
    expected = trainer_of(model).step(update_on(CPU))
    found = trainer_of(model.to(GPU), best_precision(GPU, 128), **keys).step(update_on(GPU))
    torch.testing.assert_close(found, expected, rtol=3e-2, atol=0, check_device=False)
    assert "is not used" not in caplog.text


def test_cuda_graphs_give_the_same_lines(trained):
    lines = (trained.parent / "data/test.en").read_text("utf-8").splitlines()
    expected, found = (
        Translator.load(trained, device="cuda", half=False, cuda_graphs=graphs).translate(lines)
        for graphs in (False, True)
    )
    assert sum(a == b for a, b in zip(found, expected, strict=True)) >= 99
