"""Read a direction's corpora into one table on disk, in which every pair has a verdict.

No pair ever leaves the table. Each rule only changes verdicts, from which the training data, the
report and the audit file all follow.
"""

import hashlib
import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mtkit.data.description import Corpus, Description, listed
from mtkit.data.sources import Sources
from mtkit.formats.corpus.delimited import FORMULA
from mtkit.formats.corpus.pairs import Block
from mtkit.store.report import VERDICTS, Verdict
from mtkit.store.tokens import Integers
from mtkit.text.languages import known_as, odds, space_of
from mtkit.text.lines import BAD_CHARACTER, normalize
from mtkit.text.numbers import changed_numbers
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import atomic_folder
from mtkit.util.processes import parallel_map

log = logging.getLogger(__name__)

_BLOCK_PAIRS = 5000
_LONGEST_PIECE = 16  # characters, SentencePiece's limit
_MIN_LANGUAGE_ODDS = 0.1
_BRACKETED = re.compile(r"[(\uff08](?:[^()\uff08\uff09]|\([^()]*\))*[)\uff09]")
_DIGITS = re.compile(r"\d{1,99}")
_RECORD = np.dtype(
    [
        ("offset", "i8"),  # of its line in the table's text
        ("file", "u4"),
        ("line", "u4"),  # in the user's file
        ("bytes", "u4", 2),  # of the source and of the target
        ("unbracketed_bytes", "u4", 2),
        ("words", "u4", 2),
        ("verdict", "u1"),  # by the rules that need only the pair itself
        ("is_confirmed", "?"),  # an audit file says that it is kept
        ("has_other_numbers", "?"),
    ]
)
Hashes = NDArray[np.uint64]


def join_pair(source: str, target: str) -> bytes:
    """Make the line that stands for a pair. Normalised text holds no tab."""
    return f"{source}\t{target}\n".encode()


def split_pairs(lines: Iterable[bytes]) -> tuple[list[str], list[str]]:
    sides = b"".join(lines).decode().replace("\n", "\t").split("\t")
    return sides[0:-1:2], sides[1::2]


class PairTable:
    """The pairs of one direction, as `write_table` stored them. A pair goes by its index."""

    def __init__(self, folder: Path, description: Description) -> None:
        self._folder, self.description = folder, description
        contents = json.loads((folder / "contents.json").read_bytes())
        self.files: list[str] = contents["files"]
        self.corpora = [slice(*bounds) for bounds in pairwise([0, *contents["corpus_ends"]])]
        self.valid, self.test = (
            (folder / name).read_bytes().splitlines(keepends=True) for name in ("valid", "test")
        )
        self.verdicts = np.array(self.records["verdict"])
        self.scores = np.full(len(self.verdicts), np.nan, np.float16)  # of the similarity filter
        self.held_out_share = 0.0

    @property
    def records(self) -> NDArray[Any]:
        path = self._folder / "records"
        return np.memmap(path, _RECORD, "r") if path.stat().st_size else np.zeros(0, _RECORD)

    def kept(self, corpus: slice = slice(0, None)) -> Integers:
        return np.flatnonzero(self.verdicts[corpus] == Verdict.KEPT) + int(corpus.start)

    def blocks(self, pairs: Integers) -> Iterator[list[bytes]]:
        """Yield the lines of these pairs, some thousands at a time."""
        with (self._folder / "train").open("rb") as file:
            for start in range(0, len(pairs), _BLOCK_PAIRS):
                lines = []
                for offset in self.records["offset"][pairs[start : start + _BLOCK_PAIRS]].tolist():
                    file.seek(offset)
                    lines.append(file.readline())
                yield lines

    def lines(self, pairs: Integers) -> Iterator[bytes]:
        return chain.from_iterable(self.blocks(pairs))

    def sample(self, count: int, corpus: slice = slice(0, None)) -> Iterator[bytes]:
        """Draw at most `count` kept pairs, from one corpus or from all."""
        pairs = self.kept(corpus)
        is_chosen = np.arange(len(pairs)) < count
        np.random.default_rng([self.description.seed, 1]).shuffle(is_chosen)
        return self.lines(pairs[is_chosen])

    def require_pairs(self) -> None:
        if not len(self.kept()):
            counts = zip(VERDICTS, np.bincount(self.verdicts).tolist(), strict=False)
            dropped = ", ".join(f"{count:,} {name}" for name, count in counts if count)
            raise MtkitError(
                f"Too few pairs of {self.description.train[0].name} are left to train on "
                f"(dropped: {dropped or 'none'}). Give more text, with one sentence on each line."
            )


