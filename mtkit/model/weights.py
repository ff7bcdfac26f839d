"""A model's weights as torch tensors: build, load and save them."""

import os
import re
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from mtkit.model.operators import PLAIN, Operators
from mtkit.model.packing import Batch
from mtkit.model.transformer import Transformer
from mtkit.parsing.positions import SkipBrackets
from mtkit.parsing.subwords import ParserSubwords
from mtkit.store.model import (
    CONFIG_FILE,
    REMEDY,
    WEIGHTS_FILE,
    ModelSpec,
    probe_pair,
    verified_weights,
)
from mtkit.store.probe import ChangedCodeError, matches_probe
from mtkit.store.tokens import Sentences
from mtkit.util.errors import DamagedError


def build(model: ModelSpec, ops: Operators = PLAIN) -> Transformer:
    """Build the model with random weights."""
    transformer = Transformer(model.config.model, model.config.vocab_size, ops)
    if transformer.shape.skip_brackets and isinstance(model.subwords, ParserSubwords):
        transformer.decoder_positions = SkipBrackets(len(model.subwords.brackets))
    return transformer


def load(model: ModelSpec, folder: Path) -> Transformer:
    """Load a model for inference on the CPU, and check that this code computes it as stored."""
    transformer = build(model).eval()
    load_weights(transformer, folder)
    stored_scores = model.config.probe
    if stored_scores and not matches_probe(_score_probe(model, transformer), stored_scores):
        raise ChangedCodeError(
            f"This code computes {folder} differently from the code that trained it, so its "
            "results would be wrong. Use that code, or train again with this one. To run these "
            f'weights under this code on purpose, delete "probe" from {folder / CONFIG_FILE}.'
        )
    return transformer


def load_weights(
    transformer: Transformer, folder: Path, weights: dict[str, Tensor] | None = None
) -> None:
    """Fill the model with the folder's weights, or with `weights` that were made from them."""
    weights = weights or load_file(verified_weights(folder))
    stored = {name: tuple(tensor.shape) for name, tensor in weights.items()}
    wanted = {name: tuple(tensor.shape) for name, tensor in transformer.state_dict().items()}
    for name in sorted(stored | wanted):
        if stored.get(name) != wanted.get(name):
            raise DamagedError(
                f"{folder / WEIGHTS_FILE} does not fit {CONFIG_FILE}: {name} is "
                f"{stored.get(name, 'absent')}, not {wanted.get(name, 'absent')}",
                REMEDY,
            )
        if weights[name].max().isnan():
            raise DamagedError(
                f"{folder / WEIGHTS_FILE} has weights that are not numbers (NaN), first in {name}",
                "Its training or conversion failed. Use an earlier checkpoint or another model.",
            )
    transformer.load_state_dict(weights)


def save(model: ModelSpec, weights: dict[str, Tensor], folder: Path) -> None:
    """Fill the empty `folder`, which the caller then renames into place."""
    write_tensors(folder / WEIGHTS_FILE, weights)
    model.write(folder)


def probe(model: ModelSpec, transformer: Transformer) -> tuple[float, ...]:
    """Score one pair, for a checkpoint to store. Each backend checks its own scores against it."""
    was_training = transformer.training
    with torch.compiler.set_stance("force_eager"):
        scores = _score_probe(model, transformer.eval())
    transformer.train(was_training)
    return tuple(round(score, 5) for score in scores)


@torch.no_grad()
def _score_probe(model: ModelSpec, transformer: Transformer) -> list[float]:
    source, target = probe_pair(model)
    batch = Batch.of(Sentences.of([source]), Sentences.of([target]), transformer.device)
    log_p = transformer(batch.source, batch.target).log_softmax(dim=1)
    return log_p.gather(1, batch.labels[:, None])[:, 0].nan_to_num().tolist()


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    try:
        save_file(tensors, path)
    except SafetensorError as error:  # it hides a full disk in a message of its own
        if code := re.search(r"(?:os error|code:) (\d+)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
        raise
    # safetensors makes its files private, whatever the umask.
    path.chmod(path.parent.stat().st_mode & 0o666)
