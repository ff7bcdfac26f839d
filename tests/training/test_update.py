"""The parts of one update: loss, schedule, optimiser, accumulation, and the GPU's constraints."""

import copy
import sys
import threading
from contextlib import nullcontext
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import CPU, random_model, random_sentences, trainer_of
from torch import nn
from torch.optim.swa_utils import AveragedModel

from mtkit.config.architecture import Architecture
from mtkit.config.recipe import Training, find_recipe, load_recipe
from mtkit.model import hardware
from mtkit.model.fused import FusedOperators
from mtkit.model.packing import Batch, Candidates
from mtkit.model.transformer import Transformer
from mtkit.training.batches.loader import Update
from mtkit.training.batches.plan import Split
from mtkit.training.batches.sampling import Sampler
from mtkit.training.distributed import Group
from mtkit.training.fast.choice import choose_fast_paths
from mtkit.training.fast.chunked_loss import ChunkedLoss
from mtkit.training.loss import Loss
from mtkit.training.memory import largest_that_fits, worst_case_batch
from mtkit.training.muon import orthogonalize, orthogonalize_natively
from mtkit.training.optimizer import Optimizer, WeightAverage, learning_rate
from mtkit.util.errors import MtkitError


def update_of(micro_batch_tokens, device=CPU, threads=1):
    source = random_sentences([9, 2, 5, 3, 12, 4])
    target = random_sentences([7, 3, 5, 2, 14, 2], seed=1)
    return Update.of(source, target, Split(micro_batch_tokens, threads=threads), device)


def with_gradients(losses, model, decoded):
    inputs = [x for x in (decoded, model.embedding.weight, model.bias) if x is not None]
    return [(loss, *torch.autograd.grad(0.3 * loss, inputs)) for loss in losses]


def decoding(model, decoded, labels):
    """Make the model's passes give the rows of `decoded` in turn. Returns a batch for it."""
    passes = cycle(decoded)
    model.decoder_norm.register_forward_hook(lambda *_: next(passes))
    sentences = random_sentences([1])
    return replace(Batch.of(sentences, sentences, CPU), labels=labels)


def both_losses(
    rows, vocab_size, plain, dtype=torch.float32, scale=1, context=None, bias=False, kernels=None
):
    model = random_model(vocab_size, output_bias=bias).to(dtype)
    decoded = (scale * torch.randn(plain.passes, rows, 16, dtype=dtype)).requires_grad_()
    batch = decoding(model, decoded, torch.randint(vocab_size, (rows,)))
    with context or nullcontext(), torch.profiler.profile() as profile:
        fast = ChunkedLoss(plain.smoothing, plain.r_drop, kernels)(model, batch)
    assert any("amax" in event.name for event in profile.events()) == (kernels is None)
    losses = [fast, plain(model, batch)]
    inputs = [x for x in (decoded, model.embedding.weight, model.bias) if x is not None]
    return [(x, *torch.autograd.grad(0.3 * x, inputs, retain_graph=True)) for x in losses]


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("plain", [Loss(), Loss(0.1), Loss(0.1, r_drop=5)])
@pytest.mark.parametrize(("rows", "vocab_size", "scale"), [(1, 16, 1), (1300, 37, 1), (9, 37, 900)])
def test_the_chunked_loss_equals_the_plain_one(rows, vocab_size, scale, plain, bias):
    results = both_losses(rows, vocab_size, plain, torch.float64, scale, bias=bias)
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(("vocab_size", "scale"), [(5, 1), (64, 1), (203, 9)])
@pytest.mark.parametrize("r_drop", [0, 3])
def test_the_loss_in_the_native_kernels(vocab_size, scale, r_drop, kernels):
    results = both_losses(300, vocab_size, Loss(0.1, r_drop), scale=scale, kernels=kernels)
    for fast, plain in zip(*results, strict=True):
        assert (fast - plain).norm() < 1e-5 * scale * plain.norm()


@pytest.mark.parametrize(("vocab_size", "scale"), [(5, 1), (64, 1), (203, 90)])
@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("bf16", 2e-2), ("fp16", 4e-3)])
def test_the_chunked_loss_in_each_precision(precision, error, vocab_size, scale):
    context = hardware.autocast(CPU, precision)
    results = both_losses(300, vocab_size, Loss(0.1), scale=scale, context=context)
    for fast, plain in zip(*results, strict=True):
        assert (fast - plain).norm() < error * scale**0.5 * plain.norm()