def write_table(sources: Sources, folder: Path) -> None:
    """Read all corpora of a description that has one direction."""
    description, settings = sources.description, sources.description.cleaning
    for language in description.languages if settings.language_filter else ():
        if not known_as(language):
            raise MtkitError(f"The language filter does not know {language}. Leave it off.")
    files: dict[str, int] = {}
    corpus_ends, seen = [], HashSet()
    with (
        atomic_folder(folder) as new,
        (new / "train").open("wb") as text_file,
        (new / "records").open("wb") as records_file,
        progress.track("Cleaning", "pairs") as task,
    ):
        for name, corpora in (("valid", description.valid), ("test", description.test)):
            lines = (line for each in listed(corpora) for line in _read_held_out(sources, each))
            (new / name).write_bytes(b"".join(lines))
        for corpus in description.train:
            blocks = sources.read(corpus, settings.drop_bad_bytes)
            for name, text, records, hashes in parallel_map(partial(_clean, description), blocks):
                records["file"] = files.setdefault(name, len(files))
                records["offset"] += text_file.tell()
                if settings.drop_duplicates:
                    kept = np.flatnonzero(records["verdict"] == Verdict.KEPT)
                    records["verdict"][kept[~seen.add(hashes[kept])]] = Verdict.DUPLICATE
                text_file.write(text)
                records_file.write(records.tobytes())
                task.done += len(records)
            corpus_ends.append(records_file.tell() // _RECORD.itemsize)
        contents = {"files": list(files), "corpus_ends": corpus_ends}
        (new / "contents.json").write_text(json.dumps(contents), "ascii")


class HashSet:
    """A set of hashes as sorted runs. An entry takes 8 bytes, and about 70 in a Python set."""

    def __init__(self) -> None:
        self._runs: list[Hashes] = []

    def add(self, hashes: Hashes) -> NDArray[np.bool_]:
        """Add them, and tell which were new."""
        unique, first = np.unique(hashes, return_index=True)
        for run in self._runs:
            absent = run[np.searchsorted(run, unique).clip(max=len(run) - 1)] != unique
            unique, first = unique[absent], first[absent]
        while self._runs and len(self._runs[-1]) <= len(unique):
            unique = np.concatenate([self._runs.pop(), unique])
            unique.sort(kind="stable")
        if len(unique):
            self._runs.append(unique)
        is_new = np.zeros(len(hashes), dtype=np.bool_)
        is_new[first] = True
        return is_new


def foreign_side(pair: tuple[str, str], languages: tuple[str, str]) -> int | None:
    """Return the first side that reads as another language than its own, if one does."""
    for side, (text, language) in enumerate(zip(pair, languages, strict=True)):
        if odds(text, str(known_as(language))) < _MIN_LANGUAGE_ODDS:
            return side
    return None


def _clean(
    description: Description, named_block: tuple[str, Block]
) -> tuple[str, bytes, NDArray[Any], Hashes]:
    """Normalise a block of a file, and judge each pair by the rules that need no other pair."""
    name, block = named_block
    settings, languages = description.cleaning, description.languages
    max_characters = settings.max_length * _LONGEST_PIECE
    pairs = list(zip(*spelled_alike(description, _normalized(block)), strict=True))
    stated = _stated_verdicts(name, block) or [None] * len(pairs)
    verdicts = []
    for line, (source, target), stated_verdict in zip(block.lines, pairs, stated, strict=True):
        is_open = stated_verdict is None
        if line in block.faults:
            verdict = Verdict.MALFORMED
        elif not source or not target:
            verdict = Verdict.EMPTY
        elif BAD_CHARACTER in source or BAD_CHARACTER in target:
            verdict = Verdict.BAD_BYTES
        elif len(source) > max_characters or len(target) > max_characters:
            verdict = Verdict.TOO_LONG
        elif settings.language_filter and is_open:
            is_foreign = foreign_side((source, target), languages) is not None
            verdict = Verdict.WRONG_LANGUAGE if is_foreign else Verdict.KEPT
        else:
            verdict = Verdict.REJECTED if stated_verdict else Verdict.KEPT
        verdicts.append(verdict)

    lines = [join_pair(*pair) for pair in pairs]
    records = np.zeros(len(lines), _RECORD)
    records["offset"] = np.cumsum([0, *map(len, lines[:-1])])
    for side, texts in enumerate(zip(*pairs, strict=True)):
        records["bytes"][:, side] = [len(text.encode()) for text in texts]
        records["unbracketed_bytes"][:, side] = [len(_BRACKETED.sub("", x).encode()) for x in texts]
        has_words = space_of(languages[side])  # else its characters are counted
        records["words"][:, side] = [x.count(" ") + 1 if has_words else len(x) for x in texts]
    records["line"], records["verdict"] = block.lines, verdicts
    records["is_confirmed"] = [verdict is Verdict.KEPT for verdict in stated]
    if settings.similarity_filter and not description.is_treebank:
        records["has_other_numbers"] = [
            verdict is Verdict.KEPT and _has_other_numbers(source, target, languages)
            for (source, target), verdict in zip(pairs, verdicts, strict=True)
        ]
    # Among 40M pairs, two of these 64-bit hashes collide once in 20,000 corpora.
    digests = b"".join(hashlib.blake2b(line, digest_size=8).digest() for line in lines)
    return name, b"".join(lines), records, np.frombuffer(digests, np.uint64)


def _normalized(block: Block) -> list[list[str]]:
    sides = [list(map(normalize, side)) for side in (block.sources, block.targets)]
    if block.verdicts:
        return [[x.removeprefix("'") if FORMULA.match(x) else x for x in side] for side in sides]
    return sides


def spelled_alike(description: Description, sides: Sequence[list[str]]) -> Iterator[list[str]]:
    """Apply the description's map of characters to the sources and to the targets."""
    for language, texts in zip(description.languages, sides, strict=True):
        characters: Mapping[str, str] = description.cleaning.characters.get(language, {})
        for old, new in characters.items():
            texts = [normalize(text.replace(old, new)) if old in text else text for text in texts]
        yield texts


def _stated_verdicts(name: str, block: Block) -> list[Verdict | None]:
    """Read an audit file's verdicts. A pair that has none, or was held out, is judged anew."""
    meanings = {x: Verdict(code) for code, x in enumerate(VERDICTS)} | {"": None, "held_out": None}
    cells = [cell.strip().lower() for cell in block.verdicts]
    for line, cell in zip(block.lines, cells, strict=False):
        if cell not in meanings and line not in block.faults:
            raise MtkitError(
                f"{name}, line {line}: {cell[:40]!r} is no verdict. Write kept or rejected. "
                "If this is not an audit file, give the column `verdict` another name."
            )
    return list(map(meanings.get, cells))


def _has_other_numbers(source: str, target: str, languages: tuple[str, str]) -> bool:
    """Tell whether one number stands in place of another of about its size.

    A translation may well add a number, spell one out, or give a year of another calendar.
    """
    in_source = _DIGITS.findall(source)
    if not in_source or "".join(in_source) == "".join(in_target := _DIGITS.findall(target)):
        return False
    lost = sorted(map(len, set(in_source) - set(in_target)))
    added = sorted(map(len, set(in_target) - set(in_source)))
    return (
        len(lost) == len(added) > 0
        and all(abs(one - other) <= 1 for one, other in zip(lost, added, strict=True))
        and bool(changed_numbers(source, target, languages))
        and bool(changed_numbers(target, source, (languages[1], languages[0])))
    )


def _read_held_out(sources: Sources, corpus: Corpus) -> list[bytes]:
    """Keep every line, even an empty one, since a filtered test set compares with nothing."""
    lines: list[bytes] = []
    for name, block in sources.read(corpus):
        for line, fault in block.faults.items():
            raise MtkitError(
                f"{name}, line {line}: {fault}. Quote the cell that has the separator."
            )
        lines += map(join_pair, *_normalized(block))
    if corpus.file:  # but a memory's untranslated units are no part of the set
        whole = [line for line in lines if all(line[:-1].split(b"\t"))]
        if left_out := len(lines) - len(whole):
            count = progress.format_count(left_out, "pair")
            log.warning("%s: left out %s with an empty side.", corpus.name, count)
        lines = whole
    if not any(line.strip() for line in lines):
        raise MtkitError(f"{corpus.name} has no sentences. Give a file with some, or leave it out.")
    return lines
