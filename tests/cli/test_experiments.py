"""Noise, many directions, synthetic text, and what runs say of themselves."""

import json
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import (
    BRIEF,
    SMALL,
    assert_same_weights,
    error_of,
    final_weights,
    metrics,
    mtkit,
    write_corpus,
)

from mtkit import Translator, __version__
from mtkit.store.model import Validation
from mtkit.store.prepared import Prepared, read_meta
from mtkit.store.run import State, find_model
from mtkit.text.splicing import spliced
from mtkit.training.batches import noise
from mtkit.training.verdict import judge


def texts(subwords, sentences):
    return [
        subwords.decode(x[:-1].tolist())
        for x in np.split(sentences.tokens, np.cumsum(sentences.lengths)[:-1])
    ]


def test_noise_changes_its_share_of_the_pairs_and_keeps_them_translations(data):
    prepared, pairs = Prepared.open(data), np.arange(390)
    clean = prepared.source.take(pairs), prepared.target.take(pairs)
    noisy = noise.Noise(prepared.subwords, 0.5, 70, prepared.starts())(
        *clean, np.random.RandomState(0)
    )
    assert max(side.lengths.max() for side in noisy) <= 70
    rows = list(zip(*(texts(prepared.subwords, side) for side in (*clean, *noisy)), strict=True))
    assert 0.35 < np.mean([old != new for old, _, new, _ in rows]) < 0.55
    for old, old_target, new, target in rows:
        assert [c for c in new if c.isdigit()] == [c for c in target if c.isdigit()]
        assert new.count(".") == target.count(".")
        assert target == old_target or new.lower() != old.lower()
    assert any(new.isupper() for *_, new, _ in rows)
    assert any(new.startswith(old) and len(new) > len(old) + 9 for old, _, new, _ in rows)


def test_a_run_with_noise_in_two_directions_resumes_exactly_and_writes_both(demo_pairs):
    write_corpus("corpus", demo_pairs[:3000])
    Path("few.de").write_text("".join(f"{de}\n" for _, de in demo_pairs[:750]), "utf-8")
    Path("few.nl").write_text("".join(f"{en.upper()}\n" for en, _ in demo_pairs[:750]))
    mtkit(
        "prepare",
        "both",
        "--langs=en-de",
        "--langs=de-nl",
        "--train",
        "corpus",
        "few",
        "--temperature=2",
        "--vocab-size=700",
    )
    large, small = read_meta(Path("data/both")).corpora
    assert small.pairs * small.weight / large.pairs == pytest.approx(
        (small.pairs / large.pairs) ** 0.5
    )

    call = [
        "train",
        "demo",
        "data=data/both",
        *SMALL,
        "model.d_model=32",
        "train.noise=0.1",
        "train.save_every=999",
        "train.lr=0.01",
    ]
    mtkit(*call, "train.steps=150", "--out=unbroken")
    mtkit(*call, "train.steps=77")
    assert "de-nl" in mtkit(*call, "train.steps=150").err
    assert_same_weights("runs/demo", "unbroken")
    assert (
        len(metrics("runs/demo", "valid_chrf_en-de"))
        == len(metrics("runs/demo", "valid_chrf_de-nl"))
        == 2
    )
    translator, (english, german) = Translator.load("unbroken", beam=1), demo_pairs[9000]
    assert not translator.translate([f"{english} {english}"], langs="en-de")[0].isupper()
    assert translator.translate([f"{german} {german}"], langs="deu-nld")[0].isupper()
    assert "en-de, de-nl" in error_of("translate", stdin=english, status=2)


def test_frozen_parts_stay(trained):
    keys = [f"data={trained.parent / 'data'}", f"init={trained}", "train.steps=2", "train.ema=0"]
    mtkit("train", "finetune", *keys, "train.freeze=embedding,decoder.1", "train.optimizer=muon")
    before, after = (
        load_file(find_model(trained) / "model.safetensors"),
        final_weights("runs/finetune"),
    )
    changed = {
        name.split(".sublayer")[0] for name in before if not torch.equal(before[name], after[name])
    }
    assert "decoder.0.feed_forward" in changed
    assert not [name for name in changed if name.startswith(("embedding", "decoder.1"))]
    assert "no part 'head'" in error_of(
        "train", "finetune", *keys, "train.freeze=head", "--out=other"
    )


def test_a_run_that_diverges_but_stays_finite_fails(small):
    message = error_of(
        "train",
        *small,
        "train.lr=3.0",
        "train.clip_norm=null",
        "train.steps=300",
        "train.save_every=100",
        "model.d_model=64",
    )
    assert "has diverged" in message
    assert "train.lr" in message
    assert json.loads(mtkit("runs", "--json").out)[0]["runs"][0]["state"] == "diverged"


@pytest.mark.parametrize(
    ("key", "message"),
    [("model.d_model=5120000", "parameters. With their"), ("search.beam=1000000", "1000")],
)
def test_what_cannot_fit_is_refused_at_once(small, key, message):
    assert message in error_of("train", *small, key, status=1 + ("beam" in key))


