"""Store what this version makes and answers, in released/VERSION, for later ones to match.

Run it once for each release. All text is generated, and a stored release is never changed.
"""

import json
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from serving import call as request
from serving import serving
from support import ROOT, SMALL, mtkit, write_corpus
from treebank import trees

from mtkit import __version__
from mtkit.data.demo import write_demo_corpus
from mtkit.store.run import read_metrics

RELEASED = ROOT / "tests/released"
STEPS = 300
# No dropout, whose draws vary with the version of torch.
TINY = [*SMALL, "model.dropout=0", f"train.steps={STEPS}", f"train.save_every={STEPS}"]
TINY += ["train.log_every=100", "search.extra_length=10"]
PARSER = ["model.skip_brackets=true", "search.extra_length=40"]
RUNS = {
    "adam": "train.optimizer=adam model.norm=post",
    "muon": "train.optimizer=muon model.norm=pre model.positions=learned train.ema=0.9 "
    "model.max_positions=64 train.subword_dropout=0.1",
}
# Format version 2: language tokens, and layers that 0.1.0 lacks.
BOTH = "model.norm=pre model.positions=relative model.norm_type=rms model.biases=false "
BOTH += "model.gated=true model.activation=swish train.noise=0.2"
# Format version 3: a recipe that `auto` completed, with an output layer of its own.
FITTED = "model.tied_output=false train.sampled_pieces=64 train.r_drop=0"
SERVE = "serve --model adam/model --corrections corrections.jsonl --glossary-dir glossaries"
UPDATE = "translate-file notes.md --model adam/model --update --output notes.de.md"
EN_DE = {"source_lang": "en", "target_lang": "de"}
CORRECTED, WITH_TERM, TERM = "The dog sees a small cat.", "A man sees the dog.", "Köter"
CALLS = [
    "runs adam muon --json",  # before those train on
    "translate data/test.en --model adam/model --json --nbest 2 --align",
    "translate data/test.en --model muon --json --beam 1 --shortlist",
    "translate data/test.en --model imported --json --score data/test.de",
    "translate words --model parser --json",
    "score data/valid.de data/test.de --ref data/test.de --paper --lowercased --json",
    "score gold --ref gold --trees --json",
    "prepare more --langs en-de --train data/valid --valid data/test --vocab-from adam --json",
    *(f"train {run}/recipe.yaml train.steps={STEPS + 4} train.log_every=1" for run in RUNS),
    "translate data/test.de --model both --langs de-en --json",
    f"train both/recipe.yaml train.steps={STEPS + 4} train.log_every=1",
    "translate data/test.en --model t5 --langs en-de --json --score data/test.de",
    "translate data/test.en --model tuned --json --score data/test.de",
    "train tuned/recipe.yaml train.steps=4 train.log_every=1",
    "translate data/test.en --model fitted --json",
    f"train fitted/recipe.yaml train.steps={STEPS + 4} train.log_every=1",
    "translate data/test.en --model lora --json --score data/test.de",
    "train lora/recipe.yaml train.steps=4 train.log_every=1",
    "prepare checked --langs en-de --train audit.tsv --valid data/valid --vocab-from adam --json",
    "translate corrected.en --model adam/model --memory corrections.jsonl --json",
    SERVE,
    UPDATE,
]


def answer(call):
    """A call's JSON, line by line where it has several, or else what it stores or serves."""
    command, *arguments = shlex.split(call)
    if command == "serve":
        return _served(arguments)
    printed = mtkit(command, *arguments).out
    if command == "translate-file":  # a later release may translate the new paragraph better
        *kept, _new = Path(arguments[-1]).read_text("utf-8").split("\n\n")
        return kept
    if command == "train":
        return read_metrics(Path(arguments[0]).parent)
    return list(map(json.loads, printed.splitlines() if command == "translate" else [printed]))


def _served(arguments):
    with serving(*arguments) as server:
        (glossary,) = request(f"{server.url}/v2/glossaries")[1]["glossaries"]
        body = EN_DE | {"text": [CORRECTED, WITH_TERM], "glossary_id": glossary["glossary_id"]}
        _, answered = request(f"{server.url}/v2/translate", body)
    corrected, with_term = (each["text"] for each in answered["translations"])
    return [corrected, TERM in with_term]


