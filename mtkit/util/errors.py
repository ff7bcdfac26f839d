"""Errors that a user can fix. The command line prints them without a traceback."""

import importlib
from types import ModuleType


class MtkitError(Exception):
    """The message names the file, the line where there is one, and the remedy."""


class UsageError(MtkitError):
    """The call itself is wrong."""


class DamagedError(MtkitError):
    """A stored folder is incomplete, or is not what was written."""

    def __init__(self, fault: str, remedy: str) -> None:
        super().__init__(fault, remedy)  # both, so that it survives the way from a worker
        self.fault = fault

    def __str__(self) -> str:
        return ". ".join(self.args)


class StoppedError(MtkitError):
    """A signal asked for a stop, and the work so far is saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message, signal_number)
        self.signal_number = signal_number

    def __str__(self) -> str:
        return str(self.args[0])


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing_extra(extra) from None


def missing_extra(extra: str) -> MtkitError:
    return MtkitError(
        f"This needs mtkit's `{extra}` extra. In mtkit's folder, run: pip install -e '.[{extra}]'"
    )
