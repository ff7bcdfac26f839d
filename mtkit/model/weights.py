"""A model's weights as torch tensors: load, save and average them."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from mtkit.config.architecture import Search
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
from mtkit.store.run import Checkpoint, best_checkpoints
from mtkit.store.tokens import Sentences
from mtkit.util import progress
from mtkit.util.errors import DamagedError
from mtkit.util.files import atomic_folder


def build(model: ModelSpec, ops: Operators = PLAIN) -> Transformer:
    """Build the model with random weights."""
    transformer = Transformer(model.config.model, model.config.vocab_size, ops)
    if transformer.shape.skip_brackets and isinstance(model.subwords, ParserSubwords):
        transformer.decoder_positions = SkipBrackets(len(model.subwords.brackets))
    return transformer


def load(model: ModelSpec, folder: Path) -> Transformer:
    """For inference, on the CPU."""
    transformer = build(model)
    load_weights(transformer, folder)
    return transformer.eval()


def load_weights(
    transformer: Transformer, folder: Path, weights: dict[str, Tensor] | None = None
) -> None:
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
    transformer.load_state_dict(weights)


def save(model: ModelSpec, weights: dict[str, Tensor], folder: Path) -> None:
    """Fill the empty `folder`, which the caller then renames into place."""
    write_tensors(folder / WEIGHTS_FILE, weights)
    model.write(folder)


def probe(model: ModelSpec, transformer: Transformer) -> tuple[float, ...]:
    """This code's scores for one pair, against which the native backend checks its own."""
    was_training, (source, target) = transformer.training, probe_pair(model)
    batch = Batch.of(Sentences.of([source]), Sentences.of([target]), transformer.device)
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        logits = transformer.eval()(batch.source, batch.target)
    transformer.train(was_training)
    scores = logits.log_softmax(dim=1).gather(1, batch.labels[:, None])[:, 0].nan_to_num()
    return tuple(round(score, 5) for score in scores.tolist())


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    try:
        save_file(tensors, path)
    except SafetensorError as error:  # it hides a full disk in a message of its own
        if found := re.search(r"(?:os error|code:) (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise
    # safetensors makes its files private, whatever the umask.
    path.chmod(path.parent.stat().st_mode & 0o666)


def average(checkpoints: Sequence[Checkpoint], out: Path, search: Search, run_step: int) -> None:
    """Section 6.1. It holds two models in memory, however many it averages."""
    first, *others = checkpoints
    with progress.track("Averaging", "checkpoints", len(checkpoints), done=1) as task:
        mean = {name: x.clone() for name, x in load_file(verified_weights(first.path)).items()}
        for count, checkpoint in enumerate(others, 2):
            for name, weight in load_file(verified_weights(checkpoint.path)).items():
                mean[name].lerp_(weight, 1 / count)
            task.done = count
    (best,), model = best_checkpoints(list(checkpoints), 1), ModelSpec.read(first.path)
    transformer = build(model)
    transformer.load_state_dict(mean, assign=True)
    changes = {
        "probe": probe(model, transformer),
        "steps": tuple(sorted(checkpoint.step for checkpoint in checkpoints)),
        "validation": best.validation,
        "averaged_at": run_step,
        "search": search,
    }
    with atomic_folder(out) as folder:
        save(replace(model, config=model.config.model_copy(update=changes)), mean, folder)
