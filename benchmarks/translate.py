"""Translation speed of mtkit and its peers, taking turns on the same weights."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import marian
import numpy as np
import sacrebleu
from measure import MTKIT, PUBLIC_DATA, machine
from race import MARIAN_KEYS
from synthetic import RANDOM_LENGTH, write_random_model

from mtkit.config.architecture import Architecture, Search
from mtkit.config.recipe import find_recipe, load_recipe
from mtkit.convert import to_ctranslate2, to_huggingface
from mtkit.model import weights
from mtkit.model.hardware import default_device, device_name
from mtkit.store.model import ModelSpec
from mtkit.store.prepared import Prepared
from mtkit.store.run import find_model
from mtkit.text.lines import read_lines
from mtkit.text.subwords import EOS
from mtkit.util.processes import core_count
from mtkit.util.progress import format_bytes

DEVICE = default_device()


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    lines: list[str]
    references: list[str] | None = None
    length: int | None = None  # forced on every output
    langs: str = "en-de"


@dataclass(frozen=True)
class Tool:
    label: str
    name: str
    folder: Path
    options: dict[str, Any]
    python: str = sys.executable


class Worker:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def ask(self, lines: list[str], beam: int) -> dict[str, Any]:
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps({"lines": lines, "beam": beam}), file=self._process.stdin, flush=True)
        return dict(json.loads(self._process.stdout.readline()))


@contextmanager
def running(tool: Tool, case: Case) -> Iterator[Worker]:
    prompt, direction = ModelSpec.read(case.model).prompt_for(case.langs)
    settings: dict[str, Any] = {
        "tool": tool.name,
        "folder": str(tool.folder),
        "options": tool.options,
        "langs": case.langs,
    }
    settings |= {"length": case.length, "device": DEVICE.type, "cores": core_count()}
    settings["prefix"] = "".join(f"{word} " for word in prompt.words(direction)[0])
    command = [
        tool.python,
        str(Path(__file__).with_name("translators.py")),
        json.dumps(settings),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as p:
        yield Worker(p)


def base_case(work: Path, count: int) -> Case:
    lines = write_random_model(work / "base", Architecture(), 32_000, count)
    return Case("base shape, 32,000 pieces", work / "base", lines, length=RANDOM_LENGTH)


def t5_case(work: Path, public: Path, count: int) -> Case:
    """Its shortlist is learned from the news of 2008 to 2012."""
    news, name = public / "newstest", "google-t5/t5-small"
    texts = [str(news / f"news2008-2012.{x}.gz") for x in ("en", "de")]
    options = [f"--model={name}", "--langs=en-de", f"--out={work / 't5'}"]
    subprocess.run([*MTKIT, "shortlist", *texts, *options], check=True)
    lines, references = (list(read_lines(news / f"newstest2014-ende.{x}.gz")) for x in ("en", "de"))
    step = len(lines) // count
    return Case(name, work / "t5", lines[::step][:count], references[::step][:count])


def marian_case(work: Path, race: Path, python: Path) -> tuple[Case, list[Tool]]:
    """The race's model, made never to end. Both tools then write as many pieces as they read."""
    if not (race / "marian" / "model.npz").exists():
        sys.exit(f"{race} has no model of Marian's. Run `make bench-race` first.")
    data, ours = Prepared.open(race / "data"), work / "converted"
    stored = dict(np.load(race / "marian" / "model.npz"))
    stored["decoder_ff_logit_out_b"][0, EOS] = -1000
    np.savez(work / "model.npz", **stored)
    (work / "vocab.spm").write_bytes(data.subwords.model)
    shape = load_recipe(find_recipe("base"), MARIAN_KEYS).model
    marian.to_mtkit(work, shape, data, ours, Search(extra_length=0))
    int8 = "--optimize --gemm-type packed8"
    short = marian.write_shortlist(ModelSpec.read(ours), work / "lexicon")
    flags = {
        "fp32": "",
        "int8": int8,
        "fp32, shortlist": short,
        "int8, shortlist": f"{int8} {short}",
    }
    tools = [
        Tool("mtkit", "mtkit", ours, {}),
        *(Tool(f"mtkit --{name}", "mtkit", ours, {name: True}) for name in ("int8", "fast")),
        *(Tool(f"Marian {x}", "marian", work, {"flags": flags[x]}, str(python)) for x in flags),
    ]
    return Case("Kyoto", ours, data.valid["ja-en"][0][::4], langs="ja-en"), tools


