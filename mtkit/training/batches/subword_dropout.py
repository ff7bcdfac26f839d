"""Subword dropout, after Provilkov et al. (2020): now and then a piece falls into its two halves.

It works on token arrays. SentencePiece's own sampler needs the text, and cannot be seeded for
each update, so a resumed run would differ.
"""

import numpy as np

from mtkit.store.tokens import Sentences
from mtkit.text.subwords import Subwords


class SubwordDropout:
    def __init__(self, subwords: Subwords, rate: float, longest: int) -> None:
        self._rate, self._longest = rate, longest
        self._halves = np.full((len(subwords), 2), -1)
        for piece, halves in subwords.halves().items():
            self._halves[piece] = halves

    def __call__(self, sentences: Sentences, random: np.random.RandomState) -> Sentences:
        """The same text. Halves may split again, but no sentence grows past `longest`."""
        tokens, lengths = sentences.tokens.astype(np.int64), sentences.lengths
        may_split = np.ones(len(tokens), dtype=bool)
        while may_split.any():
            splits = may_split & (self._halves[tokens, 0] >= 0)
            splits &= random.random_sample(len(tokens)) < self._rate
            growth = np.add.reduceat(splits, np.cumsum(lengths) - lengths, dtype=np.int64)
            fits = lengths + growth <= self._longest
            splits &= np.repeat(fits, lengths)
            halves = self._halves[tokens[splits]].ravel()
            tokens, may_split = np.repeat(tokens, 1 + splits), np.repeat(splits, 1 + splits)
            tokens[may_split] = halves
            lengths = lengths + growth * fits
        return Sentences(tokens, lengths)
