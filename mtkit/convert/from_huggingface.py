"""A Hugging Face Marian model (the OPUS-MT family) as an mtkit model."""

import logging
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mtkit.config.architecture import Architecture, Search
from mtkit.convert import marian
from mtkit.model.transformer import Transformer
from mtkit.store.model import Model, ModelConfig, Origin
from mtkit.text.languages import split_pair
from mtkit.text.subwords import BOS, EOS, PAD, UNK, Subwords
from mtkit.util.errors import MtkitError, UsageError, import_extra

log = logging.getLogger(__name__)

_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "swish": "swish", "silu": "swish"}
_CONTROL_NAMES = ("<pad>", "<unk>", "<s>", "</s>")
_NEVER = -100.0  # the logit of our PAD, which Marian does not have


def import_marian(name: str, langs: str | None) -> tuple[Model, Transformer, float]:
    """From a folder or the hub. Also returns how far our logits are from transformers'."""
    theirs, tokenizer = _load(name)
    config = theirs.config
    special = [tokenizer.unk_token_id, config.decoder_start_token_id, tokenizer.eos_token_id]
    # Their id for each of our pieces after PAD.
    ids = special + sorted(set(range(config.vocab_size)) - set(special))
    if len(ids) != config.vocab_size or set(tokenizer.encoder.values()) - set(ids):
        raise MtkitError(f"The vocab.json of {name} does not fit its config.json. Copy it again.")
    names = {index: piece for piece, index in tokenizer.encoder.items()}
    ordinary = [names.get(index, "") for index in ids[len(special) :]]
    sides = (tokenizer.spm_source, tokenizer.spm_target)
    source, target = (_renumbered(side.serialized_model_proto(), ordinary) for side in sides)

    shape = _shape(name, config)
    transformer = Transformer(shape, len(ids) + 1)
    transformer.load_state_dict(_weights(theirs, shape, ids))
    source_language, target_language = _languages(name, tokenizer, langs)
    ours = ModelConfig(
        source_language=source_language,
        target_language=target_language,
        vocab_size=len(ids) + 1,
        max_source_length=min(250, shape.max_positions // 2),
        model=shape,
        search=Search(
            beam=theirs.generation_config.num_beams or Search().beam, alpha=1, extra_length=100
        ),
        origin=Origin(imported_from=Path(name).resolve().name if Path(name).exists() else name),
    )
    model = Model(ours, Subwords(source, target))
    pieces = (torch.tensor(ids).argsort() + 1).tolist()
    return model, transformer, marian.check(model, transformer.eval(), theirs, tokenizer, pieces)


def _load(name: str) -> tuple[Any, Any]:
    is_folder = Path(name).is_dir()
    if not is_folder and not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        raise MtkitError(
            f"{name} is neither a folder nor a hub name such as Helsinki-NLP/opus-mt-en-de."
        )
    transformers = marian.load_transformers()
    try:
        kind = transformers.PretrainedConfig.get_config_dict(name)[0].get("model_type")
        if kind != "marian":
            found = f"is a {kind} model" if kind else "has no config.json of transformers"
            raise MtkitError(f"{name} {found}. Name a Marian model, such as an OPUS-MT one.")
        model, report = transformers.MarianMTModel.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True
        )
        tokenizer = transformers.MarianTokenizer.from_pretrained(name)
    except MtkitError:
        raise
    except Exception as error:  # transformers has no one type for a missing or damaged file
        remedy = (
            "It needs its weights, source.spm, target.spm and vocab.json, all whole."
            if is_folder
            else "Check the name and the network, or download the model and name its folder."
        )
        reason = str(error).strip().partition("\n")[0]
        raise MtkitError(f"{name} cannot be loaded ({reason}). {remedy}") from None
    if missing := sorted(report["missing_keys"]):
        raise MtkitError(f"{name} lacks the weight {missing[0]}. Copy it again.")
    config, shared = model.config, model.get_input_embeddings().weight
    is_tied = config.tie_word_embeddings and config.share_encoder_decoder_embeddings
    if is_tied and not torch.equal(model.lm_head.weight, shared):  # a fault of some conversions
        log.warning("%s stores an output layer that differs from its embedding. Ignoring it.", name)
        model.lm_head.weight = shared
    return model.eval(), tokenizer


