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
from mtkit.store.model import ModelSpec, verified_weights
from mtkit.store.tensors import TensorFile
from mtkit.util.errors import MtkitError

if TYPE_CHECKING:
    from mtkit.config.recipe import Precision
    from mtkit.model.transformer import Transformer

log = logging.getLogger(__name__)

Backends = list[Callable[[], Backend]]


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

    from mtkit.backends.edits import CheckedBackend, remembered
    from mtkit.backends.native import MismatchError, NativeBackend

    try:
        weights = TensorFile(verified_weights(folder))
        if options.uses_int8 and model.config.probe:  # rounding would hide a small difference
            remembered(model.config, lambda: NativeBackend(model, weights, kernels))
        fast = CheckedBackend(model, weights, kernels, options.uses_int8)
    except (MismatchError, ValueError, TypeError) as error:
        if is_forced:
            raise MtkitError(f"--backend native cannot run {folder}: {error}.") from None
        slow = pytorch()  # first, since it has the better message for a model that neither runs
        log.warning("The native backend cannot run %s: %s. Using PyTorch.", folder, error)
        return [lambda: slow]
    return [lambda: fast] if is_forced else [lambda: fast, pytorch]


def backends_in_memory(
    model: ModelSpec, transformer: "Transformer", precision: "Precision", cores: int
) -> Backends:
    """Choose the backends for weights that are being trained, as they are now."""
    from mtkit.backends.pytorch.backend import PyTorchBackend
    from mtkit.model.weights import probe

    backends: Backends = [lambda: PyTorchBackend(model, [transformer], precision)]
    is_suited = transformer.device.type == "cpu" and not model.subwords.constraint
    if is_suited and (kernels := native.kernels()):
        from mtkit.backends.edits import CheckedBackend
        from mtkit.backends.native import MismatchError

        config = model.config.model_copy(update={"probe": probe(model, transformer)})
        weights = {name: tensor.numpy() for name, tensor in transformer.state_dict().items()}
        with suppress(MismatchError):
            fast = CheckedBackend(replace(model, config=config), weights, kernels)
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
