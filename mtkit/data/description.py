"""What a dataset is: where its text lies, how it is cleaned, and its vocabulary's size."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal
from urllib.parse import unquote, urlsplit

from pydantic import Field, PositiveInt, field_validator, model_validator

from mtkit.errors import MtkitError, UsageError
from mtkit.settings import RECIPES, Settings, find_settings, load_settings
from mtkit.text.languages import split_pair
from mtkit.text.lines import COMPRESSED_SUFFIXES

DATASETS = RECIPES / "datasets"


class Download(Settings):
    url: Annotated[str, Field(pattern=r"^(https?|file)://.*[^/]$")]
    sha256: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")] | None = None
    md5: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{32}$")] | None = None
    bytes: PositiveInt | None = None

    @model_validator(mode="after")
    def _has_one_checksum(self) -> "Download":
        if (self.sha256 is None) == (self.md5 is None):
            raise ValueError(f"give either sha256 or md5 for {self.url}.")
        return self

    @property
    def name(self) -> str:
        return PurePosixPath(unquote(urlsplit(self.url).path)).name

    @property
    def algorithm(self) -> str:
        return "sha256" if self.sha256 else "md5"

    @property
    def checksum(self) -> str:
        return str(self.sha256 or self.md5).lower()


class Corpus(Settings):
    """Two files. Each is a member of `archive`, else a download's name, else a local path."""

    source: str
    target: str
    archive: str | None = None

    @property
    def files(self) -> list[str]:
        return [self.archive] if self.archive else [self.source, self.target]


class Cleaning(Settings):
    max_length: Annotated[int, Field(ge=1, le=10_000)] = 250
    max_ratio: Annotated[float, Field(ge=1)] = 3.0
    drop_duplicates: bool = True
    drop_bad_bytes: bool = False


class Description(Settings):
    langs: str
    vocab_size: PositiveInt = 8000
    seed: Annotated[int, Field(ge=0)] = 1
    cleaning: Cleaning = Cleaning()
    generator: Literal["demo"] | None = None
    downloads: list[Download] = Field(default_factory=list)
    train: Annotated[list[Corpus], Field(min_length=1)]
    valid: Corpus | None = None
    test: Corpus | None = None

    @field_validator("langs")
    @classmethod
    def _is_pair(cls, langs: str) -> str:
        split_pair(langs)
        return langs

    @field_validator("downloads")
    @classmethod
    def _names_differ(cls, downloads: list[Download]) -> list[Download]:
        names = [download.name for download in downloads]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two downloads have the file name {name}. Keep one.")
        return downloads

    @property
    def corpora(self) -> list[Corpus]:
        return [corpus for corpus in (*self.train, self.valid, self.test) if corpus]


def load_description(name: str) -> tuple[Description, Path]:
    """A built-in or a user's description, and its file."""
    path = find_settings(name, DATASETS)
    return load_settings(Description, path, DATASETS), path


def describe_files(
    langs: str, train: Sequence[Path], valid: Path | None, test: Path | None
) -> Description:
    """Describe the user's own files, each pair of them given by its prefix."""
    try:
        languages = split_pair(langs)
    except ValueError as error:
        raise UsageError(f"--langs: {error}") from None
    corpora = [_corpus_at(prefix, languages) for prefix in train]
    return Description(
        langs=langs,
        # `--train corpus.*` names each corpus twice.
        train=list(dict.fromkeys(corpora)),
        valid=_corpus_at(valid, languages) if valid else None,
        test=_corpus_at(test, languages) if test else None,
    )


def _corpus_at(path: Path, languages: tuple[str, str]) -> Corpus:
    suffixes = ("", *COMPRESSED_SUFFIXES)
    prefix = str(path)
    if path.is_file():  # one side stands for the pair
        endings = [f".{language}{suffix}" for language in languages for suffix in suffixes]
        prefix = min((prefix.removesuffix(ending) for ending in endings), key=len)
    sides = []
    for language in languages:
        names = [f"{prefix}.{language}{suffix}" for suffix in suffixes]
        found = [name for name in names if Path(name).is_file()]
        if not found:
            raise MtkitError(
                f"{names[0]} does not exist, compressed or not. Give the prefix of two text "
                f"files: `corpus` for corpus.{languages[0]} and corpus.{languages[1]}."
            )
        sides.append(found[0])
    return Corpus(source=sides[0], target=sides[1])
