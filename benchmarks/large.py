"""Convert, load, run and fine-tune the shapes of NLLB-600M and MADLAD-3B, with random weights.

Each is written in its own file layout. All stages of MADLAD need 35 GB of disk under --work.
"""

import argparse
import json
import math
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import islice, product
from pathlib import Path
from typing import Any

import torch
import transformers
from measure import MTKIT, machine, peak_memory
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES
from translate import Case, Tool, latency, throughput

from mtkit.convert import to_ctranslate2
from mtkit.model import weights
from mtkit.store.model import CONFIG_FILE, ModelSpec
from mtkit.store.run import read_metrics
from mtkit.text.pieces import parse
from mtkit.util.progress import format_bytes

PIECES, LENGTH = 256_000, 24  # every line and every output has LENGTH pieces
LETTERS = [chr(0x4E00 + index) for index in range(506)]


def write_pieces(path: Path, controls: list[str], tags: list[str], kind: str) -> None:
    """The pieces are single letters and their pairs."""
    proto, pairs = parse(b""), map("".join, product(LETTERS, LETTERS))
    proto.trainer_spec.model_type = getattr(proto.trainer_spec, kind)
    for name in controls:
        proto.pieces.add(piece=name, type="UNKNOWN" if name == "<unk>" else "CONTROL")
    for name in tags:
        proto.pieces.add(piece=name, type="USER_DEFINED")
    for rank, name in enumerate(islice(["▁", *LETTERS, *pairs], PIECES - len(proto.pieces))):
        proto.pieces.add(piece=name, score=-10 - rank / 2**16)
    path.write_bytes(proto.SerializeToString())


