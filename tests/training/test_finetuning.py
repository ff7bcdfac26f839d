"""LoRA, new pieces, the mix with the starting model, and the keys that `auto` chooses for them."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import (
    CPU,
    ROOT,
    assert_same_weights,
    error_of,
    final_weights,
    finish,
    load_transformer,
    metrics,
    mtkit,
    random_model,
    random_sentences,
    start,
    write_corpus,
)

from mtkit import Translator, average, prepare, train
from mtkit.model.fused import FusedOperators
from mtkit.model.operators import PLAIN
from mtkit.model.packing import Batch
from mtkit.store.model import Validation
from mtkit.store.prepared import Prepared
from mtkit.store.run import find_model, read_run_recipe
from mtkit.store.weights import read_weights
from mtkit.training import auto, averaging
from mtkit.training.fast.chunked_loss import ChunkedLoss
from mtkit.training.lora import add_adapters, frozen_and_trained, live_weights
from mtkit.training.loss import Loss

LINE = "The dog sees a cat."


@pytest.fixture
def shouted(trained, demo_pairs):
    """The keys to fine-tune a model on targets that end otherwise."""
    shutil.copytree(find_model(trained), "base")
    write_corpus("text", [(en, de.replace(".", " heute!")) for en, de in demo_pairs[:500]])
    prepare("new", langs="en-de", train="text", vocab_from="base", similarity_filter=False)
    return ["finetune", "data=data/new", "init=base", "train.batch_tokens=200"]


@pytest.fixture
def czech(demo_pairs):
    """The keys to fine-tune a T5 on text with a letter and a sign that it lacks."""
    shutil.copytree(ROOT / "tests/released/0.2.0/t5", "t5")
    pairs = [(f"{en} {{", f"{de} {{".replace(" der ", " deř ")) for en, de in demo_pairs[:80]]
    write_corpus("text", pairs)
    report = prepare("new", langs="en-de", train="text", vocab_from="t5", allow_suspect=True)
    assert not any("lacks" in warning for warning in report.warnings)
    return ["finetune", "data=data/new", "init=t5", "search.extra_length=0", "train.ema=0"]


@pytest.mark.parametrize("is_fused", [False, True])
def test_adapters_compute_what_their_merged_weights_do(kernels, is_fused):
    plain, ops = random_model(tied_output=False), FusedOperators(kernels) if is_fused else PLAIN
    adapted = random_model(ops=ops, tied_output=False)
    add_adapters(adapted, rank=3, new_pieces=2, ops=ops)
    frozen, trained = frozen_and_trained(adapted)
    for name, tensor in (frozen | trained).items():
        tensor.copy_(plain.state_dict().get(name, 0.1 * torch.randn(tensor.shape)))
    assert {x.dtype for name, x in frozen.items() if ".w_" in name and x.ndim == 2} == {
        torch.bfloat16
    }
    plain.load_state_dict({name: torch.from_numpy(x) for name, x in live_weights(adapted).items()})

    batch = Batch.of(random_sentences([9, 30]), random_sentences([40, 4], seed=1), CPU)
    losses = Loss(0.1)(plain, batch), ChunkedLoss(0.1)(adapted, batch)
    torch.testing.assert_close(*losses)
    sum(losses).backward()
    layer = "encoder.0.feed_forward.sublayer.w_1"
    whole, ours = plain.get_submodule(layer).weight.grad, adapted.get_submodule(layer)
    torch.testing.assert_close(ours.lora_b.grad, whole @ ours.lora_a.T, rtol=1e-3, atol=1e-4)
    rows = adapted.embedding.parametrizations.output[0].new_rows
    torch.testing.assert_close(rows.grad, plain.embedding.output.grad[-2:], rtol=1e-3, atol=1e-4)


def test_lora_learns_resumes_exactly_and_merges_into_an_ordinary_model(shouted):
    keys = [*shouted, "train.lora_rank=4", "train.lr=0.01", "train.warmup=5", "train.cooldown=0"]
    keys += ["train.save_every=20", "average.keep_gain=null"]
    mtkit("train", *keys, "train.steps=40", "--out=unbroken")
    mtkit("train", *keys, "train.steps=7", "--out=run")
    shutil.rmtree("base")
    mtkit("train", *keys, "train.steps=40", "--out=run")
    assert_same_weights("run", "unbroken")
    assert all(name.endswith(("lora_a", "lora_b")) for name in final_weights("run"))

    checkpoint = Path("run/checkpoints/step-40")
    (expected,) = Translator.load(checkpoint, backend="pytorch").translate([LINE])
    assert expected.endswith("heute!")
    shutil.copytree(checkpoint, "moved/away/step-40")
    assert "needs its run" in error_of("translate", "--model=moved/away/step-40", stdin=LINE)
    average("run", last=1, out="model")
    shutil.rmtree("run")
    assert Translator.load("model", backend="native").translate([LINE]) == [expected]
    mtkit("export", "model", "--to=ctranslate2", "--out=exported")


def test_lora_on_two_processes_makes_the_same_updates(shouted):
    keys = [*shouted, "train.lora_rank=4", "train.steps=4", "model.dropout=0", "train.log_every=1"]
    mtkit("train", *keys, "--out=one")
    finish(start("train", *keys, "--out=two", "--devices=2"))
    assert metrics("two", "loss") == pytest.approx(metrics("one", "loss"), rel=1e-4)
    assert Translator.load("two/checkpoints/step-4").translate([LINE])


def test_lora_needs_a_model(small):
    assert "init=MODEL" in error_of("train", *small, "train.lora_rank=4")


@pytest.mark.parametrize("rank", ["null", 2])
def test_a_missing_letter_is_added_and_learns_faster_than_the_old_pieces(czech, rank):
    subwords = Prepared.open(Path("data/new")).subwords
    assert subwords.pieces_named(["ř"])
    assert not subwords.pieces_named(["{"])  # translations copy it from their sources
    keys = [*czech, "train.steps=1", f"train.lora_rank={rank}", "train.lr=0.001"]
    moves = []
    for scale in 1, 50:
        run = train(*keys, f"train.new_piece_lr_scale={scale}", out=f"run{scale}").path
        moves.append(load_transformer(run / "checkpoints/step-1").embedding.weight)
    gaps = (moves[1] - moves[0]).abs().amax(dim=1)
    old = Translator.load("t5", langs="en-de").model.config.vocab_size
    assert gaps[:old].max() == 0
    assert gaps[old:].tolist() == pytest.approx([0.049] * (len(subwords) - old), rel=0.01)


def test_an_extension_adds_no_copied_sign_and_keeps_to_its_number(czech):
    options = {"vocab_from": "t5", "extend_vocab": 2, "allow_suspect": True}
    more = Prepared.open(prepare("more", langs="en-de", train="text", **options).path).subwords
    assert len(more) == len(Prepared.open(Path("data/new")).subwords) + 2
    assert not more.pieces_named(["{"])


def test_a_run_is_judged_against_its_start_with_that_models_own_vocabulary(czech):
    prepare(
        "own", langs="en-de", train="text", vocab_from="t5", trim_vocab=True, allow_suspect=True
    )
    starts = [
        train(*czech, f"data=data/{name}", "train.steps=1", out=name).start
        for name in ("new", "own")
    ]
    assert starts[0] == starts[1]


@pytest.mark.parametrize(
    ("mixes", "share"),
    [([(59.5, 39.5)], 0.4), ([(60, 36), (59.5, 39.5)], 0.2), ([(58, 40), (58.5, 40)], 0)],
)
def test_the_mix_has_as_much_of_the_start_as_the_gain_allows(shouted, monkeypatch, mixes, share):
    run = train(*shouted, "train.steps=20", "train.save_every=20").path
    found = (Validation(perplexity=2, score=x, bleu=y) for x, y in [(60, 40), (50, 30), *mixes])
    monkeypatch.setattr(
        averaging, "_validated", lambda kind, path, *_: averaging.Candidate(kind, path, next(found))
    )
    result = average(run)
    assert result.chosen == ("mix" if share else "checkpoint")
    before, after = read_weights(Path("base")), final_weights(run)
    expected = {x: share * torch.tensor(before[x]) + (1 - share) * after[x] for x in after}
    torch.testing.assert_close(load_file(result.path / "model.safetensors"), expected)
    assert Translator.load(result.path).translate([LINE])


def test_the_length_of_a_run_follows_the_data_and_lora_the_memory(shouted, monkeypatch):
    chosen = read_run_recipe(train(*shouted, "train.batch_tokens=99", "train.minutes=1e-6").path)
    tokens = Prepared.open(Path("data/new")).meta.target_tokens
    assert chosen.train.steps == pytest.approx(3 * tokens / 99, abs=5)
    assert chosen.train.lora_rank is None
    monkeypatch.setattr(auto, "device_bytes", lambda _: 1000)
    assert read_run_recipe(train(*shouted, "train.steps=1", out="lean").path).train.lora_rank == 16
