"""An edit to the model, the loss or Muon takes effect in training, and turns off only its path."""

from functools import partial

import pytest
import torch
from support import (
    CHOICES,
    CPU,
    T5_LIKE,
    edit,
    metrics,
    mtkit,
    random_model,
    random_sentences,
    trainer_of,
)
from torch import nn

from mtkit.config.recipe import Recipe, Training
from mtkit.model import fused
from mtkit.model.attention import CrossAttention, SelfAttention
from mtkit.model.operators import PLAIN, Operators
from mtkit.model.transformer import FeedForward, Residual, Transformer
from mtkit.training import muon
from mtkit.training.batches.loader import Update
from mtkit.training.batches.plan import Split
from mtkit.training.distributed import Group
from mtkit.training.fast.choice import choose_fast_paths
from mtkit.training.loss import Loss

SHAPE = {"d_model": 32, "heads": 2, "encoder_layers": 1, "decoder_layers": 1}
ATTENTION = {"SelfAttention", "CrossAttention"}
SUBLAYERS = ATTENTION | {"FeedForward"}
EVERY_PATH = SUBLAYERS | {"operators", "loss", "Muon"}


def paths_taken(**keys):
    shape = random_model(**SHAPE | keys).shape
    recipe = Recipe(data="unread", model=shape, train=Training(optimizer="muon", r_drop=1))
    fast = choose_fast_paths(recipe, 20, "fp32", Group(CPU))
    paths = {kind.__name__ for kind in getattr(fast.ops, "sublayers", ())} & SUBLAYERS
    others = {
        "operators": fast.ops is not PLAIN,
        "loss": fast.loss is not Loss,
        "Muon": isinstance(fast.orthogonalize, partial),
    }
    return paths | {name for name, is_taken in others.items() if is_taken}


def one_update(trainer):
    update = Update.of(random_sentences([9, 2, 5]), random_sentences([7, 3, 14]), Split(99), CPU)
    return trainer.step(update), trainer.optimizer.state()


@pytest.mark.parametrize("keys", [{}, *CHOICES, T5_LIKE | {"attention_dropout": 0.1}], ids=str)
def test_unedited_code_takes_every_path(keys):
    assert paths_taken(**keys) == EVERY_PATH


@pytest.mark.parametrize(
    ("owner", "name", "old", "new", "turned_off"),
    [
        (Operators, "attention", "scale=shape.attention_scale", "scale=0.2", ATTENTION),
        (CrossAttention, "forward", "self.w_q(x)", "self.w_q(x.detach())", {"CrossAttention"}),
        (Operators, "activate", "x.relu_()", "x.clamp(0, 6)", {"FeedForward"}),
        (Residual, "forward", "add_dropout(x,", "add_dropout(1.1 * x,", SUBLAYERS),
        (Operators, "add_dropout", "x + self", "x + 0.9 * self", SUBLAYERS | {"operators"}),
        (
            Loss,
            "__call__",
            "return loss",
            "return (loss + 1e-4 * logits.logsumexp(-1).square().sum())",
            {"loss"},
        ),
        (Transformer, "logits", "F.linear(decoded", "F.linear(0.9 * decoded", {"loss"}),
        (Transformer, "logits", "self.bias)", "self.bias).clamp(-15, 15)", {"loss"}),
        (muon, "orthogonalize", "range(_ITERATIONS)", "range(4)", {"Muon"}),
        (FeedForward, "forward", "return", "# A comment.\n    return", set()),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_an_edit_takes_effect_and_turns_off_only_its_path(
    owner, name, old, new, turned_off, monkeypatch
):
    model = random_model(**SHAPE)
    edit(monkeypatch, owner, name, old, new)
    assert paths_taken() == EVERY_PATH - turned_off
    results = []
    for switch in "10":
        monkeypatch.setenv("MTKIT_FAST_PATHS", switch)
        trainer = trainer_of(model, optimizer="muon", lr=0.01, warmup=1)
        results.append(
            (
                one_update(trainer)[0],
                trainer.transformer.decoder[0].feed_forward.sublayer.w_1.weight,
            )
        )
    torch.testing.assert_close(*results, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(
    ("owner", "name", "old", "new", "turned_off"),
    [
        (
            FeedForward,
            "forward",
            "self.w_1(x)",
            "self.w_1(self.ops.dropout(x, self.shape.dropout * self.training))",
            {"FeedForward"},
        ),
        (
            FeedForward,
            "forward",
            "self.w_1(x)",
            "self.w_1(x if self.training else 2 * x)",
            {"FeedForward"},
        ),
        (Operators, "attention", "shape.attention_dropout * training", "0.0", ATTENTION),
    ],
    ids=["a new dropout", "only in validation", "no attention dropout"],
)
def test_an_edit_that_shows_only_in_one_mode_is_noticed(
    owner, name, old, new, turned_off, monkeypatch
):
    edit(monkeypatch, owner, name, old, new)
    assert paths_taken(attention_dropout=0.1) == EVERY_PATH - turned_off


class LowRank(nn.Linear):
    def __init__(self, inputs, outputs, bias):
        super().__init__(inputs, outputs, bias)
        self.down = nn.Parameter(torch.randn(inputs, 2))
        self.up = nn.Parameter(torch.zeros(2, outputs))

    def forward(self, x):
        return super().forward(x) + x @ self.down @ self.up


def count_fused_calls(monkeypatch):
    calls, apply = [], fused._Sublayer.apply
    monkeypatch.setattr(fused._Sublayer, "apply", lambda *args: calls.append(1) or apply(*args))
    return calls


def test_a_subclass_for_w_qkv_learns_and_the_other_sublayers_stay_fused(monkeypatch):
    build = SelfAttention.__init__

    def with_low_rank(self, shape, ops):
        build(self, shape, ops)
        self.w_qkv = LowRank(shape.d_model, self.w_qkv.out_features, True)

    monkeypatch.setattr(SelfAttention, "__init__", with_low_rank)
    trainer, calls = trainer_of(random_model(**SHAPE)), count_fused_calls(monkeypatch)
    calls.clear()
    one_update(trainer)
    assert trainer.transformer.encoder[0].self_attention.sublayer.w_qkv.up.all()
    assert len(calls) == 3  # of 5


@pytest.mark.parametrize(
    ("name", "fused_calls"),
    [
        ("encoder.0.self_attention.sublayer.w_qkv", 4),
        ("decoder.0.cross_attention.sublayer", 4),
        ("decoder.0.feed_forward.norm", 4),
        ("decoder.0.feed_forward", 5),
        ("", 5),
    ],
)
def test_a_forward_hook_fires_and_only_its_sublayer_is_not_fused(name, fused_calls, monkeypatch):
    trainer, seen = trainer_of(random_model(**SHAPE)), []
    calls = count_fused_calls(monkeypatch)
    trainer.transformer.get_submodule(name).register_forward_hook(lambda *_: seen.append(name))
    one_update(trainer)
    assert (seen, len(calls)) == ([name], fused_calls)


def test_the_switch_takes_the_plain_path_to_the_same_result(small, monkeypatch):
    keys = [*small, "model.dropout=0", "model.d_model=32", "train.steps=3"]
    results, calls = [], count_fused_calls(monkeypatch)
    for switch in "10":
        monkeypatch.setenv("MTKIT_FAST_PATHS", switch)
        calls.clear()
        mtkit("train", *keys, "--out", switch)
        assert bool(calls) == (switch == "1")
        results.append(metrics(switch, "loss") + metrics(switch, "valid_perplexity"))
    torch.testing.assert_close(*results, rtol=1e-4, atol=0)
