"""Compare each of training's fast paths with the plain code, which a researcher may have edited."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mtkit.config.architecture import Architecture
from mtkit.model.miniature import LONGEST, miniature, seeded, sentences, with_large_logits
from mtkit.model.operators import PLAIN, Operators
from mtkit.model.packing import Batch, Candidates
from mtkit.model.transformer import Transformer
from mtkit.store.tokens import Sentences
from mtkit.training import muon
from mtkit.training.loss import Loss

Part = TypeVar("Part")

_CPU = torch.device("cpu")
_HEAD_SIZE = 16  # the smallest that the C++ takes
# Where rounding moves a ReLU's input across zero, the output stays and the gradient jumps.
_KINK_TOLERANCE = 0.05


def operators_agree(shape: Architecture, fast: Operators) -> bool:
    """Compare the whole model's logits and gradients, in training and in validation."""

    def run(ops: Operators, training: bool, attention_dropout: float) -> list[Tensor]:
        rates = {"dropout": 0.25, "attention_dropout": attention_dropout}
        model = miniature(shape.model_copy(update=rates), _HEAD_SIZE, ops).train(training)
        batch = _batch(_CPU)
        with _SameDropout(fast):
            logits = model(batch.source, batch.target)
        return _with_gradients(logits, model) if training else [logits.detach()]

    # Attention's dropout draws other masks in C++, so it can be compared only if it drops all.
    trials = [(True, 0.0), (False, 0.0), *([(True, 1.0)] if shape.attention_dropout else [])]
    return all(
        _agree(
            partial(run, training=training, attention_dropout=rate),
            PLAIN,
            fast,
            2e-5,
            _KINK_TOLERANCE,
        )
        for training, rate in trials
    )


def losses_agree(shape: Architecture, plain: Loss, fast: Loss) -> bool:
    """Compare the loss and its gradients, with a full softmax and a sampled one."""
    shallow = shape.model_copy(update={"encoder_layers": 1, "decoder_layers": 1, "dropout": 0.25})

    def run(loss: Loss) -> list[Tensor]:
        model, batch = with_large_logits(miniature(shallow, _HEAD_SIZE)), _batch(_CPU)
        pieces = batch.labels.unique()
        sampled = replace(batch, candidates=Candidates(pieces, torch.rand(len(pieces))))
        return _with_gradients(loss(model, batch) + loss(model, sampled), model)

    return _agree(run, plain, fast, 1e-5, 2e-4)


def attentions_agree(shape: Architecture, fast: Operators, device: torch.device) -> bool:
    """Compare attention alone, in the 16 bits that a GPU's kernel needs."""

    def run(ops: Operators) -> list[Tensor]:
        batch, width = _batch(device), shape.keys_width + shape.values_width
        source, target = batch.source, batch.target
        outputs = []
        for queries, keys in ((source, source), (target, target), (target, source)):
            q = torch.randn(len(queries.tokens), shape.keys_width).to(device, torch.float16)
            kv = torch.randn(len(keys.tokens), width).to(q)
            outputs.append(ops.attention(q, kv, queries, keys, shape, False).float())
        return outputs

    return _agree(run, PLAIN, fast, 5e-3, 5e-3)


def orthogonalizations_agree(fast: Callable[[Tensor], Tensor]) -> bool:
    def run(orthogonalize: Callable[[Tensor], Tensor]) -> list[Tensor]:
        return [orthogonalize(torch.randn(2, *shape)) for shape in ((16, 40), (40, 16))]

    return _agree(run, muon.orthogonalize, fast, 2e-4, 2e-4)


def _agree(
    run: Callable[[Part], Sequence[Tensor]], plain: Part, fast: Part, first: float, rest: float
) -> bool:
    """`first` is the relative error allowed in the first result, and `rest` in the others."""
    try:
        with seeded():
            expected = run(plain)
        with seeded():
            actual = run(fast)
        return all(
            (one - other).norm() <= (rest if index else first) * one.norm()
            for index, (one, other) in enumerate(zip(expected, actual, strict=True))
        )
    except Exception:  # edited code may not run on a miniature, or not with this fast path
        return False


def _batch(device: torch.device) -> Batch:
    return Batch.of(
        Sentences.of(sentences(LONGEST, 3)), Sentences.of(sentences(5, LONGEST)), device
    )


def _with_gradients(output: Tensor, model: Transformer) -> list[Tensor]:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(
        output, weights, torch.randn_like(output), materialize_grads=True
    )
    return [output.detach(), *gradients]


class _SameDropout(TorchFunctionMode):
    """Give torch's dropout the fast path's masks, so that a dropout added or moved shows."""

    def __init__(self, ops: Operators) -> None:
        super().__init__()
        self.ops = ops

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.dropout:
            return self.ops.dropout(args[0].contiguous(), kwargs["p"] * kwargs["training"])
        return func(*args, **kwargs or {})
