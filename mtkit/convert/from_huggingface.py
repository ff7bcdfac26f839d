"""Convert a model of transformers: Marian, T5, M2M-100 or mBART. That library is not needed."""

import logging
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from mtkit.config.architecture import Architecture, Search
from mtkit.config.prompt import ANY, SEVERAL, Prompt
from mtkit.convert.layouts import SKIPPED_POSITIONS, hidden_order, links, permuted
from mtkit.convert.tokenizers import Vocabulary, read_json, read_vocabulary
from mtkit.model import weights
from mtkit.store.model import WEIGHTS_FILE, ModelConfig, ModelSpec, Origin
from mtkit.text.languages import split_pair
from mtkit.text.subwords import PAD
from mtkit.util import progress
from mtkit.util.errors import MtkitError, UsageError

log = logging.getLogger(__name__)

FAMILIES = {"marian": "marian", "t5": "t5", "mt5": "t5", "m2m_100": "m2m_100", "mbart": "mbart"}
_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "swish": "swish", "silu": "swish"}
_ACTIVATIONS |= {"gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}
_EMBEDDINGS = ("shared", "encoder.embed_tokens", "decoder.embed_tokens")
_NEVER = -100.0  # the logit of our PAD, which Marian does not have


class Checkpoint:
    """Their weights, from one file or from shards. Only the tensor in hand takes memory."""

    def __init__(self, folder: Path) -> None:
        self._pickled: dict[str, Tensor] = {}
        self._files: dict[str, Path] = {}
        for path in sorted(folder.glob("model*.safetensors")):
            with safe_open(path, "pt") as file:
                self._files |= dict.fromkeys(file.keys(), path)
        for path in [] if self._files else sorted(folder.glob("pytorch_model*.bin")):
            self._pickled |= torch.load(
                path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path)
            )

    def __contains__(self, name: str) -> bool:
        return name in self._files or name in self._pickled

    def __getitem__(self, name: str) -> Tensor:
        if name in self._pickled:
            return self._pickled[name]
        with safe_open(self._files[name], "pt") as file:
            return file.get_tensor(name)

    def embedding(self) -> Tensor:
        names = [f"{prefix}{name}.weight" for name in _EMBEDDINGS for prefix in ("model.", "")]
        return self[next((name for name in (*names, "lm_head.weight") if name in self), names[0])]

    def has_own_output(self) -> bool:
        return "lm_head.weight" in self and not torch.equal(
            self["lm_head.weight"], self.embedding()
        )


