"""The shell recipes, on generated data and with runs that take no time."""

import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import table3
from relay import run_in_shell
from support import BRIEF, ROOT, mtkit
from treebank import trees

from mtkit.config.recipe import find_recipe, load_recipe
from mtkit.data.description import load_description
from mtkit.store.prepared import read_meta
from mtkit.text.lines import read_lines
from mtkit.util.files import checksum


def run(script, *args, **env):
    return run_in_shell([ROOT / "recipes" / script, *args, *BRIEF], **env)


def test_gum_takes_the_listed_documents_of_its_pinned_commit():
    Path("gum/const").mkdir(parents=True)
    splits = {"dev": ["a"], "test": ["b"], "test2": ["c"], "train": ["d", "reddit_e", "f"]}
    listing = (
        f"## {split}\n\n" + "".join(f"  * GUM_{x}\n" for x in names)
        for split, names in splits.items()
    )
    Path("gum/splits.md").write_text("# Splits\n\n" + "\n".join(listing))
    for name in (name for names in splits.values() for name in names):
        Path(f"gum/const/GUM_{name}.ptb").write_text(trees(name))
    git = ["git", "-C", "gum", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in ("init -q", "add .", "commit -qm pinned", "rm -q splits.md", "commit -qm later"):
        subprocess.run([*git, *step.split()], check=True)
    pinned = subprocess.check_output([*git, "rev-parse", "HEAD~"], text=True).strip()

    table = run("gum.sh", GUM_URL=Path("gum").resolve().as_uri(), GUM_COMMIT=pinned)
    assert "valid.trees: EVALB scored 20 of 20" in table
    assert json.loads(Path("data/gum/report.json").read_text())["read"] == 40


@pytest.mark.parametrize("langs", ["jaen", "enja"])
def test_kftt_from_a_stand_in_of_its_archive(shared, langs):
    (real,) = load_description(f"kftt-{langs}")[0].downloads
    with tarfile.open(real.name, "w:gz") as archive:
        for language in "ja", "en":
            lines = list(read_lines(shared / f"kyoto/dev.{language}.gz"))
            for part, own in ("train", lines[20:]), ("dev", lines[:9]), ("test", lines[9:20]):
                Path("text").write_text("\n".join(own), "utf-8")
                archive.add("text", f"kftt-data-1.0/data/orig/kyoto-{part}.{language}")
    download = {"url": real.url, "sha256": checksum(Path(real.name))}
    Path("own.yaml").write_text(json.dumps({"extends": f"kftt-{langs}", "downloads": [download]}))
    report = mtkit("prepare", "own.yaml", "--mirror=.").out
    assert re.search(r"(?m) 0\.\d\d per character$", report)
    if langs == "enja":
        pytest.importorskip("MeCab")
    assert f"tok:{'13a' if langs == 'jaen' else 'ja-mecab'}" in run("kftt.sh", DATASET="own.yaml")


def test_wsj_takes_the_standard_sections_and_then_its_own_parses():
    for section in range(25):
        Path(f"wsj/{section:02}").mkdir(parents=True)
        Path(f"wsj/{section:02}/wsj_{section:02}01.mrg").write_text(trees(section, 5))
    Path("text").write_text("some words to parse\nand ( more )\n")
    table = run("wsj.sh", "wsj", TEXT="text")
    assert table.count("test.trees: EVALB scored 5 of 5") == 2
    names = [share.name for share in read_meta(Path("data/wsj-semi")).corpora]
    assert names == [f"{section:02}" for section in range(2, 22)] + ["parsed.trees"]


@pytest.mark.parametrize(
    "row", [row for row in table3.ROWS if row.millions], ids=lambda row: row.name
)
def test_table_3_has_the_papers_sizes(row):
    """The paper's vocabulary is "about 37,000", and its counts fit a slightly larger one."""
    base = find_recipe("base")
    recipe = load_recipe(base, row.overrides(load_recipe(base)))
    assert table3.parameters(recipe, 37_000) / 1e6 == pytest.approx(row.millions, rel=0.08)


def test_a_row_sets_its_own_keys_and_no_others():
    small = load_recipe(find_recipe("ablations"))
    found = [" ".join(table3.ROWS[index].overrides(small)) for index in (7, 15, 18)]
    assert found == [
        "model.encoder_layers=1 model.decoder_layers=1",
        "model.dropout=0.2",
        "model.positions=learned",
    ]


def test_every_row_of_table_3_takes_a_step_and_the_table_resumes(data, monkeypatch, capsys):
    calls = []
    monkeypatch.setattr(table3, "mtkit", lambda *args: calls.append(args[0]) or mtkit(*args).out)
    monkeypatch.setenv("MTKIT_FAST_PATHS", "0")
    keys = [
        f"data={data}",
        "model.d_model=32",
        "model.d_ff=16",
        "train.steps=1",
        "search.extra_length=0",
    ]
    tables = []
    for rows in (["--rows", "2"], [], []):
        monkeypatch.setattr(
            sys, "argv", ["table3", "ablations", *keys, "train.batch_tokens=50", *rows]
        )
        table3.main()
        tables.append(capsys.readouterr().out)
    assert calls.count("train") == 20
    sys.argv += ["--dry-run", "--rows", "6"]
    table3.main()
    assert re.search(r"(?s)Duration.*d_k 16 \| \| 5.16 \| \| 25.1 ", capsys.readouterr().out)
    assert tables[1] == tables[2]
    assert re.search(
        r"\| B: d_k 16 \| [\d.]+ \| 5.16 \| [\d.]+ \| 25.1 \| [\d.]+M \| 58M \|", tables[1]
    )
