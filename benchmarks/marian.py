"""Marian as a peer. It runs in an environment of its own, on mtkit's pairs and pieces."""

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from mtkit.config.architecture import Architecture, Search
from mtkit.config.recipe import Recipe
from mtkit.model import weights
from mtkit.store.model import ModelConfig, ModelSpec
from mtkit.store.prepared import Prepared
from mtkit.text.subwords import BOS
from mtkit.util.processes import core_count

_PROGRESS = re.compile(r"Up\. (\d+) .* after ([\d,]+) : Time")
# For each of ours: Marian's name, the name of its norm, and the matrices that we join.
_SUBLAYERS = {
    "self_attention": ("self", "Wo", ["qkv", "o"]),
    "cross_attention": ("context", "Wo", ["q", "kv", "o"]),
    "feed_forward": ("ffn", "ffn", ["1", "2"]),
}


@dataclass(frozen=True)
class Progress:
    updates: int
    tokens: int  # of the target, with EOS and without padding
    seconds: float  # since the first update


def export_data(data: Prepared, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.spm").write_bytes(data.subwords.model)
    for name, array in (("source", data.source), ("target", data.target)):
        with (folder / name).open("w", encoding="utf-8") as file:
            for pieces in np.split(array.tokens, array.offsets[1:-1]):
                print(data.subwords.decode(pieces[:-1].tolist()), file=file)


def training_options(recipe: Recipe, text: Path, out: Path) -> dict[str, Any]:
    """A recipe with the paper's layers, pre-norm and Adam, in Marian's terms."""
    model, train = recipe.model, recipe.train
    return {
        "type": "transformer",
        "model": str(out / "model.npz"),
        "train-sets": [str(text / "source"), str(text / "target")],
        "vocabs": [str(text / "vocab.spm")] * 2,
        "tied-embeddings-all": True,
        "dim-emb": model.d_model,
        "enc-depth": model.encoder_layers,
        "dec-depth": model.decoder_layers,
        "transformer-heads": model.heads,
        "transformer-dim-ffn": model.d_ff,
        "transformer-ffn-activation": model.activation,
        "transformer-preprocess": "n",
        "transformer-postprocess": "da",
        "transformer-postprocess-top": "n",
        "transformer-dropout": model.dropout,
        "label-smoothing": train.label_smoothing,
        "max-length": 256,
        "shuffle-in-ram": True,
        "maxi-batch": 100,
        "mini-batch-words": train.batch_tokens,
        "cpu-threads": core_count(),
        "sync-sgd": True,
        "workspace": 1024,  # MB for each thread, and it grows if needed
        "normalize-gradient": True,
        "optimizer-params": [train.beta1, train.beta2, train.epsilon],
        "learn-rate": recipe.peak_lr,
        "lr-warmup": train.warmup,
        "lr-decay-inv-sqrt": [train.warmup],
        "clip-norm": train.clip_norm or 0,
        "seed": recipe.seed,
        "disp-freq": 1,
    }


def train(python: Path, options: dict[str, Any], seconds: float) -> Iterator[Progress]:
    """Report each update. After that many seconds, Marian saves its model and ends."""
    config = Path(options["model"]).with_name("options.yaml")
    config.write_text(yaml.safe_dump(options))
    code = "import sys, pymarian; pymarian.Trainer(config=sys.argv[1]).train()"
    began, line = 0.0, ""
    with subprocess.Popen([python, "-c", code, config], stderr=subprocess.PIPE, text=True) as job:
        for line in job.stderr or ():
            if found := _PROGRESS.search(line):
                began = began or time.monotonic()
                updates, tokens = (int(each.replace(",", "")) for each in found.groups())
                yield Progress(updates, tokens, time.monotonic() - began)
                if time.monotonic() > began + seconds:
                    job.terminate()
    if job.returncode not in {0, 128 + 15}:
        sys.exit(f"Marian failed with status {job.returncode}: {line}")


def write_shortlist(model: ModelSpec, path: Path) -> str:
    """Write mtkit's shortlist as a lexical table, and return Marian's option for it."""
    assert model.shortlist
    names, table = model.subwords.names(range(len(model.subwords))), model.shortlist.translations
    with path.open("w", encoding="utf-8") as file:
        for source, rank in zip(*table.nonzero(), strict=True):
            print(names[table[source, rank]], names[source], 1 / (2 + rank), file=file)
    return f"--shortlist {path} {len(model.shortlist.always)} {table.shape[1]}"


def to_mtkit(folder: Path, shape: Architecture, data: Prepared, out: Path, search: Search) -> None:
    """Write Marian's model as one of mtkit's, with the data's shortlist."""
    stored = dict(np.load(folder / "model.npz"))
    changes = {"positions": "learned", "output_bias": True, "norm_epsilon": 1e-6}
    half = shape.d_model // 2
    angles = np.arange(shape.max_positions)[:, None] / 10000 ** np.linspace(0, 1, half)
    stored["Wemb"][BOS] = 0  # Marian's decoder starts from zeros
    ours = {
        "embedding.weight": stored["Wemb"],
        "embedding.positions": np.hstack([np.sin(angles), np.cos(angles)]),
        "bias": stored["decoder_ff_logit_out_b"][0],
    }
    for stack, depth in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)):
        ours[f"{stack}_norm.weight"] = stored[f"{stack}_top_ln_scale"][0]
        ours[f"{stack}_norm.bias"] = stored[f"{stack}_top_ln_bias"][0]
        for layer, (part, (name, norm, joined)) in product(range(depth), _SUBLAYERS.items()):
            mine, theirs = f"{stack}.{layer}.{part}", f"{stack}_l{layer + 1}_{name}"
            if stack == "encoder" and name == "context":
                continue
            ours[f"{mine}.norm.weight"] = stored[f"{theirs}_{norm}_ln_scale_pre"][0]
            ours[f"{mine}.norm.bias"] = stored[f"{theirs}_{norm}_ln_bias_pre"][0]
            for letters in joined:
                matrix, bias = (
                    np.hstack([stored[f"{theirs}_{x}{y}"] for y in letters]) for x in "Wb"
                )
                ours[f"{mine}.sublayer.w_{letters}.weight"] = matrix.T
                ours[f"{mine}.sublayer.w_{letters}.bias"] = bias[0]
    config = ModelConfig(
        source_language=data.meta.source_language,
        target_language=data.meta.target_language,
        vocab_size=data.meta.vocab_size,
        max_source_length=250,
        model=shape.model_copy(update=changes),
        search=search,
    )
    out.mkdir(exist_ok=True)
    tensors = {name: torch.tensor(x, dtype=torch.float32).contiguous() for name, x in ours.items()}
    weights.save(ModelSpec(config, data.subwords, data.shortlist), tensors, out)
