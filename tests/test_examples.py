"""The examples in the README and docs/, page by page, on generated files."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import writers
from relay import run_in_shell
from support import BRIEF, PAGES, ROOT, mtkit, write_corpus
from treebank import trees

from mtkit.config.recipe import find_recipe
from mtkit.data.description import load_description

# Where a page expects a trained run to be.
RUNS = {
    "catalogues.md": "runs/base",
    "documents.md": "runs/base",
    "experiments.md": "runs/base",
    "models.md": "runs/mine",
    "paper.md": "runs/base",
    "translating.md": "runs/base",
}


LAST_RELEASE = "d3252ec"


def blocks(text):
    return re.findall(r"^```(sh|python|yaml)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def pages():
    """Today's, and those of the last release that have a line of code which today's lack."""
    for page in PAGES:
        today = blocks(page.read_text("utf-8"))
        if any(kind != "yaml" for kind, _ in today):
            yield pytest.param(page.name, today, id=page.name)
        command = ["git", "-C", ROOT, "show", f"{LAST_RELEASE}:{page.relative_to(ROOT)}"]
        then = blocks(subprocess.run(command, capture_output=True, check=False).stdout.decode())
        if any(line not in page.read_text("utf-8") for _, x in then for line in x.splitlines()):
            yield pytest.param(page.name, then, id=f"released {page.name}")


def write_named_files(pairs):
    shares = (pairs[start : start + 100] for start in range(0, len(pairs), 100))
    for name in ("corpus", "general", "synthetic"):
        write_corpus(name, next(shares))
    for name in ("test", "dev", "input", "hyp", "ref", "a", "b", "old", "new"):
        write_corpus(name, next(shares)[:4])
    for name, count in {"memory.tmx": 100, "own.tmx": 100, "held-back.tmx": 4}.items():
        Path(name).write_text(writers.tmx(next(shares)[:count]), "utf-8")
    Path("dev.xlsx").write_bytes(writers.xlsx([("en", "de"), *next(shares)[:4]]))
    Path("messages.pot").write_text('msgid "A dog runs."\nmsgstr ""\n')
    Path("job.sdlxliff").write_text(writers.xliff([("A dog runs.", "")]))
    shutil.copy("corpus.de", "corpus.cs")
    for name, stand_in in {"train": "general", "dev": "test"}.items():
        shutil.copy(f"{stand_in}.en", f"{name}.es")
        shutil.copy(f"{stand_in}.de", f"{name}.gn")
    Path("site").mkdir()
    for name in ("page.html", "site/index.html"):
        Path(name).write_text("<p>A <b>dog</b> runs.</p>")
    Path("train").mkdir()
    Path("train/a.ptb").write_text(trees(1, 50))
    Path("dev.ptb").write_text(trees(2, 4))
    # A file comes before a built-in name, so nothing is downloaded.
    Path("multi30k-ende").write_text(
        "langs: en-de\ntrain: [{file: memory.tmx}]\ntest: {file: held-back.tmx}"
    )


def briefly(arguments):
    if arguments[0] not in ("train", "distil", "back-translate"):
        return arguments
    return [*arguments, *(["train.steps=2"] if arguments[1] == "finetune" else BRIEF)]


def check_without_running(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "make":
        subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
    elif program == "pip":
        for extra in re.findall(r"\w+", "".join(re.findall(r"\[(.*)\]", arguments[-1]))):
            assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text()
    elif program == "mtkit":
        assert [
            x for x in arguments if x.startswith("--") and x not in mtkit("serve", "-h").out
        ] == []
    elif program == "curl":
        assert f"POST /{arguments[0].rpartition('/')[2]}`" in (ROOT / "docs/serving.md").read_text()
    else:
        assert arguments[-4:-1] == ["-m", "mtkit", "train"]
        find_recipe(arguments[-1])


@pytest.fixture(scope="module")
def t5(tmp_path_factory, demo_pairs):
    import families

    folder = tmp_path_factory.mktemp("t5")
    families.t5(folder, demo_pairs[:500])
    mtkit("import", folder, "--out", folder / "imported")
    return folder / "imported"


@pytest.mark.parametrize(("page", "examples"), list(pages()))
def test_a_pages_examples_run(page, examples, demo_pairs, data, trained, t5):
    write_named_files(demo_pairs[9000:])
    shutil.copytree(data, "data/wmt14-ende")
    if page in RUNS:
        shutil.copytree(trained, RUNS[page])
    if page == "models.md":
        from opus_stand_in import save_marian

        Path("Helsinki-NLP").mkdir()
        save_marian(Path("Helsinki-NLP/opus-mt-en-de"), demo_pairs[:500])
    shutil.copytree(t5, "google-t5/t5-small")  # a local folder comes before the hub
    if page == "experiments.md":
        shutil.copytree(data, "data/mine")

    for kind, code in examples:
        if kind == "python":
            exec(code, {})
        elif kind == "yaml":
            name = found[1] if (found := re.match(r"# (\S+)\n", code)) else "example.yaml"
            Path(name).write_text(code, "utf-8")
            load_description(name)
        else:
            assert kind == "sh"
            for line in code.splitlines():
                if line.startswith(("make ", "pip ", "torchrun ", "mtkit serve ", "curl ")):
                    check_without_running(line)
                else:
                    run_in_shell(["bash", "-o", "pipefail", "-c", line], briefly)
