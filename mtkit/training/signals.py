"""SIGTERM, SIGUSR1 and Ctrl-C ask a run to save and exit after the current update."""

import signal
import threading
import time
from typing import Any

from mtkit.training.group import started_by_launcher

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)
_ECHO_SECONDS = 1  # a launcher passes on a Ctrl-C that the terminal has delivered already


class StopRequest:
    """While entered, a signal is only noted. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.signal_number = 0
        self._asked_at = 0.0
        self._earlier: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            self._earlier = {number: signal.signal(number, self._note) for number in STOP_SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        # A worker that is on its way out must not die of its launcher's echo.
        is_leaving = self.signal_number and started_by_launcher()
        for number, handler in self._earlier.items():
            signal.signal(number, signal.SIG_IGN if is_leaving else handler)

    def _note(self, number: int, _frame: object) -> None:
        if not self.signal_number:
            self.signal_number, self._asked_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > self._asked_at + _ECHO_SECONDS:
            raise KeyboardInterrupt
