"""Run the native backend and the Python code side by side, on a miniature of a model."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from mtkit.backends.base import Backend, SearchOptions, Segment
from mtkit.backends.native import NativeBackend
from mtkit.backends.pytorch.backend import PyTorchBackend
from mtkit.model.miniature import LONGEST, VOCAB_SIZE, miniature, sentences, with_large_logits
from mtkit.model.transformer import Transformer
from mtkit.native._core import Kernels
from mtkit.store.model import ModelSpec
from mtkit.store.shortlist import Shortlist
from mtkit.text.subwords import EOS, Subwords

_TOLERANCE = 2e-4  # in log P
_WIDEST_BEAM = 5  # wider ones meet ties, which rounding may break either way


class _MiniatureSubwords(Subwords):
    has_bytes = True

    def blank_pieces(self) -> list[int]:
        return [EOS + 1]


def differing_part(model: ModelSpec, options: SearchOptions, kernels: Kernels) -> str | None:
    """Return "model" or "search" if the two backends disagree in it, with these options."""
    part = "model"
    try:
        transformer = miniature(model.config.model, head_size=8).eval()
        backends = _backends(model, with_large_logits(deepcopy(transformer)), kernels)
        pairs = list(zip(sentences(LONGEST, 3), sentences(5, LONGEST), strict=True))
        scores = (np.concatenate(backend.score(pairs)) for backend in backends)
        if not np.allclose(next(scores), next(scores), rtol=0, atol=_TOLERANCE):
            return part
        part = "search"
        backends = _backends(model, transformer, kernels)
        (pieces, totals), expected = (_search(backend, options) for backend in backends)
        is_same = pieces == expected[0] and np.allclose(totals, expected[1], 0, 5 * _TOLERANCE)
        return None if is_same else part
    except Exception:  # edited code may not run on a miniature, or have weights that C++ lacks
        return part


def _backends(model: ModelSpec, transformer: Transformer, kernels: Kernels) -> list[Backend]:
    changes = {"model": transformer.shape, "vocab_size": VOCAB_SIZE, "probe": ()}
    shortlist = Shortlist(np.arange(EOS, EOS + 6), np.array(sentences(*[1] * VOCAB_SIZE)))
    spec = ModelSpec(model.config.model_copy(update=changes), _MiniatureSubwords(b""), shortlist)
    weights = {name: tensor.numpy() for name, tensor in transformer.state_dict().items()}
    return [NativeBackend(spec, weights, kernels), PyTorchBackend(spec, [transformer])]


def _search(backend: Backend, options: SearchOptions) -> tuple[list[list[int]], list[float]]:
    beam = min(options.beam, _WIDEST_BEAM)
    batch = [
        Segment(source, limit=len(source) + 2, seed=(index, 0))
        for index, source in enumerate(sentences(1, 2, 3, 4, 5, 6, 7, 8))
    ]
    results = backend.search(batch, replace(options, beam=beam, nbest=min(options.nbest, beam)))
    hypotheses = [hypothesis for result in results for hypothesis in result]
    return [each.pieces for each in hypotheses], [each.score for each in hypotheses]