def _shape(name: str, config: Any) -> Architecture:
    needs = {
        "one embedding for source, target and output": config.tie_word_embeddings
        and config.share_encoder_decoder_embeddings,
        "the same d_ff and heads in encoder and decoder": (
            (config.encoder_ffn_dim, config.encoder_attention_heads)
            == (config.decoder_ffn_dim, config.decoder_attention_heads)
        ),
        "relu, gelu or swish": config.activation_function in _ACTIVATIONS,
    }
    for need, is_met in needs.items():
        if not is_met:
            raise MtkitError(f"{name} cannot be imported: mtkit needs {need}. Choose another.")
    return Architecture.model_validate(
        {
            "encoder_layers": config.encoder_layers,
            "decoder_layers": config.decoder_layers,
            "d_model": config.d_model,
            "d_ff": config.encoder_ffn_dim,
            "heads": config.encoder_attention_heads,
            "dropout": config.dropout,
            "max_positions": config.max_position_embeddings,
            "activation": _ACTIVATIONS[config.activation_function],
            "output_bias": True,
        }
    )


def _weights(model: Any, shape: Architecture, ids: list[int]) -> dict[str, Tensor]:
    theirs = model.state_dict()
    ours = marian.layers_to_ours(theirs, shape)
    embedding = theirs["model.shared.weight"][ids][:, marian.sines_first(shape.d_model).argsort()]
    if not model.config.scale_embedding:  # ours always scales, so the last norm makes up for it
        embedding /= shape.d_model**0.5
        for kind in ("weight", "bias"):
            ours[f"decoder.{shape.decoder_layers - 1}.feed_forward.norm.{kind}"] *= (
                shape.d_model**0.5
            )
    ours["embedding.weight"] = torch.cat([torch.zeros(1, shape.d_model), embedding])
    ours["bias"] = torch.cat([torch.tensor([_NEVER]), theirs["final_logits_bias"][0, ids]])
    return ours


def _renumbered(model: bytes, ordinary: list[str]) -> bytes:
    """A SentencePiece model that cuts text as `model` does, into ids of the joint vocabulary."""
    proto = import_extra("sentencepiece.sentencepiece_model_pb2", "huggingface").ModelProto()
    proto.ParseFromString(model)
    kinds = proto.SentencePiece
    own = {piece.piece: (piece.score, piece.type) for piece in proto.pieces}
    unused = (min(score for score, _ in own.values()) - 1, kinds.UNUSED)
    del proto.pieces[:]
    for name in _CONTROL_NAMES:
        proto.pieces.add(piece=name, type=kinds.UNKNOWN if name == "<unk>" else kinds.CONTROL)
    for index, name in enumerate(ordinary):
        if not name or name in _CONTROL_NAMES:
            name = f"<unused{index}>"
        score, kind = own.get(name, unused)
        proto.pieces.add(piece=name, score=score, type=kind)
    spec = proto.trainer_spec
    spec.pad_id, spec.unk_id, spec.bos_id, spec.eos_id = PAD, UNK, BOS, EOS
    spec.vocab_size = len(proto.pieces)
    return bytes(proto.SerializeToString())


def _languages(name: str, tokenizer: Any, langs: str | None) -> tuple[str, str]:
    try:
        return split_pair(langs or f"{tokenizer.source_lang}-{tokenizer.target_lang}")
    except ValueError as error:
        if langs:
            raise UsageError(f"--langs: {error}") from None
        raise UsageError(f"{name} names no single pair of languages. Add --langs.") from None
