"""A model folder: config.json, model.safetensors and the subword model. It needs nothing else."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from mtkit.errors import DamagedError
from mtkit.files import checksum, verify
from mtkit.formats import Header, read_header
from mtkit.model.config import Architecture, Search
from mtkit.model.transformer import Transformer
from mtkit.text.subwords import SUBWORDS_FILE, Subwords

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
_REMEDY = "Copy the model's folder again, or use another checkpoint."


class Validation(BaseModel):
    perplexity: float
    bleu: float


class ModelConfig(Header):
    source_language: str
    target_language: str
    vocab_size: int
    max_source_length: int  # pieces; a longer sentence is translated in parts
    model: Architecture
    search: Search
    steps: tuple[int, ...] = ()  # of the checkpoints that these weights are the average of
    validation: Validation | None = None
    checksums: Mapping[str, str] = {}


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    transformer: Transformer
    subwords: Subwords


def read_config(folder: Path) -> ModelConfig:
    return read_header(ModelConfig, folder / CONFIG_FILE, _REMEDY)


def verified(folder: Path, name: str) -> Path:
    """One of the model's files, once it matches its checksum in the config."""
    verify(folder / name, read_config(folder).checksums.get(name), _REMEDY)
    return folder / name


def read_subwords(folder: Path) -> Subwords:
    return Subwords(verified(folder, SUBWORDS_FILE).read_bytes())


def read_weights(folder: Path) -> dict[str, Tensor]:
    return load_file(verified(folder, WEIGHTS_FILE))


def load_weights(transformer: Transformer, folder: Path) -> None:
    weights = read_weights(folder)
    stored = {name: tuple(tensor.shape) for name, tensor in weights.items()}
    wanted = {name: tuple(tensor.shape) for name, tensor in transformer.state_dict().items()}
    for name in sorted(stored | wanted):
        if stored.get(name) != wanted.get(name):
            raise DamagedError(
                f"{folder / WEIGHTS_FILE} does not fit {CONFIG_FILE}: {name} is "
                f"{stored.get(name, 'absent')}, not {wanted.get(name, 'absent')}",
                _REMEDY,
            )
    transformer.load_state_dict(weights)


def load_model(folder: Path, device: torch.device) -> Model:
    config = read_config(folder)
    transformer = Transformer(config.model, config.vocab_size)
    load_weights(transformer, folder)
    return Model(config, transformer.to(device).eval(), read_subwords(folder))


def write_model(
    folder: Path, config: ModelConfig, weights: dict[str, Tensor], subwords: Subwords
) -> None:
    """Fill `folder`, which the caller then renames into place."""
    subwords.write(folder)
    write_tensors(folder / WEIGHTS_FILE, weights)
    checksums = {name: checksum(folder / name) for name in (SUBWORDS_FILE, WEIGHTS_FILE)}
    config.model_copy(update={"checksums": checksums}).write(folder / CONFIG_FILE)


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    try:
        save_file(tensors, path)
    except SafetensorError as error:  # it hides a full disk in a message of its own
        if found := re.search(r"(?:os error|code:) (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise
    # safetensors makes its files private, whatever the umask.
    path.chmod(path.parent.stat().st_mode & 0o666)
