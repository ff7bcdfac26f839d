import math

import pytest
import torch
import torch.nn.functional as F
from support import CPU, random_model, random_sentences

from mtkit.config.architecture import Architecture
from mtkit.model.packing import Batch


@pytest.mark.parametrize("shape", [{"d_model": 32, "heads": 2}, {"d_k": 32, "d_v": 16}])
def test_fused_operators_give_torchs_output_and_gradients(shape):
    plain, results = random_model(**shape), []
    fused = random_model(ops=FusedOperators(plain.shape), **shape)
    fused.load_state_dict(plain.state_dict())
    batch = Batch.of(random_sentences([1, 16, 17, 40, 3]), random_sentences([35, 1, 16, 4, 7]), CPU)
    direction = torch.randn(63, 20)
    for model in (plain, fused):
        with torch.profiler.profile() as profile:
            logits = model(batch.source, batch.target)
        assert any("scaled_dot" in event.name for event in profile.events()) == (model is plain)
        results.append((logits, torch.autograd.grad(logits, list(model.parameters()), direction)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.3])
def test_dropout_has_torchs_rate_scale_and_gradient(rate):
    ops = FusedOperators(Architecture())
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
