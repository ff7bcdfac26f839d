"""The prepared folder, which `prepare` writes and `train` reads."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from pydantic import BaseModel

from mtkit.config.prompt import Prompt
from mtkit.parsing.subwords import read_subwords
from mtkit.store.header import Header, read_header
from mtkit.store.shortlist import SHORTLIST_FILE, Shortlist
from mtkit.store.tokens import DATA_REMEDY, OFFSET_TYPE, TokenArray, token_type
from mtkit.text.lines import read_lines
from mtkit.text.subwords import SUBWORDS_FILE, TARGET_SUBWORDS_FILE, Subwords
from mtkit.util.errors import DamagedError, MtkitError
from mtkit.util.files import verify

META_FILE = "meta.json"
_QUICK_TO_HASH = 1 << 27  # bytes


class Share(BaseModel):
    """A corpus's run of pairs in the arrays."""

    name: str
    pairs: int
    weight: float = 1  # how often an epoch has each pair
    held_out: float = 0  # the share of it that became the validation set


class Meta(Header):
    source_language: str  # or twice `SEVERAL`
    target_language: str
    directions: tuple[str, ...] = ()  # if there are several
    prompt: Prompt | None = None  # whose pieces start the sentences in the arrays
    derived_from: str | None = None  # the hash of the subwords that these were edited from
    related: Mapping[str, str] = {}  # for a new language's token, the one to start it from
    vocab_size: int
    pairs: int
    corpora: tuple[Share, ...] = ()
    source_tokens: int  # with EOS, as are all counts of tokens
    target_tokens: int
    longest: int  # tokens in the longest training sentence of either side
    max_length: int  # pieces that cleaning allowed
    inputs: str  # a hash of the description and its files: is a second `prepare` needed?
    checksums: dict[str, str]

    @property
    def all_directions(self) -> tuple[str, ...]:
        return self.directions or (f"{self.source_language}-{self.target_language}",)

    @property
    def array_names(self) -> list[str]:
        return array_names(self.all_directions)

    def text_names(self, part: str, langs: str) -> list[str]:
        return text_names(part, langs, self.all_directions)

    @property
    def fingerprint(self) -> str:
        """The same for two folders if, and only if, training sees the same data in them."""
        names = (x for x in sorted(self.checksums) if "test." not in x and x != SHORTLIST_FILE)
        seen = [self.checksums[name] for name in names]
        if any(share.weight != 1 for share in self.corpora):
            seen += [f"{share.pairs}x{share.weight}" for share in self.corpora]
        digest = hashlib.sha256("".join(seen).encode()).hexdigest()[:16]
        return f"{self.source_language}-{self.target_language}:{digest}"


def array_names(directions: Sequence[str]) -> list[str]:
    sides = directions[0].split("-") if len(directions) == 1 else ["source", "target"]
    return [f"train.{side}" for side in sides]


def text_names(part: str, langs: str, directions: Sequence[str]) -> list[str]:
    """valid.en and valid.de, or among several directions valid.en-de.en and valid.en-de.de."""
    stem = part if len(directions) == 1 else f"{part}.{langs}"
    return [f"{stem}.{language}" for language in langs.split("-")]


def read_meta(folder: Path) -> Meta:
    return read_header(Meta, folder / META_FILE, DATA_REMEDY)


@dataclass(frozen=True)
class Prepared:
    meta: Meta
    subwords: Subwords
    source: TokenArray
    target: TokenArray
    valid: dict[str, tuple[list[str], list[str]]]  # by direction: sources and targets
    shortlist: Shortlist | None

    @classmethod
    def open(cls, folder: Path, thoroughly: bool = False) -> "Prepared":
        """Large arrays are hashed only if `thoroughly`, since that would delay every start."""
        if not (folder / META_FILE).exists():
            raise MtkitError(
                f"{folder} is not a prepared folder. Run `mtkit prepare {folder.name}` first, "
                "or name another with data=FOLDER."
            )
        meta, arrays = read_meta(folder), []
        for name, tokens in zip(
            meta.array_names, (meta.source_tokens, meta.target_tokens), strict=True
        ):
            for path, size in (
                (folder / f"{name}.tokens", tokens * token_type(meta.vocab_size).itemsize),
                (folder / f"{name}.offsets", (meta.pairs + 1) * OFFSET_TYPE.itemsize),
            ):
                if not path.is_file() or path.stat().st_size != size:
                    raise DamagedError(
                        f"{path} is missing or is not {size:,} bytes long", DATA_REMEDY
                    )
                if thoroughly or size < _QUICK_TO_HASH:
                    verify(path, meta.checksums.get(path.name), DATA_REMEDY)
            arrays.append(TokenArray.open(folder, name, meta.vocab_size))
        texts = {langs: meta.text_names("valid", langs) for langs in meta.all_directions}
        optional = meta.checksums.keys() & {TARGET_SUBWORDS_FILE, SHORTLIST_FILE}
        for name in (SUBWORDS_FILE, *optional, *chain(*texts.values())):
            verify(folder / name, meta.checksums.get(name), DATA_REMEDY)
        valid = {
            langs: (list(read_lines(folder / source)), list(read_lines(folder / target)))
            for langs, (source, target) in texts.items()
        }
        shortlist = Shortlist.read(folder / SHORTLIST_FILE) if SHORTLIST_FILE in optional else None
        return cls(meta, read_subwords(folder), arrays[0], arrays[1], valid, shortlist)

    def starts(self) -> list[tuple[list[int], list[int]]]:
        """For each direction, the pieces that start its sources and its targets."""
        if not (prompt := self.meta.prompt):
            return [([], [])]
        return [prompt.pieces(self.subwords, prompt.direction(x)) for x in self.meta.all_directions]
