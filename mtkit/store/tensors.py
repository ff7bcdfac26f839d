"""Read and write a safetensors file one tensor at a time.

The library keeps the whole file in memory, and has no bf16 without torch.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_ENTRY_BYTES = 256  # of the header, at most


class TensorFile(Mapping[str, np.ndarray]):
    """Every tensor comes as fp32. One that is stored so is only mapped."""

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
        values = np.asarray(np.memmap(self._path, _TYPES[entry["dtype"]], "c", offset, count))
        if entry["dtype"] == "BF16":  # the upper half of an fp32
            values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
        return np.require(values, np.float32, ["ALIGNED"]).reshape(entry["shape"])

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def write_tensor_stream(
    path: Path, count: int, tensors: Iterable[tuple[str, str, np.ndarray]]
) -> None:
    """Write `count` tensors, each a name, a safetensors type and its numbers, holding just one."""
    entries, reserved = {}, _ENTRY_BYTES * (count + 1)
    with path.open("wb") as file:
        start = file.seek(8 + reserved)
        for name, kind, values in tensors:
            offsets = [file.tell() - start, file.tell() - start + file.write(values.data)]
            entries[name] = {"dtype": kind, "shape": values.shape, "data_offsets": offsets}
        file.seek(0)
        file.write(reserved.to_bytes(8, "little") + json.dumps(entries).encode().ljust(reserved))
