"""A run keeps its keys, stops when it collapses, and hands over its best model."""

import json
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from support import ROOT, assert_same_weights, error_of, metrics, mtkit, write_corpus

from mtkit import average, train
from mtkit.config.recipe import Recipe, find_recipe, load_recipe
from mtkit.config.settings import RECIPES, written_keys
from mtkit.store.model import Validation, read_config
from mtkit.store.run import (
    State,
    checkpoint_path,
    checkpoint_steps,
    find_model,
    read_run_info,
    read_run_recipe,
)
from mtkit.training import distributed, provenance
from mtkit.training.verdict import judge

RUN = Path("runs/demo")


def script_validation(monkeypatch, scores):
    results = iter(Validation(score=bleu, perplexity=perplexity) for bleu, perplexity in scores)
    monkeypatch.setattr("mtkit.training.trainer.validate_live", lambda *_: next(results))


def chrf_of(model, data):
    options = ["--beam=1", "--no-split", "--no-protect"]
    text = mtkit("translate", data / "valid.en", "--model", model, *options).out
    return json.loads(mtkit("score", "--ref", data / "valid.de", "--json", stdin=text).out)[0][
        "chrf"
    ]


@pytest.fixture
def good(trained):
    """A copy of the run that has learned the demo grammar, without an average."""
    return Path(shutil.copytree(trained, RUN, ignore=shutil.ignore_patterns("model")))


@pytest.fixture
def spoilt(trained, demo_pairs):
    """A fine-tuning of that run on targets whose words are in reverse order."""
    shutil.copytree(trained, "start")
    write_corpus("bad", [(en, " ".join(de.split()[::-1])) for en, de in demo_pairs[:300]])
    valid = trained.parent / "data/valid"
    mtkit("prepare", "bad", "--langs=en-de", "--train=bad", "--valid", valid, "--vocab-from=start")
    keys = ["data=data/bad", "init=start", "train.steps=20", "train.warmup=1", "train.lr=0.005"]
    run = train("finetune", *keys)
    assert run.verdict.kind == "no_gain"
    return run.path


def test_a_model_that_got_worse_is_not_handed_over(spoilt):
    assert "is worse than the model that it started from" in error_of(
        "translate", "--model", spoilt
    )
    assert "Wrote the starting model" in mtkit("average", spoilt).err
    assert chrf_of(spoilt, Path("data/bad")) == chrf_of("start", Path("data/bad")) > 60
    table = mtkit("evaluate", spoilt, "--test=valid").out
    assert f"{spoilt} did not beat its starting model" in table
    chosen = average(spoilt, last=1)
    assert (chosen.chosen, chosen.validation.score < 60) == ("checkpoint", True)
    shutil.rmtree("start")
    assert "add --best 1" in error_of("average", spoilt)


def test_a_poor_average_loses_to_the_best_checkpoint_but_not_under_the_papers_rule(good, trained):
    data = trained.parent / "data"
    for step in checkpoint_steps(good)[-1:]:  # a last checkpoint of random weights
        train("demo", f"data={data}", "train.steps=1", "seed=9", out="other")
        shutil.copytree("other/checkpoints/step-1", checkpoint_path(good, step + 1))
    result = average(good)
    assert result.chosen == "checkpoint"
    assert result.validation.score > result.candidates["average"].score
    assert read_config(result.path).validation.score == pytest.approx(chrf_of(good, data))

    train(good / "recipe.yaml", "average.compare=false", "train.steps=1")
    result = average(good)
    assert (result.chosen, len(result.steps)) == ("average", 2)
    assert read_config(result.path).validation.score == pytest.approx(chrf_of(good, data))


def test_an_average_is_the_mean_and_finds_its_data_from_anywhere(small, data, monkeypatch):
    mtkit("train", *small, f"data={shutil.copytree(data, 'near')}")
    run = RUN.resolve()
    monkeypatch.chdir("runs")
    assert average(run, last=2).validation
    a, b = (load_file(checkpoint_path(run, step) / "model.safetensors") for step in (20, 30))
    mean = {name: (a[name] + b[name]) / 2 for name in a}
    torch.testing.assert_close(load_file(run / "model/model.safetensors"), mean)
    shutil.rmtree("../near")
    assert average(run, last=2).validation is None
    assert average(run).chosen == "checkpoint"


