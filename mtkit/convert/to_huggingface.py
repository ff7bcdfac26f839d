"""A model as stock transformers loads it, under the architecture that can express it."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from mtkit.config.architecture import Architecture
from mtkit.config.prompt import SEVERAL
from mtkit.convert import verify
from mtkit.convert.card import model_card
from mtkit.convert.layouts import SKIPPED_POSITIONS, hidden_order, links, permuted
from mtkit.model.transformer import Transformer
from mtkit.store.model import ModelSpec
from mtkit.text.subwords import BOS, EOS, PAD, UNK
from mtkit.util.errors import MtkitError
from mtkit.util.files import Layout

LAYOUT = Layout(
    ("source.spm", "generation_config.json"),
    ("target.spm", "vocab.json", "*config.json", "model.safetensors", "README.md"),
)
# The settings that each architecture needs. Those not listed must be the paper's.
_BART_ANY = {"output_bias", "start_token"}
_ARCHITECTURES: dict[str, tuple[dict[str, Any], set[str]]] = {
    "marian": ({}, _BART_ANY),
    "pegasus": ({"norm": "pre"}, _BART_ANY),
    "blenderbot": ({"norm": "pre", "positions": "learned"}, {*_BART_ANY, "shared_positions"}),
    "m2m_100": ({"norm": "pre", "positions": "fairseq"}, {"start_token"}),
    "mbart": (
        {"norm": "pre", "positions": "learned", "embedding_norm": True},
        {*_BART_ANY, "shared_positions"},
    ),
    "t5": (
        {
            "norm": "pre",
            "positions": "relative",
            "norm_type": "rms",
            "biases": False,
        },
        {
            "scale_attention",
            "scale_embedding",
            "d_k",
            "d_v",
            "gated",
            "norm_epsilon",
            "tied_output",
            "relative_buckets",
            "relative_distance",
        },
    ),
}
_ALWAYS_FREE = {
    "encoder_layers",
    "decoder_layers",
    "d_model",
    "d_ff",
    "heads",
    "max_positions",
    "activation",
    "dropout",
    "attention_dropout",
}


def export(model: ModelSpec, transformer: Transformer, folder: Path) -> float:
    """Fill `folder`. Returns how far its logits are from the original's."""
    verify.load_transformers()
    family, ordinary = _family(model.config.model), range(EOS + 1, len(model.subwords))
    # Each family's own order, so that an imported model gets its ids back. Where the decoder
    # starts from the padding token, that is our BOS.
    pieces = [EOS, UNK, *ordinary, BOS]
    if family in ("m2m_100", "mbart", "t5"):
        pieces = [BOS, EOS, UNK, *ordinary] if family == "t5" else [BOS, PAD, EOS, UNK, *ordinary]
    index = {piece: number for number, piece in enumerate(pieces)}
    ids = [index.get(piece, index[BOS]) for piece in range(len(model.subwords))]
    start = ids[EOS if model.config.model.start_token == "eos" else BOS]
    tokens = {"eos_token_id": ids[EOS], "pad_token_id": ids[PAD], "decoder_start_token_id": start}

    config = _config(family, model.config.model) | tokens | {"vocab_size": len(pieces)}
    files = {"config.json": config, "generation_config.json": _generation(model, ids) | tokens}
    for name, content in (files | _tokenizer(model, pieces)).items():
        (folder / name).write_bytes(json.dumps(content, indent=2).encode())
    verify.write_sentencepiece(model.subwords, folder)
    save_file(_weights(family, transformer, pieces), folder / "model.safetensors", {"format": "pt"})
    (folder / "README.md").write_bytes(model_card(model.config).encode())
    return verify.against_transformers(model, transformer, folder, ids)


def _family(shape: Architecture) -> str:
    changed = shape.model_dump(exclude_defaults=True, exclude=_ALWAYS_FREE)
    if shape.keys_width == shape.values_width == shape.d_model:
        changed = {key: value for key, value in changed.items() if key not in ("d_k", "d_v")}
    for family, (needed, free) in _ARCHITECTURES.items():
        fixed = {key: value for key, value in changed.items() if key not in free}
        if fixed == needed and shape.key_size == shape.value_size:
            return family
    keys = " ".join(f"model.{key}={value}" for key, value in changed.items())
    raise MtkitError(
        f"No stock architecture of transformers has {keys}. Try --to ctranslate2, or train with "
        "the settings of a family in docs/models.md."
    )


