"""Fit the micro-batch to the device's memory before the first update."""

import resource
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch

from mtkit.config.architecture import Architecture
from mtkit.config.recipe import Training
from mtkit.model.hardware import is_out_of_memory
from mtkit.model.packing import Batch
from mtkit.store.tokens import Sentences
from mtkit.text.subwords import EOS, UNK
from mtkit.training.distributed import Group
from mtkit.training.loss import Objective
from mtkit.util.errors import MtkitError
from mtkit.util.processes import memory_bytes
from mtkit.util.progress import format_bytes

# On a CPU, more gain nothing. Only a narrow model needs many, to outweigh the cost of each call.
_CPU_TOKENS, _NARROW_TOKENS, _NARROW = 1536, 4608, 256
_CPU_ACTIVATIONS = 4_000_000_000  # bytes, of all threads
_MOST_GPU_TOKENS = 16384  # more would only add padding to attention
_SHRINK = 0.75
_MARGIN = 0.1  # of a GPU's memory, for fragmentation and NCCL


def check_size(
    shape: Architecture, vocab_size: int, settings: Training, device: torch.device
) -> None:
    """Before the model is built, which would take long and end in a kill."""
    parameters = shape.parameters(vocab_size)
    copies = 1 if settings.freeze else 3 if settings.optimizer == "muon" else 4
    each = 2 if settings.lora_rank else 4 * copies  # bytes, at least
    if each * parameters > (available := device_bytes(device)):
        raise MtkitError(
            f"This model has {parameters:,} parameters. With their gradients and the optimiser "
            f"they need {format_bytes(each * parameters)}, and the device has "
            f"{format_bytes(available)}. Lower model.d_model, model.d_ff or the layers, or "
            "fine-tune with train.lora_rank=16."
        )


def device_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else memory_bytes()


def micro_batch_tokens(
    objective: Objective, batch_tokens: int, longest: int, group: Group, threads: int = 1
) -> int:
    """Padded tokens in a micro-batch, the same on every process."""
    if group.device.type != "cuda":
        shape = objective.model.shape
        if shape.d_model <= _NARROW:
            return _NARROW_TOKENS
        # The backward pass needs about one and a half numbers for each row of each matrix.
        bytes_per_token = 6 * shape.parameters(vocab_size=0) // shape.d_model
        return max(min(_CPU_TOKENS, _CPU_ACTIVATIONS // (threads * bytes_per_token)), 1)
    # A process's share has sentences of unlike lengths, so it pads to more than it holds.
    most = min(_MOST_GPU_TOKENS, 2 * batch_tokens // group.size)
    tokens = largest_that_fits(partial(_try_worst_case, objective, longest), most, longest)
    return min(group.gather(tokens))


def largest_that_fits(attempt: Callable[[int], None], most: int, longest: int) -> int:
    # The smallest goes first, so that kernels and handles load while there is room for them.
    if not _fits(attempt, longest):
        raise MtkitError(
            f"Even one pair of {longest} tokens does not fit in the device's memory. Use a "
            "smaller model, or prepare the data with a lower cleaning.max_length."
        )
    tokens = most
    while tokens > longest and not _fits(attempt, tokens):
        tokens = int(tokens * _SHRINK)
    return max(tokens, longest)


def _fits(attempt: Callable[[int], None], tokens: int) -> bool:
    fits = True
    try:
        attempt(tokens)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        fits = False
    torch.cuda.empty_cache()  # only now: the error's traceback held the attempt's tensors
    return fits


def worst_case_batch(tokens: int, longest: int, device: torch.device) -> Batch:
    """No padding to save on, and the largest attention maps."""
    count = -(-tokens // longest)
    sentences = Sentences(np.tile([UNK] * (longest - 1) + [EOS], count), np.full(count, longest))
    return Batch.of(sentences, sentences, device)


def _try_worst_case(objective: Objective, longest: int, tokens: int) -> None:
    device = objective.model.device
    reserve = int(_MARGIN * torch.cuda.get_device_properties(device).total_memory)
    # DDP has a copy of the gradients.
    reserve += sum(p.nbytes for p in objective.parameters() if p.requires_grad)
    try:
        _ballast = torch.empty(reserve, dtype=torch.uint8, device=device)
        for _ in range(2):  # the second pass finds the first one's gradients, as in an update
            objective(worst_case_batch(tokens, longest, device)).backward()
    finally:
        objective.zero_grad()


def peak_memory(device: torch.device) -> int:
    """The most bytes that this process has held on its device."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


@contextmanager
def explaining_memory_errors() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise MtkitError(
            "Out of memory. Lower train.micro_batch_tokens (`--dry-run` shows its value), which "
            "leaves the updates as they are, and run again to resume."
        ) from None
