import csv
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
import sacrebleu
from markdown_it import MarkdownIt
from support import ROOT, SMALL, environment, error_of, finish, load_transformer, mtkit, start

from mtkit.api.evaluate import evaluate
from mtkit.scoring.tables import Table, as_csv

NAMES = ["a_b&c", "[x] 50% #1 ~^\\{$}", "*<i>|--`", "=1+1"]


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory, data):
    """Two seeds of two recipes, with their kept translations."""
    folder = tmp_path_factory.mktemp("runs")
    for name, keys in {
        "a_b&c": ["seed=1"],
        "a2": ["seed=2"],
        "b1": ["seed=1", "train.lr=0.02"],
        "b2": ["seed=2", "train.lr=0.02"],
    }.items():
        mtkit("train", "demo", f"data={data}", *SMALL, *keys, "--out", folder / name)
    evaluate(folder)
    return folder


@pytest.fixture
def runs(evaluated):
    return shutil.copytree(evaluated, Path("runs"))


def lines_of(path):
    return Path(path).read_text("utf-8").splitlines()


def test_the_table_has_sacrebleus_scores_of_the_kept_translations(runs, data):
    first, second = json.loads(mtkit("evaluate", "--paper", "--format=json").out)
    assert (first["group"], first["keys"], first["chrf_p"]) == ("a2, a_b&c", {}, None)
    assert (second["group"], second["keys"]) == ("b{1,2}", {"train.lr": 0.02})
    outputs = [lines_of(f"runs/{name}/translations/test.de") for name in ("b1", "b2")]
    chrf = [sacrebleu.corpus_chrf(x, [lines_of(data / "test.de")]).score for x in outputs]
    assert (second["chrf_mean"], second["chrf_sd"]) == (
        statistics.fmean(chrf),
        statistics.stdev(chrf),
    )
    assert 0 < second["chrf_p"] < 1
    assert 0 < second["paper_bleu_p"] <= 1
    model = load_transformer("runs/b1/model")
    assert second["parameters"] == sum(each.numel() for each in model.parameters())
    text = mtkit("evaluate", "runs/b1", "runs/b2", "runs").out
    assert text.splitlines()[1].startswith("b{1,2} ")
    assert f"{second['chrf_mean']:.2f} ± {second['chrf_sd']:.2f}" in text
    _, row = csv.DictReader(io.StringIO(evaluate().format("csv")))
    assert (float(row["chrf_p"]), row["keys"]) == (second["chrf_p"], "train.lr=0.02")


def test_lines_are_translated_as_a_benchmark_must(trained):
    shutil.copytree(trained, "run", ignore=shutil.ignore_patterns("model"))
    Path("news.en").write_text("The dog sees a cat. The cat sees <b>a dog</b>.\nTHE DOG SLEEPS.\n")
    Path("news.de").write_text("Der Hund sieht eine Katze.\nDer Hund schläft.\n", "utf-8")
    news, valid = evaluate("run", test=["news", "valid"]).groups
    assert (news.test, valid.test) == ("news.de", str(trained.parent / "data/valid.de"))
    call = ["translate", "news.en", "--model=run/model"]
    kept = Path(news.files[0].file).read_text("utf-8")
    assert kept == mtkit(*call, "--no-split", "--no-protect").out != mtkit(*call).out
    assert "other.en and other.de" in error_of("evaluate", "run", "--test=other")


def test_a_kept_translation_serves_until_it_or_the_model_changes(runs, data):
    kept = runs / "b1/translations/test.de"
    text, written = kept.read_bytes(), kept.stat().st_mtime_ns
    evaluate("runs/b1")
    assert kept.stat().st_mtime_ns == written
    shutil.copy(data / "test.de", kept)
    assert evaluate("runs/b1").groups[0].bleu_mean < 50
    assert kept.read_bytes() == text
    mtkit("train", "runs/b1/recipe.yaml", "train.steps=60")
    evaluate("runs/b1")
    assert kept.read_bytes() != text


def test_it_says_what_it_leaves_out_and_that_one_seed_proves_nothing(runs):
    shutil.copytree("runs/b1", "runs/b3")
    shutil.rmtree("runs/b2/checkpoints/step-30")
    text = mtkit("evaluate").out
    assert "Left out: runs/b2 (stopped)" in text
    assert "Left out: runs/b3 (repeats seed 1)" in text
    assert "One seed is too few for any claim" in text
    assert " p " not in text.splitlines()[0]


def test_the_test_set_of_data_that_was_prepared_anew_is_refused(small, data, trained):
    shutil.copytree(data, "data")
    mtkit("train", *small, "data=data", "train.steps=1")
    shutil.copytree(trained.parent / "data", "data", dirs_exist_ok=True)
    assert "does not hold the data that runs/demo was trained on" in error_of("evaluate")


def test_runs_of_edited_code_are_another_group_and_the_baseline_keeps_its_text(runs, data):
    shutil.copytree(ROOT / "mtkit", "edited/mtkit", ignore=shutil.ignore_patterns("csrc"))
    with Path("edited/mtkit/model/transformer.py").open("a") as file:
        file.write("\n_forward = FeedForward.forward\n")
        file.write("FeedForward.forward = lambda *args: _forward(*args) / 2\n")
    with Path("edited/mtkit/backends/base.py").open("a") as file:
        file.write("\nEDITED = True\n")
    script = f"""
import mtkit
mtkit.train("{ROOT}/recipes/demo.yaml", "data={data}", *{SMALL}, out="runs/edited")
print(mtkit.evaluate(["runs/a2", "runs/edited"]).format("json"))
"""
    # Without `site`, an editable install cannot take the copy's place.
    env = environment(PYTHONPATH=os.pathsep.join(["edited", *sys.path]))
    baseline, edited = json.loads(
        finish(start("-S", "-c", script, command=[sys.executable], env=env)).out
    )
    assert list(edited["keys"]) == ["code"]
    assert baseline["chrf_mean"] == evaluate("runs/a2").groups[0].chrf_mean


def test_names_stay_text_in_markdown_and_csv():
    rows = [["Run"], *([name] for name in NAMES)]
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(Table(rows, "<", NAMES).markdown())
    cells = [token.children for token in tokens if token.type == "inline"]
    assert [(x.type, x.content) for (x,) in cells] == [("text", x) for x in ["Run", *NAMES * 2]]
    assert list(csv.reader(io.StringIO(as_csv([NAMES])))) == [[*NAMES[:3], "'=1+1"]]


def test_the_latex_table_compiles(runs):
    table = mtkit("evaluate", "--format=latex").out
    assert "\na2, a\\_b\\&c & " in table
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    awkward = Table([["Run"], *([name] for name in NAMES)], "<", NAMES).latex()
    document = rf"\documentclass{{article}}\begin{{document}}{table}{awkward}\end{{document}}"
    Path("paper.tex").write_text(document, "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, input=b"")
    assert Path("paper.pdf").stat().st_size
