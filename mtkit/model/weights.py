"""A model's weights as torch tensors: build, load and save them."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mtkit.model.operators import PLAIN, Operators
from mtkit.model.packing import Batch
from mtkit.model.transformer import Transformer
from mtkit.parsing.positions import SkipBrackets
from mtkit.parsing.subwords import ParserSubwords
from mtkit.store.model import CONFIG_FILE, REMEDY, WEIGHTS_FILE, ModelSpec, probe_pair
from mtkit.store.probe import ChangedCodeError, matches_probe
from mtkit.store.tensors import write_tensor_stream
from mtkit.store.tokens import Sentences
from mtkit.store.weights import Weights, read_weights
from mtkit.util.errors import DamagedError

_TYPES = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}


def build(model: ModelSpec, ops: Operators = PLAIN, is_random: bool = True) -> Transformer:
    """Build the model with random weights, or else with empty ones, which `fill` must set."""
    with nullcontext() if is_random else _Undrawn():
        transformer = Transformer(model.config.model, model.config.vocab_size, ops)
    if transformer.shape.skip_brackets and isinstance(model.subwords, ParserSubwords):
        transformer.decoder_positions = SkipBrackets(len(model.subwords.brackets))
    return transformer


class _Undrawn(TorchFunctionMode):
    """Drawing a large model's matrices takes long, and those that stay empty take no memory."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.init.kaiming_uniform_ or func is Tensor.uniform_:
            return args[0] if args else kwargs["tensor"]
        return (torch.empty if func is torch.randn else func)(*args, **kwargs or {})


def load(model: ModelSpec, folder: Path) -> Transformer:
    """Load a model for inference on the CPU, and check that this code computes it as stored."""
    transformer = build(model, is_random=False).eval()
    fill(transformer.state_dict(), read_weights(folder), folder)
    check_probe(model, transformer, folder)
    return transformer


def fill(tensors: Mapping[str, Tensor], weights: Weights, folder: Path) -> None:
    """Copy weights that came from `folder` into a model's tensors."""
    for name in sorted({*tensors, *weights}):
        weight, tensor = weights.get(name), tensors.get(name)
        if weight is None or tensor is None or weight.shape != tensor.shape:
            stored, wanted = ("absent" if x is None else tuple(x.shape) for x in (weight, tensor))
            raise DamagedError(
                f"{folder / WEIGHTS_FILE} does not fit {CONFIG_FILE}: {name} is {stored}, "
                f"not {wanted}",
                REMEDY,
            )
        if math.isnan(weight.max()):
            raise DamagedError(
                f"{folder / WEIGHTS_FILE} has weights that are not numbers (NaN), first in {name}",
                "Its training or conversion failed. Use an earlier checkpoint or another model.",
            )
        tensor.copy_(torch.from_numpy(weight))


def check_probe(model: ModelSpec, transformer: Transformer, folder: Path) -> None:
    if model.config.probe and not matches_probe(probe(model, transformer), model.config.probe):
        raise ChangedCodeError(
            f"This code computes {folder} differently from the code that trained it, so its "
            "results would be wrong. Use that code, or train again with this one. To run these "
            f'weights under this code on purpose, delete "probe" from {folder / CONFIG_FILE}.'
        )


def save(model: ModelSpec, weights: dict[str, Tensor], folder: Path) -> None:
    """Fill the empty `folder`, which the caller then renames into place."""
    write_tensors(folder / WEIGHTS_FILE, weights)
    model.write(folder)


def probe(model: ModelSpec, transformer: Transformer) -> tuple[float, ...]:
    """Score one pair, for a checkpoint to store. Each backend checks its own scores against it."""
    was_training = transformer.training
    scores = _score_probe(model, transformer.eval())
    transformer.train(was_training)
    return tuple(round(score, 5) for score in scores)


@torch.no_grad()
def _score_probe(model: ModelSpec, transformer: Transformer) -> list[float]:
    source, target = probe_pair(model)
    batch = Batch.of(Sentences.of([source]), Sentences.of([target]), transformer.device)
    log_p = transformer(batch.source, batch.target).log_softmax(dim=1)
    return log_p.gather(1, batch.labels[:, None])[:, 0].nan_to_num().tolist()


def stream_tensors(path: Path, count: int, tensors: Iterable[tuple[str, Tensor]]) -> None:
    """Write tensors as they come, each in its own precision."""

    def entry(name: str, tensor: Tensor) -> tuple[str, str, np.ndarray]:
        as_bits = tensor.view(torch.int16) if tensor.element_size() == 2 else tensor
        return name, _TYPES[tensor.dtype], as_bits.cpu().contiguous().numpy()

    write_tensor_stream(path, count, starmap(entry, tensors))


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    try:
        save_file(tensors, path)
    except SafetensorError as error:  # it hides a full disk in a message of its own
        if code := re.search(r"(?:os error|code:) (\d+)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
        raise
    # safetensors makes its files private, whatever the umask.
    path.chmod(path.parent.stat().st_mode & 0o666)
