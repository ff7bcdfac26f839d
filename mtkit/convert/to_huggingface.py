"""A model as stock transformers loads it, under the architecture that can express it."""

import json
from pathlib import Path
from typing import Any

import torch

from mtkit.convert import marian
from mtkit.convert.card import model_card
from mtkit.convert.verify import require_even_heads
from mtkit.model.transformer import Transformer
from mtkit.store.model import Model
from mtkit.text.subwords import BOS, EOS, UNK
from mtkit.util.errors import MtkitError
from mtkit.util.files import Layout

LAYOUT = Layout(
    ("source.spm", "generation_config.json"),
    ("target.spm", "vocab.json", "*config.json", "model.safetensors", "README.md"),
)
_ARCHITECTURES = {
    ("post", "sinusoidal"): "marian",
    ("pre", "sinusoidal"): "pegasus",
    ("pre", "learned"): "blenderbot",
}


def export(model: Model, transformer: Transformer, folder: Path) -> float:
    """Fill `folder`. Returns how far its logits are from the original's."""
    shape = model.config.model
    require_even_heads(model, "transformers")
    if (shape.norm, shape.positions) not in _ARCHITECTURES:
        raise MtkitError(
            f"No stock architecture of transformers has {shape.norm}-norm with {shape.positions} "
            "positions. Train with sinusoidal ones; learned ones also export to ctranslate2."
        )
    transformers = marian.load_transformers()
    # OPUS-MT's order. There, the decoder starts from the padding token, which is thus our BOS.
    pieces = [EOS, UNK, *range(EOS + 1, len(model.subwords)), BOS]
    _build(transformers, model, transformer, pieces).save_pretrained(folder)
    _write_tokenizer(model, pieces, folder)
    (folder / "README.md").write_bytes(model_card(model.config).encode())

    loaded = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    return marian.check(
        model, transformer, loaded, transformers.AutoTokenizer.from_pretrained(folder), pieces
    )


def _build(transformers: Any, model: Model, transformer: Transformer, pieces: list[int]) -> Any:
    shape, start = model.config.model, len(pieces) - 1
    tokens = {"eos_token_id": 0, "pad_token_id": start, "decoder_start_token_id": start}
    sizes = {"ffn_dim": shape.d_ff, "attention_heads": shape.heads}
    config = transformers.AutoConfig.for_model(
        _ARCHITECTURES[shape.norm, shape.positions],
        vocab_size=len(pieces),
        d_model=shape.d_model,
        encoder_layers=shape.encoder_layers,
        decoder_layers=shape.decoder_layers,
        max_position_embeddings=shape.max_positions,
        activation_function=shape.activation,
        dropout=shape.dropout,
        scale_embedding=True,
        tokenizer_class="MarianTokenizer",
        bos_token_id=None,
        forced_eos_token_id=0,
        **tokens,
        **{f"{stack}_{key}": x for stack in ("encoder", "decoder") for key, x in sizes.items()},
    )
    theirs = transformers.AutoModelForSeq2SeqLM.from_config(config)
    ours, order = transformer.state_dict(), marian.sines_first(shape.d_model)
    weights = marian.layers_to_theirs(ours, shape)
    weights["model.shared.weight"] = ours["embedding.weight"][pieces][:, order]
    weights["final_logits_bias"] = ours.get("bias", torch.zeros(len(model.subwords)))[None, pieces]
    if shape.positions == "learned":
        for stack in ("encoder", "decoder"):
            weights[f"model.{stack}.embed_positions.weight"] = ours["embedding.positions"][:, order]
    theirs.load_state_dict(weights, strict=False)  # the rest is tied or fixed, as the check shows
    theirs.generation_config = transformers.GenerationConfig(
        num_beams=model.config.search.beam,
        max_length=min(2 * model.config.max_source_length + 2, shape.max_positions),
        suppress_tokens=[pieces.index(UNK), start],
        begin_suppress_tokens=[0],
        forced_eos_token_id=0,
        **tokens,
    )
    return theirs


def _write_tokenizer(model: Model, pieces: list[int], folder: Path) -> None:
    marian.write_sentencepiece(model.subwords, folder)
    names = [*model.subwords.names(pieces[:-1]), "<pad>"]
    settings = {
        "tokenizer_class": "MarianTokenizer",
        "source_lang": model.config.source_language,
        "target_lang": model.config.target_language,
        "model_max_length": model.config.model.max_positions,
        "split_special_tokens": True,  # </s> in a user's text stays text
        "clean_up_tokenization_spaces": False,
    }
    vocabulary = {name: index for index, name in enumerate(names)}
    for name, content in (("vocab.json", vocabulary), ("tokenizer_config.json", settings)):
        (folder / name).write_bytes(json.dumps(content, indent=2).encode())