def convert(folder: Path, name: str, langs: str | None, out: Path) -> tuple[ModelSpec, list[int]]:
    """Fill the empty folder `out`. Also returns their id for each of our pieces."""
    config = read_json(folder / "config.json")
    if not (family := FAMILIES.get(str(config.get("model_type")))):
        fault = (
            f"is a {config['model_type']} model"
            if "model_type" in config
            else "has no config.json of transformers"
        )
        raise MtkitError(f"{name} {fault}. mtkit reads Marian, T5, M2M-100, NLLB and mBART-50.")
    settings = read_json(folder / "tokenizer_config.json")
    _refuse_other_prompts(folder, name, family, (config | settings).get("tokenizer_class") or "")
    config = {
        "decoder_start_token_id": config.get(
            "eos_token_id" if family == "mbart" else "pad_token_id"
        )
    } | {key: value for key, value in config.items() if value is not None}
    try:
        checkpoint, vocabulary = Checkpoint(folder), read_vocabulary(folder, family, config)
        shape = (
            _t5_shape(config, checkpoint) if family == "t5" else _bart_shape(name, family, config)
        )
        source, target, prompt = _languages(vocabulary, settings, langs)
        generation = config | read_json(folder / "generation_config.json")
        search = Search(beam=max(generation.get("num_beams") or 4, 4), alpha=1, extra_length=100)
        ours = ModelConfig(
            source_language=source,
            target_language=target,
            prompt=prompt,
            vocab_size=len(vocabulary.ids),
            max_source_length=min(250, shape.max_positions // 2),
            model=shape,
            search=Search() if family == "t5" else search,
            origin=_origin(folder, name),
        )
        model = ModelSpec(ours, vocabulary.subwords)
        _write_weights(
            name, model, _tensors(name, family, config, shape, checkpoint, vocabulary.ids), out
        )
    except MtkitError:
        raise
    except Exception as error:  # each kind of file has its own ways to be missing or damaged
        if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
            raise
        reason = (
            f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        )
        raise MtkitError(
            f"{name} cannot be loaded ({reason}). It needs its config.json, weights and tokenizer "
            "files, all whole."
        ) from None
    model.write(out)
    return model, vocabulary.ids


def _refuse_other_prompts(folder: Path, name: str, family: str, tokenizer: str) -> None:
    """Two models have the files of a family, but put the languages' tokens in other places."""
    if family == "mbart" and not tokenizer.startswith("MBart50"):
        kind, other = "the first mBART", "mBART-50, with its tokenizer_config.json"
    elif tokenizer.startswith("SMALL100") or (folder / "tokenization_small100.py").exists():
        kind, other = "SMaLL-100", "M2M-100 or NLLB"
    else:
        return
    raise MtkitError(f"{name} is {kind}, which names languages in another way. Use {other}.")


def _t5_shape(config: dict[str, Any], checkpoint: Checkpoint) -> Architecture:
    is_mt5 = config["model_type"] == "mt5"
    kind = config.get("feed_forward_proj", "gated-gelu" if is_mt5 else "relu")
    return Architecture.model_validate(
        {
            "encoder_layers": config["num_layers"],
            "decoder_layers": config.get("num_decoder_layers", config["num_layers"]),
            "d_model": config["d_model"],
            "d_ff": config["d_ff"],
            "heads": config["num_heads"],
            "d_k": config["d_kv"],
            "d_v": config["d_kv"],
            "dropout": config.get("dropout_rate", 0.1),
            "norm": "pre",
            "positions": "relative",
            "max_positions": max(config.get("n_positions", 0), 512),
            "activation": "gelu_tanh"
            if kind == "gated-gelu"
            else _ACTIVATIONS[kind.removeprefix("gated-")],
            "gated": kind.startswith("gated-"),
            "norm_type": "rms",
            "norm_epsilon": config.get("layer_norm_epsilon", 1e-6),
            "biases": False,
            "scale_attention": False,
            "scale_embedding": False,
            "relative_buckets": config.get("relative_attention_num_buckets", 32),
            "relative_distance": config.get("relative_attention_max_distance", 128),
            "tied_output": _scales_output(config) and not checkpoint.has_own_output(),
        }
    )


def _scales_output(config: dict[str, Any]) -> bool:
    """transformers 5 writes that every T5 is tied, and says this under another key."""
    is_tied = config.get("tie_word_embeddings", True) and config["model_type"] == "t5"
    return bool(is_tied and config.get("scale_decoder_outputs", True))


def _bart_shape(name: str, family: str, config: dict[str, Any]) -> Architecture:
    sizes = [
        (config[f"{x}_ffn_dim"], config[f"{x}_attention_heads"]) for x in ("encoder", "decoder")
    ]
    activation = config.get("activation_function", "relu" if family == "m2m_100" else "gelu")
    needs = {
        "one embedding for source, target and output": config.get("tie_word_embeddings", True)
        and config.get("share_encoder_decoder_embeddings", True),
        "the same d_ff and heads in encoder and decoder": sizes[0] == sizes[1],
        "relu, gelu or swish": activation in _ACTIVATIONS,
    }
    for need, is_met in needs.items():
        if not is_met:
            raise MtkitError(f"{name} cannot be imported: mtkit needs {need}. Choose another.")
    family_keys: dict[str, dict[str, Any]] = {
        "marian": {},
        "m2m_100": {"norm": "pre", "positions": "fairseq"},
        "mbart": {
            "norm": "pre",
            "positions": "learned",
            "shared_positions": False,
            "embedding_norm": True,
        },
    }
    return Architecture.model_validate(
        {
            "encoder_layers": config["encoder_layers"],
            "decoder_layers": config["decoder_layers"],
            "d_model": config["d_model"],
            "d_ff": sizes[0][0],
            "heads": sizes[0][1],
            "dropout": config.get("dropout", 0.1),
            "max_positions": config.get("max_position_embeddings", 1024),
            "activation": _ACTIVATIONS[activation],
            "output_bias": family != "m2m_100",
            "start_token": "eos"
            if config["decoder_start_token_id"] == config["eos_token_id"]
            else "bos",
            **family_keys[family],
        }
    )


def _languages(
    vocabulary: Vocabulary, settings: dict[str, Any], langs: str | None
) -> tuple[str, str, Prompt | None]:
    """Return the default direction and the prompt."""
    prompt, stated = (
        vocabulary.prompt,
        [str(settings.get(f"{x}_lang")) for x in ("source", "target")],
    )
    codes = [x if re.fullmatch(r"[a-z]{2,3}(_\w+)?", x) and x != SEVERAL else ANY for x in stated]
    if not prompt:  # Marian has tags if it has several targets. Then "de" may be a group's name
        tags = Prompt.of_tags(vocabulary.subwords, codes[0])
        prompt = tags if tags and (len(tags.names) > 1 or codes[1] == ANY) else None
        if not prompt and ANY in codes:
            prompt = None if langs else Prompt(directions=("-".join(codes),))
        elif not prompt and not langs:
            return codes[0], codes[1], None
    if not langs:
        return SEVERAL, SEVERAL, prompt
    try:
        pair = split_pair(langs)
    except ValueError as error:
        raise UsageError(f"--langs: {error}") from None
    if prompt and not prompt.uses_tokens:
        prompt = prompt.extended([pair])[0]
    return *(prompt.direction(langs) if prompt else pair), prompt


def _origin(folder: Path, name: str) -> Origin:
    card = folder / "README.md"
    header = card.read_text("utf-8", "replace").partition("\n---")[0] if card.exists() else ""
    licence = re.search(r"^license:\s*(?:- )?([\w.+-]+)", header, re.MULTILINE)
    is_local = folder.parent.name != "snapshots"
    return Origin(
        imported_from=None if Path(name).exists() else name,
        first_stage=0,
        revision=None if is_local else folder.name,
        license=licence[1] if licence else None,
    )


def _tensors(
    name: str,
    family: str,
    config: dict[str, Any],
    shape: Architecture,
    theirs: Checkpoint,
    ids: list[int],
) -> Iterator[tuple[str, Tensor]]:
    order = hidden_order(family, shape.d_model)
    order = None if order is None else order.argsort()
    # Ours always scales such an embedding, so the decoder's last norm makes up for it.
    is_unscaled = family != "t5" and not config.get("scale_embedding", family == "m2m_100")
    last_norm = (
        "decoder_norm"
        if shape.norm == "pre"
        else f"decoder.{shape.decoder_layers - 1}.feed_forward.norm"
    )
    for link in links(family, shape):
        tensor = permuted(torch.cat([theirs[part] for part in link.theirs]), link.axis, order)
        is_scaled = is_unscaled and link.ours.startswith(last_norm)
        yield link.ours, tensor.float() * shape.d_model**0.5 if is_scaled else tensor

    if family != "t5" and theirs.has_own_output():  # a fault of some conversions
        log.warning("%s stores an output layer that differs from its embedding. Ignoring it.", name)
    embedding = permuted(theirs.embedding()[ids], 1, order)
    yield "embedding.weight", embedding.float() / shape.d_model**0.5 if is_unscaled else embedding
    del embedding
    if not shape.tied_output:
        output = (theirs["lm_head.weight"] if "lm_head.weight" in theirs else theirs.embedding())[
            ids
        ]
        yield (
            "embedding.output",
            output.float() / shape.d_model**0.5 if _scales_output(config) else output,
        )
    if shape.output_bias:
        has_bias = "final_logits_bias" in theirs
        bias = theirs["final_logits_bias"][0, ids] if has_bias else torch.zeros(len(ids))
        bias[PAD] = _NEVER if ids.count(ids[PAD]) > 1 else bias[PAD]
        yield "bias", bias
    if shape.positions == "learned":
        for stack, ours in (("encoder", "positions"), ("decoder", "decoder_positions")):
            yield (
                f"embedding.{ours}",
                theirs[f"model.{stack}.embed_positions.weight"][SKIPPED_POSITIONS:],
            )


def _write_weights(
    name: str, model: ModelSpec, tensors: Iterator[tuple[str, Tensor]], out: Path
) -> None:
    """Each tensor keeps its precision, and must have the shape that our model expects."""
    with torch.device("meta"):
        wanted = weights.build(model).state_dict()

    def checked(task: progress.Task) -> Iterator[tuple[str, Tensor]]:
        for ours, tensor in tensors:
            if tensor.shape != wanted.pop(ours).shape:
                raise MtkitError(
                    f"The weights of {name} do not fit its config.json. Copy it again."
                )
            task.done += 1
            yield ours, tensor

    with progress.track("Converting", total=len(wanted)) as task:
        weights.stream_tensors(out / WEIGHTS_FILE, len(wanted), checked(task))
    assert not wanted
