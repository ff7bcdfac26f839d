"""Ways to call mtkit from a test, and to read what it wrote."""

import inspect
import io
import json
import os
import subprocess
import sys
import textwrap
import time
import tracemalloc
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Literal, get_args, get_origin
from unittest import mock

import numpy as np
import torch
from safetensors.torch import load_file

from mtkit.__main__ import main
from mtkit.config.architecture import Architecture
from mtkit.config.recipe import Recipe, Training
from mtkit.model import weights
from mtkit.model.operators import PLAIN
from mtkit.model.transformer import Transformer
from mtkit.parsing.positions import SkipBrackets
from mtkit.store.model import ModelSpec
from mtkit.store.prepared import Prepared
from mtkit.store.run import checkpoint_path, checkpoint_steps
from mtkit.store.tokens import Sentences
from mtkit.training.distributed import Group
from mtkit.training.trainer import Trainer
from mtkit.util import progress

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CPU = torch.device("cpu")
COMMAND = [sys.executable, "-m", "mtkit"]
SMALL = [
    "model.d_model=16",
    "model.d_ff=32",
    "model.heads=2",
    "model.encoder_layers=1",
    "model.decoder_layers=1",
    "model.dropout=0.1",
    "train.steps=30",
    "train.batch_tokens=250",
    "train.warmup=10",
    "train.cooldown=0",
    "train.save_every=10",
    "train.log_every=1",
    "search.extra_length=2",
]
BRIEF = [*SMALL, "train.steps=2", "search.beam=2"]
# Read from the schema, so that a new kind of positions, say, is tested on every fast path.
CHOICES = [
    {name: value}
    for name, field in Architecture.model_fields.items()
    if get_origin(field.annotation) is Literal
    for value in get_args(field.annotation)
    if value != field.default
]
CHOICES += [
    {name: not field.default, **({"positions": "learned"} if name == "shared_positions" else {})}
    for name, field in Architecture.model_fields.items()
    if field.annotation is bool
]
T5_LIKE = {"norm": "pre", "positions": "relative", "norm_type": "rms", "biases": False}


def environment(**extra):
    """One thread on the CPU, so that results repeat to the bit."""
    return os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""} | extra


def mtkit(*args, stdin=b"", status=0):
    """Run a command in this process, on the CPU."""
    out, err = io.StringIO(), io.StringIO()
    stream = io.TextIOWrapper(io.BytesIO(stdin if isinstance(stdin, bytes) else stdin.encode()))
    with (
        mock.patch.multiple(sys, argv=["mtkit", *map(str, args)], stdin=stream),
        mock.patch.multiple(torch.cuda, is_available=lambda: False, device_count=lambda: 0),
        mock.patch.object(progress, "display", progress.hidden),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as end:
            code = end.code or 0
    assert code == status, err.getvalue()
    return SimpleNamespace(out=out.getvalue(), err=err.getvalue())


def error_of(*args, stdin=b"", status=1):
    return mtkit(*args, stdin=stdin, status=status).err


def start(*args, command=COMMAND, **options):
    """Start a command as a process of its own."""
    defaults = {"env": environment(), "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*command, *map(str, args)], encoding="utf-8", **defaults | options)


def finish(process, status=0, timeout=240):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == status, err
    assert "Traceback" not in err, err
    return SimpleNamespace(out=out, err=err)


def wait_until(condition, process=None, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.001)


def peak_memory(call):
    """Bytes, in the lesser of two calls: any one call may be the one in which a table of the whole
    process grows, such as that of interned strings."""
    peaks = []
    for _ in range(2):
        tracemalloc.start()
        call()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return min(peaks)


def write_corpus(prefix, pairs):
    for index, language in enumerate(("en", "de")):
        text = "".join(pair[index] + "\n" for pair in pairs)
        Path(f"{prefix}.{language}").write_bytes(text.encode())
    return Path(prefix)


def metrics(run, key):
    path = Path(run, "metrics.jsonl")
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [line[key] for line in map(json.loads, lines) if key in line]


def final_weights(run):
    last = checkpoint_path(Path(run), checkpoint_steps(Path(run))[-1])
    return load_file(last / "model.safetensors")


def assert_same_weights(run, other):
    torch.testing.assert_close(final_weights(run), final_weights(other), rtol=0, atol=0)


def random_model(vocab_size=20, brackets=0, ops=PLAIN, **keys):
    """Biases and norms are random too, so that a mix-up among them shows."""
    sizes = {"d_model": 16, "d_ff": 24, "heads": 4, "encoder_layers": 2, "decoder_layers": 3}
    model = Transformer(Architecture(**sizes | {"dropout": 0} | keys), vocab_size, ops)
    if model.shape.skip_brackets:
        model.decoder_positions = SkipBrackets(brackets)
    for parameter in model.parameters():
        if parameter.ndim == 1 or parameter.shape == (
            model.shape.relative_buckets,
            model.shape.heads,
        ):
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model


def trainer_of(model, precision="fp32", **keys):
    """A Trainer with this model's weights, on its device, whose data is never read."""
    recipe = Recipe(data="unread", model=model.shape, train=Training(micro_batch_tokens=99, **keys))
    data = Prepared.open(ROOT / "tests/released/0.1.0/data")
    meta = data.meta.model_copy(update={"vocab_size": len(model.embedding.weight)})
    trainer = Trainer(recipe, replace(data, meta=meta), precision, Group(model.device))
    trainer.transformer.load_state_dict(model.state_dict())
    return trainer


def edit(monkeypatch, owner, name, old, new):
    """Change a function's source, as an editor would."""
    function = getattr(owner, name)
    source = textwrap.dedent(inspect.getsource(function))
    assert old in source
    scope = function.__globals__ | {"torch": torch}
    exec(source.replace(old, new), scope)
    monkeypatch.setattr(owner, name, scope[name])


def load_transformer(folder):
    return weights.load(ModelSpec.read(Path(folder)), Path(folder))


def random_sentences(lengths, vocab_size=20, seed=0):
    """The lengths count EOS."""
    rng = np.random.default_rng(seed)
    return Sentences.of([rng.integers(4, vocab_size, length - 1).tolist() for length in lengths])
