"""The GPU's paths, as far as a CPU can run them."""

import sys
from itertools import pairwise
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from support import CPU, ROOT, edit, finish, random_model, random_sentences, start, trainer_of
from torch.nn.attention import varlen
from torch.utils._python_dispatch import TorchDispatchMode

from mtkit import Translator
from mtkit.backends.base import SearchOptions, Segment
from mtkit.backends.pytorch import backend
from mtkit.model.hardware import autocast
from mtkit.model.operators import Operators
from mtkit.model.packing import Batch
from mtkit.model.transformer import Transformer
from mtkit.training.batches.loader import Update
from mtkit.training.batches.plan import Split
from mtkit.training.distributed import Group
from mtkit.training.fast import choice as fast_paths
from mtkit.training.fast import gpu as gpu_paths
from mtkit.training.loss import Loss
from mtkit.util.errors import MtkitError

MODEL = ROOT / "tests/released/0.2.0/adam/model"
LINES = (ROOT / "tests/released/0.1.0/data/test.en").read_text("utf-8").splitlines()
SENTENCES = random_sentences([9, 2, 5, 12]), random_sentences([7, 3, 14, 2], seed=1)
# On CUDA, torch compiles these at run time with NVRTC, which a cluster may lack.
JITTED = {"exp2", "prod", "sinc", "erfc", "erfinv", "digamma", "lgamma", "i0", "gcd", "lcm"}


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(
        fast_paths, "_for_a_cpu", lambda recipe, *_: fast_paths._for_a_gpu(recipe, CPU)
    )


def test_the_default_is_the_plain_code():
    trainer = trainer_of(random_model())
    assert type(trainer.objective.loss) is Loss
    assert type(trainer.transformer.embedding.ops).__name__ == "Operators"


def varlen_by_its_definition(q, k, v, q_bounds, k_bounds, most_q, most_k, *, scale, window_size):
    assert q_bounds.dtype == k_bounds.dtype == torch.int32
    assert q_bounds.diff().max() <= most_q
    assert k_bounds.diff().max() <= most_k
    parts = [
        F.scaled_dot_product_attention(
            *(x.transpose(0, 1) for x in (q[a:b], k[c:d], v[c:d])),
            is_causal=window_size == (-1, 0),
            scale=scale,
        )
        for (a, b), (c, d) in zip(pairwise(q_bounds), pairwise(k_bounds), strict=True)
    ]
    return torch.cat(parts, dim=1).transpose(0, 1)


def test_recipe_keys_choose_the_other_ways_unless_the_plain_code_is_edited(monkeypatch, caplog):
    def chosen(**keys):
        trainer = trainer_of(random_model(d_model=32), gpu_attention="varlen", **keys)
        return [
            type(x).__name__ for x in (trainer.transformer.embedding.ops, trainer.objective.loss)
        ]

    assert chosen() == ["Operators", "Loss"]
    assert "this card lacks it" in caplog.text
    monkeypatch.setattr(varlen, "varlen_attn", varlen_by_its_definition)
    assert chosen(gpu_loss="chunked") == ["VarlenOperators", "ChunkedLoss"]
    assert chosen(gpu_loss="compiled") == ["VarlenOperators", "CompiledLoss"]
    edit(monkeypatch, Operators, "attention", "scale=shape.attention_scale", "scale=0.2")
    edit(monkeypatch, Loss, "__call__", "return loss", "return 2 * loss")
    assert chosen(gpu_loss="compiled") == ["Operators", "Loss"]


def test_varlen_attention_gets_the_sentences_bounds(monkeypatch):
    kernel = mock.Mock(side_effect=varlen_by_its_definition)
    plain = random_model(d_model=32).double()
    packed = random_model(d_model=32, ops=gpu_paths.VarlenOperators()).double()
    packed.load_state_dict(plain.state_dict())
    batch = Batch.of(*SENTENCES, CPU)
    with monkeypatch.context() as patch:
        patch.setattr(varlen, "varlen_attn", kernel)
        torch.testing.assert_close(
            packed(batch.source, batch.target), plain(batch.source, batch.target)
        )
    assert kernel.call_count == 8

    # torch's own takes these arguments. On the meta device it checks shapes, and computes nothing.
    batch = Batch.of(*SENTENCES, torch.device("meta"))
    assert packed.to("meta", torch.bfloat16)(batch.source, batch.target).shape == (26, 20)


