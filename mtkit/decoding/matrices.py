"""A fast path for inference: linear layers packed for the kernel that is quick here.

torch has no public interface to packed weights on a CPU. So each kernel is tried first, and one
that this torch or this processor lacks leaves the plain product.
"""

import logging
import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn

from mtkit.model.hardware import DTYPES, Precision

log = logging.getLogger(__name__)

# Smaller matrices gain less than the kernels cost to call, and oneDNN's to compile for each batch.
LEAST_WEIGHTS = 1 << 17
LEAST_PACKED_INPUTS = 256
_USUAL_ROWS = 128


def linear_maker(
    device: torch.device, precision: Precision, int8: bool
) -> Callable[[Tensor, Tensor | None], nn.Module]:
    """From a layer's weight and bias to the fastest layer for its size."""
    on_cpu = device.type == "cpu"
    if int8 and on_cpu and not works(Int8Linear):
        log.warning("This torch has no int8 kernel for this processor. Going on in fp32.")
        int8 = False
    can_pack = on_cpu and works(PackedLinear)

    @torch.no_grad()
    def fastest(weight: Tensor, bias: Tensor | None) -> nn.Module:
        if on_cpu and weight.numel() >= LEAST_WEIGHTS:
            if int8:
                return Int8Linear(weight, bias)
            if can_pack and weight.shape[1] >= LEAST_PACKED_INPUTS:
                return PackedLinear(weight, bias)
        return PlainLinear(weight, bias, DTYPES[precision])

    return fastest


class PlainLinear(nn.Module):
    """In its precision once and for all, where autocast would convert it at each call."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self._weight = weight.detach().to(dtype)
        if weight.is_cpu:  # column by column, MKL reads it up to twice as fast for a few rows
            self._weight = self._weight.T.contiguous().T
        self._bias = None if bias is None else bias.detach().to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self._weight, self._bias)


class PackedLinear(nn.Module):
    """fp32 in oneDNN's layout, which spares each product a copy of the weights."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), _USUAL_ROWS)
        self._bias = None if bias is None else bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")


class Int8Linear(nn.Module):
    """On FBGEMM, which picks AVX2, AVX-512 or VNNI. Each row of the input has a scale of its own,
    so that a sentence's batch has no say in its result."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        # Seven bits: without VNNI, two products of bytes are summed in 16 bits.
        scales = weight.abs().amax(dim=1).clamp(min=1e-12).double() / 63
        zeros = torch.zeros(len(weight), dtype=torch.int64)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # quantised tensors are deprecated
            rounded = torch.quantize_per_channel(weight.detach(), scales, zeros, 0, torch.qint8)
            self._weight = torch.ops.quantized.linear_prepack(rounded, None)
        self._bias = None if bias is None else bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        scale = x.abs().amax(dim=1, keepdim=True).clamp_(min=1e-12)
        y = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32(
            x / scale, 1 / 127, 128, self._weight
        )
        return y.mul_(scale) if self._bias is None else torch.addcmul(self._bias, y, scale, out=y)


def works(kernel: Callable[[Tensor, Tensor], nn.Module]) -> bool:
    ones = torch.ones(8, 8)
    try:
        return torch.allclose(kernel(ones, ones[0])(ones), 9 * ones, atol=0.1)
    except (AttributeError, RuntimeError, NotImplementedError):
        return False