def _config(family: str, shape: Architecture) -> dict[str, Any]:
    activation = "gelu_new" if shape.activation == "gelu_tanh" else shape.activation
    common = {"model_type": family, "is_encoder_decoder": True, "d_model": shape.d_model}
    common |= {"tokenizer_class": "MarianTokenizer", "bos_token_id": None}
    if family == "t5":
        return common | {
            "num_layers": shape.encoder_layers,
            "num_decoder_layers": shape.decoder_layers,
            "num_heads": shape.heads,
            "d_kv": shape.key_size,
            "d_ff": shape.d_ff,
            "feed_forward_proj": "gated-" * shape.gated + activation,
            "dense_act_fn": activation,
            "layer_norm_epsilon": shape.norm_epsilon,
            "relative_attention_num_buckets": shape.relative_buckets,
            "relative_attention_max_distance": shape.relative_distance,
            "dropout_rate": shape.dropout,
            "tie_word_embeddings": shape.tied_output,
        }
    sizes = {"ffn_dim": shape.d_ff, "attention_heads": shape.heads}
    return common | {
        "encoder_layers": shape.encoder_layers,
        "decoder_layers": shape.decoder_layers,
        "max_position_embeddings": shape.max_positions,
        "activation_function": activation,
        "dropout": shape.dropout,
        "scale_embedding": True,
        **{f"{stack}_{key}": x for stack in ("encoder", "decoder") for key, x in sizes.items()},
    }


def _generation(model: ModelSpec, ids: list[int]) -> dict[str, Any]:
    config = model.config
    settings = {
        "num_beams": config.search.beam,
        "max_length": min(2 * config.max_source_length + 2, config.model.max_positions),
        "suppress_tokens": sorted(
            {ids[PAD], ids[BOS], ids[UNK if model.subwords.has_bytes else PAD]}
        ),
        "begin_suppress_tokens": [ids[EOS]],
        "forced_eos_token_id": ids[EOS],
    }
    if config.prompt and config.prompt.target and config.target_language != SEVERAL:
        (first,) = config.prompt.pieces(model.subwords, model.prompt_for(None)[1])[1]
        settings["forced_bos_token_id"] = ids[first]
    return settings


def _tokenizer(model: ModelSpec, pieces: list[int]) -> dict[str, dict[str, Any]]:
    """Marian's tokenizer serves every family, since it takes any SentencePiece model and ids."""
    names, prompt = model.subwords.names(pieces), model.config.prompt
    if PAD not in pieces:
        names[pieces.index(BOS)] = "<pad>"
    languages = list(prompt.names.values()) if prompt and prompt.target else []
    settings = {
        "tokenizer_class": "MarianTokenizer",
        "source_lang": model.config.source_language,
        "target_lang": model.config.target_language,
        "model_max_length": model.config.model.max_positions,
        "additional_special_tokens": [name for name in languages if name in names],
        "split_special_tokens": not languages,  # </s> in a user's text stays text
        "clean_up_tokenization_spaces": False,
    }
    vocabulary = {name: index for index, name in enumerate(names)}
    return {"vocab.json": vocabulary, "tokenizer_config.json": settings}


def _weights(family: str, transformer: Transformer, pieces: list[int]) -> dict[str, Tensor]:
    shape, ours, theirs = transformer.shape, transformer.state_dict(), dict[str, Tensor]()
    order = hidden_order(family, shape.d_model)
    if family == "t5":  # it scales neither, so the weights take the factors
        ours = {name: weight.clone() for name, weight in ours.items()}
        ours["embedding.weight"] *= shape.embedding_scale
        for name in [name for name in ours if name.endswith(("w_qkv.weight", "w_q.weight"))]:
            ours[name][: shape.keys_width] *= shape.attention_scale
    for link in links(family, shape):
        parts = permuted(ours[link.ours], link.axis, order).chunk(len(link.theirs))
        theirs.update(zip(link.theirs, map(Tensor.clone, parts), strict=True))
    shared = "shared.weight" if family == "t5" else "model.shared.weight"
    theirs[shared] = permuted(ours["embedding.weight"][pieces], 1, order)
    if not shape.tied_output:
        theirs["lm_head.weight"] = ours["embedding.output"][pieces]
    if family not in ("t5", "m2m_100"):
        theirs["final_logits_bias"] = ours.get("bias", torch.zeros(max(pieces) + 1))[None, pieces]
    if shape.positions == "learned":
        skipped = torch.zeros(SKIPPED_POSITIONS * (family == "mbart"), shape.d_model)
        for stack in ("encoder", "decoder"):
            table = ours.get(f"embedding.{stack}_positions", ours["embedding.positions"])
            theirs[f"model.{stack}.embed_positions.weight"] = torch.cat([skipped, table])
    return theirs
