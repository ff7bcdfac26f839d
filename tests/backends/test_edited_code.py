"""An edit to the Python model or search takes effect in translation, or the model is refused."""

import json
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from support import CHOICES, ROOT, T5_LIKE, edit, environment, error_of, finish, mtkit, start

from mtkit import native
from mtkit.backends import edits
from mtkit.backends.base import SearchOptions
from mtkit.backends.native import NativeBackend
from mtkit.backends.pytorch.comparison import differing_part
from mtkit.backends.pytorch.search import OnlyText
from mtkit.backends.pytorch.strategies import Sampling
from mtkit.config.architecture import Architecture
from mtkit.model import weights
from mtkit.model.attention import KVCache
from mtkit.model.embedding import Embedding
from mtkit.model.operators import Operators
from mtkit.model.transformer import FeedForward, Transformer
from mtkit.store.model import ModelSpec

WITHOUT_PROBE = ROOT / "tests/released/0.1.0/adam/model"
WITH_PROBE = ROOT / "tests/released/0.2.0/adam/model"
SMALL_EDIT = (FeedForward, "forward", "self.w_1(x)", "1.03 * self.w_1(x)")


def translated(model, *options):
    return mtkit("translate", "--model", model, "--json", *options, stdin="The dog runs.")


def test_the_hash_of_the_tested_code_is_current():
    assert edits.restated_hash() == edits.TESTED_HASH, (
        "Once the other tests of tests/backends pass, copy the new hash into backends/edits.py. "
        "Until then, the first translation with each model imports torch."
    )


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        *(({"encoder_layers": 1, "decoder_layers": 1} | keys, {"beam": 4}) for keys in CHOICES),
        (T5_LIKE | {"scale_attention": False, "scale_embedding": False}, {"beam": 1}),
        ({}, {"beam": 50, "nbest": 9, "no_repeat": 2}),
        ({"heads": 1}, {"beam": 4, "margin": 2.5, "shortlist": True}),
        ({"heads": 16}, {"beam": 8, "nbest": 8, "sample": True, "top_k": 50, "top_p": 0.9}),
    ],
    ids=str,
)
def test_unedited_code_agrees(keys, options):
    model = ModelSpec.read(WITH_PROBE)
    config = model.config.model_copy(update={"model": Architecture(**keys)})
    state = torch.get_rng_state()
    spec = ModelSpec(config, model.subwords)
    assert differing_part(spec, SearchOptions(**options), native.kernels()) is None
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("options", [[], ["--int8"]])
@pytest.mark.parametrize(
    ("change", "part"),
    [
        (SMALL_EDIT, "model"),
        ((Operators, "attention", "scale=shape.attention_scale", "scale=0.1"), "model"),
        ((OnlyText, "__call__", "next_log_p.index", "next_log_p.sub_(0.1).index"), "search"),
    ],
    ids=["feed-forward", "attention", "search"],
)
def test_an_edit_takes_effect_and_keeps_the_kv_cache(change, part, options, monkeypatch):
    before, appended = translated(WITHOUT_PROBE, "--backend=pytorch").out, []
    edit(monkeypatch, *change)
    result = translated(WITHOUT_PROBE, *options)
    assert f"lacks your edit to the Python {part}" in result.err
    assert "your edit" in error_of(
        "translate", "--model", WITHOUT_PROBE, "--backend=native", status=2
    )

    append = KVCache.append
    monkeypatch.setattr(KVCache, "append", lambda *args: appended.append(1) or append(*args))
    monkeypatch.setenv("MTKIT_FAST_PATHS", "0")
    assert before != result.out == translated(WITHOUT_PROBE).out
    assert appended


def test_a_cap_on_large_logits_is_seen(monkeypatch):
    edit(monkeypatch, Transformer, "logits", "self.bias)", "self.bias).clamp(-15, 15)")
    assert "lacks your edit to the Python model" in translated(WITHOUT_PROBE).err


def test_a_probe_shows_an_edit_that_needs_a_long_sentence(trained, monkeypatch):
    edit(monkeypatch, Embedding, "forward", "(sequence.positions,", "(sequence.positions % 64,")
    assert "computes" in error_of("translate", "--model", trained)


def test_an_edit_to_sampling_leaves_beam_search_native(monkeypatch):
    edit(monkeypatch, Sampling, "extend", "log_p / self.temperature", "2 * log_p")
    assert "your edit" in translated(WITH_PROBE, "--sample").err
    assert translated(WITH_PROBE, "--backend=native").out


