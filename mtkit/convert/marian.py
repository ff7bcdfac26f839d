"""How transformers lays out a Marian model. Pegasus and Blenderbot name their weights alike.

Its sinusoids put all sines before all cosines, and ours alternate. Both are the same model once
the d_model dimension is permuted in every weight that reads or writes it.
"""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from mtkit.config.architecture import Architecture
from mtkit.convert import verify
from mtkit.model.transformer import Transformer
from mtkit.store.model import Model
from mtkit.text.subwords import BOS, EOS, Subwords
from mtkit.util.errors import import_extra

_READS, _WRITES = 1, 0  # the axis of a matrix that is d_model
_SELF_ATTENTION = {"w_qkv": ("q_proj", "k_proj", "v_proj"), "w_o": ("out_proj",)}
_CROSS_ATTENTION = {"w_q": ("q_proj",), "w_kv": ("k_proj", "v_proj"), "w_o": ("out_proj",)}
# For each of our blocks: their prefix, their norm, and their parts of each of our matrices.
_BLOCKS: dict[str, tuple[str, str, Mapping[str, tuple[str, ...]]]] = {
    "self_attention": ("self_attn.", "self_attn_layer_norm", _SELF_ATTENTION),
    "cross_attention": ("encoder_attn.", "encoder_attn_layer_norm", _CROSS_ATTENTION),
    "feed_forward": ("", "final_layer_norm", {"w_1": ("fc1",), "w_2": ("fc2",)}),
}


@dataclass(frozen=True)
class _Link:
    ours: str
    theirs: list[str]  # stacked, they are ours
    axis: int | None


def load_transformers() -> ModuleType:
    # Else, for a model with only a .bin file, it asks the hub to convert it, and waits for that.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    transformers = import_extra("transformers", "huggingface")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    return transformers


def write_sentencepiece(subwords: Subwords, folder: Path) -> None:
    (folder / "source.spm").write_bytes(subwords.model)
    (folder / "target.spm").write_bytes(subwords.target_model or subwords.model)


def sines_first(d_model: int) -> Tensor:
    return torch.cat([torch.arange(0, d_model, 2), torch.arange(1, d_model, 2)])


def layers_to_theirs(ours: dict[str, Tensor], shape: Architecture) -> dict[str, Tensor]:
    theirs: dict[str, Tensor] = {}
    for link in _links(shape):
        whole = _permuted(ours[link.ours], link.axis, sines_first(shape.d_model))
        theirs.update(zip(link.theirs, whole.chunk(len(link.theirs)), strict=True))
    return theirs


def layers_to_ours(theirs: dict[str, Tensor], shape: Architecture) -> dict[str, Tensor]:
    order = sines_first(shape.d_model).argsort()
    return {
        link.ours: _permuted(torch.cat([theirs[name] for name in link.theirs]), link.axis, order)
        for link in _links(shape)
    }


@torch.no_grad()
def check(model: Model, ours: Transformer, theirs: Any, tokenizer: Any, pieces: list[int]) -> float:
    """From raw text to logits. `pieces` is our piece for each of their ids."""
    library = f"transformers {load_transformers().__version__}"

    def is_known(word: str) -> bool:
        """Where vocab.json lacks a piece, they write <unk>, and we find smaller pieces."""
        found = tokenizer(word, text_target=word)
        return tokenizer.unk_token_id not in found["input_ids"] + found["labels"]

    texts, subwords = verify.probe_texts(model, is_known), model.subwords
    encoded = tokenizer(texts, text_target=texts)
    for key, own in (("input_ids", subwords.encode), ("labels", subwords.encode_target)):
        if [[pieces[i] for i in ids] for ids in encoded[key]] != [[*p, EOS] for p in own(texts)]:
            raise verify.disagreement(library, "its tokenizer cuts text into other pieces")
    ids = {piece: index for index, piece in enumerate(pieces)}
    expected, found = [], []
    for source, target in verify.probe_pairs(model):
        inputs, shifted = (
            torch.tensor([[ids[p] for p in x]]) for x in ([*source, EOS], [BOS, *target])
        )
        found.append(theirs(input_ids=inputs, decoder_input_ids=shifted).logits[0])
        expected.append(verify.logits(ours, source, target)[:, pieces])
    return verify.require_close(expected, found, library)


def _permuted(tensor: Tensor, axis: int | None, order: Tensor) -> Tensor:
    return tensor if axis is None else tensor.index_select(axis, order)


def _links(shape: Architecture) -> Iterator[_Link]:
    for stack, count in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)):
        for kind in ("weight", "bias"):
            if shape.norm == "pre":
                yield _Link(f"{stack}_norm.{kind}", [f"model.{stack}.layer_norm.{kind}"], 0)
            for layer in range(count):
                yield from _layer_links(stack, layer, kind)


def _layer_links(stack: str, layer: int, kind: str) -> Iterator[_Link]:
    for block, (prefix, norm, matrices) in _BLOCKS.items():
        if (stack, block) == ("encoder", "cross_attention"):
            continue
        ours, theirs = f"{stack}.{layer}.{block}", f"model.{stack}.layers.{layer}"
        yield _Link(f"{ours}.norm.{kind}", [f"{theirs}.{norm}.{kind}"], 0)
        for matrix, parts in matrices.items():
            axis: int | None = _WRITES
            if matrix not in ("w_o", "w_2"):
                axis = _READS if kind == "weight" else None
            names = [f"{theirs}.{prefix}{part}.{kind}" for part in parts]
            yield _Link(f"{ours}.sublayer.{matrix}.{kind}", names, axis)
