"""A backend that copies its input. It imports no torch."""

import numpy as np

from mtkit import Translator
from mtkit.backends.base import Backend, Hypothesis
from mtkit.config.options import Options
from mtkit.store.model import ModelSpec


class CopyingBackend(Backend):
    def unsupported(self, options):
        return "sampling" if options.sample else None

    def search(self, batch, options):
        return [[Hypothesis(list(segment.source), 0.0)] for segment in batch]

    def score(self, pairs):
        return [[0.0] * (len(target) + 1) for _, target in pairs]

    def attention(self, pairs):
        return [np.eye(len(t) + 1, len(s) + 1, dtype=np.float32)[None, None] for s, t in pairs]


def copying_translator(folder, **options):
    return Translator(ModelSpec.read(folder), [CopyingBackend], Options(**options))


class WordBackend(CopyingBackend):
    """It rewrites each word by a function, or drops it, and turns the order round but for the stop.

    Its attention tells the truth about that, or with `is_noisy` hides it as a real model does.
    """

    def __init__(self, subwords, rewrite, is_noisy=False):
        self._subwords, self._rewrite, self._is_noisy = subwords, rewrite, is_noisy

    def _translate(self, source):
        """Each output piece, with the source pieces that it comes from."""
        words = []
        for index, piece in enumerate(source):
            if not words or self._subwords.starts_word(piece):
                words.append([])
            words[-1].append(index)
        has_stop = self._subwords.decode(source[-1:]) == "." and len(words[-1]) > 1
        stop = [(source[-1], [words[-1].pop()])] if has_stop else []
        texts = [self._rewrite(self._subwords.decode([source[i] for i in word])) for word in words]
        pairs = zip(self._subwords.encode(texts), words, strict=True)
        return [(piece, word) for pieces, word in reversed(list(pairs)) for piece in pieces] + stop

    def search(self, batch, options):
        return [[Hypothesis([piece for piece, _ in self._translate(x.source)], 0.0)] for x in batch]

    def attention(self, pairs):
        maps = [np.zeros((1, 1, len(t) + 1, len(s) + 1), np.float32) for s, t in pairs]
        for weights, (source, target) in zip(maps, pairs, strict=True):
            for row, (_, columns) in enumerate(self._translate(source)[: len(target)]):
                weights[0, 0, row, columns] = 1 / len(columns)
        return [_noisy(weights[0, 0]) for weights in maps] if self._is_noisy else maps


def _noisy(truth):
    """Two layers of four heads. Three heads are half right, and one of those is a step late.

    Two stare at the last piece, and the others are random.
    """
    random = np.random.default_rng(truth.shape)
    heads = random.dirichlet(np.ones(truth.shape[1]), (2, 4, len(truth)))
    heads[1, :2] += truth
    heads[0, 0] += np.roll(truth, 1, axis=0)
    heads[:, 3, :, -2] += 3
    return (heads / heads.sum(axis=-1, keepdims=True)).astype(np.float32)


class ScriptedBackend(CopyingBackend):
    """It gives the listed hypotheses for a source, and copies any other. It attends evenly."""

    def __init__(self, subwords, script):
        self._subwords, self._script, self.batches = subwords, script, []

    def search(self, batch, options):
        sources = [self._subwords.decode(x.source, "?" * len(x.source)) for x in batch]
        self.batches.append(sources)
        lists = [self._script.get(source, [source])[: options.nbest] for source in sources]
        return [
            [Hypothesis(x, -1.0 - rank) for rank, x in enumerate(self._subwords.encode(texts))]
            for texts in lists
        ]

    def attention(self, pairs):
        return [np.ones((1, 1, len(t) + 1, len(s) + 1), np.float32) / len(s) for s, t in pairs]


def reversing_translator(folder, rewrite=lambda word: word, is_noisy=False, **options):
    model = ModelSpec.read(folder)
    backend = WordBackend(model.subwords, rewrite, is_noisy)
    return Translator(model, [lambda: backend], Options(**options))
