"""Section 5.3: Adam and its learning rate schedule.

A step clips the gradient, undoes loss scaling and skips a non-finite update without a host sync.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from mtkit.config.recipe import Recipe, Training
from mtkit.training.muon import Muon, orthogonalize

_FIRST_LOSS_SCALE, _LEAST_LOSS_SCALE = 2.0**14, 2.0**-4
_STEPS_TO_DOUBLE_SCALE = 1000
_EMBEDDINGS = ("embedding.weight", "embedding.output", ".new_rows")


def learning_rate(recipe: Recipe, step: int, seconds: float) -> float:
    """Section 5.3, with the paper's recipes: d_model^-0.5 * min(step^-0.5, step * warmup^-1.5)."""
    train = recipe.train
    after_warmup = (train.warmup / step) ** 0.5 if train.schedule == "inverse_sqrt" else 1.0
    rate = recipe.peak_lr * min(step / train.warmup, after_warmup)
    if train.cooldown:  # a straight line to zero over the last part of the budget
        rate *= min(1.0, (1 - train.share_spent(step - 1, seconds)) / train.cooldown)
    return rate


class Optimizer:
    def __init__(
        self,
        model: nn.Module,
        settings: Training,
        scales_loss: bool,
        orthogonalize: Callable[[Tensor], Tensor] = orthogonalize,
        new_pieces: int = 0,
    ) -> None:
        self._parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self._clip_norm, self._scales_loss = settings.clip_norm, scales_loss
        for_muon = {
            f"{name}.weight": module.weight
            for name, module in model.named_modules()
            if isinstance(module, nn.Linear)
            and settings.optimizer == "muon"
            and module.weight.requires_grad
        }
        self._muon = Muon(for_muon, settings.momentum, settings.weight_decay, orthogonalize)
        self._for_adam = {name: p for name, p in self._parameters.items() if name not in for_muon}
        embeddings = [p for name, p in self._for_adam.items() if name.endswith(_EMBEDDINGS)]
        matrices = [
            p for name, p in self._for_adam.items() if p.ndim > 1 and not name.endswith(_EMBEDDINGS)
        ]
        vectors = [p for p in self._for_adam.values() if p.ndim == 1]
        groups: list[dict[str, Any]] = [
            {"params": embeddings, "lr_scale": settings.embedding_lr_scale},
            {"params": matrices},
            {"params": vectors, "weight_decay": 0},
        ]
        self._adam = torch.optim.AdamW(
            groups,
            betas=(settings.beta1, settings.beta2),
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        # Made now, not at the first step, so that fitting the micro-batch sees their memory.
        for p in self._for_adam.values():
            moments = {name: torch.zeros_like(p) for name in ("exp_avg", "exp_avg_sq")}
            self._adam.state[p] = {"step": p.new_zeros((), dtype=torch.float32), **moments}

        self._new_rows = [p.detach()[len(p) - new_pieces :] for p in embeddings if new_pieces]
        self._new_rows_gain = settings.new_piece_lr_scale / settings.embedding_lr_scale
        self.ema = WeightAverage(self._parameters, settings.ema)

        device = next(model.parameters()).device
        # Small gradients vanish in fp16 unless the loss is multiplied by this.
        self.loss_scale = torch.full((), _FIRST_LOSS_SCALE if scales_loss else 1.0, device=device)
        self.skipped = torch.zeros((), dtype=torch.int64, device=device)
        self.skipped_in_a_row = torch.zeros_like(self.skipped)
        self._finite_in_a_row = torch.zeros_like(self.skipped)

    def step(self, learning_rate: float) -> Tensor:
        """Apply and clear the gradients. Returns their norm; if not finite, nothing changed."""
        gradients = [p.grad for p in self._parameters.values() if p.grad is not None]
        norm = nn.utils.get_total_norm(gradients) / self.loss_scale
        failed = ~norm.isfinite()
        divisor = self.loss_scale
        if self._clip_norm:
            divisor = divisor * (norm / self._clip_norm).clamp(min=1)
        # The fused kernel reads these two attributes, as it does under torch's GradScaler.
        vars(self._adam).update(grad_scale=divisor.float(), found_inf=failed.float())
        for group in self._adam.param_groups:
            group["lr"] = learning_rate * group.get("lr_scale", 1)
        before = [rows.clone() for rows in self._new_rows]
        self._adam.step()
        for rows, old in zip(self._new_rows, before, strict=True):  # a group takes whole tensors
            rows.lerp_(old, 1 - self._new_rows_gain)
        self._adam.zero_grad()
        self._muon.step(learning_rate, divisor, failed)
        self._count(failed)
        return norm

    def state(self) -> dict[str, Tensor]:
        """The live tensors, under the names that a checkpoint gives them."""
        state = {
            f"{name}.{kind}": tensor
            for name, parameter in self._for_adam.items()
            for kind, tensor in self._adam.state[parameter].items()
        }
        state |= {f"{name}.momentum": tensor for name, tensor in self._muon.momenta.items()}
        state |= self.ema.state()
        state |= {"skipped": self.skipped, "finite_in_a_row": self._finite_in_a_row}
        return state | ({"loss_scale": self.loss_scale} if self._scales_loss else {})

    def load_state(self, stored: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            if name in stored:  # the precision, or what is frozen, may have changed
                tensor.copy_(stored[name])

    def _count(self, failed: Tensor) -> None:
        self.skipped += failed
        self.skipped_in_a_row.add_(1).mul_(failed)
        self._finite_in_a_row.add_(1).mul_(~failed)
        if self._scales_loss:
            doubles = self._finite_in_a_row % _STEPS_TO_DOUBLE_SCALE == 0
            factor = torch.where(failed, 0.5, torch.where(doubles, 2.0, 1.0))
            self.loss_scale.mul_(factor).clamp_(min=_LEAST_LOSS_SCALE)


class WeightAverage:
    def __init__(self, parameters: Mapping[str, Tensor], decay: float) -> None:
        """A decay of 0 keeps no average."""
        self._decay = decay
        self._weights = {name: p.detach() for name, p in parameters.items() if decay}
        self.restart()

    def restart(self) -> None:
        self._ema_weights = {name: weight.clone() for name, weight in self._weights.items()}

    def update(self, step: int) -> None:
        if self._decay:
            # The first steps' weights are poor, so the memory grows with the run.
            decay = min(self._decay, (step - 1) / (step + 8))
            torch._foreach_lerp_(
                [*self._ema_weights.values()], [*self._weights.values()], 1 - decay
            )

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Meanwhile the model holds the average, and `state` the weights that are trained."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def state(self) -> dict[str, Tensor]:
        return {f"{name}.trained": tensor for name, tensor in self._ema_weights.items()}

    def _swap(self) -> None:
        for weight, average in zip(self._weights.values(), self._ema_weights.values(), strict=True):
            held = weight.clone()
            weight.copy_(average)
            average.copy_(held)
