"""Runs within one process."""

import json
import math
import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support import (
    CPU,
    assert_same_weights,
    error_of,
    final_weights,
    load_transformer,
    metrics,
    mtkit,
    write_corpus,
)

from mtkit.model.packing import Batch
from mtkit.store.model import ModelSpec, Validation, read_config
from mtkit.store.prepared import Prepared
from mtkit.store.run import checkpoint_path, checkpoint_steps
from mtkit.store.tokens import Sentences
from mtkit.training.loss import Objective
from mtkit.training.trainer import Trainer
from mtkit.util.files import exclusive, size_on_disk

RUN = Path("runs/demo")


def script_validation(monkeypatch, scores):
    results = iter(Validation(score=bleu, perplexity=perplexity) for bleu, perplexity in scores)
    monkeypatch.setattr("mtkit.training.trainer.validate_live", lambda *_: next(results))


@pytest.mark.parametrize(
    "key",
    [
        "train.optimizer=adam",
        "train.optimizer=muon",
        "train.precision=fp16",
        "train.precision=bf16",
        "train.r_drop=5",
        "train.sampled_pieces=20",
        "train.subword_dropout=0.2",
        "train.ema=0.9",
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(small, key):
    mtkit("train", *small, key, "--out", "unbroken")
    mtkit("train", *small, key, "train.steps=13")
    assert "train.steps: 13 -> 30" in mtkit("train", *small, key).err
    assert_same_weights(RUN, "unbroken")
    assert metrics(RUN, "loss") == metrics("unbroken", "loss")
    assert metrics(RUN, "epoch")[-1] > 1
    assert metrics(RUN, "loss")[-1] < metrics(RUN, "loss")[1] - 0.5


def test_a_run_that_ends_in_its_warm_up_says_so(small):
    assert "within its 10 steps of warm-up" in mtkit("train", *small, "train.steps=9").err
    assert "warm-up" not in mtkit("train", *small, "train.steps=10").err


def test_a_finished_run_stays_as_it_is(small):
    mtkit("train", *small)
    before = (RUN / "metrics.jsonl").read_bytes()
    log = mtkit("train", RUN / "recipe.yaml", "train.lr=0.1").err
    assert "nothing is trained" in log
    assert "runs/demo is trained: 30 steps" in log
    assert (RUN / "metrics.jsonl").read_bytes() == before


def test_metrics_count_real_tokens_and_plain_perplexity(small, data):
    mtkit("train", *small)
    prepared = Prepared.open(data)
    first_epoch = metrics(RUN, "epoch").index(1.0)
    assert metrics(RUN, "tokens")[first_epoch] == prepared.meta.target_tokens
    assert all(speed > 0 for speed in metrics(RUN, "tokens_per_second"))
    assert metrics(RUN, "lr")[:2] == pytest.approx([0.0005, 0.001])

    model = load_transformer(checkpoint_path(RUN, 30))
    sides = prepared.valid["en-de"]
    batch = Batch.of(*(Sentences.of(prepared.subwords.encode(side)) for side in sides), CPU)
    loss = F.cross_entropy(model(batch.source, batch.target), batch.labels).item()
    assert metrics(RUN, "valid_perplexity")[-1] == pytest.approx(math.exp(loss), rel=1e-4)


def test_a_changed_model_or_data_is_refused_but_moved_data_is_not(small, data, trained):
    mtkit("train", *small)
    recipe = (RUN / "recipe.yaml").read_text()
    message = error_of("train", *small, "model.d_ff=8", "seed=2")
    assert "model.d_ff: 32 -> 8" in message
    assert "seed: 1 -> 2" in message
    assert "is not the data that" in error_of("train", *small, f"data={trained.parent / 'data'}")
    assert (RUN / "recipe.yaml").read_text() == recipe
    mtkit("train", *small, f"data={shutil.copytree(data, 'moved')}", "train.steps=31")
    assert checkpoint_steps(RUN)[-1] == 31


def test_a_run_has_one_writer_and_takes_no_folder_of_the_users(small):
    with exclusive(RUN, ""):
        assert "Another job is training runs/demo" in error_of("train", *small)
    assert "is not a run" in error_of("train", *small, "--out", ".")


def test_pruning_keeps_what_average_and_resume_need(small, monkeypatch):
    script_validation(monkeypatch, [(bleu, 5) for bleu in (1, 9, 2, 8, 7, 3, 4, 1, 1, 1)])
    mtkit("train", *small, "train.save_every=3", "average.checkpoints=3")
    assert checkpoint_steps(RUN) == [6, 12, 15, 24, 27, 30]
    with_state = sorted(path.parent.name for path in RUN.glob("*/*/optimizer.safetensors"))
    assert with_state == ["step-27", "step-30", "step-6"]
    assert "steps 6, 12, 15" in mtkit("average", "--best", 3).err
    assert "steps 24, 27, 30" in mtkit("average", "--last", 3).err


def test_early_stopping_waits_while_either_score_improves(small, monkeypatch):
    script_validation(monkeypatch, [(5, 9), (4, 9), (4, 8), (6, 9), (6, 8), (5, 9)])
    for _ in range(2):
        result = mtkit("train", *small, "train.save_every=2", "train.patience=2")
        assert "Stopped early" in result.err
        assert checkpoint_steps(RUN)[-1] == 12


def test_a_time_budget_ends_the_run_with_the_rate_near_zero(small, monkeypatch):
    clock = (tick / 10 for tick in range(10**6))
    monkeypatch.setattr("mtkit.training.trainer.time", type("", (), {"monotonic": clock.__next__}))
    mtkit("train", *small, "train.steps=9999", "train.minutes=0.3", "train.cooldown=0.5")
    assert 18 <= metrics(RUN, "seconds")[-1] < 19
    assert metrics(RUN, "lr")[-1] < max(metrics(RUN, "lr")) / 10


@pytest.mark.parametrize(
    "name", ["model.safetensors", "optimizer.safetensors", "state.json", "config.json"]
)
def test_a_truncated_checkpoint_falls_back_on_the_one_before(small, name):
    mtkit("train", *small, "--out", "unbroken")
    mtkit("train", *small, "train.steps=20")
    path = checkpoint_path(RUN, 20) / name
    path.write_bytes(path.read_bytes()[:40])
    with (RUN / "metrics.jsonl").open("a") as file:
        file.write('{"step": 2')
    message = mtkit("train", *small).err
    assert f"{path} is damaged" in message
    assert "going back to step 10" in message
    assert_same_weights(RUN, "unbroken")
    assert metrics(RUN, "step") == metrics("unbroken", "step")


def test_weights_are_never_given_up_for_a_fresh_start(small):
    mtkit("train", *small)
    for path in RUN.glob("*/*/optimizer.safetensors"):
        path.unlink()
    before = checkpoint_steps(RUN)
    assert "init=runs/demo/checkpoints/step-30" in error_of("train", *small, "train.steps=40")
    assert checkpoint_steps(RUN) == before


def poison_loss(monkeypatch, is_poisoned):
    real, calls = Trainer.step, iter(range(1, 10**6))

    def update(self, *args):
        factor = torch.nan if is_poisoned(next(calls)) else 1
        with self.objective.register_forward_hook(lambda _, __, loss: loss * factor):
            return real(self, *args)

    monkeypatch.setattr(Trainer, "step", update)


def test_one_non_finite_update_is_skipped_and_counted(small, monkeypatch):
    poison_loss(monkeypatch, lambda step: step == 7)
    assert "Skipped 1 non-finite update." in mtkit("train", *small).err
    assert (metrics(RUN, "loss")[6], metrics(RUN, "skipped")[-1]) == (None, 1)
    assert all(weight.isfinite().all() for weight in final_weights(RUN).values())


def test_a_streak_of_them_stops_a_run_that_then_resumes_exactly(small, monkeypatch):
    keys = [*small, "train.steps=50", "train.save_every=5"]
    mtkit("train", *keys, "--out", "unbroken")
    with monkeypatch.context() as patch:
        poison_loss(patch, lambda step: step >= 12)
        assert "not been finite since step 12" in error_of("train", *keys)
    assert checkpoint_steps(RUN) == [5, 10]
    mtkit("train", *keys)
    assert_same_weights(RUN, "unbroken")


@pytest.mark.parametrize("save_every", [1, 10])
def test_a_run_that_really_diverges(small, save_every):
    keys = ["train.lr=1e30", "train.clip_norm=null", f"train.save_every={save_every}"]
    assert "lower train.lr" in error_of("train", *small, *keys)
    mtkit("train", *small, "train.lr=0.005")
    assert metrics(RUN, "skipped")[-1] == 0


def test_running_out_of_memory_names_the_key(small, monkeypatch):
    monkeypatch.setattr(Objective, "forward", lambda *_: torch.empty(1 << 60))
    assert "Lower train.micro_batch_tokens" in error_of("train", *small)


def test_init_takes_the_weights_only(trained, demo_pairs, small):
    write_corpus("new", demo_pairs[9000:9200])
    mtkit("prepare", "new", "--langs", "en-de", "--train", "new", "--vocab-from", trained)
    keys = ["demo", "data=data/new", f"init={trained}", "train.steps=2", "train.log_every=1"]
    assert "add model.d_ff=256" in error_of("train", *keys, "model.d_ff=8")
    assert "--vocab-from" in error_of("train", *small, f"init={trained}")
    mtkit("train", *keys)
    assert metrics(RUN, "lr")[0] == pytest.approx(0.005 / 100)
    assert metrics(RUN, "loss")[0] < 1.5


def test_a_dry_run_writes_nothing_and_foretells_the_run(small):
    rows = dict(
        line.split("  ", 1) for line in mtkit("train", *small, "--dry-run").out.splitlines()
    )
    figure = {
        label: text.replace("at most", "").split()[0].replace(",", "")
        for label, text in rows.items()
    }
    assert not Path("runs").exists()
    mtkit("train", *small)
    mtkit("average")
    assert int(figure["Parameters"]) == sum(w.numel() for w in final_weights(RUN).values())
    assert float(figure["FLOPs"]) == pytest.approx(metrics(RUN, "flops")[-1], rel=0.02)
    assert float(figure["Epochs"]) == pytest.approx(metrics(RUN, "epoch")[-1], abs=0.05)
    assert int(figure["Tokens per update"]) == pytest.approx(metrics(RUN, "tokens")[-1] / 30, 0.02)
    unit = 1e6 if " MB in " in rows["Disk"] else 1e3
    assert size_on_disk(RUN) < float(figure["Disk"]) * unit < 2 * size_on_disk(RUN)
    assert "timed steps" in rows["Duration"]
    assert "B in each process" in rows["Memory"]


def test_a_run_keeps_its_precision_on_another_machine(small, monkeypatch):
    mtkit("train", *small, "train.steps=2")
    monkeypatch.setattr("mtkit.training.trainer.best_precision", lambda *_: "bf16")
    assert "in fp32" in mtkit("train", *small, "train.steps=3").err
    assert json.loads((RUN / "run.json").read_text())["precision"] == "fp32"


def test_missing_data_says_how_to_make_it():
    assert "mtkit prepare wmt14-ende" in error_of("train", "base")
    assert not Path("runs").exists()


def test_a_finished_model_is_not_trained_over_once_its_checkpoints_are_deleted(small):
    mtkit("train", *small)
    mtkit("average")
    shutil.rmtree(RUN / "checkpoints")
    assert "holds a model, but no checkpoint" in error_of("train", *small)
    assert len(metrics(RUN, "loss")) == 30


def test_a_resume_that_trains_nothing_deletes_nothing(small):
    mtkit("train", *small, "train.save_every=5", "average.checkpoints=6")
    mtkit("train", *small, "train.save_every=5", "average.checkpoints=1")
    assert len(checkpoint_steps(RUN)) == 6


def test_a_precision_that_would_be_emulated_is_not_kept(small, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("mtkit.training.trainer.best_precision", lambda *_: "bf16")
        assert "in bf16" in mtkit("train", *small, "train.steps=2").err
    monkeypatch.setattr("mtkit.training.checkpoints.has_native_bf16", lambda _: False)
    assert "in fp32" in mtkit("train", *small, "train.steps=3").err


def test_a_run_on_threads_resumes_exactly(small, monkeypatch):
    monkeypatch.setattr("mtkit.training.fast.threads.threads_for", lambda *_: 3)
    mtkit("train", *small, "--out", "unbroken")
    mtkit("train", *small, "train.steps=13")
    mtkit("train", *small)
    assert_same_weights(RUN, "unbroken")


def test_fine_tuning_inherits_the_shape_and_scores_its_start(trained, demo_pairs):
    shutil.copytree(trained, "base")
    write_corpus("shouted", [(en, de.replace(".", " heute!")) for en, de in demo_pairs[:600]])
    prepared = mtkit("prepare", "new", "--langs=en-de", "--train=shouted", "--vocab-from=base")
    assert "Next: mtkit train finetune init=base data=data/new" in prepared.err
    assert "init, the model to start from" in error_of("train", "finetune", "data=data/new")
    keys = ["finetune", "data=data/new", "init=base", "train.batch_tokens=300", "train.lr=0.003"]
    log = mtkit("train", *keys, "train.warmup=5", "train.steps=30", "train.save_every=30").err
    start, end = metrics("runs/finetune", "valid_chrf")
    assert f"chrF: {start:.2f} at the start, {end:.2f} at best" in log
    assert end > start + 5
    tuned = ModelSpec.read(checkpoint_path(Path("runs/finetune"), 30))
    assert len(tuned.config.origin.corpora) == 2
    assert "shouted" not in (checkpoint_path(Path("runs/finetune"), 30) / "config.json").read_text()
    assert mtkit("translate", "--shortlist", stdin="The dog sees a cat.").out.endswith("!\n")

    shutil.rmtree("base")
    assert "Resuming" in mtkit("train", *keys, "train.steps=31").err
    assert ModelSpec.read(checkpoint_path(Path("runs/finetune"), 31)).shortlist


def test_our_fastest_product_is_chosen_and_learns_as_fp32_does(small, int16_kernels):
    keys = [*small, "model.d_model=128", "train.steps=10"]
    assert f"in {'bf16' if int16_kernels.in_bf16() else 'int16'}" in mtkit("train", *keys).err
    mtkit("train", *keys, "train.precision=fp32", "--out", "exact")
    losses, exact = metrics(RUN, "loss"), metrics(Path("exact"), "loss")
    assert losses != exact
    assert losses == pytest.approx(exact, rel=2e-3)
    probe = read_config(RUN / "checkpoints/step-10").probe
    mtkit("average", RUN, "--last=1")
    assert probe == pytest.approx(read_config(RUN / "model").probe, abs=1e-4)


def test_a_run_in_int16_goes_on_where_there_are_no_kernels(small, int16_kernels, monkeypatch):
    mtkit("train", *small, "train.steps=2", "train.precision=int16")
    monkeypatch.setattr("mtkit.native.kernels", lambda: None)
    assert "Set train.precision=auto" in error_of("train", *small, "train.steps=3")
    assert "in fp32" in mtkit("train", *small, "train.steps=3", "train.precision=auto").err
