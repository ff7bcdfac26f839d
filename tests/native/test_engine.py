"""The C++ engine against stored answers of the PyTorch model, and against bad input.

Nothing here imports torch, so check.sh can run it under sanitisers and on other processors.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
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
    products = [x for x in [(isa, 1e-4), (isa.in_bf16(), 0.3), (isa.in_int16(), 0.02)] if x[0]]
    for left in (a, np.asfortranarray(a)):
        for right in (b, np.asfortranarray(b)):
            for kernels, tolerance in products:
                kernels.matmul(found := old.copy(), left, right, bias, True)
                np.testing.assert_allclose(found, a @ b + bias + old, atol=tolerance)


def slope(function, x, direction, step=1e-3):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


@every_kernel
@pytest.mark.parametrize("pre_norm", [False, True])
@pytest.mark.parametrize("kind", ["feed-forward", "self", "cross"])
def test_a_sublayers_gradients_are_its_slopes(isa, kind, pre_norm):
    rng, lengths = np.random.default_rng(0), [1, 17, 5]
    rows, d, narrow, wide = 23, 21, 32, {"feed-forward": 64, "self": 96, "cross": 32}[kind]
    is_self, is_cross = kind == "self", kind == "cross"

    def drawn(*shape):
        return (rng.normal(size=shape) / 4).astype("f")

    settings = {"rows": rows, "d_model": d, "wide": wide, "narrow": narrow, "pre_norm": pre_norm}
    settings |= {"epsilon": 1e-5, "activation": _core.Activation.gelu, "causal": is_self}
    settings |= {"heads": 2, "d_k": 16, "d_v": 16, "scale": 0.25, "seed": 7}
    settings |= {
        "dropout": 0.2,
        "attention_dropout": 0.2,
        "rope_table": drawn(rows, 16) if is_self else None,
    }
    settings |= {
        "queries": lengths * (is_self or is_cross),
        "keys": [4, 2, 33] if is_cross else lengths * is_self,
    }
    inputs = [
        drawn(rows, d),
        drawn(39, 64) if is_cross else None,
        drawn(2, 17, 17) if is_self else None,
    ]
    inputs += [1 + drawn(d), drawn(d), drawn(wide, d), drawn(wide), drawn(d, narrow), drawn(d)]
    saved, upstream = np.empty(isa.saved_size(settings), "f"), drawn(rows, d)

    def loss(index, value):
        out = np.empty((rows, d), "f")
        isa.sublayer(out, saved, [*inputs[:index], value, *inputs[index + 1 :]], [], settings)
        return (out * upstream).sum(dtype=np.float64)

    loss(0, inputs[0])
    grads = [None if x is None else np.empty_like(x) for x in inputs]
    isa.sublayer(upstream, saved, inputs, grads, settings)
    for index, (x, grad) in enumerate(zip(inputs, grads, strict=True)):
        if x is not None:
            direction = drawn(*x.shape)
            expected = slope(partial(loss, index), x, direction)
            assert (grad * direction).sum() == pytest.approx(expected, abs=5e-3, rel=5e-3)
    with pytest.raises(ValueError, match="do not fit"):
        isa.sublayer(upstream, saved[1:], inputs, grads, settings)


@every_kernel
@pytest.mark.parametrize("passes", [1, 2])
def test_the_losss_gradient_is_its_slope(isa, passes):
    logits, direction = np.random.default_rng(0).normal(size=(2, 3 * passes, 37)).astype("f")

    def loss(x):
        return isa.cross_entropy(x, np.array([0, 36, 5]), 37, 0.1, 0.5)

    loss(grad := logits.copy())
    assert (grad * direction).sum() == pytest.approx(slope(loss, logits, direction), abs=0.02)


@every_kernel
@pytest.mark.parametrize("shape", [(9, 50), (50, 9)])
def test_muons_iteration_nears_the_orthogonal_factor(isa, shape):
    matrix = np.random.default_rng(0).normal(size=shape).astype("f")
    isa.orthogonalize(out := np.empty_like(matrix), matrix, 1.5, -0.5, 0, 15)
    u, _, v = np.linalg.svd(matrix, full_matrices=False)
    np.testing.assert_allclose(out, u @ v, atol=1e-3)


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
