"""A folder's weights, read one tensor at a time and without torch.

A LoRA checkpoint holds only what is trained. Its run holds the frozen weights, once.
"""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtkit.store.model import WEIGHTS_FILE, read_config, verified_weights
from mtkit.store.tensors import TensorFile, write_tensor_stream
from mtkit.util.files import verify

FROZEN_FILE = "frozen.safetensors"
Weights = Mapping[str, np.ndarray]  # in fp32


@dataclass(frozen=True, eq=False)
class LazyWeights(Weights):
    """Each tensor is made when it is asked for, so a large model is never in memory twice."""

    names: Collection[str]
    read: Callable[[str], np.ndarray]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.read(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def read_weights(folder: Path) -> Weights:
    own = TensorFile(verified_weights(folder))
    return merged(read_frozen(folder), own) if read_config(folder).frozen_sha256 else own


def read_frozen(checkpoint: Path) -> Weights:
    path = checkpoint.resolve().parent.parent / FROZEN_FILE
    remedy = "A LoRA checkpoint needs its run. `mtkit average` writes a model that stands alone."
    verify(path, read_config(checkpoint).frozen_sha256, remedy)
    return TensorFile(path)


def merged(frozen: Weights, trained: Weights) -> Weights:
    """Add what training/lora.py has trained to the frozen weights."""

    def read(name: str) -> np.ndarray:
        weight, layer = frozen[name], name.removesuffix(".weight")
        if (a := trained.get(f"{layer}.lora_a")) is not None:
            return np.asarray(weight + trained[f"{layer}.lora_b"] @ a)
        if (rows := trained.get(f"{name}.new_rows")) is not None:
            return np.concatenate([weight[: -len(rows)], weight[-len(rows) :] + rows])
        return weight

    return LazyWeights(frozen, read)


def copy_weights(folder: Path, out: Path) -> None:
    """Give the folder `out` weights that need no other file."""
    if read_config(folder).frozen_sha256:
        weights = read_weights(folder)
        tensors = ((name, "F32", tensor) for name, tensor in weights.items())
        write_tensor_stream(out / WEIGHTS_FILE, len(weights), tensors)
    else:
        shutil.copyfile(verified_weights(folder), out / WEIGHTS_FILE)