def test_a_sampled_softmax_is_the_full_one_on_average():
    random, counts = np.random.RandomState(0), 2000 // np.arange(1, 301)
    counts[200:] = 0  # pieces of the source language
    sampler = Sampler(np.repeat(np.arange(300), counts), 300, 40)
    labels, logits = np.array([7, 0, 199, 7]), torch.randn(300)
    samples = [sampler(labels, random, CPU) for _ in range(4000)]
    assert all(x.pieces[x.index(torch.tensor(labels))].tolist() == [7, 0, 199, 7] for x in samples)
    assert np.mean([len(x.pieces) for x in samples]) == pytest.approx(3 + 40, rel=0.1)
    sums = torch.stack([(logits[x.pieces] + x.bias).exp().sum() for x in samples])
    assert 0.95 < sums.mean() / logits.exp().sum() < 1.05


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("r_drop", [0, 3])
def test_a_sampled_loss_counts_each_piece_for_those_that_it_stands_for(r_drop, bias, kernels):
    model, labels = random_model(output_bias=bias), torch.randint(10, (70,))
    decoded = torch.randn(1 + bool(r_drop), 70, 16, requires_grad=True)
    for weight in (model.embedding.weight, model.bias)[: 1 + bias]:
        weight.data[10:] = weight.data[19].clone()
    batch = decoding(model, decoded, labels)
    sample = Candidates(torch.tensor([*range(10), 19]), torch.tensor([1.0] * 10 + [10]).log())
    losses = [
        loss(model, replace(batch, candidates=sample))
        for loss in (Loss(0, r_drop), ChunkedLoss(0, r_drop, kernels))
    ]
    plain, fast = with_gradients(losses, model, decoded)
    (full,) = with_gradients([Loss(0, r_drop)(model, batch)], model, decoded)
    torch.testing.assert_close(fast, plain, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(plain[:2], full[:2], rtol=1e-4, atol=1e-4)


def test_r_drop_equals_its_formula():
    model, targets = random_model().double(), torch.randint(20, (70,))
    decoded = torch.randn(2, 70, 16, dtype=torch.float64, requires_grad=True)
    p, q = (decoded @ model.embedding.weight.T).log_softmax(dim=-1)
    formula = sum(
        F.cross_entropy(one, targets, label_smoothing=0.1, reduction="sum")
        + 5 / 2 * F.kl_div(one, other, log_target=True, reduction="sum")
        for one, other in ((p, q), (q, p))
    )
    losses = Loss(0.1, r_drop=5)(model, decoding(model, decoded, targets)), formula / 2
    torch.testing.assert_close(*with_gradients(losses, model, decoded))


@pytest.mark.parametrize(("name", "d_model"), [("base", 512), ("big", 1024)])
@pytest.mark.parametrize("step", [1, 1234, 4000, 4001, 100_000])
def test_the_schedule_is_the_papers(name, d_model, step):
    expected = d_model**-0.5 * min(step**-0.5, step * 4000**-1.5)
    assert learning_rate(load_recipe(find_recipe(name)), step, 0) == pytest.approx(expected)


def test_cooldown_follows_the_budget_that_runs_out_first():
    keys = ["steps=1000", "minutes=10", "lr=1", "warmup=10", "cooldown=0.5"]
    recipe = load_recipe(find_recipe("demo"), [f"train.{key}" for key in keys])
    points = [(5, 0), (400, 200), (751, 0), (100, 540), (1000, 0)]
    rates = [learning_rate(recipe, step, seconds) for step, seconds in points]
    assert rates == pytest.approx([0.5, 1, 0.5, 0.2, 0.002])


def test_the_moving_average_equals_torchs():
    model = layers()
    average = WeightAverage(dict(model.named_parameters()), 0.6)
    reference = AveragedModel(
        model, avg_fn=lambda old, new, n: new.lerp(old, min(0.6, float(n / (n + 9))))
    )
    for step in range(1, 30):
        for parameter in model.parameters():
            parameter.data += torch.randn_like(parameter)
        average.update(step)
        reference.update_parameters(model)
    trained = copy.deepcopy(model.state_dict())
    with average.in_place():
        torch.testing.assert_close(model.state_dict(), reference.module.state_dict())
    torch.testing.assert_close(model.state_dict(), trained, rtol=0, atol=0)


def layers():
    return nn.Sequential(nn.Linear(24, 40), nn.Linear(40, 24), nn.Linear(24, 40))


def test_adam_with_clipping_and_loss_scaling_equals_torchs():
    ours, settings = (
        layers(),
        Training(optimizer="adam", weight_decay=0, beta2=0.98, clip_norm=20.0),
    )
    theirs = copy.deepcopy(ours)
    optimizer = Optimizer(ours, settings, scales_loss=True)
    reference = torch.optim.Adam(theirs.parameters(), lr=0.01, betas=(0.9, 0.98), eps=1e-9)
    for size in (0.1, 5, 0.2, 3):
        x = size * torch.randn(5, 24)
        (ours(x).square().sum() * optimizer.loss_scale).backward()
        theirs(x).square().sum().backward()
        torch.testing.assert_close(
            optimizer.step(0.01), nn.utils.clip_grad_norm_(theirs.parameters(), 20.0)
        )
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_muon_equals_torchs():
    ours = layers()
    theirs, before = copy.deepcopy(ours), copy.deepcopy(ours)
    keys = {"weight_decay": 0.5, "momentum": 0.6}
    optimizer = Optimizer(ours, Training(optimizer="muon", **keys), scales_loss=False)
    weights = [layer.weight for layer in theirs]
    reference = torch.optim.Muon(weights, 0.01, adjust_lr_fn="match_rms_adamw", **keys)
    for _ in range(4):
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        optimizer.step(0.01)
        reference.step()
    for mine, other, first in zip(ours, theirs, before, strict=True):  # torch's works in bf16
        assert (mine.weight - other.weight).norm() < 0.03 * (other.weight - first.weight).norm()


@pytest.mark.parametrize("kind", ["adam", "muon"])
@pytest.mark.parametrize("poison", [torch.inf, torch.nan])
def test_a_non_finite_update_changes_nothing_and_is_counted(kind, poison):
    model, settings = layers(), Training(optimizer=kind, weight_decay=0.1, clip_norm=1.0)
    optimizer = Optimizer(model, settings, scales_loss=True)

    def step(factor):
        (model(torch.randn(5, 24)).sum() * factor).backward()
        optimizer.step(0.01)
        moments = {name: value for name, value in optimizer.state().items() if "." in name}
        return copy.deepcopy(model.state_dict() | moments)

    before, scale = step(1), optimizer.loss_scale.item()
    torch.testing.assert_close(step(poison), before, rtol=0, atol=0)
    assert (optimizer.skipped, optimizer.skipped_in_a_row) == (1, 1)
    assert optimizer.loss_scale == scale / 2
    assert not torch.equal(step(1)["0.weight"], before["0.weight"])
    assert (optimizer.skipped, optimizer.skipped_in_a_row) == (1, 0)


def test_micro_batches_sum_to_the_mean_over_all_tokens():
    model, whole = random_model(), update_of(1000)
    trainer = trainer_of(model)
    (batch,) = whole.batches
    mean = F.cross_entropy(model(batch.source, batch.target), batch.labels, label_smoothing=0.1)
    expected_norm = nn.utils.get_total_norm(torch.autograd.grad(mean, list(model.parameters())))

    parts = update_of(14)
    _, loss, norm = trainer.step(parts)
    assert len(parts.batches) == 4
    torch.testing.assert_close((loss / parts.tokens, norm), (mean, expected_norm))


@pytest.mark.parametrize("kind", ["adam", "muon"])
def test_an_update_has_no_host_sync_and_no_stray_cpu_tensor(kind, monkeypatch):
    """A meta tensor has no value to read, and cannot be mixed with a CPU tensor."""
    meta = torch.device("meta")
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", id)
    model = random_model(dropout=0.1, positions="learned").to(meta)
    trainer = trainer_of(model, "fp16", optimizer=kind, clip_norm=1.0)
    _, loss, norm = trainer.step(update_of(14, meta))
    assert {tensor.device for tensor in (loss, norm, *trainer.optimizer.state().values())} == {meta}


def test_compiled_layers_give_the_same_loss_and_keep_their_names(monkeypatch):
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph

    real = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **k: real(f, backend=backend, fullgraph=True, **k)
    )
    model = random_model(d_model=32, heads=2)
    results = []
    for compiled in (False, True):
        trainer = trainer_of(model, compile=compiled)
        results.append((trainer.step(update_of(30)), trainer.transformer.state_dict()))
    torch.testing.assert_close(*results)
    assert 2 <= len(graphs) <= 4  # not one for each layer and shape


