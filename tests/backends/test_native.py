"""One suite for both backends: the native one must give what PyTorch's gives."""

import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import CHOICES, ROOT, T5_LIKE, error_of, mtkit, random_model

from mtkit.backends.base import Example, SearchOptions, Segment
from mtkit.backends.native import NativeBackend
from mtkit.backends.pytorch.backend import PyTorchBackend
from mtkit.native import _core
from mtkit.store.model import ModelSpec

MODEL = ModelSpec.read(ROOT / "tests/released/0.1.0/adam/model")
RANDOM = np.random.default_rng(0)
SOURCES = [RANDOM.integers(4, 420, length).tolist() for length in (9, 1, 37, 5, 17)]
PAIRS = list(zip(SOURCES, SOURCES[::-1], strict=True))
SHAPES = [
    {},
    *CHOICES,
    {"d_model": 21, "d_k": 3, "d_v": 11},
    {"d_model": 128, "heads": 2},
    T5_LIKE | {"d_model": 64, "heads": 2, "gated": True},
]


def both(kernels, int8=False, **keys):
    transformer = random_model(420, **keys).eval()
    model = replace(MODEL, config=MODEL.config.model_copy(update={"model": transformer.shape}))
    arrays = {name: tensor.numpy() for name, tensor in transformer.state_dict().items()}
    return NativeBackend(model, arrays, kernels, int8), PyTorchBackend(model, [transformer])


def assert_same_search(backends, options, prefix=()):
    batch = [
        Segment(source, 4 + 2 * index, prefix, (index, 0)) for index, source in enumerate(SOURCES)
    ]
    for found, expected in zip(*(each.search(batch, options) for each in backends), strict=True):
        assert [each.pieces for each in found] == [each.pieces for each in expected]
        assert [each.score for each in found] == pytest.approx(
            [x.score for x in expected], abs=2e-3
        )


@pytest.mark.parametrize("keys", SHAPES, ids=str)
def test_every_architecture_gives_the_same_scores_attention_and_search(keys, kernels):
    native, pytorch = backends = both(kernels, **keys)
    for method in ("score", "attention"):
        for found, expected in zip(
            *(getattr(each, method)(PAIRS) for each in backends), strict=True
        ):
            np.testing.assert_allclose(found, expected, atol=1e-3)
    assert_same_search((native, pytorch), SearchOptions(3))


@pytest.mark.parametrize("prefix", [(), (7, 9)])
@pytest.mark.parametrize(
    "options",
    [
        {"beam": 1},
        {"beam": 5, "nbest": 5, "alpha": 3.0},
        {"beam": 4, "alpha": 0.0},
        {"beam": 4, "alpha": 2.0, "margin": 0.5},
        {"beam": 2, "no_repeat": 1},
        {"beam": 2, "no_repeat": 2, "shortlist": True},
        {"beam": 3, "nbest": 3, "sample": True},
        {"beam": 3, "nbest": 3, "sample": True, "temperature": 0.7, "top_k": 9, "top_p": 0.8},
    ],
    ids=str,
)
def test_every_kind_of_search_gives_the_same(options, prefix, kernels):
    assert_same_search(both(kernels), SearchOptions(**options), prefix)


def test_pruning_changes_what_is_found(kernels):
    batch, options = [Segment(source, 12) for source in SOURCES], SearchOptions(4, alpha=2.0)
    native, _ = both(kernels)
    assert native.search(batch, replace(options, margin=0.01)) != native.search(batch, options)


def test_what_it_lacks_goes_to_pytorch_unless_it_is_forced(monkeypatch):
    shutil.copytree(ROOT / "tests/released/0.1.0", Path(), dirs_exist_ok=True)
    assert mtkit("translate", "words", "--model=parser").out.startswith("(")
    assert "translation model" in error_of("translate", "--model=parser", "--backend=native")
    assert "one translation" in error_of(
        "translate", "--model=adam", "--model=muon", "--backend=native"
    )
    monkeypatch.setenv("MTKIT_KERNELS", "sse")
    assert "runs only" in error_of("translate", "--model=adam")
    monkeypatch.setenv("MTKIT_FAST_PATHS", "0")
    assert mtkit("translate", "data/test.en", "--model=adam").out.count("\n") == 4


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_helper_threads_of_its_own():
    native, _ = both(_core.supported_kernels()[0], d_model=128, d_ff=1024)
    native.workers = 3
    expected = native.score(PAIRS)
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(native.score(PAIRS) != expected or psutil.Process().num_threads() != 3)
    assert os.waitpid(child, 0)[1] == 0


def steered(source, old, target, prefix=()):
    example = Example((old, [*prefix, *target]), [1.0] * (len(prefix) + len(target) + 1))
    return Segment(source, 20, prefix, example=example)


@pytest.mark.parametrize("shortlist", [False, True])
@pytest.mark.parametrize("prefix", [(), (7, 9)])
def test_an_example_steers_both_alike(shortlist, prefix, kernels):
    """Even a random model follows an example for its own source, unless that loops."""
    backends, options = both(kernels), SearchOptions(3, shortlist=shortlist)
    plain, loop = [300, 301, 302, 303], [310, 311, 312] * 3
    batch = [steered(SOURCES[0], SOURCES[0], x, prefix) for x in (plain, loop)]
    batch += [steered(SOURCES[3], SOURCES[4], plain, prefix), Segment(SOURCES[1], 6, prefix)]
    found, expected = ([best for best, *_ in each.search(batch, options)] for each in backends)
    assert [x.pieces for x in found] == [x.pieces for x in expected]
    assert [x.score for x in found] == pytest.approx([x.score for x in expected], abs=2e-3)
    assert found[0].pieces == [*prefix, *plain]
    assert found[0].score == pytest.approx(0, abs=1e-3)
    assert found[1].pieces.count(312) < 3
    assert found[3].pieces == backends[0].search(batch[3:], options)[0][0].pieces
