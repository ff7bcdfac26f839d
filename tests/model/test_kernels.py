import math

import pytest
import torch
import torch.nn.functional as F
from support import CHOICES, CPU, T5_LIKE, random_model, random_sentences

from mtkit.model.fused import FusedOperators
from mtkit.model.operators import PLAIN
from mtkit.model.packing import Batch

BATCH = Batch.of(random_sentences([1, 16, 17, 40, 3]), random_sentences([35, 1, 16, 4, 7]), CPU)
SHAPES = [
    {},
    *CHOICES,
    {"d_k": 32, "d_v": 16, "d_model": 21},
    T5_LIKE | {"gated": True, "activation": "swish"},
]


@pytest.mark.parametrize("keys", SHAPES, ids=str)
def test_fused_operators_give_torchs_output_and_gradients(keys, kernels):
    shape = {"d_model": 32, "heads": 2, "decoder_layers": 2} | keys
    plain, fused = random_model(**shape), random_model(ops=FusedOperators(kernels), **shape)
    fused.load_state_dict(plain.state_dict())
    direction, results = torch.randn(63, 20), []
    for model in (plain, fused):
        logits = model(BATCH.source, BATCH.target)
        results.append((logits, *torch.autograd.grad(logits, list(model.parameters()), direction)))
    for expected, found in zip(*results, strict=True):
        assert (found - expected).norm() < 1e-4 * expected.norm() + 1e-4


@pytest.mark.parametrize("keys", [{}, T5_LIKE, {"positions": "rotary", "activation": "gelu"}])
def test_they_leave_nothing_slow_to_torch(keys, kernels):
    model = random_model(ops=FusedOperators(kernels), d_model=32, heads=2, dropout=0.1, **keys)
    with torch.profiler.profile() as profile:
        model.decode(BATCH.target, model.encode(BATCH.source)).sum().backward()
    names = " ".join({event.name for event in profile.events()})
    assert "aten::embedding" in names
    assert [
        x for x in ("scaled_dot", "mm", "bernoulli", "gelu", "relu", "stack") if x in names
    ] == []


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.3])
def test_dropout_has_torchs_rate_scale_and_gradient(rate, kernels):
    ops = FusedOperators(kernels)
    x = torch.ones(2001, 2001, requires_grad=True)
    y = ops.dropout(x, rate)
    y.sum().backward()
    spread = math.sqrt(rate * (1 - rate) / x.numel())
    dropped = (y == 0).flatten()
    assert dropped.double().mean().item() == pytest.approx(rate, abs=4 * spread)
    assert (dropped[1:] & dropped[:-1]).double().mean().item() == pytest.approx(rate**2, abs=1e-3)
    assert y.max().item() == pytest.approx(F.dropout(x, rate).max().item(), rel=1e-4)
    assert torch.equal(x.grad, y)
    assert not torch.equal(ops.dropout(x, rate), y)
    assert torch.equal(ops.dropout(x, 0), x)


@pytest.mark.parametrize("norm", ["pre", "post"])
@pytest.mark.parametrize("key", ["dropout", "attention_dropout"])
def test_a_sublayers_dropout_has_torchs_spread_and_the_right_gradient(key, norm, kernels):
    keys = {"d_model": 32, "heads": 2, "norm": norm, key: 0.3}
    plain, fused = (
        random_model(ops=ops, **keys).encoder[0].self_attention
        for ops in (PLAIN, FusedOperators(kernels))
    )
    fused.load_state_dict(plain.state_dict())
    x, step, direction = torch.randn(77, 32, requires_grad=True), *torch.randn(2, 77, 32)

    def run(layer, x, seed=0):
        torch.manual_seed(seed)
        return layer(x, BATCH.source)

    expected, found = (
        torch.stack([run(each, x, seed) for seed in range(60)]) for each in (plain, fused)
    )
    assert found.var(0).mean().item() == pytest.approx(expected.var(0).mean().item(), rel=0.1)
    assert (found.mean(0) - expected.mean(0)).square().mean() < expected.var(0).mean() / 15
    (gradient,) = torch.autograd.grad(run(fused, x), x, direction)
    rise = (run(fused, x + 0.01 * step) - run(fused, x - 0.01 * step)) * direction
    assert rise.sum().item() / 0.02 == pytest.approx((gradient * step).sum().item(), rel=0.01)


@pytest.mark.parametrize("turned", [(0, 0), (0, 1), (1, 0), (1, 1)], ids=str)
@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (37, 77, 45), (16, 512, 32), (23, 1031, 530)])
def test_the_bf16_product_is_torchs_on_rounded_operands(m, k, n, turned, bf16_kernels):
    a, b = (
        torch.randn(size[::-1]).T if turn else torch.randn(size)
        for size, turn in zip([(m, k), (k, n)], turned, strict=True)
    )
    out, bias = torch.randn(m, n), torch.randn(n)
    expected = out + bias + a.bfloat16().float() @ b.bfloat16().float()
    bf16_kernels.matmul(out.numpy(), a.numpy(), b.numpy(), bias.numpy(), True)
    torch.testing.assert_close(out, expected, atol=2e-4, rtol=1e-5)


@pytest.mark.parametrize("turned", [(0, 0), (0, 1), (1, 0), (1, 1)], ids=str)
@pytest.mark.parametrize(("m", "k", "n"), [(37, 77, 45), (16, 512, 32), (123, 1031, 630)])
def test_the_int16_product_is_near_torchs_at_any_scale(m, k, n, turned, int16_kernels):
    def product(a, b):
        a, b = (x.T.contiguous().T if turn else x for x, turn in zip((a, b), turned, strict=True))
        int16_kernels.matmul((out := torch.empty(m, n)).numpy(), a.numpy(), b.numpy(), None, False)
        return out

    rows, columns = torch.logspace(-12, 8, m)[:, None], torch.logspace(8, -12, n)
    a, b = torch.randn(m, k), torch.randn(k, n)
    error = product(a * rows, b * columns) / rows / columns - a @ b
    assert 1e-5 < error.abs().max() / k**0.5 < 2e-3
    # Equal numbers give the largest sum, which must not overflow.
    torch.testing.assert_close(product(a * 0 + 3, b * 0 - 2), a @ b * 0 - 6 * k, rtol=1e-3, atol=0)
    assert not product(a * 0, b).any()
    a[1, 5], b[7, 2] = torch.nan, torch.inf
    assert product(a, b).isfinite().equal((a @ b).isfinite())
