"""The check that ends every conversion: on probe text, both models must compute the same."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mtkit.config.prompt import Direction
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
    transformers = load_transformers()
    library = f"transformers {transformers.__version__}"
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32)
    if theirs.config.model_type not in ("t5", "mt5"):  # some conversions store another
        theirs.lm_head.weight = theirs.get_input_embeddings().weight
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    for is_target in (False, True):
        if not _cuts_alike(model, tokenizer, ids, is_target):
            raise disagreement(library, "its tokenizer cuts text into other pieces")
    if not _prompts_alike(model, tokenizer, ids):
        raise disagreement(library, "its tokenizer puts the languages' tokens elsewhere")
    start, expected, actual = theirs.config.decoder_start_token_id, [], []
    for source, target in probe_pairs(model):
        inputs, shifted = [ids[x] for x in (*source, EOS)], [start, *(ids[x] for x in target)]
        output = theirs(input_ids=torch.tensor([inputs]), decoder_input_ids=torch.tensor([shifted]))
        actual.append(output.logits[0][:, ids[UNK:]])
        expected.append(logits(ours, source, target)[:, UNK:])
    return require_close(expected, actual, library)


def _cuts_alike(model: ModelSpec, tokenizer: Any, ids: Sequence[int], is_target: bool) -> bool:
    """Compare the pieces of one side. Marian has a SentencePiece model for each."""
    own_model = getattr(tokenizer, "spm_target" if is_target else "spm_source", None)
    side = "text_target" if is_target and own_model else "text"
    encode = model.subwords.encode_target if is_target else model.subwords.encode

    def their_pieces(text: str) -> list[int]:
        return list(tokenizer(**{side: text}, add_special_tokens=False)["input_ids"])

    def is_known(word: str) -> bool:
        """They leave a word whole or unknown if it is foreign to a side, and we find pieces."""
        is_foreign = own_model and own_model.unk_id() in own_model.encode(word)
        return not is_foreign and ids[UNK] not in their_pieces(word)

    texts = probe_texts(model, is_known)
    return list(map(their_pieces, texts)) == [[ids[x] for x in pieces] for pieces in encode(texts)]


def _prompts_alike(model: ModelSpec, tokenizer: Any, ids: Sequence[int]) -> bool:
    """Compare the tokens around an empty text, for the families whose tokenizer adds languages."""
    prompt = model.config.prompt
    if not (prompt and hasattr(tokenizer, "src_lang")):
        return True
    direction = Direction(min(prompt.names), max(prompt.names))
    tokenizer.src_lang, tokenizer.tgt_lang = direction
    theirs = tokenizer("", text_target="")
    ours = [[ids[x] for x in (*side, EOS)] for side in prompt.pieces(model.subwords, direction)]
    return ours == [theirs["input_ids"], theirs["labels"]]


def write_sentencepiece(subwords: Subwords, folder: Path) -> None:
    (folder / "source.spm").write_bytes(subwords.model)
    (folder / "target.spm").write_bytes(subwords.target_model or subwords.model)
