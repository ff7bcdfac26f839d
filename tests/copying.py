"""A backend that copies its input. It imports no torch."""

import numpy as np

from mtkit import Translator
from mtkit.backends.base import Backend, Hypothesis
from mtkit.config.options import Options
from mtkit.store.model import Model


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
    return Translator(Model.read(folder), [CopyingBackend], Options(**options))
