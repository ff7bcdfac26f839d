"""A command's input and output: a file, or standard input and output."""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from mtkit.cli.console import exit_quietly
from mtkit.text.lines import Reading, open_input, read_blocks
from mtkit.util.files import atomic_file


def is_stdin(path: Path | None) -> bool:
    return path is None or str(path) == "-"


@contextmanager
def open_blocks(path: Path | None, reading: Reading) -> Iterator[Iterator[list[str]]]:
    if path is None or is_stdin(path):
        yield read_blocks(sys.stdin.buffer, "standard input", reading)
    else:
        with open_input(path) as stream:
            yield read_blocks(stream, str(path), reading)


@contextmanager
def open_output(output: Path | None) -> Iterator[TextIO]:
    if output is None:
        yield sys.stdout
        return
    with ExitStack() as stack:
        if output.is_file() or not output.exists():  # a device or a pipe cannot be renamed over
            output = stack.enter_context(atomic_file(output.resolve()))
        yield stack.enter_context(output.open("w", encoding="utf-8", newline="\n"))


def write_lines(sink: TextIO, lines: Iterable[str]) -> None:
    try:
        sink.writelines(line + "\n" for line in lines)
        sink.flush()  # whoever wrote to the pipe may be waiting for this answer
    except BrokenPipeError:
        exit_quietly()


def json_line(fields: dict[str, Any]) -> str:
    return json.dumps(_finite(fields), ensure_ascii=False)


def _finite(value: Any) -> Any:
    """JSON has neither infinity nor NaN."""
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
