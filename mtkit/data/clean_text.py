"""The cleaned text of a dataset, kept on disk between the stages of `prepare`."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import chain, compress
from pathlib import Path

import numpy as np

from mtkit import progress
from mtkit.data.cleaning import Cleaner, join_pair
from mtkit.data.description import Corpus
from mtkit.data.sources import Sources
from mtkit.errors import MtkitError
from mtkit.files import atomic_folder
from mtkit.text.lines import normalize
from mtkit.text.pairs import read_pairs

_BLOCK_BYTES = 1 << 20
_MOST_HELD_OUT = 2000
_HELD_OUT_SHARE = 0.05


def write_clean_text(sources: Sources, folder: Path) -> None:
    description = sources.description
    valid = _evaluation_set(sources, description.valid)
    test = _evaluation_set(sources, description.test)
    cleaner = Cleaner(description.cleaning, valid + test)
    counts = []
    with atomic_folder(folder) as partial, progress.track("Cleaning", "pairs") as task:
        (partial / "valid").write_bytes(b"".join(valid))
        (partial / "test").write_bytes(b"".join(test))
        for index, corpus in enumerate(description.train):
            blocks = read_pairs(*sources.sides(corpus), description.cleaning.drop_bad_bytes)
            count: Counter[str] = Counter()
            with (partial / f"train-{index}").open("wb") as file:
                for cleaned in cleaner.clean(blocks):
                    file.write(b"".join(cleaned.lines))
                    count.update(cleaned.dropped, kept=len(cleaned.lines))
                    task.done += len(cleaned.lines) + cleaned.dropped.total()
            counts.append(count)
        (partial / "counts.json").write_text(json.dumps(counts), encoding="utf-8")


class CleanText:
    """Pairs are lines of bytes, as `cleaning.join_pair` makes them."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._folder, self._seed = folder, seed
        self.dropped = [
            Counter(found) for found in json.loads((folder / "counts.json").read_bytes())
        ]
        self.kept = [count.pop("kept", 0) for count in self.dropped]
        self.valid, self.test = (list(chain(*self._read(name))) for name in ("valid", "test"))
        self._held_out: set[bytes] = set()
        if not self.valid:
            count = min(_MOST_HELD_OUT, max(1, round(_HELD_OUT_SHARE * sum(self.kept))))
            self.valid = list(self._sample(count, purpose=0))
            self._held_out = set(self.valid)

    def blocks(self, corpus: int) -> Iterator[list[bytes]]:
        for block in self._read(f"train-{corpus}"):
            yield (
                [line for line in block if line not in self._held_out] if self._held_out else block
            )

    def sample(self, count: int) -> Iterator[bytes]:
        """At most `count` training pairs, drawn evenly from all of them."""
        return (line for line in self._sample(count, purpose=1) if line not in self._held_out)

    def _sample(self, count: int, purpose: int) -> Iterator[bytes]:
        total = sum(self.kept)
        chosen = np.zeros(total, dtype=np.bool_)
        chosen[:count] = True
        np.random.default_rng([self._seed, purpose]).shuffle(chosen)
        start = 0
        for corpus in range(len(self.kept)):
            for block in self._read(f"train-{corpus}"):
                yield from compress(block, chosen[start : start + len(block)].tolist())
                start += len(block)

    def _read(self, name: str) -> Iterator[list[bytes]]:
        with (self._folder / name).open("rb") as file:
            while block := file.readlines(_BLOCK_BYTES):
                yield block


def _evaluation_set(sources: Sources, corpus: Corpus | None) -> list[bytes]:
    """Every line is kept, even an empty one: a filtered test set compares with nothing."""
    if corpus is None:
        return []
    source, target = sources.sides(corpus)
    pairs = [
        join_pair(normalize(source_line), normalize(target_line))
        for block in read_pairs(source, target)
        for source_line, target_line in zip(*block, strict=True)
    ]
    if not any(pair.strip() for pair in pairs):
        raise MtkitError(f"{source.name} has no sentences. Give a file with some, or leave it out.")
    return pairs
