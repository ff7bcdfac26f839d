"""A lexical shortlist: the few output pieces that a source sentence is likely to need."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from mtkit.store.tokens import Integers
from mtkit.text.subwords import PAD

SHORTLIST_FILE = "shortlist.safetensors"


@dataclass(frozen=True)
class Shortlist:
    always: Integers  # (pieces,)
    translations: Integers  # (vocabulary, pieces), likeliest first and padded with PAD

    @classmethod
    def read(cls, path: Path) -> "Shortlist":
        return cls(**load_file(path))

    def write(self, folder: Path) -> None:
        (folder / SHORTLIST_FILE).write_bytes(save(vars(self)))

    def fits(self, vocab_size: int) -> bool:
        in_range = all(((x >= 0) & (x < vocab_size)).all() for x in vars(self).values())
        return in_range and self.translations.shape[:-1] == (vocab_size,) and self.always.ndim == 1

    def joined(self, other: "Shortlist") -> "Shortlist":
        translations = np.concatenate([self.translations, other.translations], axis=1)
        return Shortlist(np.union1d(self.always, other.always), translations)

    def for_sentences(
        self, sentences: Sequence[Sequence[int]], more: Sequence[Sequence[int]] = ()
    ) -> Integers:
        """(sentences, pieces), padded with PAD. A sentence's own pieces are always among them,
        so names, numbers and characters that training never saw can be copied. So are those that
        `more` has for it."""
        lists = []
        for sentence, extra in zip_longest(sentences, more, fillvalue=()):
            likely = self.translations[list(sentence)].ravel()
            lists.append(np.unique(np.concatenate([self.always, sentence, likely, extra])))
        table = np.full((len(lists), max(map(len, lists))), PAD, dtype=np.int64)
        for row, pieces in zip(table, lists, strict=True):
            pieces = pieces[pieces != PAD]
            row[: len(pieces)] = pieces
        return table
