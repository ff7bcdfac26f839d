"""A model as CTranslate2 loads it, with the SentencePiece models and a vocabulary map beside it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from mtkit.config.architecture import Architecture
from mtkit.convert.verify import logits, probe_pairs, require_close, write_sentencepiece
from mtkit.model.transformer import Transformer
from mtkit.store.model import ModelSpec
from mtkit.store.shortlist import Shortlist
from mtkit.text.subwords import EOS, PAD
from mtkit.util.errors import MtkitError, import_extra
from mtkit.util.files import Layout

LAYOUT = Layout(
    ("source.spm", "model.bin"), ("target.spm", "config.json", "*_vocabulary.json", "vmap.txt")
)
_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "gelu_tanh": "GELUTanh", "swish": "SWISH"}
Weights = dict[str, np.ndarray]


def write(
    model: ModelSpec, transformer: Transformer, folder: Path, precision: str = "float32"
) -> None:
    names = model.subwords.names(range(len(model.subwords)))
    spec = _spec(import_extra("ctranslate2", "ctranslate2").specs, transformer)
    spec.register_source_vocabulary(names)
    spec.register_target_vocabulary(names)
    spec.validate()
    spec.optimize(precision)
    spec.save(str(folder))
    write_sentencepiece(model.subwords, folder)
    if model.shortlist:
        _write_vocabulary_map(model.shortlist, names, folder / "vmap.txt")


def export(model: ModelSpec, transformer: Transformer, folder: Path) -> float:
    """Fill `folder`. Returns how far its log-probabilities are from the original's."""
    ctranslate2 = import_extra("ctranslate2", "ctranslate2")
    write(model, transformer, folder)
    pairs = probe_pairs(model)
    sides = ([model.subwords.names(pieces) for pieces in side] for side in zip(*pairs, strict=True))
    scored = ctranslate2.Translator(
        str(folder), compute_type="float32", intra_threads=torch.get_num_threads()
    ).score_batch(*sides)
    ours = [
        logits(transformer, source, target).log_softmax(dim=-1)[
            range(len(target) + 1), [*target, EOS]
        ]
        for source, target in pairs
    ]
    theirs = [torch.tensor(each.log_probs) for each in scored]
    return require_close(ours, theirs, f"CTranslate2 {ctranslate2.__version__}")


def _spec(specs: Any, ours: Transformer) -> Any:
    shape = ours.shape
    if shape.key_size != shape.value_size or (
        shape.keys_width != shape.d_model and shape.positions != "relative"
    ):
        raise MtkitError(
            "CTranslate2 cannot express this model: it needs d_k = d_v = d_model / heads. "
            "Translate with mtkit, or train without model.d_k and model.d_v."
        )
    options = {
        "pre_norm": shape.norm == "pre",
        "activation": specs.Activation[_ACTIVATIONS[shape.activation]],
        "layernorm_embedding": shape.embedding_norm,
        "relative_attention_bias": shape.positions == "relative",
        "ffn_glu": shape.gated,
        "rms_norm": shape.norm_type == "rms",
        **({"rotary_dim": 0} if shape.positions == "rotary" else {}),
    }
    spec = specs.TransformerSpec(
        specs.TransformerEncoderSpec(shape.encoder_layers, shape.heads, **options),
        specs.TransformerDecoderSpec(shape.decoder_layers, shape.heads, **options),
    )
    spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = shape.norm_epsilon
    spec.config.decoder_start_token = "<s>" if shape.start_token == "bos" else "</s>"
    weights = {name: tensor.numpy() for name, tensor in ours.state_dict().items()}
    weights["embedding.positions"] = ours.embedding.positions.detach().numpy()
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = weights["embedding.weight"]
    spec.decoder.projection.weight = weights.get("embedding.output", weights["embedding.weight"])
    if shape.output_bias:
        spec.decoder.projection.bias = weights["bias"]
    if shape.output_scale != 1:
        spec.decoder.scale_outputs = shape.output_scale
    for index, stack in enumerate(("encoder", "decoder")):
        _fill_stack(getattr(spec, stack), shape, weights, stack, index)
    return spec


def _fill_stack(spec: Any, shape: Architecture, weights: Weights, stack: str, index: int) -> None:
    spec.scale_embeddings = shape.scale_embedding
    if hasattr(spec, "position_encodings"):
        table = weights.get(f"embedding.{stack}_positions", weights["embedding.positions"])
        spec.position_encodings.encodings = table
    if shape.norm == "pre":
        _fill_norm(spec.layer_norm, weights, f"{stack}_norm")
    if shape.embedding_norm:
        _fill_norm(spec.layernorm_embedding, weights, f"embedding.norms.{index}")
    for number, layer in enumerate(spec.layer):
        name, ffn = f"{stack}.{number}", layer.ffn
        first = [ffn.linear_0, ffn.linear_0_noact] if shape.gated else [ffn.linear_0]
        _fill_block(ffn, {"w_1": first, "w_2": [ffn.linear_1]}, weights, f"{name}.feed_forward")
        blocks: list[tuple[Any, str, tuple[str, ...]]] = [
            (layer.self_attention, "self_attention", ("w_qkv", "w_o"))
        ]
        if stack == "decoder":
            blocks.append((layer.attention, "cross_attention", ("w_q", "w_kv", "w_o")))
        for block, kind, matrices in blocks:  # it fuses the same projections as we do
            linears = {x: [linear] for x, linear in zip(matrices, block.linear, strict=True)}
            _fill_block(block, linears, weights, f"{name}.{kind}")
            block.queries_scale = shape.attention_scale
        if shape.positions == "relative":
            layer.self_attention.relative_attention_bias = weights[f"{stack}_positions.weight"]
            layer.self_attention.relative_attention_max_distance = np.int32(shape.relative_distance)


def _fill_block(spec: Any, linears: dict[str, list[Any]], weights: Weights, name: str) -> None:
    _fill_norm(spec.layer_norm, weights, f"{name}.norm")
    for matrix, parts in linears.items():
        for kind in ("weight", "bias"):
            if (whole := weights.get(f"{name}.sublayer.{matrix}.{kind}")) is not None:
                for part, values in zip(parts, np.split(whole, len(parts)), strict=True):
                    setattr(part, kind, values)


def _fill_norm(spec: Any, weights: Weights, name: str) -> None:
    spec.gamma = weights[f"{name}.weight"]
    if f"{name}.bias" in weights:
        spec.beta = weights[f"{name}.bias"]


def _write_vocabulary_map(shortlist: Shortlist, names: list[str], path: Path) -> None:
    """Give each source piece a line. The line with no piece lists those always allowed."""
    rows = [("", shortlist.always.tolist())]
    rows += [(names[p], [p, *row]) for p, row in enumerate(shortlist.translations.tolist())]
    lines = (f"{key}\t{' '.join(names[p] for p in row if p != PAD)}\n" for key, row in rows)
    path.write_bytes("".join(line for line in lines if not line.endswith("\t\n")).encode())