def test_the_micro_batch_shrinks_until_the_worst_case_fits():
    def memory_for(capacity):
        def attempt(tokens):
            if len(worst_case_batch(tokens, 250, CPU).labels) > capacity:
                raise torch.OutOfMemoryError

        return attempt

    assert largest_that_fits(memory_for(10**6), 16384, 250) == 16384
    assert 0.7 * 5000 < largest_that_fits(memory_for(5000), 16384, 250) <= 5000
    with pytest.raises(MtkitError, match="Even one pair of 250 tokens"):
        largest_that_fits(memory_for(249), 16384, 250)


@pytest.mark.parametrize(("major", "expected"), [(6, "fp32"), (7, "fp16"), (8, "bf16")])
def test_precision_follows_the_card(major, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (major, 0))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: major >= 8)
    assert hardware.best_precision(torch.device("cuda"), 512) == expected


@pytest.mark.parametrize("threads", [2, 8])
def test_threads_give_the_plain_gradients(threads, monkeypatch):
    model, results = random_model(), []
    for count in (1, threads):
        monkeypatch.setattr(
            "mtkit.training.fast.threads.threads_for", lambda *_, count=count: count
        )
        trainer, callers = trainer_of(model), set()
        trainer.objective.register_forward_hook(
            lambda *_, seen=callers: seen.add(threading.get_ident())
        )
        results.append((trainer.step(update_of(14, threads=count)), trainer.optimizer.state()))
        assert (threading.get_ident() in callers) == (count == 1)
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("shape", [(24, 40), (130, 17), (33, 33)])
def test_muons_native_iteration_equals_the_plain_one(shape, kernels):
    matrices = torch.randn(3, *shape)
    found = orthogonalize_natively(kernels, map, matrices)
    torch.testing.assert_close(found, orthogonalize(matrices), atol=2e-3, rtol=0)


