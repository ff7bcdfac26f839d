"""A model as CTranslate2 loads it, with the SentencePiece models and a vocabulary map beside it."""

from pathlib import Path
from typing import Any

import torch

from mtkit.convert.marian import write_sentencepiece
from mtkit.convert.verify import logits, probe_pairs, require_close, require_even_heads
from mtkit.model.transformer import Transformer
from mtkit.store.model import Model
from mtkit.store.shortlist import Shortlist
from mtkit.text.subwords import EOS, PAD
from mtkit.util.errors import import_extra
from mtkit.util.files import Layout

LAYOUT = Layout(
    ("source.spm", "model.bin"), ("target.spm", "config.json", "*_vocabulary.json", "vmap.txt")
)
_LAYER_NORM_EPSILON = 1e-5  # torch's


def export(model: Model, transformer: Transformer, folder: Path) -> float:
    """Fill `folder`. Returns how far its log-probabilities are from the original's."""
    require_even_heads(model, "CTranslate2")
    ctranslate2 = import_extra("ctranslate2", "ctranslate2")
    names = model.subwords.names(range(len(model.subwords)))
    spec = _spec(ctranslate2.specs, transformer)
    spec.register_source_vocabulary(names)
    spec.register_target_vocabulary(names)
    spec.validate()
    spec.optimize()
    spec.save(str(folder))
    write_sentencepiece(model.subwords, folder)
    if model.shortlist:
        _write_vocabulary_map(model.shortlist, names, folder / "vmap.txt")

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
    spec = specs.TransformerSpec.from_config(
        (shape.encoder_layers, shape.decoder_layers),
        shape.heads,
        pre_norm=shape.norm == "pre",
        activation=specs.Activation[shape.activation.upper()],
    )
    spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = _LAYER_NORM_EPSILON
    embedding = ours.embedding.weight.detach().numpy()
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = embedding
    spec.decoder.projection.weight = embedding
    if ours.bias is not None:
        spec.decoder.projection.bias = ours.bias.detach().numpy()
    _fill_stack(spec.encoder, ours.encoder, ours.encoder_norm, ours.embedding.positions)
    _fill_stack(spec.decoder, ours.decoder, ours.decoder_norm, ours.embedding.positions)
    return spec


def _fill_stack(spec: Any, layers: Any, final_norm: Any, positions: torch.Tensor) -> None:
    spec.position_encodings.encodings = positions.detach().numpy()
    if hasattr(spec, "layer_norm"):
        _fill_norm(spec.layer_norm, final_norm)
    for theirs, ours in zip(spec.layer, layers, strict=True):
        _fill_block(theirs.self_attention, theirs.self_attention.linear, ours.self_attention)
        _fill_block(theirs.ffn, [theirs.ffn.linear_0, theirs.ffn.linear_1], ours.feed_forward)
        if hasattr(theirs, "attention"):
            _fill_block(theirs.attention, theirs.attention.linear, ours.cross_attention)


def _fill_block(spec: Any, linears: list[Any], residual: Any) -> None:
    """CTranslate2 fuses the same projections as we do, and lists them in the same order."""
    _fill_norm(spec.layer_norm, residual.norm)
    for theirs, ours in zip(linears, residual.sublayer.children(), strict=True):
        theirs.weight, theirs.bias = ours.weight.detach().numpy(), ours.bias.detach().numpy()


def _fill_norm(spec: Any, norm: Any) -> None:
    spec.gamma, spec.beta = norm.weight.detach().numpy(), norm.bias.detach().numpy()


def _write_vocabulary_map(shortlist: Shortlist, names: list[str], path: Path) -> None:
    """A line for each source piece; the one with no piece lists those that are always allowed."""
    rows = [("", shortlist.always.tolist())]
    rows += [(names[p], [p, *row]) for p, row in enumerate(shortlist.translations.tolist())]
    lines = (f"{key}\t{' '.join(names[p] for p in row if p != PAD)}\n" for key, row in rows)
    path.write_bytes("".join(line for line in lines if not line.endswith("\t\n")).encode())