def test_an_average_that_training_has_overtaken_is_not_used(small):
    mtkit("train", *small)
    assert average(RUN).path == find_model(RUN)
    mtkit("train", *small, "train.steps=40")
    assert find_model(RUN).parent.name == "checkpoints"


def test_a_resume_keeps_the_runs_keys_and_obeys_an_edit_to_its_file(small):
    Path("mine.yaml").write_text("extends: demo\ntrain: {lr: 0.004}\n")
    keys = [*small[1:], "train.save_every=3", "average.checkpoints=8"]
    mtkit("train", "mine.yaml", *keys, "--out", RUN)
    before = read_run_recipe(RUN).flat()
    assert (
        "average.checkpoints=8" in mtkit("train", "mine.yaml", "train.steps=33", "--out", RUN).err
    )
    assert read_run_recipe(RUN).flat() == before | {"train.steps": 33}
    assert len(checkpoint_steps(RUN)) >= 8

    Path("mine.yaml").write_text("extends: demo\ntrain: {lr: 0.001}\n")
    mtkit("train", "mine.yaml", "train.steps=34", "--out", RUN)
    assert read_run_recipe(RUN).flat() == before | {"train.steps": 34, "train.lr": 0.001}
    assert "model.d_model: 16 -> 512" in error_of("train", "base", small[1], "--out", RUN)


def test_a_call_that_trains_nothing_changes_no_key_of_training(small, monkeypatch):
    mtkit("train", *small)
    before = read_run_recipe(RUN)
    assert "nothing is trained" in mtkit("train", *small, "train.lr=0.5", "search.beam=2").err
    monkeypatch.setattr("mtkit.training.checkpoints.free_bytes", lambda _: 0)
    assert "its disk has" in error_of("train", *small, "train.steps=900")
    after = read_run_recipe(RUN)
    assert (after.train, after.search.beam) == (before.train, 2)


@pytest.mark.parametrize(("loss", "kind"), [(1.0, "over_fitted"), (3.0, "unstable")])
def test_over_fitting_needs_a_falling_loss(loss, kind):
    lines = [{"step": 1, "loss": 2.0}, {"step": 1, "valid_perplexity": 5.0}]
    lines += [{"step": 2, "loss": loss}, {"step": 2, "valid_perplexity": 9.0}]
    assert judge(lines, State(step=2), warmup=1).kind == kind


def test_a_run_of_the_first_release_resumes_without_todays_defaults():
    shutil.copytree(ROOT / "tests/released/0.1.0", Path(), dirs_exist_ok=True)
    mtkit("train", "multi30k", "train.steps=301", "--out", "adam")
    settings = read_run_recipe(Path("adam")).train
    assert (settings.noise, settings.optimizer, settings.weight_decay) == (0, "adam", 0)


def test_the_papers_recipes_spell_out_each_key_whose_default_is_not_the_papers():
    paper = {"noise": 0, "optimizer": "adam", "schedule": "inverse_sqrt", "cooldown": 0}
    paper |= {"weight_decay": 0, "clip_norm": None, "lr": None, "embedding_lr_scale": 1}
    for name in ("base", "big", "base-enfr", "big-enfr", "parser"):
        recipe = load_recipe(find_recipe(name))
        assert recipe.train.model_dump(include=set(paper)) == paper
        assert not recipe.average.compare
    best = Recipe(data="any").train
    assert (best.noise, best.optimizer, best.cooldown) == (0.2, "muon", 0.6)
    assert "train.noise" not in written_keys(find_recipe("multi30k"), RECIPES)


def test_a_collapse_stops_the_run_and_the_printed_command_undoes_it(good):
    best = max(metrics(good, "valid_chrf"))
    keys = ["train.lr=0.06", "train.steps=400", "train.save_every=10", "train.cooldown=0"]
    message = error_of("train", good / "recipe.yaml", *keys)
    assert "has collapsed" in message
    assert metrics(good, "step")[-1] <= 330
    command = shlex.split(message.splitlines()[-1])[1:]
    assert "train.lr=0.005" in command
    mtkit(*command, "train.cooldown=0.25")
    assert metrics(good, "valid_chrf")[-1] > best - 3
    assert min(metrics(good, "valid_chrf")[5:]) > best / 3
    assert list(good.glob("abandoned-*/step-*"))


