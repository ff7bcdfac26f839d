"""How transformers names each family's weights. Import and export read the same table.

Marian's sinusoids put all sines before all cosines, and ours alternate. Both are the same model
once the d_model dimension is permuted in every weight that reads or writes it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from mtkit.config.architecture import Architecture

_BART_BLOCKS = {  # for each of our blocks: their norm, and their parts of each of our matrices
    "self_attention": (
        "self_attn_layer_norm",
        "self_attn.",
        {"w_qkv": "q_proj k_proj v_proj", "w_o": "out_proj"},
    ),
    "cross_attention": (
        "encoder_attn_layer_norm",
        "encoder_attn.",
        {"w_q": "q_proj", "w_kv": "k_proj v_proj", "w_o": "out_proj"},
    ),
    "feed_forward": ("final_layer_norm", "", {"w_1": "fc1", "w_2": "fc2"}),
}
_T5_BLOCKS = {
    "self_attention": ("layer_norm", "SelfAttention.", {"w_qkv": "q k v", "w_o": "o"}),
    "cross_attention": ("layer_norm", "EncDecAttention.", {"w_q": "q", "w_kv": "k v", "w_o": "o"}),
    "feed_forward": ("layer_norm", "DenseReluDense.", {"w_1": "wi", "w_2": "wo"}),
}
SKIPPED_POSITIONS = 2  # mBART's tables start there


@dataclass(frozen=True)
class Link:
    ours: str
    theirs: list[str]  # stacked, they are ours
    axis: int | None = None  # the one that is d_model


def links(family: str, shape: Architecture) -> Iterator[Link]:
    """Link all weights but those with a row for each piece or position."""
    is_t5 = family == "t5"
    for kind in ("weight",) if is_t5 else ("weight", "bias"):
        for index, stack in enumerate(("encoder", "decoder")):
            prefix = stack if is_t5 else f"model.{stack}"
            if shape.norm == "pre":
                yield Link(
                    f"{stack}_norm.{kind}", [f"{prefix}.{'final_' * is_t5}layer_norm.{kind}"], 0
                )
            if shape.embedding_norm:
                yield Link(
                    f"embedding.norms.{index}.{kind}", [f"{prefix}.layernorm_embedding.{kind}"], 0
                )
            if is_t5:
                name = f"{prefix}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
                yield Link(f"{stack}_positions.weight", [name])
            for layer in range(getattr(shape, f"{stack}_layers")):
                yield from _layer_links(is_t5, shape.gated, stack, layer, kind)


def hidden_order(family: str, d_model: int) -> Tensor | None:
    """Return our dimension for each of theirs, or None if the order is the same."""
    if family not in ("marian", "pegasus"):
        return None
    return torch.cat([torch.arange(0, d_model, 2), torch.arange(1, d_model, 2)])


def permuted(tensor: Tensor, axis: int | None, order: Tensor | None) -> Tensor:
    return tensor if axis is None or order is None else tensor.index_select(axis, order)


def _layer_links(is_t5: bool, gated: bool, stack: str, layer: int, kind: str) -> Iterator[Link]:
    blocks = dict(_T5_BLOCKS if is_t5 else _BART_BLOCKS)
    if stack == "encoder":
        del blocks["cross_attention"]
    for index, (block, (norm, prefix, matrices)) in enumerate(blocks.items()):
        ours = f"{stack}.{layer}.{block}"
        theirs = (
            f"{stack}.block.{layer}.layer.{index}" if is_t5 else f"model.{stack}.layers.{layer}"
        )
        yield Link(f"{ours}.norm.{kind}", [f"{theirs}.{norm}.{kind}"], 0)
        for matrix, parts in matrices.items():
            names = ["wi_0", "wi_1"] if gated and matrix == "w_1" else parts.split()
            axis = 0 if matrix in ("w_o", "w_2") else 1 if kind == "weight" else None
            yield Link(
                f"{ours}.sublayer.{matrix}.{kind}",
                [f"{theirs}.{prefix}{x}.{kind}" for x in names],
                axis,
            )
