from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

from numpy import ndarray

class Activation(Enum):
    relu = 0
    gelu = 1
    gelu_tanh = 2
    swish = 3

class Kernels:
    """csrc/training.cpp describes these. Each fills the arrays that come first."""

    name: str
    def in_bf16(self) -> Kernels | None: ...
    def in_int16(self) -> Kernels | None: ...
    def matmul(
        self, c: ndarray, a: ndarray, b: ndarray, bias: ndarray | None, add: bool, /
    ) -> None: ...
    def linear_backward(self, *arrays: ndarray | None) -> None: ...
    def add_dropout(
        self, out: ndarray, x: ndarray | None, y: ndarray, rate: float, seed: int, /
    ) -> None: ...
    def saved_size(self, settings: dict[str, Any], /) -> int: ...
    def sublayer(
        self,
        out: ndarray,
        saved: ndarray,
        inputs: Sequence[ndarray | None],
        grads: Sequence[ndarray | None],
        settings: dict[str, Any],
        /,
    ) -> None: ...
    def cross_entropy(
        self, logits: ndarray, labels: ndarray, size: int, smoothing: float, strength: float, /
    ) -> float: ...
    def orthogonalize(
        self, out: ndarray, matrix: ndarray, a: float, b: float, c: float, steps: int, /
    ) -> None: ...

def supported_kernels() -> list[Kernels]: ...

class Transformer:
    def __init__(
        self,
        kernels: Kernels,
        shape: dict[str, Any],
        read: Callable[[str], ndarray],
        int8: bool,
        cores: int,
        /,
    ) -> None: ...
    def force(
        self, pairs: Sequence[tuple[list[int], list[int]]], attention: Sequence[ndarray], cores: int
    ) -> list[list[float]]: ...

class Shortlist:
    def __init__(self, model: Transformer, always: ndarray, translations: ndarray, /) -> None: ...

class Search:
    def __init__(
        self, model: Transformer, shortlist: Shortlist | None, options: dict[str, Any], cores: int
    ) -> None: ...
    def add(
        self,
        key: int,
        source: Sequence[int],
        limit: int,
        prefix: Sequence[int],
        draws: Sequence[float],
        rewards: Sequence[tuple[int, int, int, float]] = (),
        /,
    ) -> None: ...
    def advance(self, seconds: float, /) -> list[tuple[int, list[tuple[list[int], float]]]]: ...
