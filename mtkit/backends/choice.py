"""Choose the backends for a model, fastest first."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mtkit import native
from mtkit.backends.base import Backend
from mtkit.config.options import Options
from mtkit.store.model import ModelSpec
from mtkit.store.weights import Weights, read_weights
from mtkit.util.errors import MtkitError
from mtkit.util.files import remembered

if TYPE_CHECKING:
    from mtkit.config.recipe import Precision
    from mtkit.model.transformer import Transformer

log = logging.getLogger(__name__)

Backends = list[Callable[[], Backend]]
_TOO_LARGE_TO_CHECK = 1e9  # parameters; in fp32 they take the memory that int8 is chosen to save


def backends_for(
    members: Sequence[tuple[ModelSpec, Path]], options: Options, device: str | None
) -> Backends:
    """Several members are an ensemble. PyTorch's backend is built only if a search needs it."""

    def pytorch() -> Backend:
        from mtkit.backends.pytorch.backend import PyTorchBackend  # torch takes seconds to import

        return PyTorchBackend.load(members, device, options.half, options.cuda_graphs)

    (model, folder), is_forced = members[0], options.backend == "native"
    on_cpu = device == "cpu" or (device is None and (is_forced or not _has_gpu()))
    kernels = native.kernels() if on_cpu and options.backend != "pytorch" else None
    if not kernels or len(members) > 1 or model.subwords.constraint:
        if is_forced:
            raise MtkitError(
                "--backend native runs one translation model on a CPU, and needs the compiled "
                "module with the fast paths on. Leave it out."
            )
        return [pytorch]

    from mtkit.backends.edits import CheckedBackend
    from mtkit.backends.native import MismatchError, NativeBackend

    try:
        weights, config = read_weights(folder), model.config
        is_small = config.model.parameters(config.vocab_size) < _TOO_LARGE_TO_CHECK
        if options.uses_int8 and config.probe and is_small:  # rounding hides a small difference
            remembered(config, lambda: NativeBackend(model, weights, kernels))
        fast = CheckedBackend(model, weights, kernels, options.uses_int8)
    except (MismatchError, ValueError, TypeError) as error:
        if is_forced:
            raise MtkitError(f"--backend native cannot run {folder}: {error}.") from None
        slow = pytorch()  # first, since it has the better message for a model that neither runs
        log.warning("The native backend cannot run %s: %s. Using PyTorch.", folder, error)
        return [lambda: slow]
    return [lambda: fast] if is_forced else [lambda: fast, pytorch]


def backends_in_memory(
    model: ModelSpec,
    transformer: "Transformer",
    weights: Weights,
    precision: "Precision",
    int8: bool,
    cores: int,
) -> Backends:
    """Choose the backends for a model that is being trained, and now has these weights."""
    from mtkit.backends.pytorch.backend import PyTorchBackend
    from mtkit.model.weights import probe

    backends: Backends = [lambda: PyTorchBackend(model, [transformer], precision)]
    is_suited = transformer.device.type == "cpu" and not model.subwords.constraint
    if is_suited and (kernels := native.kernels()):
        from mtkit.backends.edits import CheckedBackend
        from mtkit.backends.native import MismatchError

        config = model.config.model_copy(update={"probe": probe(model, transformer)})
        with suppress(MismatchError):
            fast = CheckedBackend(replace(model, config=config), weights, kernels, int8)
            fast.workers = cores
            backends.insert(0, lambda: fast)
    return backends


def _has_gpu() -> bool:
    """Ask torch, but only where a driver is loaded."""
    drivers = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not any(Path(x).exists() for x in drivers):
        return False
    from mtkit.model.hardware import default_device

    return default_device().type == "cuda"