def tools_for(case: Case, work: Path, also: list[str]) -> list[Tool]:
    model = ModelSpec.read(case.model)
    transformer = weights.load(model, case.model)
    ct2, hf = (Path(tempfile.mkdtemp(dir=work)) for _ in range(2))
    to_ctranslate2.export(model, transformer, ct2)
    to_huggingface.export(model, transformer, hf)
    exact, small = ("float16", "int8_float16") if DEVICE.type == "cuda" else ("float32", "int8")
    slow = {
        "pytorch": Tool("mtkit --backend pytorch", "mtkit", case.model, {"backend": "pytorch"}),
        "transformers": Tool("transformers", "transformers", hf, {}),
    }
    tools = [
        Tool("mtkit", "mtkit", case.model, {}),
        Tool(f"CTranslate2 {exact}", "ctranslate2", ct2, {"precision": exact}),
        *(slow[name] for name in also),
        Tool("mtkit --int8", "mtkit", case.model, {"int8": True}),
        Tool("CTranslate2 int8", "ctranslate2", ct2, {"precision": small}),
    ]
    if model.shortlist:
        mapped = {"precision": small, "vmap": True}
        tools.append(Tool("mtkit --fast", "mtkit", case.model, {"fast": True}))
        tools.append(Tool("CTranslate2 int8, vocabulary map", "ctranslate2", ct2, mapped))
    return tools


def tuned(tool: Tool, case: Case, beam: int) -> Tool:
    """A peer at the fastest of its thread settings and batch sizes."""
    if tool.name not in {"ctranslate2", "marian"}:
        return tool
    trials = []
    for workers, batch in product({1, core_count()}, (16, 32, 64, 128, 256)):
        # Each worker needs a batch, and one worker is slower still on small batches.
        if batch * workers <= len(case.lines) and (
            workers == core_count() or (batch >= 64 and tool.name != "marian")
        ):
            trial = replace(tool, options=tool.options | {"workers": workers, "batch": batch})
            with running(trial, case) as worker:
                worker.ask(case.lines[:2], beam)
                trials.append((worker.ask(case.lines, beam)["seconds"], trial))
    return min(trials, key=lambda trial: trial[0])[1]


def throughput(tools: list[Tool], case: Case, beam: int, rounds: int) -> None:
    tools = [tuned(tool, case, beam) for tool in tools]
    with ExitStack() as stack:
        workers = []
        for tool in tools:
            workers.append(stack.enter_context(running(tool, case)))
            workers[-1].ask(case.lines[:2], beam)
        turns = [[worker.ask(case.lines, beam) for worker in workers] for _ in range(rounds)]
    print(f"\n{case.name}, {len(case.lines):,} lines, beam {beam}\n")
    print("| Tool | Lines/s (range) | Peak memory | BLEU | Same as mtkit | Settings |")
    print("| --- " * 6 + "|")
    for tool, answers in zip(tools, zip(*turns, strict=True), strict=True):
        speeds, texts = [len(case.lines) / each["seconds"] for each in answers], answers[0]["texts"]
        bleu = case.references and f"{sacrebleu.corpus_bleu(texts, [case.references]).score:.2f}"
        same = statistics.mean(a == b for a, b in zip(texts, turns[0][0]["texts"], strict=True))
        chosen = (
            "{workers} x {batch} lines".format(**tool.options) if "batch" in tool.options else ""
        )
        print(
            f"| {tool.label} | {statistics.median(speeds):,.1f} ({min(speeds):,.1f} to "
            f"{max(speeds):,.1f}) | {format_bytes(answers[-1]['bytes'])} | {bleu or ''} "
            f"| {f'{same:.1%}' if bleu else ''} | {chosen} |",
            flush=True,
        )