def _make_corrections():
    """What people correct: a server's answers and terms, a document, and a corpus's verdicts."""
    with serving(*SERVE.split()[1:]) as server:
        correction = {"q": CORRECTED, "s": "Der Köter erblickt ein Kätzchen."}
        request(f"{server.url}/suggest", correction | {"source": "en", "target": "de"})
        terms = {"name": "Pets", "entries": f"dog\t{TERM}", "entries_format": "tsv"}
        request(f"{server.url}/v2/glossaries", EN_DE | terms)
    Path("corrected.en").write_text(f"{CORRECTED}\n")

    source, output = Path("notes.md"), Path("notes.de.md")
    source.write_text(f"# {WITH_TERM}\n\n{CORRECTED}\n")
    mtkit(*UPDATE.split())
    output.write_text(f"{output.read_text('utf-8').rstrip()} Das ist geprüft.\n", "utf-8")
    source.write_text(f"{source.read_text()}\nThe woman sees a cat.\n")

    files = ["--train=train", "--valid=valid", "--vocab-from=adam", "--audit=audit.tsv"]
    mtkit("prepare", "audited", "--langs=en-de", *files)
    audit = Path("audit.tsv")
    audit.write_bytes(audit.read_bytes().replace(b"\tkept\t", b"\trejected\t", 7))
    served = ["corrections.jsonl", "glossaries", "corrected.en"]
    return [*served, source, output, ".mtkit", audit]


def _make_folders():
    from convert.families import t5  # slow to import
    from opus_stand_in import save_marian

    write_demo_corpus(Path(), seed=1)
    sides = [Path(f"train.{lang}").read_text("utf-8").splitlines() for lang in ("en", "de")]
    pairs = list(zip(*sides, strict=True))
    for name, share in {
        "train": pairs[:500],
        "valid": pairs[500:504],
        "test": pairs[504:508],
    }.items():
        write_corpus(name, share)
    files = "--train train --valid valid --test test --vocab-size 420 --out data"
    mtkit("prepare", "data", "--langs", "en-de", *files.split())
    for run, keys in RUNS.items():
        mtkit("train", "demo", "data=data", *TINY, *keys.split(), "--out", run)
    mtkit("average", "adam")

    Path("trees").write_text(trees(1, 60))
    mtkit("prepare", "bank", "--trees", "--train", "trees", "--vocab-size", 320, "--out", "bank")
    mtkit("train", "demo", "data=bank", *TINY, *PARSER, "--out", "parsing")
    mtkit("average", "parsing", "--out", "parser")
    shutil.copy("bank/valid.words", "words")
    shutil.copy("bank/valid.trees", "gold")

    save_marian(Path("opus"), pairs[:500], "identity", encoder_layers=1, decoder_layers=1)
    mtkit("import", "opus", "--out", "imported")

    files = ["--train=train", "--valid=valid"]
    mtkit("prepare", "two", "--langs=en-de,de-en", *files, "--vocab-size=420", "--out=two")
    mtkit("train", "demo", "data=two", *TINY, *BOTH.split(), "--out", "both")
    Path("published").mkdir()
    t5(Path("published"), pairs[:500])
    mtkit("import", "published", "--out", "t5")
    files += ["--vocab-from=t5", "--trim-vocab"]
    mtkit("prepare", "trimmed", "--langs=en-de", *files, "--out=trimmed")
    keys = ["init=t5", "model.dropout=0", "train.steps=2", "search.extra_length=2"]
    mtkit("train", "finetune", "data=trimmed", *keys, "--out", "tuned")

    mtkit("train", "auto", "data=data", *TINY, *FITTED.split(), "--out", "fitted")
    mtkit("train", "finetune", "data=trimmed", *keys, "train.lora_rank=2", "--out", "lora")
    for run in (*RUNS, "both", "tuned", "fitted", "lora"):
        (Path(run) / ".lock").unlink(missing_ok=True)
    second = ["two", "both", "t5", "trimmed", "tuned"]
    return ["data", *RUNS, "parser", "words", "gold", "imported", *second, "fitted", "lora"]


def main():
    release = RELEASED / __version__
    if release.exists():
        sys.exit(f"{release} exists. Raise the version in mtkit/__init__.py.")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        kept = _make_folders() + _make_corrections()
        for path in Path().glob("*/run.json"):  # as if the runs had been moved
            path.write_text(path.read_text().replace(str(Path.cwd()), "/elsewhere"))
        release.mkdir(parents=True)
        for name in kept:
            (shutil.copytree if Path(name).is_dir() else shutil.copy)(name, release / name)
        answers = (f"{json.dumps({'call': call, 'answer': answer(call)})}\n" for call in CALLS)
        (release / "answers.jsonl").write_text("".join(answers))


if __name__ == "__main__":
    main()
