"""A text argument: a file, or standard input when it is `-` or left out."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from mtkit.text.lines import read_blocks
from mtkit.text.streams import Reading, open_input


def is_stdin(path: Path | None) -> bool:
    return path is None or str(path) == "-"


@contextmanager
def open_blocks(path: Path | None, reading: Reading) -> Iterator[Iterator[list[str]]]:
    if path is None or is_stdin(path):
        yield read_blocks(cast(io.BufferedIOBase, sys.stdin.buffer), "standard input", reading)
    else:
        with open_input(path) as stream:
            yield read_blocks(stream, str(path), reading)
