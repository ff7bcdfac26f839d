"""A model folder: config.json, the weights, the subwords and a shortlist. It needs no more."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, model_validator

from mtkit.config.architecture import Architecture, Search
from mtkit.config.prompt import SEVERAL, Direction, Prompt
from mtkit.parsing.subwords import read_subwords
from mtkit.store.header import FORMAT_VERSION, Header, read_header
from mtkit.store.shortlist import SHORTLIST_FILE, Shortlist
from mtkit.text.subwords import EOS, SUBWORDS_FILE, TARGET_SUBWORDS_FILE, Subwords
from mtkit.util.errors import DamagedError, MtkitError
from mtkit.util.files import Layout, checksum, verify

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
MODEL_LAYOUT = Layout(
    (WEIGHTS_FILE, SUBWORDS_FILE), (CONFIG_FILE, TARGET_SUBWORDS_FILE, SHORTLIST_FILE)
)
REMEDY = "Copy the model's folder again, or use another checkpoint."
METRIC_LABELS = {"chrf": "chrF", "bleu": "BLEU", "f1": "F1"}


class Validation(BaseModel):
    perplexity: float
    score: float  # with greedy search
    metric: Literal["chrf", "bleu", "f1"] = "bleu"
    signature: str = ""
    bleu: float | None = None  # beside chrF, which is blind to spaces and forgives word forms
    directions: dict[str, float] = {}  # each one's score, if there are several; `score` is the mean

    @property
    def label(self) -> str:
        return METRIC_LABELS[self.metric]

    @property
    def rank(self) -> tuple[float, float]:
        """The better of two validations has the higher rank."""
        return self.score, -self.perplexity


class TrainedOn(BaseModel):
    """A corpus that a model has seen. Its name is the user's secret, and is left out."""

    pairs: int
    weight: float = 1
    held_out: float = 0


class Origin(BaseModel):
    """What a model card tells. It names no file, since models get published."""

    imported_from: str | None = None
    revision: str | None = None  # of that model on the hub
    license: str | None = None
    corpora: tuple[TrainedOn, ...] = ()  # of all stages of training
    first_stage: int = 1  # how many of those a model from scratch was trained on
    recipe: dict[str, Any] = {}  # of the last stage


class ModelConfig(Header):
    source_language: str  # the direction to take when none is given, or twice `SEVERAL`
    target_language: str
    prompt: Prompt | None = None
    vocab_size: int
    max_source_length: int  # pieces; a longer sentence is translated in parts
    model: Architecture
    search: Search
    origin: Origin = Origin()
    steps: tuple[int, ...] = ()  # of the checkpoints that these weights are the average of
    validation: Validation | None = None  # of these weights
    is_scheduled: bool = False  # a checkpoint that the recipe asked for, and no signal caused
    averaged_at: int | None = None  # the run's newest step at that time
    probe: tuple[float, ...] = ()  # the training code's scores for `probe_pair`
    shortlist_directions: tuple[str, ...] = ()  # that the shortlist suits; by default all
    frozen_sha256: str | None = None  # of the weights that a LoRA checkpoint's are added to
    checksums: Mapping[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, fields: Any) -> Any:
        """Up to version 2, every scheduled checkpoint was validated, and an average carried
        the score of its best checkpoint."""
        if fields.get("format_version", FORMAT_VERSION) > 2:
            return fields
        validation = None if len(fields.get("steps") or ()) > 1 else fields.get("validation")
        return fields | {"validation": validation, "is_scheduled": bool(validation)}

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_language, self.target_language

    @property
    def langs(self) -> str:
        return "-".join(self.languages)


@dataclass(frozen=True)
class ModelSpec:
    """All of a model but its weights, which each backend loads in its own way."""

    config: ModelConfig
    subwords: Subwords
    shortlist: Shortlist | None = None

    @classmethod
    def read(cls, folder: Path) -> "ModelSpec":
        config = read_config(folder)
        for name in sorted({SUBWORDS_FILE, *config.checksums} - {WEIGHTS_FILE}):
            verify(folder / name, config.checksums.get(name), REMEDY)
        has_shortlist = SHORTLIST_FILE in config.checksums
        shortlist = Shortlist.read(folder / SHORTLIST_FILE) if has_shortlist else None
        model = cls(config, read_subwords(folder), shortlist)
        if len(model.subwords) != config.vocab_size or (
            shortlist and not shortlist.fits(config.vocab_size)
        ):
            raise DamagedError(
                f"{folder / CONFIG_FILE} does not fit the subwords or the shortlist", REMEDY
            )
        return model

    def write(self, folder: Path) -> None:
        """Complete a new folder that holds the weights. The caller renames it into place."""
        self.subwords.write(folder)
        if self.shortlist:
            self.shortlist.write(folder)
        checksums = {path.name: checksum(path) for path in sorted(folder.iterdir())}
        self.config.model_copy(update={"checksums": checksums}).write(folder / CONFIG_FILE)

    def prompt_for(self, langs: str | None) -> tuple[Prompt, Direction]:
        """How to ask for that direction, or for the default one."""
        config, default = self.config, Direction(*self.config.languages)
        prompt = config.prompt or Prompt(directions=(config.langs,))
        if langs is None:
            return prompt, (SEVERAL not in default and prompt.find(*default)) or default
        if not config.prompt:  # 0.1.0 imported OPUS-MT's tags without one
            prompt = Prompt.of_tags(self.subwords, config.source_language) or prompt
        return prompt, prompt.direction(langs)

    def translates(self, directions: Iterable[str]) -> bool:
        try:
            return all(map(self.prompt_for, directions))
        except MtkitError:
            return False

    def all_directions(self) -> list[Direction]:
        config = self.config
        prompt = config.prompt or Prompt.of_tags(self.subwords, config.source_language)
        return prompt.all_directions() if prompt else [Direction(*config.languages)]

    @property
    def max_pieces(self) -> int:
        """Of an input or output. One position is for EOS."""
        return self.config.model.max_positions - 1


def read_config(folder: Path) -> ModelConfig:
    return read_header(ModelConfig, folder / CONFIG_FILE, REMEDY)


def verified_weights(folder: Path) -> Path:
    verify(folder / WEIGHTS_FILE, read_config(folder).checksums.get(WEIGHTS_FILE), REMEDY)
    return folder / WEIGHTS_FILE


def probe_pair(model: ModelSpec) -> tuple[list[int], list[int]]:
    """Arbitrary pieces, whose scores show whether two backends compute the same.

    A stored probe has its own length. A limit on how far attention looks shows only in a long one.
    """
    ordinary, stored = model.config.vocab_size - EOS - 1, model.config.probe
    length = min(model.max_pieces, len(stored) - 1 if stored else 72)
    pieces = [EOS + 1 + 7919 * index % ordinary for index in range(length)]
    return pieces[::-1], pieces