def test_a_spike_and_over_fitting_do_not_stop_a_run(small, monkeypatch):
    scores = [(20, 5), (1, 90), (2, 80), (19, 5), (1, 90), (21, 5), *[(18, 15)] * 4]
    script_validation(monkeypatch, scores)
    assert "over-fitted" in mtkit("train", *small, "train.save_every=3").err


def test_a_run_does_not_end_well_in_a_collapse(small, monkeypatch):
    script_validation(monkeypatch, [(20, 5), (21, 5), (1, 90)])
    assert "train.lr=0.0025 --resume-from runs/demo/checkpoints/step-20" in error_of(
        "train", *small
    )


def test_going_back_is_exact_and_is_not_repeated(small):
    mtkit("train", *small, "--out", "unbroken")
    mtkit("train", *small)
    back = ["train", *small, "--resume-from", checkpoint_path(RUN, 20)]
    assert "from step 20" in mtkit(*back).err
    assert_same_weights(RUN, "unbroken")
    assert "nothing is trained" in mtkit(*back).err
    assert "A run can go on from" in error_of(*back[:-1], checkpoint_path(RUN, 7))
    assert "leave out --out" in error_of(*back, "--out", "unbroken", status=2)


def test_the_two_directions_of_one_corpus_are_different_data(small, demo_pairs):
    write_corpus("text", demo_pairs[:200])
    files = ["--train=text", "--valid", write_corpus("valid", demo_pairs[200:203])]
    mtkit("prepare", "there", "--langs=en-de", *files, "--vocab-size=400")
    mtkit("prepare", "back", "--langs=de-en", *files, "--vocab-from=data/there")
    mtkit("train", *small, "data=data/there", "train.steps=1")
    assert "is not the data that" in error_of("train", *small, "data=data/back", "train.steps=1")


def test_a_run_records_the_code_that_trained_it(small, monkeypatch):
    assert ROOT / "mtkit/model/transformer.py" in provenance._TRAINING_CODE
    monkeypatch.setattr(provenance, "_TRAINING_CODE", [Path("code.py")])
    for name, text in {"a": "x = 1", "b": "x = 1  # why", "c": "x = 2"}.items():
        Path("code.py").write_text(text)
        train(*small, "train.steps=1", out=name)
    a, b, c = (read_run_info(Path(name)).code for name in "abc")
    assert a == b != c


def test_only_what_the_average_and_a_resume_need_is_written(small, monkeypatch):
    keys = [*small, "train.save_every=20", "average.every=2", "average.checkpoints=3"]
    written = []
    monkeypatch.setattr(
        "mtkit.training.checkpoints._prune", lambda run, _: written.append(checkpoint_steps(run))
    )
    mtkit("train", *keys, "average.compare=false")
    assert written[-1] == [20, 24, 26, 28, 30]
    assert sorted(x.parent.name for x in RUN.glob("*/*/state.json")) == ["step-20", "step-30"]
    assert len(metrics(RUN, "valid_chrf")) == 2
    assert average(RUN, out="mean").steps == (26, 28, 30)

    shutil.copytree(RUN, "killed")
    shutil.rmtree("killed/checkpoints/step-30")
    assert "damaged" not in mtkit("train", *keys, "--out", "killed").err
    assert_same_weights(RUN, "killed")


def test_validation_has_its_own_interval(small, monkeypatch):
    script_validation(monkeypatch, [(5, 9), (4, 9), (7, 8), (6, 9), (6, 8), (5, 9)])
    mtkit("train", *small, "train.save_every=1000", "train.valid_every=5", "average.checkpoints=9")
    assert checkpoint_steps(RUN) == [5, 15, 30]  # each new best one, and the end


def test_a_disk_that_is_too_small_stops_the_run_before_its_first_step(small, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
    assert "its disk has 100.0 kB free" in error_of("train", *small)
    assert not metrics(RUN, "loss")


def test_training_obeys_a_cpu_quota(monkeypatch):
    monkeypatch.setattr(distributed, "core_count", lambda: 2)
    torch.set_num_threads(5)
    assert distributed.run_in_processes(lambda _: torch.get_num_threads(), 1) == 2
    assert torch.get_num_threads() == 5


def test_a_run_and_its_model_are_as_private_as_the_data(small, data):
    shutil.copytree(data, "private")
    Path("private").chmod(0o700)
    model = average(train(*small, "data=private", "train.steps=1").path, out="model")
    assert [path.stat().st_mode & 0o777 for path in (RUN, model.path)] == [0o700, 0o700]
