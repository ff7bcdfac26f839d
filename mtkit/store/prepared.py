"""The prepared folder, which `prepare` writes and `train` reads."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from mtkit.store.header import Header, read_header
from mtkit.store.tokens import OFFSET_TYPE, TokenArray, token_type
from mtkit.text.lines import read_lines
from mtkit.text.subwords import SUBWORDS_FILE, TARGET_SUBWORDS_FILE, Subwords
from mtkit.util.errors import DamagedError, MtkitError
from mtkit.util.files import verify

META_FILE = "meta.json"
_REMEDY = "Copy the folder again, or run `mtkit prepare` with --force."


class Share(BaseModel):
    """A corpus's run of pairs in the arrays."""

    name: str
    pairs: int
    weight: float = 1  # how often an epoch has each pair


class Meta(Header):
    source_language: str
    target_language: str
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
    def fingerprint(self) -> str:
        """The same for two folders if, and only if, training sees the same data in them."""
        seen = [value for name, value in sorted(self.checksums.items()) if "test." not in name]
        if any(share.weight != 1 for share in self.corpora):
            seen += [f"{share.pairs}x{share.weight}" for share in self.corpora]
        return hashlib.sha256("".join(seen).encode()).hexdigest()[:16]


def read_meta(folder: Path) -> Meta:
    return read_header(Meta, folder / META_FILE, _REMEDY)


@dataclass(frozen=True)
class Prepared:
    meta: Meta
    subwords: Subwords
    source: TokenArray
    target: TokenArray
    valid_sources: list[str]
    valid_targets: list[str]

    @classmethod
    def open(cls, folder: Path) -> "Prepared":
        if not (folder / META_FILE).exists():
            raise MtkitError(
                f"{folder} is not a prepared folder. Run `mtkit prepare {folder.name}` first, "
                "or name another with data=FOLDER."
            )
        meta = read_meta(folder)
        source, target = meta.source_language, meta.target_language
        optional = meta.checksums.keys() & {TARGET_SUBWORDS_FILE}
        for name in (SUBWORDS_FILE, *optional, f"valid.{source}", f"valid.{target}"):
            verify(folder / name, meta.checksums.get(name), _REMEDY)
        return cls(
            meta,
            Subwords.read(folder),
            _open_array(folder, f"train.{source}", meta.source_tokens, meta),
            _open_array(folder, f"train.{target}", meta.target_tokens, meta),
            list(read_lines(folder / f"valid.{source}")),
            list(read_lines(folder / f"valid.{target}")),
        )


def _open_array(folder: Path, name: str, tokens: int, meta: Meta) -> TokenArray:
    # Hashing gigabytes would delay every start, and the usual damage is a cut copy.
    for path, size in (
        (folder / f"{name}.tokens", tokens * token_type(meta.vocab_size).itemsize),
        (folder / f"{name}.offsets", (meta.pairs + 1) * OFFSET_TYPE.itemsize),
    ):
        if not path.is_file() or path.stat().st_size != size:
            raise DamagedError(f"{path} is missing or is not {size:,} bytes long", _REMEDY)
    return TokenArray.open(folder, name, meta.vocab_size)