def random_tensor(shape: torch.Size) -> torch.Tensor:
    """Drawing billions of numbers would take a minute, so a million of them repeat."""
    if len(shape) == 1:
        return torch.ones(shape)
    drawn = torch.randn(1_000_003) / math.sqrt(4 * shape[1])
    return drawn.repeat(shape.numel() // len(drawn) + 1)[: shape.numel()].view(shape).clone()


def empty_weights(config: Any, folder: Path) -> dict[str, torch.Tensor]:
    config.save_pretrained(folder)
    with torch.device("meta"):
        return dict(transformers.AutoModelForSeq2SeqLM.from_config(config).named_parameters())


def write_nllb(folder: Path) -> None:
    write_pieces(folder / "sentencepiece.bpe.model", ["<unk>", "<s>", "</s>"], [], "BPE")
    tokens = {"extra_special_tokens": FAIRSEQ_LANGUAGE_CODES}
    transformers.NllbTokenizer.from_pretrained(folder, **tokens).save_pretrained(folder)
    config = transformers.M2M100Config(vocab_size=256_206)  # its other defaults are NLLB's
    shapes = empty_weights(config, folder)
    tensors = {name: random_tensor(x.shape) * ("bias" not in name) for name, x in shapes.items()}
    torch.save(tensors, folder / "pytorch_model.bin")


def write_madlad(folder: Path) -> None:
    write_pieces(folder / "spiece.model", ["<unk>", "<s>", "</s>"], ["<2de>", "<2en>"], "UNIGRAM")
    tokenizer = transformers.T5Tokenizer.from_pretrained(folder, extra_ids=0, pad_token="<s>")
    tokenizer.save_pretrained(folder)
    sizes = {"d_model": 1024, "d_kv": 128, "d_ff": 8192, "num_heads": 16, "num_layers": 32}
    ids = {"decoder_start_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    keys: dict[str, Any] = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    shapes = empty_weights(transformers.T5Config(vocab_size=PIECES, **sizes | ids | keys), folder)
    shapes["lm_head.weight"] = shapes["shared.weight"]
    tensors = ((name, random_tensor(x.shape)) for name, x in shapes.items())
    weights.stream_tensors(folder / "model.safetensors", len(shapes), tensors)


def measured(label: str, *arguments: object) -> None:
    began, command = time.monotonic(), [*MTKIT, *map(str, arguments)]
    with subprocess.Popen(command) as process, peak_memory(process.pid) as peak:
        if process.wait():
            sys.exit(f"{label} failed.")
    seconds, memory = time.monotonic() - began, format_bytes(peak.private)
    print(f"{label}: {seconds:.1f} s, {memory} without mapped files", flush=True)


def lines_for(model: Path, count: int) -> list[str]:
    draw, subwords = random.Random(1), ModelSpec.read(model).subwords
    lines = ("".join(draw.choices(LETTERS[:500], k=draw.randint(30, 50))) for _ in range(10**6))
    return list(islice((x for x in lines if len(subwords.encode([x])[0]) == LENGTH), count))


def convert(work: Path, write: Callable[[Path], None]) -> None:
    (original := work / "original").mkdir(parents=True, exist_ok=True)
    write(original)
    measured("Import", "import", original, "--out", work / "model", "--force")
    shutil.rmtree(original)
    config = json.loads((path := work / "model" / CONFIG_FILE).read_text())
    config["search"]["extra_length"] = 0  # random weights never end a sentence sooner
    path.write_text(json.dumps(config))


def translate(work: Path) -> None:
    for count in 1, 8:
        (text := work / "lines.txt").write_text("\n".join(lines_for(work / "model", count)))
        options = "--langs=en-de", "--int8", "--no-split", "--no-protect", "--force"
        files = text, "--model", work / "model", "--output", work / "lines.out"
        measured(f"Translate {count} with --int8", "translate", *files, *options)


def update(work: Path) -> None:
    lines = lines_for(work / "model", 1000)
    (work / "pairs.en").write_text("\n".join(lines))
    (work / "pairs.de").write_text("\n".join(line[::-1] for line in lines))
    model, data, run = (work / name for name in ("model", "data", "run"))
    text = "--langs=en-de", f"--train={work / 'pairs'}", "--no-similarity-filter", "--allow-suspect"
    measured("Prepare", "prepare", "pairs", *text, "--vocab-from", model, "--out", data, "--force")
    shutil.rmtree(run, ignore_errors=True)
    keys = f"init={model}", f"data={data}", "train.lora_rank=16", "train.valid_pairs=2"
    measured("A run of one update", "train", "finetune", *keys, "train.steps=1", "--out", run)
    print(f"The update: {read_metrics(run)[1]['seconds']:.1f} s")


def export(work: Path) -> None:
    """CTranslate2 can round fp32 weights as it loads, as mtkit does, or read them rounded."""
    model = ModelSpec.read(work / "model")
    for precision in "float32", "int8":
        (work / precision).mkdir(exist_ok=True)
        to_ctranslate2.write(
            model, weights.load(model, work / "model"), work / precision, precision
        )


def peer(work: Path) -> None:
    tools = [Tool("mtkit --int8", "mtkit", work / "model", {"int8": True})]
    tools += [
        Tool(f"CTranslate2 int8, stored in {x}", "ctranslate2", work / x, {"precision": "int8"})
        for x in ("int8", "float32")
    ]
    case = Case(work.name, work / "model", lines_for(work / "model", 32), length=LENGTH + 1)
    throughput(tools[:2], case, beam=4, rounds=2)
    for tool in tools:  # so that each start finds its file in the system's cache
        for path in tool.folder.iterdir():
            path.read_bytes()
    latency(tools, case, count=3)


if __name__ == "__main__":
    writers = {"nllb": write_nllb, "madlad": write_madlad}
    stages = {x.__name__: x for x in (translate, update, export, peer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=writers)
    parser.add_argument("--stages", nargs="*", choices=stages, default=stages)
    parser.add_argument("--work", type=Path, default=Path("runs/bench-large"))
    args = parser.parse_args()
    print(machine())
    if not (args.work / args.model / "model").exists():
        convert(args.work / args.model, writers[args.model])
    for stage in args.stages:
        stages[stage](args.work / args.model)
