"""How soon, and in how much memory, training starts and resumes on an index of En-Fr's size.

The model is the demo's, so that the figures are those of the data. An update has 25,000 tokens.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import MTKIT, machine, peak_memory
from synthetic import write_random_prepared

from mtkit.util.progress import format_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=36_000_000)
    args = parser.parse_args()
    print(f"{machine()}; {args.pairs:,} pairs; the whole command, with one update and its save")
    with tempfile.TemporaryDirectory() as folder:
        write_random_prepared(Path(folder, "data"), args.pairs, vocab_size=800)
        command = [*MTKIT, "train", "demo", "data=data", "--devices=1"]
        for steps, label in enumerate(("Start", "Resume"), 1):
            began = time.monotonic()
            keys = ["train.batch_tokens=25000", f"train.steps={steps}"]
            with subprocess.Popen(command + keys, cwd=folder) as job, peak_memory(job.pid) as peak:
                if job.wait():
                    sys.exit(1)
            memory = f"{format_bytes(peak.bytes)} resident, {format_bytes(peak.private)} private"
            print(f"{label}: {time.monotonic() - began:.1f} s, {memory}")


if __name__ == "__main__":
    main()
