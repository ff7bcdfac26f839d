"""Progress on stderr: a live bar on a terminal, a plain line now and then in a log.

Both show the same figures, which the worker sets on a plain `Task`. rich.progress would need a
second set of them for the log, so only rich's bar and live display are used.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from mtkit.util.progress import Task, format_bytes, format_duration

STDERR = Console(stderr=True)
_SECONDS_BETWEEN_LINES = 15


@contextmanager
def show(task: Task) -> Iterator[Task]:
    meter = _Meter(task)
    if STDERR.is_interactive:
        with Live(meter, console=STDERR, transient=True, redirect_stdout=False):
            yield task
        return

    finished = threading.Event()

    def write_lines() -> None:
        # A line each quarter of a minute at first, thinning out to one in ten minutes.
        while not finished.wait(min(600, max(_SECONDS_BETWEEN_LINES, meter.elapsed() / 20))):
            STDERR.out(f"{task.name}: {meter.figures()}", highlight=False)

    threading.Thread(target=write_lines, daemon=True).start()
    try:
        yield task
    finally:
        finished.set()


class _Meter:
    def __init__(self, task: Task) -> None:
        self._task, self._began, self._done_before = task, time.monotonic(), task.done

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def figures(self) -> str:
        task = self._task
        rate = (task.done - self._done_before) / max(self.elapsed(), 1e-9)
        parts = [f"{task.done / task.total:.0%}"] if task.total else []
        if task.unit == "bytes":
            parts += [format_bytes(task.done), f"{format_bytes(rate)}/s"]
        elif task.unit:
            parts += [f"{task.done:,.0f} {task.unit}", f"{rate:,.0f}/s"]
        if task.status:
            parts.append(task.status)
        if task.total and rate > 0:
            parts.append(f"{format_duration((task.total - task.done) / rate)} left")
        else:
            parts.append(f"{format_duration(self.elapsed())} so far")
        return ", ".join(parts)

    def __rich__(self) -> RenderableType:
        row = Table.grid(padding=(0, 1))
        bar = ProgressBar(self._task.total, self._task.done, width=16)
        row.add_row(Text(self._task.name), bar, Text(self.figures()))
        return row
