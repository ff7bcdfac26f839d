"""The `mtkit` command, and `python -m mtkit`, which torchrun starts."""

import gc
import os
import signal
import sys


def main() -> None:
    # OpenMP's threads spin while they wait, which beside another program takes all their time.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # As an exit, so that temporary files and worker processes are cleared away.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Imports make many objects and no garbage. The usual threshold of 700 slows the start.
    gc.set_threshold(50_000)
    try:  # Ctrl-C may come while these load
        from mtkit.cli.app import app
        from mtkit.cli.console import reporting

        with reporting():
            app(prog_name="mtkit")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
