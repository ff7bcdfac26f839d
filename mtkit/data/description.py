"""What a dataset is: where its text lies, how it is cleaned, and its vocabulary's size."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

from pydantic import Field, PositiveInt, TypeAdapter, field_validator, model_validator

from mtkit.config.settings import RECIPES, Settings, find_settings, load_settings
from mtkit.text.languages import PARSING, split_pair

DATASETS = RECIPES / "datasets"


class Download(Settings):
    url: Annotated[str, Field(pattern=r"^(https?|file)://.*[^/]$")]
    sha256: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")] | None = None
    md5: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{32}$")] | None = None
    bytes: PositiveInt | None = None

    @model_validator(mode="after")
    def _has_a_name_and_a_checksum(self) -> "Download":
        if self.name in ("", "..") or not self.name.isprintable():
            raise ValueError(f"{self.url} must end in the name of a file.")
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
    """A corpus is two files, one file with both sides, or a folder of memories and catalogues.

    Each file is a member of `archive`, else a download's name, else a local path.
    """

    source: str | None = None
    target: str | None = None
    file: str | None = None
    archive: str | None = None
    langs: str | None = None  # its direction, where the dataset has several
    columns: tuple[str, str] | None = None
    weight: Annotated[float, Field(gt=0, le=1000)] = 1
    back_translated: bool = False

    @model_validator(mode="after")
    def _has_one_form(self) -> "Corpus":
        if not bool(self.source) == bool(self.target) != bool(self.file):
            raise ValueError("give a corpus either `source` and `target`, or `file`.")
        return self

    @property
    def members(self) -> list[str]:
        return [name for name in (self.source, self.target, self.file) if name]

    @property
    def files(self) -> list[str]:
        return [self.archive] if self.archive else self.members

    @property
    def name(self) -> str:
        return f"{self.archive}:{self.members[0]}" if self.archive else self.members[0]


class Cleaning(Settings):
    max_length: Annotated[int, Field(ge=1, le=10_000)] = 250
    max_ratio: Annotated[float, Field(ge=1)] = 3.0
    drop_duplicates: bool = True
    drop_bad_bytes: bool = False
    drop_held_out: bool = True  # else only the very pairs of the validation and test sets
    language_filter: bool = False
    similarity_filter: bool = True
    allow_suspect: bool = False
    # For each language, what to write in place of a character.
    characters: dict[str, dict[Annotated[str, Field(min_length=1)], str]] = Field(default={})


class Description(Settings):
    langs: str
    vocab_size: PositiveInt | None = None  # by default it follows from the text
    temperature: Annotated[float, Field(ge=1)] = 5.0  # evens out the directions' sizes
    seed: Annotated[int, Field(ge=0)] = 1
    cleaning: Cleaning = Cleaning()
    generator: Literal["demo"] | None = None
    downloads: list[Download] = Field(default_factory=list)
    train: Annotated[list[Corpus], Field(min_length=1)]
    valid: Corpus | list[Corpus] | None = None  # one for each direction
    test: Corpus | list[Corpus] | None = None

    @field_validator("langs")
    @classmethod
    def _is_pair(cls, langs: str) -> str:
        split_directions(langs)
        return langs

    @model_validator(mode="after")
    def _corpora_name_their_direction(self) -> "Description":
        for corpus in self.corpora:
            if corpus.langs not in (*self.directions, *[None] * (len(self.directions) == 1)):
                raise ValueError(f"give {corpus.name} a `langs`, one of {self.langs}.")
        for langs in self.directions:
            if not _of(langs, self.train):
                raise ValueError(f"no corpus of `train` has {langs}. Add one.")
            if max(len(_of(langs, each)) for each in (self.valid, self.test)) > 1:
                raise ValueError(f"give at most one `valid` and one `test` for {langs}.")
        for language in self.cleaning.characters:
            if language not in self.langs.replace(",", "-").split("-"):
                raise ValueError(f"cleaning.characters has {language}, but `langs` has not.")
        return self

    @field_validator("valid", "test", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        """A plain union would report the faults of both forms."""
        kind: Any = list[Corpus] if isinstance(value, list) else Corpus | None
        return TypeAdapter(kind).validate_python(value)

    @property
    def directions(self) -> list[str]:
        return self.langs.split(",")

    def parts(self) -> list["Description"]:
        """Make a description for each direction, with at most one `valid` and `test`."""
        return [
            self.model_copy(
                update={
                    "langs": langs,
                    "train": _of(langs, self.train),
                    "valid": next(iter(_of(langs, self.valid)), None),
                    "test": next(iter(_of(langs, self.test)), None),
                }
            )
            for langs in self.directions
        ]

    @field_validator("downloads")
    @classmethod
    def _names_differ(cls, downloads: list[Download]) -> list[Download]:
        names = [download.name for download in downloads]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two downloads have the file name {name}. Keep one.")
        return downloads

    @property
    def languages(self) -> tuple[str, str]:
        """The source and target language of the first direction."""
        return split_pair(self.directions[0])

    @property
    def is_treebank(self) -> bool:
        return self.languages == PARSING

    @property
    def corpora(self) -> list[Corpus]:
        return [*self.train, *listed(self.valid), *listed(self.test)]


def split_directions(langs: str) -> list[tuple[str, str]]:
    directions = list(map(split_pair, langs.split(",")))
    if len(set(directions)) < len(directions):
        raise ValueError(f"{langs} has a direction twice.")
    return directions


def listed(corpora: Corpus | list[Corpus] | None) -> list[Corpus]:
    return [corpora] if isinstance(corpora, Corpus) else corpora or []


def _of(langs: str, corpora: Corpus | list[Corpus] | None) -> list[Corpus]:
    return [corpus for corpus in listed(corpora) if corpus.langs in (None, langs)]


def load_description(name: str) -> tuple[Description, Path]:
    """Read a built-in or a user's description, and return it with its file."""
    path = find_settings(name, DATASETS)
    return load_settings(Description, path, DATASETS), path
