"""`distil` and `back_translate`: train on text that a model wrote. Each of their steps resumes."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mtkit.api.average import average
from mtkit.api.lines import translate_lines
from mtkit.api.prepare import prepare
from mtkit.api.train import train as train_run
from mtkit.config.prompt import SEVERAL
from mtkit.config.recipe import find_recipe, load_recipe
from mtkit.convert.hub import locate
from mtkit.data.own_files import describe_files
from mtkit.store.model import CONFIG_FILE, ModelSpec
from mtkit.store.run import RUNS, has_current_average
from mtkit.text.lines import Reading, normalize, read_lines
from mtkit.text.splicing import spliced
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import Paths, as_paths, atomic_file, checksum

log = logging.getLogger(__name__)

_MOST_SPLICED_FROM = 1_000_000  # lines, which are held in memory


@dataclass(frozen=True)
class SyntheticResult:
    path: Path  # the run, which holds its model
    data: Path  # the prepared folder


def distil(
    name: str,
    *overrides: str,
    teacher: Paths,
    text: str | Path,
    langs: str | None = None,
    valid: str | Path | None = None,
    augment: int = 0,
    recipe: str | Path = "student",
    vocab_size: int | None = None,
    devices: int | None = None,
) -> SyntheticResult:
    """Train a small, fast model on a teacher's translations (Kim and Rush 2016)."""
    steps, text = _Steps(name, recipe, overrides, vocab_size, devices), Path(text)
    if not (teachers := as_paths(teacher)):
        raise UsageError("Name a --teacher.")
    prompt, direction = ModelSpec.read(locate(teachers[0])).prompt_for(langs)
    if SEVERAL in direction:
        raise UsageError(f"The teacher has several directions. {prompt.describe()}")
    langs = langs or "-".join(map(prompt.usual_code, direction))
    _check_files(langs, as_paths(valid), text)
    reading = Reading((langs.split("-")[0],))
    lines: Iterable[str] = read_lines(text, reading)
    if augment:
        sample = islice(read_lines(text, reading), _MOST_SPLICED_FROM)
        lines = chain(lines, spliced(list(map(normalize, sample)), augment))
    synthetic = steps.translate(text, lines, teachers, langs, augment)
    # The pairs are aligned by construction, though a weak teacher's may not look so.
    checks = {"allow_suspect": True, "similarity_filter": False}
    return steps.train(name, langs=langs, train=synthetic, valid=valid, **checks)


def back_translate(
    name: str,
    *overrides: str,
    langs: str,
    train: Paths,
    text: str | Path,
    valid: str | Path | None = None,
    model: Paths = None,
    allow_suspect: bool = False,
    recipe: str | Path = "auto",
    vocab_size: int | None = None,
    devices: int | None = None,
) -> SyntheticResult:
    """Learn from text in the target language too, by translating it back (Sennrich et al. 2016)."""
    steps, text = _Steps(name, recipe, overrides, vocab_size, devices), Path(text)
    _check_files(langs, as_paths(train) + as_paths(valid), text)
    if "," in langs:
        raise UsageError("--langs takes one direction here, such as en-de.")
    source, target = langs.split("-")
    backwards = f"{target}-{source}"
    real: dict[str, Any] = {"train": train, "valid": valid, "allow_suspect": allow_suspect}
    if not any(read_lines(text, Reading((target,)))):
        raise MtkitError(f"{text} has no text. Give one sentence on each line.")
    if models := as_paths(model):  # refuse a wrong corpus now, and not after translating
        with TemporaryDirectory() as folder:
            prepare(name, langs=langs, out=Path(folder, name), **real)
    else:
        models = [steps.train(f"{name}-reverse", langs=backwards, **real).path]
    synthetic = steps.translate(text, read_lines(text, Reading((target,))), models, backwards)
    real["allow_suspect"] = True  # the real pairs have passed, and the others are our own
    return steps.train(name, langs=langs, back_translated=synthetic, **real)


@dataclass(frozen=True)
class _Steps:
    name: str
    recipe: str | Path
    overrides: Sequence[str]
    vocab_size: int | None
    devices: int | None

    def __post_init__(self) -> None:
        """Show a typo now, and not after hours of translating."""
        if Path(self.name).name != self.name or self.name in ("", "..") or "=" in self.name:
            raise UsageError(f"NAME is {self.name!r}. Give a plain name, such as student.")
        load_recipe(find_recipe(str(self.recipe)), ["data=data", *self.overrides])

    def translate(
        self, text: Path, lines: Iterable[str], models: list[Path], langs: str, augment: int = 0
    ) -> Path:
        """Write the lines and their translations, and return the prefix of the two files.

        Their folder is named after all that they come from, so other input is translated anew.
        """
        configs = [checksum(locate(model) / CONFIG_FILE) for model in models]
        origins = [checksum(text), *configs, tuple(langs.split("-")), augment]
        digest = hashlib.sha256(repr(origins).encode()).hexdigest()[:12]
        prefix = Path("data", f"{self.name}-text", digest, "synthetic")
        source, target = (prefix.with_suffix(f".{code}") for code in langs.split("-"))
        if not source.exists():
            with atomic_file(source, like=text) as temporary, temporary.open("wb") as file:
                file.writelines(f"{normalize(line)}\n".encode() for line in lines if line.strip())
        if not target.exists():
            search: dict[str, Any] = {"langs": langs, "protect": False, "int8": True}
            translate_lines(source, model=models, output=target, devices=self.devices, **search)
        return prefix

    def train(self, name: str, **files: Any) -> SyntheticResult:
        """Prepare, train and average."""
        data = prepare(name, vocab_size=self.vocab_size, **files)
        for warning in data.warnings:
            log.warning("%s", warning)
        log.info("Prepared %s, with %s of %s pairs.", data.path, f"{data.kept:,}", f"{data.read:,}")
        keys = [*self.overrides, f"data={data.path}"]
        run = train_run(self.recipe, *keys, out=RUNS / name, devices=self.devices)
        if run.verdict and run.verdict.is_warning:
            log.warning("%s", run.verdict.message)
        if not has_current_average(run.path):
            average(run.path)
        return SyntheticResult(run.path, data.path)


def _check_files(langs: str, parallel: list[Path], text: Path) -> None:
    """Check that the input files exist."""
    if not text.is_file():
        raise MtkitError(f"{text} is not a file. Check the path.")
    for corpus in describe_files(langs, parallel).train if parallel else ():
        if corpus.file and not Path(corpus.archive or corpus.file).is_file():
            raise MtkitError(f"{corpus.name} does not exist. Check the path.")
