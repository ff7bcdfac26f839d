"""Choose the fast paths of a run. The Trainer passes them in where it builds each part.

Each restates some plain code, and is taken only if it still computes the same on a miniature.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from mtkit import native
from mtkit.config.architecture import Architecture
from mtkit.config.recipe import Precision, Recipe
from mtkit.model.operators import PLAIN, Operators
from mtkit.training import muon
from mtkit.training.distributed import Group
from mtkit.training.fast import comparison
from mtkit.training.fast.chunked_loss import ChunkedLoss
from mtkit.training.loss import Loss

if TYPE_CHECKING:
    from mtkit.native._core import Kernels
    from mtkit.training.fast.threads import Threads

log = logging.getLogger(__name__)

LossFactory = Callable[[float, float], Loss]  # from the smoothing and R-Drop's weight

_ONE_BUCKET = 1 << 20  # MB; it is ready only when the backward pass ends


@dataclass(frozen=True)
class FastPaths:
    ops: Operators = PLAIN
    loss: LossFactory = Loss
    orthogonalize: Callable[[Tensor], Tensor] = field(default_factory=lambda: muon.orthogonalize)
    threads: "Threads | None" = None
    exchange: Mapping[str, Any] = field(default_factory=dict)  # options of DistributedDataParallel
    casts: bool = True  # else the operators round for themselves, and torch must not


def choose_fast_paths(
    recipe: Recipe, vocab_size: int, precision: Precision, group: Group
) -> FastPaths:
    if not native.fast_paths_enabled():
        return FastPaths()
    exchange: dict[str, Any] = {"gradient_as_bucket_view": recipe.train.bucket_view}
    if not recipe.train.overlap_exchange:
        exchange["bucket_cap_mb"] = _ONE_BUCKET
    if group.device.type == "cpu":
        return replace(_for_a_cpu(recipe, vocab_size, precision, group), exchange=exchange)
    return replace(_for_a_gpu(recipe, group.device), exchange=exchange)


def kernel_precisions(recipe: Recipe, vocab_size: int, group: Group) -> list[Precision]:
    """The precisions of the kernels' products that this run can use, the fastest first."""
    kernels = native.kernels()
    if group.device.type != "cpu" or recipe.train.compile or not kernels:
        return []
    return list(_by_precision(kernels)) if _thread_count(recipe, vocab_size, group) else []


def _by_precision(kernels: "Kernels") -> dict[Precision, "Kernels"]:
    each: dict[Precision, Kernels | None]
    each = {"bf16": kernels.in_bf16(), "int16": kernels.in_int16(), "fp32": kernels}
    return {precision: found for precision, found in each.items() if found}


def _for_a_cpu(recipe: Recipe, vocab_size: int, precision: Precision, group: Group) -> FastPaths:
    if not (kernels := native.kernels()) or recipe.train.compile:
        return FastPaths(loss=_checked_loss(recipe, ChunkedLoss))
    from mtkit.model.fused import FusedDropout
    from mtkit.training.fast.threads import Threads

    count = _thread_count(recipe, vocab_size, group)
    in_precision = _by_precision(kernels).get(precision)
    if not count or not in_precision:
        ops = FusedDropout(kernels)
        agrees = _report(comparison.operators_agree(recipe.model, ops), "The operators")
        return FastPaths(ops if agrees else PLAIN, _checked_loss(recipe, ChunkedLoss))

    threads = Threads(count) if count > 1 else None
    loss = _checked_loss(recipe, partial(ChunkedLoss, kernels=kernels))
    if loss is not Loss:
        loss = partial(ChunkedLoss, kernels=in_precision)
    # Muon's kernel squares its matrix, so it needs fp32.
    orthogonalize: Callable[[Tensor], Tensor] = partial(
        muon.orthogonalize_natively, kernels, threads.map if threads else map
    )
    uses_muon = recipe.train.optimizer == "muon"
    if not (uses_muon and _report(comparison.orthogonalizations_agree(orthogonalize), "Muon")):
        orthogonalize = muon.orthogonalize
    fused = _fused_operators(recipe.model, kernels, in_precision)
    return FastPaths(fused, loss, orthogonalize, threads, casts=False)


def _fused_operators(shape: Architecture, kernels: "Kernels", for_training: "Kernels") -> Operators:
    """Fuse each type of sub-layer that the C++ computes as the Python does."""
    from mtkit.model.fused import SUBLAYERS, FusedOperators

    def agree(*sublayers: type) -> bool:
        return comparison.operators_agree(shape, FusedOperators(kernels, sublayers=sublayers))

    if agree(*SUBLAYERS):
        return FusedOperators(kernels, for_training)
    if not _report(agree(), "The operators"):
        return PLAIN
    unedited = [kind for kind in SUBLAYERS if _report(agree(kind), kind.__name__)]
    return FusedOperators(kernels, for_training, unedited)


def _for_a_gpu(recipe: Recipe, device: torch.device) -> FastPaths:
    """Take the plain code, unless the recipe asks for another way."""
    from mtkit.training.fast.gpu import CompiledLoss, VarlenOperators

    paths, train = FastPaths(), recipe.train
    if train.gpu_loss != "plain":
        loss = ChunkedLoss if train.gpu_loss == "chunked" else CompiledLoss
        with torch.compiler.set_stance("force_eager"):
            paths = replace(paths, loss=_checked_loss(recipe, loss))
    if train.gpu_attention == "varlen":
        if comparison.attentions_agree(recipe.model, VarlenOperators(), device):
            return replace(paths, ops=VarlenOperators())
        log.warning(
            "train.gpu_attention=varlen is not used: attention was edited, or this card lacks it."
        )
    return paths


def _checked_loss(recipe: Recipe, fast: LossFactory) -> LossFactory:
    settings = recipe.train.label_smoothing, recipe.train.r_drop
    agrees = comparison.losses_agree(recipe.model, Loss(*settings), fast(*settings))
    return fast if _report(agrees, "The loss") else Loss


def _report(agrees: bool, part: str) -> bool:
    if not agrees:
        log.info("%s: your edit runs in place of the faster code, which lacks it.", part)
    return agrees


def _thread_count(recipe: Recipe, vocab_size: int, group: Group) -> int | None:
    from mtkit.training.fast.threads import threads_for

    # Several processes exchange gradients from one thread, and recomputing replays torch's seeds.
    needs_one = group.size > 1 or recipe.train.recompute
    # With LoRA, attention's dropout is torch's, whose generator threads would race for.
    needs_one |= bool(recipe.train.lora_rank and recipe.model.attention_dropout)
    return None if needs_one and torch.get_num_threads() > 1 else threads_for(recipe, vocab_size)