def test_a_small_model_on_a_cpu_takes_every_fast_path(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    fast = choose_fast_paths(load_recipe(find_recipe("multi30k")), 8000, "fp32", Group(CPU))
    assert isinstance(fast.ops, FusedOperators)
    assert fast.loss(0, 0).kernels is fast.ops.kernels
    assert fast.orthogonalize.func is orthogonalize_natively
    assert fast.threads.count == 2


def test_recomputing_gives_the_same_update_and_holds_less():
    model, results, held = random_model(dropout=0.2), [], []
    for recompute in (False, True):
        trainer, sizes = trainer_of(model, recompute=recompute), []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x, own=sizes: own.append(x.numel()) or x, lambda x: x
        ):
            results.append((trainer.step(update_of(99)), trainer.optimizer.state()))
        held.append(sum(sizes))
    torch.testing.assert_close(*results)
    assert held[1] < held[0] / 2


def test_the_embeddings_may_have_a_rate_of_their_own():
    model = Transformer(Architecture(d_model=8, d_ff=8, heads=1, tied_output=False), 20)
    before = {name: p.detach().clone() for name, p in model.named_parameters()}
    for p in model.parameters():
        p.grad = torch.ones_like(p)
    Optimizer(
        model, Training(optimizer="adam", weight_decay=0, embedding_lr_scale=50), scales_loss=False
    ).step(0.01)
    for name, p in model.named_parameters():  # Adam's first step is the rate itself
        wanted = 0.5 if name in ("embedding.weight", "embedding.output") else 0.01
        torch.testing.assert_close(before[name] - p, torch.full_like(p, wanted))
