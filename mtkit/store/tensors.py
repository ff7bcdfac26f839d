"""Read a safetensors file one tensor at a time, as fp32.

The library maps the whole file, which then counts as memory in use, and has no bf16 without torch.
"""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class TensorFile(Mapping[str, np.ndarray]):
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            size = min(int.from_bytes(file.read(8), "little"), path.stat().st_size)
            self._entries = dict(json.loads(file.read(size)))
            self._start = file.tell()
        self._entries.pop("__metadata__", None)

    def __getitem__(self, name: str) -> np.ndarray:
        entry = self._entries[name]
        offset, count = self._start + entry["data_offsets"][0], math.prod(entry["shape"])
        values = np.fromfile(self._path, _TYPES[entry["dtype"]], count, offset=offset)
        if entry["dtype"] == "BF16":  # the upper half of an fp32
            values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(entry["shape"])

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
