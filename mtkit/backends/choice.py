"""Choose the backends for a model, fastest first."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from mtkit import native
from mtkit.backends.base import Backend
from mtkit.config.options import Options
from mtkit.store.model import ModelSpec, verified_weights
from mtkit.store.tensors import TensorFile
from mtkit.util.errors import MtkitError

log = logging.getLogger(__name__)


def backends_for(
    members: Sequence[tuple[ModelSpec, Path]], options: Options, device: str | None
) -> list[Callable[[], Backend]]:
    """Several members are an ensemble. PyTorch's backend is built only if a search needs it."""

    def pytorch() -> Backend:
        from mtkit.backends.pytorch.backend import PyTorchBackend  # torch takes seconds to import

        return PyTorchBackend.load(members, device, options.half)

    is_forced = options.backend == "native"
    on_cpu = device == "cpu" or (device is None and (is_forced or not _has_gpu()))
    kernels = native.kernels() if on_cpu and options.backend != "pytorch" else None
    if not kernels or len(members) > 1:
        if is_forced:
            raise MtkitError(
                "--backend native runs one model on a CPU, and needs the compiled module with the "
                "fast paths on. Leave it out."
            )
        return [pytorch]

    from mtkit.backends.native import MismatchError, NativeBackend

    ((model, folder),) = members
    try:
        fast = NativeBackend(
            model, TensorFile(verified_weights(folder)), kernels, options.uses_int8
        )
    except (MismatchError, ValueError, TypeError) as error:
        if is_forced:
            raise MtkitError(f"--backend native cannot run {folder}: {error}.") from None
        slow = pytorch()  # first, since it has the better message for a damaged folder
        log.warning("The native backend cannot run %s: %s. Using PyTorch.", folder, error)
        return [lambda: slow]
    return [lambda: fast] if is_forced else [lambda: fast, pytorch]


def _has_gpu() -> bool:
    """torch is asked only where a driver is loaded."""
    drivers = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not any(Path(x).exists() for x in drivers):
        return False
    from mtkit.model.hardware import default_device

    return default_device().type == "cuda"
