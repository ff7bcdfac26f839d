"""The cleaned text of a dataset, kept on disk between the stages of `prepare`."""

import hashlib
import heapq
import logging
from collections.abc import Iterator
from itertools import chain, compress
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from mtkit.data.cleaning import Cleaner, Pairs, join_pair
from mtkit.data.description import Corpus, listed
from mtkit.data.sources import Sources
from mtkit.store.report import Drops
from mtkit.text.lines import normalize
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import atomic_folder

log = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 20
_MOST_HELD_OUT = 2000
_HELD_OUT_SHARE = 0.05


class CleanCorpus(BaseModel):
    kept: int = 0
    drops: Drops = Drops()
    shift: str | None = None


class _Summary(BaseModel):
    corpora: list[CleanCorpus] = []
    evaluation_sources: set[str] = set()  # that training has too


def write_clean_text(sources: Sources, folder: Path) -> None:
    description = sources.description
    valid, test = (
        [pair for corpus in listed(each) for pair in _evaluation_set(sources, corpus)]
        for each in (description.valid, description.test)
    )
    cleaner = Cleaner(description.cleaning, description.languages, valid + test)
    summary = _Summary()
    with atomic_folder(folder) as partial, progress.track("Cleaning", "pairs") as task:
        (partial / "valid").write_bytes(b"".join(valid))
        (partial / "test").write_bytes(b"".join(test))
        for index, corpus in enumerate(description.train):
            blocks = sources.read(corpus, description.cleaning.drop_bad_bytes)
            summary.corpora.append(own := CleanCorpus())
            with (
                (partial / f"train-{index}").open("wb") as text,
                (partial / f"lines-{index}").open("wb") as lines,
            ):
                for cleaned in cleaner.clean(blocks):
                    pairs = cleaned.pairs
                    text.write(b"".join(pairs.text))
                    lines.write(pairs.lines.tobytes())
                    own.kept += len(pairs.text)
                    own.drops.merge(pairs.drops)
                    own.shift = own.shift or cleaned.shift
                    summary.evaluation_sources |= cleaned.evaluation_sources
                    task.done += len(pairs.text) + pairs.drops.counts.total()
        (partial / "summary.json").write_bytes(summary.model_dump_json().encode())


class CleanText:
    """Pairs are lines of bytes, as `cleaning.join_pair` makes them."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._folder, self._seed = folder, seed
        summary = _Summary.model_validate_json((folder / "summary.json").read_bytes())
        self.corpora, self.evaluation_sources = summary.corpora, summary.evaluation_sources
        self.kept = sum(corpus.kept for corpus in self.corpora)
        self.valid, self.test = (list(chain(*self._read(name))) for name in ("valid", "test"))
        self._held_out: set[bytes] = set()
        self.held_out_share = 0.0

    def hold_out(self, corpora: list[int]) -> None:
        """Take the validation set from these corpora, by a hash of each source. A memory that has
        grown then gives no pair that an earlier fine-tuning on it was trained on."""
        key = str(self._seed).encode()[:64]

        def place(pair: bytes) -> float:
            digest = hashlib.blake2b(pair.partition(b"\t")[0], digest_size=6, key=key).digest()
            return int.from_bytes(digest, "big") / (1 << 48)

        pairs = (x for corpus in corpora for block in self._read(f"train-{corpus}") for x in block)
        lowest = heapq.nsmallest(_MOST_HELD_OUT, pairs, key=place)
        self.valid = [pair for pair in lowest if place(pair) < _HELD_OUT_SHARE] or lowest[:1]
        is_capped = len(self.valid) == _MOST_HELD_OUT
        self.held_out_share = place(lowest[-1]) if is_capped else _HELD_OUT_SHARE
        self._held_out = set(self.valid)
        sources = {pair.partition(b"\t")[0] for pair in self.valid}
        for corpus in range(len(self.corpora)):
            for pair in chain.from_iterable(self._read(f"train-{corpus}")):
                if (source := pair.partition(b"\t")[0]) in sources and pair not in self._held_out:
                    self.evaluation_sources.add(source.decode())

    def blocks(self, corpus: int) -> Iterator[Pairs]:
        with (self._folder / f"lines-{corpus}").open("rb") as lines:
            for block in self._read(f"train-{corpus}"):
                pairs = Pairs(block, np.fromfile(lines, np.int64, len(block)), Drops())
                if self._held_out:
                    pairs.keep(np.array([pair not in self._held_out for pair in block]), "held_out")
                yield pairs

    def sample(self, count: int, corpus: int | None = None) -> Iterator[bytes]:
        """At most `count` training pairs, drawn evenly from one corpus or from all."""
        corpora = list(range(len(self.corpora))) if corpus is None else [corpus]
        return (pair for pair in self._sample(corpora, count) if pair not in self._held_out)

    def _sample(self, corpora: list[int], count: int) -> Iterator[bytes]:
        chosen = np.zeros(sum(self.corpora[corpus].kept for corpus in corpora), dtype=np.bool_)
        chosen[:count] = True
        np.random.default_rng([self._seed, 1]).shuffle(chosen)
        start = 0
        for corpus in corpora:
            for block in self._read(f"train-{corpus}"):
                yield from compress(block, chosen[start : start + len(block)].tolist())
                start += len(block)

    def _read(self, name: str) -> Iterator[list[bytes]]:
        with (self._folder / name).open("rb") as file:
            while block := file.readlines(_BLOCK_BYTES):
                yield block


def _evaluation_set(sources: Sources, corpus: Corpus) -> list[bytes]:
    """Every line is kept, even an empty one: a filtered test set compares with nothing."""
    pairs: list[bytes] = []
    for block in sources.read(corpus):
        for line, fault in block.faults.items():
            raise MtkitError(
                f"{corpus.name}, line {line}: {fault}. Quote the cell that has the separator."
            )
        pairs += map(join_pair, map(normalize, block.sources), map(normalize, block.targets))
    if corpus.file:  # but a memory's untranslated units are no part of the set
        whole = [pair for pair in pairs if all(pair[:-1].split(b"\t"))]
        if left_out := len(pairs) - len(whole):
            log.warning(
                "%s: left out %s with an empty side.",
                corpus.name,
                progress.format_count(left_out, "pair"),
            )
        pairs = whole
    if not any(pair.strip() for pair in pairs):
        raise MtkitError(f"{corpus.name} has no sentences. Give a file with some, or leave it out.")
    return pairs
