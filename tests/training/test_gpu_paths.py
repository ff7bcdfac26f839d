"""The GPU's paths, as far as a CPU can run them."""

import sys
from itertools import pairwise

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from support import CPU, ROOT, finish, random_model, random_sentences, start, trainer_of
from torch.nn.attention import varlen
from torch.utils._python_dispatch import TorchDispatchMode

from mtkit import Translator
from mtkit.data.plan import Split
from mtkit.model.hardware import autocast
from mtkit.model.packing import Batch
from mtkit.training import gpu_trials
from mtkit.training.batches import Update
from mtkit.training.distributed import Group
from mtkit.training.loss import Loss

SENTENCES = random_sentences([9, 2, 5, 12]), random_sentences([7, 3, 14, 2], seed=1)
# On CUDA, torch compiles these at run time with NVRTC, which a cluster may lack.
JITTED = {"exp2", "prod", "sinc", "erfc", "erfinv", "digamma", "lgamma", "i0", "gcd", "lcm"}


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    monkeypatch.setenv("MTKIT_GPU_TRIALS", "gpu")


def test_the_default_is_the_plain_code():
    trainer = trainer_of(random_model())
    assert type(trainer.objective.loss) is Loss
    assert type(trainer.transformer.embedding.ops).__name__ == "Operators"


def test_varlen_attention_gets_the_sentences_bounds(monkeypatch):
    calls = []

    def by_its_definition(q, k, v, q_bounds, k_bounds, most_q, most_k, *, scale, window_size):
        calls.append(
            (q_bounds.dtype, q_bounds.diff().max() <= most_q, k_bounds.diff().max() <= most_k)
        )
        parts = [
            F.scaled_dot_product_attention(
                *(x.transpose(0, 1) for x in (q[a:b], k[c:d], v[c:d])),
                is_causal=window_size == (-1, 0),
                scale=scale,
            )
            for (a, b), (c, d) in zip(pairwise(q_bounds), pairwise(k_bounds), strict=True)
        ]
        return torch.cat(parts, dim=1).transpose(0, 1)

    plain = random_model(d_model=32).double()
    packed = random_model(d_model=32, ops=gpu_trials.VarlenOperators()).double()
    packed.load_state_dict(plain.state_dict())
    batch = Batch.of(*SENTENCES, CPU)
    with monkeypatch.context() as patch:
        patch.setattr(varlen, "varlen_attn", by_its_definition)
        torch.testing.assert_close(
            packed(batch.source, batch.target), plain(batch.source, batch.target)
        )
    assert calls == [(torch.int32, True, True)] * 8

    # torch's own takes these arguments. On the meta device it checks shapes, and computes nothing.
    batch = Batch.of(*SENTENCES, torch.device("meta"))
    assert packed.to("meta", torch.bfloat16)(batch.source, batch.target).shape == (26, 20)


def test_the_compiled_loss_is_the_plain_one_in_one_graph_for_all_lengths(monkeypatch):
    graphs, real = [], torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **k: real(f, backend=lambda g, _: graphs.append(g) or g, **k)
    )
    gpu_trials._compiled.cache_clear()
    model = random_model()
    for lengths in ([9, 2], [5, 7, 3], [30]):
        batch = Batch.of(random_sentences(lengths), random_sentences(lengths), CPU)
        torch.testing.assert_close(
            gpu_trials.CompiledLoss(0.1)(model, batch), Loss(0.1)(model, batch)
        )
    gpu_trials._compiled.cache_clear()
    assert len(graphs) == 1


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.add(func.__name__.split(".")[0].strip("_").removeprefix("special_"))
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("trials", ["gpu", "gpu,chunked_loss"])
def test_no_operator_needs_nvrtc(trials, monkeypatch):
    monkeypatch.setenv("MTKIT_GPU_TRIALS", trials)
    trainer = trainer_of(
        random_model(dropout=0.1), optimizer="muon", r_drop=1, clip_norm=1, ema=0.9
    )
    with Operators() as seen, autocast(CPU, "fp32"):
        trainer.step(Update.of(*SENTENCES, Split(99), CPU))
    assert "mm" in seen.names
    assert not seen.names & JITTED


@pytest.mark.parametrize(("trials", "overlaps"), [("gpu", True), ("gpu,no_overlap", False)])
def test_gradients_are_exchanged_while_the_backward_pass_goes_on(trials, overlaps, monkeypatch):
    monkeypatch.setenv("MTKIT_GPU_TRIALS", trials)
    trainer, events = trainer_of(random_model(d_model=256, d_ff=512)), []
    update = Update.of(*SENTENCES, Split(99), CPU)

    def exchange(_, bucket):
        events.append("exchange")
        (done := torch.futures.Future()).set_result(bucket.buffer())
        return done

    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        trainer.group = Group(CPU, size=2)
        trainer.step(update)
        trainer._parallel.register_comm_hook(None, exchange)
        trainer.transformer.encoder[0].feed_forward.norm.weight.register_hook(
            lambda _: events.append("encoder")
        )
        trainer.step(update)
    finally:
        dist.destroy_process_group()
    assert (events[0] == "exchange") == overlaps


def test_search_with_a_fixed_cache_gives_the_same_lines(trained, monkeypatch):
    lines = (trained.parent / "data/test.en").read_text("utf-8").splitlines()[:20]
    translator = Translator.load(trained, backend="pytorch", device="cpu")
    expected = translator.translate(lines)
    monkeypatch.setenv("MTKIT_GPU_TRIALS", "graphs")
    monkeypatch.setattr("mtkit.backends.pytorch.decoders.CachedDecoder.step", None)
    assert translator.translate(lines) == expected


@pytest.mark.parametrize("stages", ["tests base search", "ranks multi30k"])
def test_the_benchmark_runs_at_toy_size(stages):
    table = finish(
        start(ROOT / "benchmarks/gpu.py", "--stages", *stages.split(), command=[sys.executable]),
        timeout=500,
    ).out
    assert "TOY SIZE" in table
    wanted = (
        ["torch.nn.Transformer", "varlen", "% of the rate", "graphs"]
        if "base" in stages
        else ["no_overlap", "resumed", "| BLEU "]
    )
    assert [each for each in wanted if each not in table] == []
