"""COMET, through its own command. Its package cannot share an environment with mtkit."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mtkit.scoring.metrics import Lines, Metric, Statistics
from mtkit.util.errors import MtkitError
from mtkit.util.files import checksum


class Comet(Metric):
    """`model` is a name on the hub, a checkpoint, or a folder with checkpoints/model.ckpt."""

    name, label, decimals = "comet", "COMET", 4

    def __init__(self, model: str | Path, sources: Lines) -> None:
        if not (command := shutil.which("comet-score")):
            raise MtkitError(
                "--comet needs COMET's command, comet-score, on the PATH. Install it in an "
                "environment of its own: pipx install unbabel-comet"
            )
        self._command, self._sources = Path(command).resolve(), sources
        self._model = self._identity = str(model)
        path = Path(model)
        checkpoint = path / "checkpoints" / "model.ckpt" if path.is_dir() else path
        if checkpoint.is_file():
            self._model, self._identity = str(checkpoint), f"sha256-{checksum(checkpoint)[:12]}"
        elif len(path.parts) > 1 and Path(path.parts[0]).exists():  # a path is not for the hub
            raise MtkitError(f"{checkpoint} does not exist. Give --comet a checkpoint of COMET.")

    def statistics(self, hypotheses: Lines, references: Sequence[Lines]) -> Statistics:
        """COMET takes one reference, so a line gets the mean of its scores against each."""
        scores = np.mean([self._run(hypotheses, reference) for reference in references], axis=0)
        return np.column_stack([scores, np.ones(len(scores))])

    def score(self, totals: Statistics) -> float:
        return float(totals[0] / totals[1])

    def signature(self, reference_count: int = 1) -> str:
        libraries = self._command.parent.parent.glob("lib/python*/site-packages")
        installed = distributions(name="unbabel-comet", path=list(map(str, libraries)))
        version = next((package.version for package in installed), "unknown")
        return f"nrefs:{reference_count}|model:{self._identity}|version:{version}"

    def _run(self, hypotheses: Lines, reference: Lines) -> list[float]:
        texts = {"sources": self._sources, "translations": hypotheses, "references": reference}
        with TemporaryDirectory() as folder:
            output = Path(folder, "scores.json")
            command = [str(self._command), "--quiet", "--only_system", f"--model={self._model}"]
            for name, lines in texts.items():
                Path(folder, name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
                command += [f"--{name}", str(Path(folder, name))]
            done = subprocess.run([*command, f"--to_json={output}"], capture_output=True)
            if done.returncode:
                cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise MtkitError(f"comet-score failed with the model {self._model}: {cause}")
            (rows,) = json.loads(output.read_bytes()).values()
        return [row["COMET"] for row in rows]
