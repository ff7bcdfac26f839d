"""A command's input and output: a file, or standard input and output."""

import json
import math
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from mtkit.text.lines import Reading, open_input, read_blocks
from mtkit.util.files import Sources, atomic_file, blaming, exclusive, hidden_beside, is_stream

NEXT_ROW = "\r"  # between the rows of one line's result. No normalised text holds it


class Sink(NamedTuple):
    write: Callable[[Sequence[str]], None]  # takes one result for each line
    done: int = 0  # lines that an earlier run has written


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
def open_output(output: Path | None, job: str, like: Sources) -> Iterator[Sink]:
    """A file grows in a hidden folder beside it, under a first line that names the `job`. After
    a kill, the same job goes on there."""
    if output is None:
        yield Sink(partial(_write_at_once, sys.stdout))
    elif is_stream(output):
        with output.open("w", encoding="utf-8", newline="\n") as stream:
            yield Sink(partial(_write_at_once, stream))
    else:
        with blaming(output), _open_partial(output, f"# mtkit job {job}\n".encode(), like) as sink:
            yield sink


@contextmanager
def _open_partial(output: Path, header: bytes, like: Sources) -> Iterator[Sink]:
    folder = hidden_beside(output.resolve(), "mtkit-partial")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    busy = f"Another job is writing {output}. Choose another --output."
    with exclusive(folder, busy), (folder / "lines").open("a+b") as file:
        file.seek(0)
        done, size = 0, len(header) * (file.readline(len(header)) == header)
        for line in file if size else ():
            if not line.endswith(b"\n") or b"\0" in line:  # torn by a kill, or by a power cut
                break
            done, size = done + 1, size + len(line)
        file.truncate(size)

        def write(results: Sequence[str]) -> None:
            file.write("".join(f"{result}\n" for result in results).encode())
            file.flush()

        try:
            file.write(b"" if size else header)
            file.flush()
            yield Sink(write, done)
            file.seek(len(header))
            with atomic_file(output, like) as temporary, temporary.open("wb") as whole:
                while chunk := file.read(1 << 20):
                    whole.write(chunk.replace(NEXT_ROW.encode(), b"\n"))
        except BaseException:
            if (folder / "lines").stat().st_size <= len(header):
                shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(folder, ignore_errors=True)


def _write_at_once(stream: IO[str], results: Sequence[str]) -> None:
    stream.writelines(result.replace(NEXT_ROW, "\n") + "\n" for result in results)
    stream.flush()  # whoever wrote to the pipe may be waiting for this answer


def json_line(fields: dict[str, Any]) -> str:
    return json.dumps(_finite(fields), ensure_ascii=False)


def _finite(value: Any) -> Any:
    """JSON has neither infinity nor NaN."""
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