@pytest.mark.parametrize("name", ["run.json", "recipe.yaml"])
def test_a_run_that_lost_a_header_gets_advice_that_works(trained, name):
    Path(shutil.copytree(trained, "run"), name).unlink()
    assert "still translate with --model run" in error_of("average", "run")
    assert mtkit("translate", "--model=run", stdin="The dog.").out


@pytest.mark.parametrize(
    ("perplexities", "start", "kind"),
    [
        ([9, 5, 4, 4.5], 0, "over_fitted"),
        ([9, 6, 5, 4], 0, "improving"),
        ([9, 4.1, 4, 4], 0, "levelled_off"),
        ([5, 4], 31, "no_gain"),
    ],
)
def test_the_verdict(perplexities, start, kind):
    lines = [{"step": 100 * i, "valid_perplexity": x} for i, x in enumerate(perplexities, 1)]
    scores = {
        "start": Validation(perplexity=3, score=start),
        "best": Validation(perplexity=4, score=30),
    }
    assert judge(lines, State(step=400, **scores), warmup=100).kind == kind


def test_runs_and_scores_group_seeds(small, data):
    variants = {
        "a1": ["seed=1"],
        "a2": ["seed=2"],
        "b1": ["seed=1", "train.lr=0.02"],
        "b2": ["seed=2", "train.lr=0.02"],
    }
    for name, keys in variants.items():
        assert (
            "The run was still improving"
            in mtkit("train", *small, *keys, "--out", f"runs/{name}").err
        )
    (launch,) = json.loads(Path("runs/a2/run.json").read_text())["launches"]
    assert launch["command"].endswith("seed=2 --out runs/a2")
    assert (launch["versions"]["mtkit"], launch["versions"]["torch"]) == (
        __version__,
        torch.__version__,
    )

    first, second = json.loads(mtkit("runs", "--json").out)
    assert (first["keys"], second["keys"]) == ({"train.lr": 0.005}, {"train.lr": 0.02})
    best = [min(metrics(f"runs/{name}", "valid_perplexity")) for name in ("b1", "b2")]
    assert (second["perplexity_mean"], second["perplexity_sd"]) == pytest.approx(
        (statistics.mean(best), statistics.stdev(best))
    )
    assert [run["state"] for run in first["runs"]] == ["finished"] * 2
    assert mtkit("runs").out.count("±") == 6

    references = (data / "test.de").read_text("utf-8").splitlines()
    for name, wrong in {"a1": 9, "a2": 8, "b1": 0, "b2": 1}.items():
        text = "\n".join(["Nein."] * wrong + references[wrong:])
        for path in (f"runs/{name}/hyp.de", f"{name[0]}-seed{name[1]}.de"):
            Path(path).write_text(text, "utf-8")
    for paths in (sorted(Path("runs").glob("*/hyp.de")), sorted(Path().glob("*.de"))):
        bad, good = json.loads(
            mtkit("score", *paths, "--ref", data / "test.de", "--seeds", "--json").out
        )
        own = [each["bleu"] for each in good["files"]]
        assert (good["bleu_mean"], good["bleu_sd"]) == pytest.approx(
            (statistics.mean(own), statistics.stdev(own))
        )
        assert bad["bleu_p"] is None
        assert good["bleu_p"] < 0.05
    assert "b-seed*.de" in mtkit("score", *paths, "--ref", data / "test.de", "--seeds").out


def test_spliced_sentences_are_new_and_have_only_known_pairs_of_words(demo_pairs):
    def pairs(lines):
        return {
            pair for line in lines for pair in zip(line.split(), line.split()[1:], strict=False)
        }

    sources = [source for source, _ in demo_pairs[:50]]
    found = spliced(sources, 200)
    assert len(set(found) - set(sources)) == 200
    assert pairs(found) <= pairs(sources)


def test_distillation_learns_the_teachers_text_and_repeats_no_work(trained, demo_pairs):
    write_corpus("text", demo_pairs[:100])
    call = ["distil", "tiny", "--teacher", trained, "--text=text.en", "--augment=50", *BRIEF]
    mtkit(*call)
    (taught,) = Path("data/tiny-text").glob("*/synthetic.de")
    assert (
        taught.read_text("utf-8")
        == mtkit("translate", taught.with_suffix(".en"), "--model", trained, "--int8").out
    )
    assert taught.read_text("utf-8").count("\n") == 150
    assert mtkit("translate", "--model=runs/tiny/model", "--shortlist", stdin="The dog.").out
    written = taught.stat().st_mtime_ns
    assert "has ended already" in mtkit(*call).err
    assert taught.stat().st_mtime_ns == written


def test_back_translation_adds_tagged_pairs(demo_pairs):
    write_corpus("real", demo_pairs[:100])
    write_corpus("more", demo_pairs[100:130])
    call = ["back-translate", "mixed", "--langs=en-de", "--train=real", "--text=more.de", *BRIEF]
    assert "nowhere" in error_of(*call, "--valid=nowhere")
    assert not Path("data").exists()
    mtkit(*call)
    assert read_meta(Path("data/mixed-reverse")).source_language == "de"
    assert [share.name for share in read_meta(Path("data/mixed")).corpora] == [
        "real.en",
        "synthetic.en",
    ]
    assert Path("runs/mixed/model/config.json").exists()
