"""Choose the keys that a recipe with `auto: true` leaves open. docs/auto.md explains the rules."""

import logging
import math
from typing import Any, TypeVar

import numpy as np

from mtkit.config.recipe import Recipe
from mtkit.config.settings import spelt
from mtkit.store.model import ModelSpec
from mtkit.store.prepared import Prepared
from mtkit.store.weights import read_weights
from mtkit.training.distributed import Group
from mtkit.training.dry_run import dry_run, token_flops
from mtkit.training.finetuning import find_init, new_pieces
from mtkit.training.lora import embedding_tables
from mtkit.training.memory import device_bytes
from mtkit.training.trainer import open_data
from mtkit.util.progress import format_count

log = logging.getLogger(__name__)

Value = TypeVar("Value")

_TIMING_SECONDS = 2
_FINE_TUNING_BYTES = 40  # for each weight: gradients, Adam, the average and a checkpoint's copies


class _Choices:
    """A key that the recipe sets holds, and the later choices follow from it."""

    def __init__(self, recipe: Recipe) -> None:
        self.given, self.made = recipe, dict[str, Any]()

    def __call__(self, key: str, value: Value) -> Value:
        section, name = key.split(".")
        if name in (settings := getattr(self.given, section)).model_fields_set:
            return getattr(settings, name)
        self.made[key] = value
        return value

    def recipe(self) -> Recipe:
        values = self.given.model_dump()
        for key, value in self.made.items():
            section, name = key.split(".")
            values[section][name] = value
        return Recipe.model_validate(values | {"auto": False})


def completed(recipe: Recipe, group: Group) -> Recipe:
    """Give a recipe of plain keys. All processes get the same."""
    if not recipe.auto:
        return recipe
    choose = _Choices(recipe)
    (_from_a_model if recipe.init else _from_scratch)(choose, open_data(recipe), group)
    log.info("Chose %s.", " ".join(f"{key}={spelt(x)}" for key, x in choose.made.items()))
    return choose.recipe()


def _from_scratch(choose: _Choices, data: Prepared, group: Group) -> None:
    given, corpus, is_cpu = choose.given, data.meta.target_tokens, group.device.type == "cpu"
    _choose_shape(trial := _Choices(given), 128 if is_cpu else 512, data, is_cpu)
    trial("train.batch_tokens", 1024 if is_cpu else 8192 * group.size)
    timed = dry_run(trial.recipe(), group, _TIMING_SECONDS)
    flops_per_minute = 60 * timed.flops / timed.seconds

    # The width grows with the budget, as far as the corpus can teach so many weights.
    widest, by_steps = 2 * corpus ** (1 / 3), "steps" in given.train.model_fields_set
    if not (minutes := given.train.minutes):
        _choose_shape(largest := _Choices(given), widest, data, is_cpu)
        enough = 30 * corpus * _cost(largest.recipe(), data) / flops_per_minute
        minutes = min(_rounded(enough, 5), 60 if is_cpu else 720)
        if not by_steps and choose("train.minutes", minutes):
            budget = format_count(minutes, "minute")
            log.info("Training for %s. For another budget, add train.minutes=N.", budget)
    flops = minutes * flops_per_minute
    width = _choose_shape(choose, min(128 * (flops / 5e13) ** (1 / 6), widest), data, is_cpu)
    tokens = flops / _cost(choose.recipe(), data)
    batch = choose("train.batch_tokens", _rounded(max(0.7 * tokens**0.5, 256 * group.size), 256))
    steps: float = choose("train.steps", 10_000_000)
    if given.train.minutes or not by_steps:
        steps = min(steps, tokens / batch)
    epochs = steps * batch / corpus

    choose("train.lr", _two_digits(min(0.88 / width, 0.01)))
    choose("train.embedding_lr_scale", 2.5)
    choose("train.momentum", _two_digits(min(max(1 - 3.5 / steps**0.5, 0.8), 0.95)))
    choose("train.warmup", _rounded(min(steps / 20, 4000), 10))
    if is_cpu and given.model.positions == "relative":  # of the exports, only a T5 may be untied
        choose("model.tied_output", epochs > 8)
    choose("model.dropout", round(min(max(0.1 * math.log(epochs / 2), 0), 0.3), 2))
    choose("train.subword_dropout", 0.05 if epochs > 15 else 0.0)
    choose("train.r_drop", 3.0 if epochs > 60 else 0.0)
    choose("train.save_every", _rounded(steps / max(minutes**0.5, 3), 10))
    choose("train.log_every", _rounded(min(steps / 50, 100), 5))


def _choose_shape(choose: _Choices, wanted: float, data: Prepared, is_cpu: bool) -> int:
    head = 32 if wanted < 320 else 64
    width = choose("model.d_model", min(max(_rounded(wanted, head), 64), 1024))
    choose("model.heads", next(n for n in range(max(width // head, 1), 0, -1) if width % n == 0))
    choose("model.d_ff", _rounded(2.75 * width, 32))
    depth = choose("model.encoder_layers", min(2 + width // 96, 8))
    choose("model.decoder_layers", max(depth // 2, 2))
    pays = is_cpu and 24 * width < data.meta.vocab_size  # it must save half of the softmax
    choose("train.sampled_pieces", 6 * width if pays else None)
    return width


def _cost(recipe: Recipe, data: Prepared) -> float:
    """The FLOPs of a target token. An update's own labels about double a softmax's sample."""
    sampled = recipe.train.sampled_pieces
    return token_flops(recipe, data, sampled and min(2 * sampled, data.meta.vocab_size))


def _from_a_model(choose: _Choices, data: Prepared, group: Group) -> None:
    folder, shape = find_init(choose.given, data), choose.given.model
    assert folder
    start, corpus = ModelSpec.read(folder), data.meta.target_tokens
    new = new_pieces(start.subwords, data.subwords)
    share = np.mean(data.target.tokens[:: corpus // 100_000 + 1] >= data.meta.vocab_size - new)
    is_new_language = share > 0.05 or not start.translates(data.valid)

    needed = _FINE_TUNING_BYTES * shape.parameters(data.meta.vocab_size)
    is_cpu = group.device.type == "cpu"  # whose processes share their memory
    fits = all(group.gather(needed * (group.size if is_cpu else 1) < device_bytes(group.device)))
    uses_lora = choose("train.lora_rank", None if fits else 16)
    is_t5 = not shape.scale_embedding  # its weights are ten times as large as other models'
    rate = (0.0005 if is_t5 else 32 / shape.d_model**2) * (4 if is_new_language else 1)
    rate = min(8 * rate, 0.004) if uses_lora else min(rate, 0.002)
    rate = choose("train.lr", _two_digits(rate)) or choose.given.peak_lr
    if new:  # at the common rate, they would hardly move from where they start
        stored, tables = read_weights(folder), embedding_tables(shape)
        size = min(float(stored[f"embedding.{name}"][:4000].std()) for name in tables)
        scale = choose("train.new_piece_lr_scale", _two_digits(max(0.03 * size / rate, 1)))
        if is_t5 and is_new_language:
            choose("train.embedding_lr_scale", scale)

    most = 512 if is_cpu else 8192
    batch = choose("train.batch_tokens", _rounded(min(corpus / 100, most), 512))
    epochs = 20 if is_new_language else 3
    steps = choose("train.steps", _rounded(max(epochs * corpus / batch, 40), 10))
    choose("train.warmup", min(max(steps // 5, 1), 20))
    choose("train.save_every", min(-(-steps // 3), max(steps // 30, 200)))


def _rounded(value: float, unit: int) -> int:
    return unit * max(round(value / unit), 1)


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
