"""The check that ends every conversion: on probe text, both models must compute the same."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from mtkit.model.packing import Batch
from mtkit.model.transformer import Transformer
from mtkit.store.model import Model
from mtkit.store.tokens import Sentences
from mtkit.text.subwords import EOS, UNK
from mtkit.util.errors import MtkitError

_TOLERANCE = 2e-3  # far above rounding, far below any misplaced weight
_LENGTHS = (2, 5, 9, 16)


def require_even_heads(model: Model, target: str) -> None:
    shape = model.config.model
    if not shape.keys_width == shape.values_width == shape.d_model:
        raise MtkitError(
            f"{target} cannot express this model: it needs d_k = d_v = d_model / heads. "
            "Translate with mtkit, or train without model.d_k and model.d_v."
        )


def probe_texts(model: Model, is_known: Callable[[str], bool] = bool) -> list[str]:
    """Made of the model's own pieces, so that they suit any language."""
    subwords, random = model.subwords, np.random.default_rng(0)
    drawn = random.permutation(np.arange(EOS + 1, len(subwords)))[:2000].tolist()
    words = [word for piece in drawn if (word := subwords.decode([piece])).isalnum()]
    sides = zip(words, subwords.encode(words), subwords.encode_target(words), strict=True)
    known = [word for word, source, target in sides if UNK not in source + target]
    known = list(filter(is_known, known[:200])) or ["0"]
    return [" ".join(random.choice(known, length)) for length in _LENGTHS]


def probe_pairs(model: Model) -> list[tuple[list[int], list[int]]]:
    texts, most = probe_texts(model), model.config.model.max_positions - 1
    sides = model.subwords.encode(texts), model.subwords.encode_target(texts[::-1])
    return [(source[:most], target[:most]) for source, target in zip(*sides, strict=True)]


@torch.no_grad()
def logits(transformer: Transformer, source: Sequence[int], target: Sequence[int]) -> Tensor:
    """(target pieces and EOS, vocabulary)"""
    batch = Batch.of(Sentences.of([source]), Sentences.of([target]), torch.device("cpu"))
    return transformer(batch.source, batch.target)


def require_close(ours: Sequence[Tensor], theirs: Sequence[Tensor], library: str) -> float:
    """Returns the largest difference."""
    gaps = [(one - other).abs().max() for one, other in zip(ours, theirs, strict=True)]
    largest = float(torch.stack(gaps).max())
    if not largest < _TOLERANCE:
        raise disagreement(library, f"its outputs differ from mtkit's by {largest:.3g}")
    return largest


def disagreement(library: str, how: str) -> MtkitError:
    return MtkitError(
        f"The conversion failed its check with {library}: {how}. Nothing was written. "
        "If you changed the model's code, that library lacks the change. Else try another "
        "version of it, and report this."
    )
