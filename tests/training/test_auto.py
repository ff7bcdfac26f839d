"""The recipe `auto`, on a device whose speed the test sets."""

import logging
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support import CPU, assert_same_weights, mtkit

from mtkit.config.recipe import find_recipe, load_recipe
from mtkit.store.prepared import Prepared
from mtkit.store.run import read_run_recipe
from mtkit.training import auto
from mtkit.training.distributed import Group


@pytest.fixture
def chosen(data, monkeypatch):
    def choose(*keys, tokens=13_000_000, speed=5e10):
        prepared = Prepared.open(data)
        meta = prepared.meta.model_copy(update={"target_tokens": tokens, "vocab_size": 8000})
        monkeypatch.setattr(auto, "open_data", lambda _: replace(prepared, meta=meta))
        monkeypatch.setattr(auto, "dry_run", lambda *_: SimpleNamespace(flops=speed, seconds=1))
        return auto.completed(load_recipe(find_recipe("auto"), [f"data={data}", *keys]), Group(CPU))

    return choose


def test_more_time_or_speed_buys_a_larger_model_and_batch_at_a_lower_rate(chosen):
    short, long = chosen("train.minutes=5"), chosen("train.minutes=300")
    assert short.model.d_model < long.model.d_model
    assert short.train.batch_tokens < long.train.batch_tokens
    assert short.train.lr > long.train.lr
    assert chosen("train.minutes=5", speed=60 * 5e10).model == long.model


def test_a_small_corpus_gets_a_smaller_model_and_more_regularisation(chosen):
    large, small = (chosen("train.minutes=60", tokens=x) for x in (13_000_000, 100_000))
    assert small.model.d_model < large.model.d_model
    assert (large.model.dropout, large.train.r_drop, large.model.tied_output) == (0, 0, False)
    assert (small.model.dropout, small.train.r_drop, small.model.tied_output) == (0.3, 3, True)


def test_a_cpu_samples_a_softmax_that_would_be_most_of_the_work(chosen):
    narrow, wide = (chosen("train.minutes=60", f"model.d_model={x}") for x in (96, 512))
    assert (narrow.train.sampled_pieces, wide.train.sampled_pieces) == (576, None)
    assert chosen("train.minutes=60", "train.sampled_pieces=null").train.sampled_pieces is None


@pytest.mark.parametrize(("minutes", "validations"), [(5, 3), (150, 12)])
def test_a_long_run_validates_at_longer_intervals(chosen, minutes, validations):
    train = chosen(f"train.minutes={minutes}").train
    updates = 20 * train.warmup
    assert updates / train.save_every == pytest.approx(validations, rel=0.1)


def test_a_key_that_is_set_holds_and_the_others_follow_it(chosen):
    recipe = chosen("train.minutes=5", "model.d_model=200", "model.dropout=0.25")
    assert (recipe.model.d_model, recipe.model.dropout, recipe.model.d_ff) == (200, 0.25, 544)


def test_without_a_budget_it_picks_one_and_says_so_first(chosen, caplog):
    with caplog.at_level(logging.INFO):
        minutes = chosen().train.minutes
    assert caplog.messages[0].startswith(f"Training for {minutes:.0f} minutes.")
    by_steps = chosen("train.steps=100000", tokens=400_000)
    assert (by_steps.train.minutes, by_steps.model.dropout, by_steps.train.r_drop) == (None, 0.3, 3)
    assert chosen(tokens=130_000_000, speed=5e13).train.minutes == 60


def test_a_run_stores_plain_keys_and_so_resumes_exactly(data, tmp_path):
    keys = [f"data={data}", "train.cooldown=0", "search.extra_length=0", "train.batch_tokens=99"]
    assert "Chose model.d_model=64" in mtkit("train", "auto", *keys, "train.steps=2").err
    assert not read_run_recipe(tmp_path / "runs/auto").auto
    assert "Chose" not in mtkit("train", "auto", *keys, "train.steps=4").err
    mtkit("train", "runs/auto/recipe.yaml", "--out=unbroken")
    assert_same_weights("runs/auto", "unbroken")