def test_the_compiled_loss_is_the_plain_one_in_one_graph_for_all_lengths(monkeypatch):
    graphs, real = [], torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **k: real(f, backend=lambda g, _: graphs.append(g) or g, **k)
    )
    gpu_paths._compiled.cache_clear()
    model = random_model()
    for lengths in ([9, 2], [5, 7, 3], [30]):
        batch = Batch.of(random_sentences(lengths), random_sentences(lengths), CPU)
        torch.testing.assert_close(
            gpu_paths.CompiledLoss(0.1)(model, batch), Loss(0.1)(model, batch)
        )
    gpu_paths._compiled.cache_clear()
    assert len(graphs) == 1


class OperatorNames(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.add(func.__name__.split(".")[0].strip("_").removeprefix("special_"))
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("loss", ["plain", "chunked"])
def test_no_operator_needs_nvrtc(loss):
    trainer = trainer_of(
        random_model(dropout=0.1), optimizer="muon", r_drop=1, clip_norm=1, ema=0.9, gpu_loss=loss
    )
    with OperatorNames() as seen, autocast(CPU, "fp32"):
        trainer.step(Update.of(*SENTENCES, Split(99), CPU))
    assert "mm" in seen.names
    assert not seen.names & JITTED


@pytest.mark.parametrize("overlaps", [True, False])
def test_gradients_are_exchanged_while_the_backward_pass_goes_on(overlaps):
    keys = {"overlap_exchange": overlaps, "bucket_view": overlaps}
    trainer, events = trainer_of(random_model(d_model=256, d_ff=512), **keys), []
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
    assert (events[0] == "exchange") == overlaps == trainer._parallel.gradient_as_bucket_view


@pytest.fixture
def moves(monkeypatch):
    """Let `Translator.load` see a card, and record the types of the weights that it is sent."""
    sent = []

    def stay_on_the_cpu(model, device):
        sent.append({name: weight.dtype for name, weight in model.named_parameters()})
        return model

    monkeypatch.setattr(backend, "named_device", torch.device)
    monkeypatch.setattr(backend, "best_precision", lambda *_: "fp16")
    monkeypatch.setattr(Transformer, "to", stay_on_the_cpu)
    return sent


def test_search_with_a_fixed_cache_gives_the_same_lines(moves, monkeypatch):
    expected = Translator.load(MODEL, device="cuda", half=False).translate(LINES)
    monkeypatch.setattr("mtkit.backends.pytorch.decoders.CachedDecoder.step", None)
    with_graphs = Translator.load(MODEL, device="cuda", half=False, cuda_graphs=True)
    assert with_graphs.translate(LINES) == expected


def test_matrices_are_halved_before_they_reach_the_gpu_and_never_cast_in_search(moves):
    translator, casts = Translator.load(MODEL, device="cuda"), []
    (types,) = moves
    assert {name for name in types if types[name] != torch.float16} == {
        name for name in types if "norm" in name
    }

    class Casts(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func.__name__.startswith(("to.", "_to_copy")):
                casts.append(args[0].shape)
            return func(*args, **kwargs or {})

    model = translator.model
    on_gpu = backend.PyTorchBackend.load([(model, MODEL)], "cuda", half=True)
    batch = [Segment(source, 9) for source in model.subwords.encode(LINES)]
    with Casts():
        on_gpu.search(batch, SearchOptions())
    assert casts
    assert (model.config.vocab_size, model.config.model.d_model) not in casts
    halved, exact = (
        [each.score for each in Translator.load(MODEL, device=device).score(LINES, LINES)]
        for device in ("cuda", "cpu")
    )
    assert halved == pytest.approx(exact, rel=0.002)


@pytest.mark.usefixtures("moves")
def test_weights_that_do_not_fit_get_a_message(monkeypatch):
    monkeypatch.setattr(Transformer, "to", mock.Mock(side_effect=torch.OutOfMemoryError))
    with pytest.raises(MtkitError, match=r"GB, and do not fit .* give --device cpu"):
        Translator.load(MODEL, device="cuda")


def test_t5s_position_bias_is_contiguous_as_fused_attention_needs():
    model, batch = random_model(positions="relative"), Batch.of(*SENTENCES, CPU)
    assert model.encoder_positions(batch.source).mask.is_contiguous()
    assert model.decoder_positions(batch.target).mask.is_contiguous()


@pytest.mark.parametrize("stages", ["tests base search", "ranks multi30k kyoto"])
def test_the_benchmark_runs_at_toy_size(stages):
    table = finish(
        start(ROOT / "benchmarks/gpu.py", "--stages", *stages.split(), command=[sys.executable]),
        timeout=500,
    ).out
    assert "TOY SIZE" in table
    wanted = (
        ["torch.nn.Transformer", "varlen", "% of the rate", "graphs"]
        if "base" in stages
        else ["overlap_exchange", "resumed", "| BLEU ", "minutes of auto"]
    )
    assert [each for each in wanted if each not in table] == []
