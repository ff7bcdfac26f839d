"""A recipe: everything that decides a run. Each key's default is the best value measured."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from mtkit.config.architecture import Architecture, Rate, Search
from mtkit.config.settings import RECIPES, Settings, find_settings, load_settings

Precision = Literal["fp32", "bf16", "fp16", "int16"]


class Training(Settings):
    steps: PositiveInt = 100_000
    minutes: PositiveFloat | None = None
    patience: PositiveInt | None = None
    batch_tokens: PositiveInt = 25_000
    label_smoothing: Rate = 0.1
    subword_dropout: Rate = 0.0
    noise: Annotated[float, Field(ge=0, le=1)] = 0.2  # the share of pairs that get some
    r_drop: NonNegativeFloat = 0.0
    sampled_pieces: PositiveInt | None = None  # in an update's softmax, besides its own labels
    freeze: str | None = None  # parts of the model, with commas between
    lora_rank: Annotated[int, Field(ge=1, le=1024)] | None = None

    optimizer: Literal["adam", "muon"] = "muon"
    lr: PositiveFloat | None = None  # the peak; by default (d_model * warmup) ** -0.5
    embedding_lr_scale: PositiveFloat = 1.0
    new_piece_lr_scale: PositiveFloat = 1.0  # in its place, for pieces that `init` lacks
    warmup: PositiveInt = 4000
    schedule: Literal["inverse_sqrt", "constant"] = "constant"
    cooldown: Annotated[float, Field(ge=0, le=1)] = 0.6
    ema: Rate = 0.0
    momentum: Rate = 0.95  # Muon's
    beta1: Rate = 0.9
    beta2: Rate = 0.98
    epsilon: PositiveFloat = 1e-9
    weight_decay: NonNegativeFloat = 0.1
    clip_norm: PositiveFloat | None = 1.0

    precision: Literal["auto", Precision] = "auto"
    micro_batch_tokens: PositiveInt | None = None
    recompute: bool = False
    compile: bool = False
    gpu_attention: Literal["padded", "varlen"] = "padded"
    gpu_loss: Literal["plain", "chunked", "compiled"] = "plain"
    overlap_exchange: bool = True  # of gradients, with the backward pass
    bucket_view: bool = False  # gradients live in DDP's buckets, which saves one copy
    save_every: PositiveInt = 1500
    valid_every: PositiveInt | None = None  # by default save_every
    valid_metric: Literal["chrf", "bleu"] = "chrf"
    valid_pairs: PositiveInt | None = None  # of each direction, evenly spread; by default all
    log_every: PositiveInt = 100
    tensorboard: bool = False

    def share_spent(self, steps: int, seconds: float) -> float:
        """From 0 to 1, by steps or by time, whichever runs out first."""
        by_time = seconds / (60 * self.minutes) if self.minutes else 0.0
        return min(1.0, max(steps / self.steps, by_time))


class Averaging(Settings):
    checkpoints: PositiveInt = 5
    choose: Literal["last", "best"] = "last"
    every: PositiveInt | None = None  # steps between the last ones, if fewer than train.save_every
    compare: bool = True  # else the average is written even if another model validates better
    keep_gain: Annotated[float, Field(gt=0, le=1)] | None = None  # when `init` is mixed back in


class Recipe(Settings):
    data: Path
    seed: Annotated[NonNegativeInt, Field(lt=1 << 32)] = 1
    init: Path | None = None
    auto: bool = False  # choose the keys that are not set, and store them in place of this one
    model: Architecture = Architecture()
    train: Training = Training()
    average: Averaging = Averaging()
    search: Search = Search()

    @property
    def peak_lr(self) -> float:
        """Section 5.3's, unless the recipe has its own."""
        return self.train.lr or float((self.model.d_model * self.train.warmup) ** -0.5)

    @model_validator(mode="after")
    def _lora_has_a_model(self) -> "Recipe":
        if self.train.lora_rank and not self.init:
            raise ValueError("train.lora_rank adapts a trained model. Name one with init=MODEL.")
        return self

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def find_recipe(name: str) -> Path:
    return find_settings(name, RECIPES)


def load_recipe(path: Path, overrides: Sequence[str] = ()) -> Recipe:
    return load_settings(Recipe, path, RECIPES, overrides)
