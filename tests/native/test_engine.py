"""The C++ engine against stored answers of the PyTorch model, and against bad input.

Nothing here imports torch, so check.sh can run it under sanitisers and on other processors.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mtkit.backends.base import SearchOptions, Segment
from mtkit.backends.native import MismatchError, NativeBackend
from mtkit.config.architecture import Architecture
from mtkit.native import _core
from mtkit.store.model import ModelSpec
from mtkit.store.tensors import TensorFile

RELEASED = Path(__file__).parents[1] / "released/0.1.0"
every_kernel = pytest.mark.parametrize("isa", _core.supported_kernels(), ids=lambda each: each.name)


def load(name, isa, int8=False):
    model = ModelSpec.read(RELEASED / name)
    return model, NativeBackend(model, TensorFile(RELEASED / name / "model.safetensors"), isa, int8)


def wide(isa, int8):
    """Large enough for a product to be shared among cores, with sizes that fill no tile."""
    model, rng = ModelSpec.read(RELEASED / "adam/model"), np.random.default_rng(0)
    d, d_ff, sizes = 72, 1030, {16: 72, 32: 1030, 48: 216, 420: 420}
    shape = Architecture(encoder_layers=1, decoder_layers=1, d_model=d, d_ff=d_ff, heads=2)
    weights = {}
    for name, old in TensorFile(RELEASED / "adam/model/model.safetensors").items():
        new = [2 * d if "w_kv" in name and x == 32 else sizes[x] for x in old.shape]
        weights[name] = (rng.normal(size=new) / np.sqrt(new[-1]) + ("norm.weight" in name)).astype(
            "f"
        )
    model = replace(model, config=model.config.model_copy(update={"model": shape}))
    backend = NativeBackend(model, weights, isa, int8)
    backend.workers = 3
    return backend


def segments(count):
    rng = np.random.default_rng(1)
    return [
        Segment(rng.integers(4, 420, 1 + i % 23).tolist(), 3 + i % 9, seed=(i, 0))
        for i in range(count)
    ]


@every_kernel
@pytest.mark.parametrize(("int8", "tolerance"), [(False, 1e-3), (True, 0.4)])
def test_it_gives_the_scores_that_pytorch_gave_in_0_1_0(isa, int8, tolerance):
    model, backend = load("imported", isa, int8)
    sources, targets = (
        (RELEASED / f"data/test.{x}").read_text("utf-8").splitlines() for x in ("en", "de")
    )
    pairs = list(
        zip(model.subwords.encode(sources), model.subwords.encode_target(targets), strict=True)
    )
    answers = json.loads((RELEASED / "answers.jsonl").read_text().splitlines()[2])["answer"]
    for found, answer in zip(backend.score(pairs), answers, strict=True):
        assert found == pytest.approx(answer["piece_log_probs"], abs=tolerance)


@every_kernel
def test_int8_is_the_same_sum_on_every_instruction_set_and_near_fp32(isa):
    pairs = [(each.source, each.source[::-1]) for each in segments(9)]
    plain = _core.supported_kernels()[-1]
    found, reference, exact = (
        np.concatenate(wide(*x).score(pairs)) for x in ((isa, True), (plain, True), (plain, False))
    )
    assert np.median(np.abs(found - reference)) < 1e-3 < np.abs(found - exact).mean() < 0.1
    assert np.concatenate(wide(isa, False).score(pairs)) == pytest.approx(exact, abs=1e-4)


@every_kernel
@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        SearchOptions(3, nbest=2),
        SearchOptions(4, margin=2, shortlist=True, no_repeat=2),
        SearchOptions(2, nbest=2, sample=True, top_p=0.9),
    ],
)
def test_a_result_depends_neither_on_the_batch_nor_on_the_threads(isa, int8, options):
    backend, batch = wide(isa, int8), segments(14)
    together = backend.search(batch, options)
    with ThreadPoolExecutor(2) as pool:
        alone = list(pool.map(lambda segment: backend.search([segment], options)[0], batch))
    assert alone == together
    assert all(together)


@every_kernel
@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (7, 300, 33), (50, 19, 270)])
def test_a_product_of_any_layout_equals_numpys(isa, m, k, n):
    rng = np.random.default_rng(0)
    a, b, bias, old = (rng.normal(size=x).astype("f") for x in ((m, k), (k, n), n, (m, n)))
    for left in (a, np.asfortranarray(a)):
        for right in (b, np.asfortranarray(b)):
            isa.matmul(found := old.copy(), left, right, bias, True)
            np.testing.assert_allclose(found, a @ b + bias + old, atol=1e-4)


@pytest.mark.parametrize(
    "segment",
    [
        Segment([420], 5),
        Segment([-1], 5),
        Segment([5] * 2000, 5),
        Segment([5], 0),
        Segment([5], 5000),
        Segment([5], 5, [999]),
    ],
)
def test_bad_ids_and_sizes_are_errors(segment):
    _, backend = load("adam/model", _core.supported_kernels()[0])
    with pytest.raises(ValueError, match=r"vocabulary|positions|range"):
        backend.search([segment], SearchOptions())


def test_every_weight_of_a_wrong_shape_is_an_error():
    model, weights = (
        ModelSpec.read(RELEASED / "adam/model"),
        dict(TensorFile(RELEASED / "adam/model/model.safetensors")),
    )
    for name, weight in weights.items():
        for damaged in (
            weights | {name: weight[:-1]},
            {key: x for key, x in weights.items() if key != name},
        ):
            with pytest.raises(MismatchError, match=name):
                NativeBackend(model, damaged, _core.supported_kernels()[0])


def test_a_shortlist_that_does_not_fit_is_an_error():
    model, weights = (
        ModelSpec.read(RELEASED / "adam/model"),
        TensorFile(RELEASED / "adam/model/model.safetensors"),
    )
    for change in ({"always": np.array([3, 420])}, {"translations": np.zeros((419, 2))}):
        damaged = replace(model, shortlist=replace(model.shortlist, **change))
        backend = NativeBackend(damaged, weights, _core.supported_kernels()[0])
        with pytest.raises(ValueError, match="shortlist"):
            backend.search(segments(1), SearchOptions(shortlist=True))