def latency(tools: list[Tool], case: Case, count: int = 15) -> None:
    with ExitStack() as stack:
        workers, starts = [], []
        for tool in tools:
            if tool.name == "ctranslate2":  # all cores on the one sentence
                tool = replace(tool, options=tool.options | {"workers": 1, "batch": 1})
            began = time.monotonic()
            workers.append(stack.enter_context(running(tool, case)))
            first = workers[-1].ask(case.lines[:1], 4)["seconds"]
            starts.append((time.monotonic() - began - first, first))
        turns = []
        for line, worker in product(case.lines[1 : 1 + count], workers):
            time.sleep(0.05)  # until the last tool's threads have stopped spinning
            turns.append(worker.ask([line], 4)["seconds"])
    print(f"\n{case.name}, one line, beam 4\n")
    print("| Tool | Latency | Loading | The first answer |\n| --- | --- | --- | --- |")
    for index, (tool, (load, first)) in enumerate(zip(tools, starts, strict=True)):
        median = statistics.median(turns[index :: len(tools)])
        print(
            f"| {tool.label} | {1000 * median:,.1f} ms | {load:.2f} s | {first:.2f} s |", flush=True
        )


def whole_command(case: Case) -> None:
    command = [*MTKIT, "translate", f"--model={case.model}", f"--langs={case.langs}"]
    times = []
    for line in case.lines[:7]:
        began = time.monotonic()
        subprocess.run(command, input=line.encode(), capture_output=True, check=True)
        times.append(time.monotonic() - began)
    print(f"\nThe whole command, on one line: {statistics.median(times):.2f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=Path("runs/multi30k"))
    parser.add_argument("--text", default="data/multi30k-ende/test", help="a prefix of .en and .de")
    parser.add_argument("--cases", nargs="+", choices=["trained", "t5", "base", "marian"])
    parser.add_argument("--peers", type=Path, help="the Python that has pymarian")
    parser.add_argument("--race", type=Path, default=Path("runs/race"))
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--t5-lines", type=int, default=300)
    parser.add_argument(
        "--also", nargs="*", choices=["pytorch", "transformers"], default=["pytorch"]
    )
    parser.add_argument("--beams", nargs="+", type=int, default=[1, 4])
    parser.add_argument("--base-lines", type=int, default=2048 if DEVICE.type == "cuda" else 64)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    versions = [f"{name} {version(name)}" for name in ("torch", "ctranslate2", "transformers")]
    print("; ".join([machine(), device_name(DEVICE), *versions]))
    with tempfile.TemporaryDirectory() as name:
        for kind in args.cases or ["trained", "t5"]:
            if kind == "marian":
                case, tools = marian_case(Path(name), args.race, args.peers)
                for beam in args.beams:
                    throughput(tools, case, beam, args.rounds)
                continue
            if kind == "base":
                case = base_case(Path(name), args.base_lines)
            elif kind == "t5":
                case = t5_case(Path(name), args.data, args.t5_lines)
            elif args.model.exists():
                lines, references = (
                    list(read_lines(Path(f"{args.text}.{x}"))) for x in ("en", "de")
                )
                case = Case(str(args.model), find_model(args.model), lines, references)
            else:
                sys.exit(f"{args.model} does not exist. Run `make reproduce-multi30k` first.")
            tools = tools_for(case, Path(name), args.also)
            for beam in args.beams:
                throughput(tools, case, beam, args.rounds)
            latency(tools, case)
            whole_command(case)


if __name__ == "__main__":
    main()
