"""One mtkit recipe, put in Eole's and Sockeye's terms. They read mtkit's pieces, as numbers."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mtkit.config.recipe import Recipe
from mtkit.store.prepared import Prepared
from mtkit.text.subwords import EOS


def probe(python: Path, tool: str, seconds: float, arguments: list[str]) -> dict[str, float]:
    """Run a training command under probe.py."""
    command = [
        str(python.absolute()),
        str(Path(__file__).absolute().with_name("probe.py")),
        tool,
        str(seconds),
    ]
    done = subprocess.run(
        command + arguments, cwd=tempfile.gettempdir(), capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{tool} failed:\n{done.stderr[-3000:]}")
    result: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    return result


def write_pieces(path: Path, sentences: list[list[int]]) -> None:
    path.write_text("".join(" ".join(map(str, pieces)) + "\n" for pieces in sentences))


def export_data(data: Prepared, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (texts,) = data.valid.values()
    for name, array, valid in zip(("src", "tgt"), (data.source, data.target), texts, strict=True):
        sentences = np.split(array.tokens, array.offsets[1:-1])
        write_pieces(folder / f"train.{name}", [pieces[:-1].tolist() for pieces in sentences])
        write_pieces(folder / f"valid.{name}", data.subwords.encode(valid))
    pieces = [str(piece) for piece in range(EOS + 1, data.meta.vocab_size)]
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n")
    entries = ["<pad>", "<unk>", "<s>", "</s>", *pieces]
    (folder / "vocab.json").write_text(json.dumps({entry: i for i, entry in enumerate(entries)}))


def eole_arguments(recipe: Recipe, pieces: Path, out: Path, **training: Any) -> list[str]:
    model, train = recipe.model, recipe.train
    config = {
        "seed": recipe.seed,
        "share_vocab": True,
        "src_vocab": str(pieces / "vocab.txt"),
        "src_vocab_size": 1 << 20,
        "tgt_vocab_size": 1 << 20,
        "data": {
            name: {"path_src": f"{pieces}/{name}.src", "path_tgt": f"{pieces}/{name}.tgt"}
            for name in ("train", "valid")
        },
        "model": {
            "architecture": "transformer",
            "hidden_size": model.d_model,
            "heads": model.heads,
            "transformer_ff": model.d_ff * (3 if model.gated else 2) // 2,  # as many weights
            "encoder": {"layers": model.encoder_layers},
            "decoder": {"layers": model.decoder_layers},
            "embeddings": {
                "word_vec_size": model.d_model,
                "position_encoding_type": "SinusoidalInterleaved",
            },
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "generator_bias": False,
            "add_qkvbias": True,
            "add_final_linear_bias": True,
            "add_ffnbias": True,
        },
        "training": {
            "model_path": str(out / "eole"),
            "gpu_ranks": [0] if torch.cuda.is_available() else [],
            "compute_dtype": train.precision,
            "self_attn_backend": "pytorch",
            "num_workers": 0,
            "log_attention_entropy": False,
            "bucket_size": 32768,
            "batch_type": "tokens",
            "normalization": "tokens",
            "batch_size": train.batch_tokens,
            "dropout": [model.dropout],
            "attention_dropout": [0.0],
            "label_smoothing": train.label_smoothing,
            "param_init_method": "xavier_uniform",
            "optim": "adam",
            "adam_beta2": train.beta2,
            "learning_rate": 1.0,
            "decay_method": "noam",
            "warmup_steps": train.warmup,
            "max_grad_norm": train.clip_norm or 0,
            "train_steps": train.steps,
            "valid_steps": 10**9,
            "save_checkpoint_steps": 10**9,
            **training,
        },
    }
    (out / "eole.yaml").write_text(json.dumps(config))
    return ["train", "-config", str(out / "eole.yaml")]


def sockeye_arguments(recipe: Recipe, pieces: Path, out: Path, **extra: Any) -> list[str]:
    model, train = recipe.model, recipe.train
    options = {
        "source": pieces / "train.src",
        "target": pieces / "train.tgt",
        "validation-source": pieces / "valid.src",
        "validation-target": pieces / "valid.tgt",
        "source-vocab": pieces / "vocab.json",
        "target-vocab": pieces / "vocab.json",
        "output": out / "sockeye",
        "max-seq-len": 251,
        "num-layers": f"{model.encoder_layers}:{model.decoder_layers}",
        "num-embed": model.d_model,
        "transformer-model-size": model.d_model,
        "transformer-attention-heads": model.heads,
        "transformer-feed-forward-num-hidden": model.d_ff,
        "embed-dropout": 0,
        "transformer-dropout-attention": 0,
        "transformer-dropout-act": 0,
        "transformer-dropout-prepost": model.dropout,
        "weight-tying-type": "src_trg_softmax",
        "label-smoothing": train.label_smoothing,
        "batch-type": "word",
        "batch-size": train.batch_tokens,
        "optimizer-betas": f"{train.beta1}:{train.beta2}",
        "learning-rate-scheduler-type": "inv-sqrt-decay",
        "learning-rate-warmup": train.warmup,
        "max-updates": train.steps,
        "checkpoint-interval": 10**9,
        "decode-and-evaluate": 0,
        "seed": recipe.seed,
        **{name.replace("_", "-"): value for name, value in extra.items()},
    }
    flags = ["--shared-vocab", "--overwrite-output"]
    flags += [] if torch.cuda.is_available() else ["--use-cpu"]
    flags += [] if train.precision == "fp32" else ["--amp"]
    return [f"--{name}={value}" for name, value in options.items()] + flags
