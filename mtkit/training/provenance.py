"""What a run records of the code, the command and the machine that made it."""

import json
import platform
import shlex
import shutil
import subprocess
import sys
from datetime import datetime, timezone
from importlib.metadata import distributions, version
from pathlib import Path

from mtkit import __version__
from mtkit.model.hardware import device_name
from mtkit.store.model import WEIGHTS_FILE, read_config
from mtkit.store.run import Launch
from mtkit.training.checkpoints import Call
from mtkit.training.distributed import Group
from mtkit.util.source import PACKAGE, code_hash

_CHECKOUT = PACKAGE.parent
# The files that decide which weights a recipe gives.
_TRAINING_CODE = [
    *(path for name in ("model", "training") for path in (PACKAGE / name).rglob("*.py")),
    *(PACKAGE / "config" / name for name in ("architecture.py", "positions.py")),
]


def describe_launch(call: Call, step: int, init: Path | None, group: Group) -> Launch:
    libraries = {name: version(name) for name in ("torch", "numpy", "sentencepiece", "sacrebleu")}
    return Launch(
        step=step,
        time=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        command=shlex.join(["mtkit", *sys.argv[1:]]).encode(errors="replace").decode(),
        versions={"mtkit": __version__, "python": platform.python_version(), **libraries},
        commit=_commit(),
        code=code_hash(_TRAINING_CODE),
        resumed_from=call.resume_from,
        devices=f"{group.size} x {device_name(group.device)}",
        init=str(call.recipe.init) if init else None,
        init_sha256=read_config(init).checksums.get(WEIGHTS_FILE) if init else None,
    )


def _commit() -> str | None:
    if (_CHECKOUT / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        done = subprocess.run(command, cwd=_CHECKOUT, capture_output=True, text=True, check=False)
        return done.stdout.strip() or None
    # pip notes it when it installs from a git URL.
    notes = (
        json.loads(x.read_text("direct_url.json") or "{}") for x in distributions(name="mtkit")
    )
    return next((note["vcs_info"]["commit_id"] for note in notes if "vcs_info" in note), None)
