"""How long work reports its progress. Nothing shows until a front end sets `display`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass


@dataclass
class Task:
    """The worker writes these fields, and a display reads them whenever it likes."""

    name: str
    unit: str = ""
    total: float | None = None
    done: float = 0
    status: str = ""
    is_abandoned: bool = False  # whoever waits for the result may set this, to stop the work


def hidden(task: Task) -> AbstractContextManager[Task]:
    return nullcontext(task)


display: Callable[[Task], AbstractContextManager[Task]] = hidden
# How the front end sets up `display` and the log. Worker processes call it too.
set_up: Callable[[], None] | None = None


def track(
    name: str, unit: str = "", total: float | None = None, done: float = 0
) -> AbstractContextManager[Task]:
    return display(Task(name, unit, total, done))


def format_count(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (count != 1)}"


def format_bytes(count: float) -> str:
    from humanize import naturalsize

    return naturalsize(count)


def format_duration(seconds: float) -> str:
    """A figure for a table. humanize would round 90 minutes to hours, or spell out two units."""
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"