@pytest.mark.parametrize(
    "call",
    [
        ["translate", "--model"],
        ["translate", "--int8", "--model"],
        ["translate", "--backend=pytorch", "--model"],
        ["attention", "A dog.", "--out=a.png", "--model"],
        ["export", "--to=ctranslate2", "--out=out"],
    ],
    ids=" ".join,
)
def test_a_model_that_was_trained_before_an_edit_is_refused(call, monkeypatch):
    edit(monkeypatch, *SMALL_EDIT)
    assert "differently from the code that trained it" in error_of(*call, WITH_PROBE)


def test_it_is_not_fine_tuned_or_averaged_either(small, data, monkeypatch):
    mtkit("train", *small, "train.steps=2")
    edit(monkeypatch, *SMALL_EDIT)
    for call in (["average"], ["train", "finetune", f"data={data}", "init=runs/demo"]):
        assert "differently from the code that trained it" in error_of(*call)


def test_without_its_probe_it_runs_under_the_edit_as_the_refusal_says(monkeypatch):
    before = translated(WITH_PROBE).out
    path = Path(shutil.copytree(WITH_PROBE, "model"), "config.json")
    config = json.loads(path.read_text())
    del config["probe"]
    path.write_text(json.dumps(config))
    edit(monkeypatch, *SMALL_EDIT)
    assert translated("model").out != before


@pytest.mark.parametrize("options", [[], ["--int8"]])
def test_a_model_that_was_trained_under_an_edit_runs_only_under_it(options, small, monkeypatch):
    with monkeypatch.context() as patch:
        edit(patch, *SMALL_EDIT)
        mtkit("train", *small, "train.steps=2")
        result = translated("runs/demo", *options)
        assert "trained with other formulas. Using PyTorch" in result.err
        assert result.out == translated("runs/demo", "--backend=pytorch").out
    assert "differently from the code" in error_of("translate", *options)
    assert "other formulas" in error_of("translate", "--backend=native", *options)


def test_int8_checks_a_models_probe_in_fp32_only_once(monkeypatch):
    loads, build = [], NativeBackend.__init__

    def counted(self, model, tensors, kernels, int8=False):
        loads.extend([int8] * bool(model.config.probe))
        build(self, model, tensors, kernels, int8)

    monkeypatch.setattr(NativeBackend, "__init__", counted)
    assert translated(WITH_PROBE, "--int8").out == translated(WITH_PROBE, "--int8").out
    assert loads == [False, True, True]


@pytest.mark.parametrize("options", [[], ["--int8"], ["--backend=pytorch"], ["--backend=native"]])
@pytest.mark.parametrize("source", [WITH_PROBE, WITHOUT_PROBE], ids=["0.2.0", "0.1.0"])
def test_weights_that_are_not_numbers_are_refused(source, options):
    model = ModelSpec.read(source)
    tensors = weights.load(model, source).state_dict()
    Path("model").mkdir()
    weights.save(model, {name: x * np.nan for name, x in tensors.items()}, Path("model"))
    error = error_of("translate", "--model=model", *options, stdin="A dog.")
    assert "(NaN)" in error
    assert "GPU" not in error


def test_edits_to_the_files_of_a_copy():
    shutil.copytree(ROOT / "mtkit", "mtkit", ignore=shutil.ignore_patterns("csrc"))
    shutil.copy(find_spec("mtkit.native._core").origin, "mtkit/native")
    Path("in").write_text("The dog runs.\n")

    def after(file, old, new):
        """Return the score, and whether torch was imported."""
        path = Path("mtkit", file)
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        # Without `site`, an editable install cannot take the copy's place.
        command = [sys.executable, "-S", "-X", "importtime", "-m", "mtkit"]
        env = environment(PYTHONPATH=":".join([".", *sys.path]))
        call = ["translate", "in", "--json", "--model", WITHOUT_PROBE]
        result = finish(start(*call, command=command, env=env))
        return json.loads(result.out)["score"], " torch\n" in result.err

    score = json.loads(translated(WITHOUT_PROBE).out)["score"]
    comment = "model/attention.py", '"""Multi-head', '# A comment.\n"""Plain multi-head'
    assert after(*comment) == (score, False)
    assert after("model/attention.py", "_STEPS_AHEAD = 16", "_STEPS_AHEAD = 8") == (score, True)
    # The comparison's success is remembered, and the C++ is given the penalty's values.
    halved = after("backends/base.py", "float(((5 + length)", "float(2 * ((5 + length)")
    assert halved == (pytest.approx(score / 2, abs=1e-3), False)
    edited, has_torch = after("model/transformer.py", "self.w_1(x)", "2 * self.w_1(x)")
    assert has_torch
    assert edited != pytest.approx(score / 2, abs=0.01)
