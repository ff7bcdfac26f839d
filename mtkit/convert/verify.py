"""The check that ends every conversion: on probe text, both models must compute the same."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from mtkit.model.packing import Batch
from mtkit.model.transformer import Transformer
from mtkit.store.model import ModelSpec
from mtkit.store.tokens import Sentences
from mtkit.text.subwords import EOS, UNK, Subwords
from mtkit.util.errors import MtkitError, import_extra

_TOLERANCE = 2e-3  # far above rounding, far below any misplaced weight
_LENGTHS = (2, 5, 9, 16)


def probe_texts(model: ModelSpec, is_known: Callable[[str], bool] = bool) -> list[str]:
    """Make texts of the model's own pieces, so that they suit any language."""
    subwords, random = model.subwords, np.random.default_rng(0)
    drawn = random.permutation(np.arange(EOS + 1, len(subwords)))[:2000].tolist()
    words = [word for piece in drawn if (word := subwords.decode([piece])).isalnum()]
    sides = zip(words, subwords.encode(words), subwords.encode_target(words), strict=True)
    known = [word for word, source, target in sides if UNK not in source + target]
    known = list(filter(is_known, known[:200])) or ["0"]
    return [" ".join(random.choice(known, length)) for length in _LENGTHS]


def probe_pairs(model: ModelSpec) -> list[tuple[list[int], list[int]]]:
    texts, most = probe_texts(model), model.config.model.max_positions - 1
    sides = model.subwords.encode(texts), model.subwords.encode_target(texts[::-1])
    return [(source[:most], target[:most]) for source, target in zip(*sides, strict=True)]


@torch.no_grad()
def logits(transformer: Transformer, source: Sequence[int], target: Sequence[int]) -> Tensor:
    """Return (target pieces and EOS, vocabulary)."""
    batch = Batch.of(Sentences.of([source]), Sentences.of([target]), torch.device("cpu"))
    return transformer(batch.source, batch.target)


def require_close(ours: Sequence[Tensor], theirs: Sequence[Tensor], library: str) -> float:
    """Return the largest difference, unless it is too large."""
    gaps = [(one - other).abs().max() for one, other in zip(ours, theirs, strict=True)]
    largest = float(torch.stack(gaps).max())
    if not largest < _TOLERANCE * max(1, float(ours[0].abs().max()) / 20):
        raise disagreement(library, f"its outputs differ from mtkit's by {largest:.3g}")
    return largest


def disagreement(library: str, how: str) -> MtkitError:
    return MtkitError(
        f"The conversion failed its check with {library}: {how}. Nothing was written. "
        "If you changed the model's code, that library lacks the change. Else try another "
        "version of it, and report this."
    )


def load_transformers() -> ModuleType:
    # Else, for a model with only a .bin file, it asks the hub to convert it, and waits for that.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    transformers = import_extra("transformers", "huggingface")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


@torch.no_grad()
def against_transformers(
    model: ModelSpec, ours: Transformer, folder: Path, ids: Sequence[int]
) -> float:
    """Compare both from raw text to logits. `ids` has their id for each of our pieces."""
    transformers, subwords = load_transformers(), model.subwords
    library = f"transformers {transformers.__version__}"
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32)
    if theirs.config.model_type not in ("t5", "mt5"):  # some conversions store another
        theirs.lm_head.weight = theirs.get_input_embeddings().weight
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def their_pieces(text: str, is_target: bool) -> list[int]:
        is_marian = is_target and hasattr(tokenizer, "spm_target")
        encoded = tokenizer(
            **{"text_target" if is_marian else "text": text}, add_special_tokens=False
        )
        return list(encoded["input_ids"])

    def is_known(word: str) -> bool:
        """Where vocab.json lacks a piece, they write <unk>, and we find smaller pieces."""
        pieces = their_pieces(word, False) + their_pieces(word, True)
        return ids[UNK] not in pieces

    for text in probe_texts(model, is_known):
        for is_target, encode in enumerate((subwords.encode, subwords.encode_target)):
            if their_pieces(text, bool(is_target)) != [ids[piece] for piece in encode([text])[0]]:
                raise disagreement(library, "its tokenizer cuts text into other pieces")
    start, expected, actual = theirs.config.decoder_start_token_id, [], []
    for source, target in probe_pairs(model):
        inputs, shifted = [ids[x] for x in (*source, EOS)], [start, *(ids[x] for x in target)]
        output = theirs(input_ids=torch.tensor([inputs]), decoder_input_ids=torch.tensor([shifted]))
        actual.append(output.logits[0][:, ids[UNK:]])
        expected.append(logits(ours, source, target)[:, UNK:])
    return require_close(expected, actual, library)


def write_sentencepiece(subwords: Subwords, folder: Path) -> None:
    (folder / "source.spm").write_bytes(subwords.model)
    (folder / "target.spm").write_bytes(subwords.target_model or subwords.model)
