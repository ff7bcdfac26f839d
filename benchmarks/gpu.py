"""Training speed of base and big on every visible GPU, on random pieces with WMT's lengths."""

import subprocess
import sys
import tempfile
from pathlib import Path

from synthetic import write_random_prepared


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_random_prepared(Path(folder, "data"), 200_000, vocab_size=37_000)
        for keys in (["base"], ["base", "train.compile=true"], ["big"]):
            print(f"\n{' '.join(keys)}", flush=True)
            command = [sys.executable, "-m", "mtkit", "train", *keys, "data=data", "--dry-run"]
            subprocess.run(command, cwd=folder, check=True)


if __name__ == "__main__":
    main()
