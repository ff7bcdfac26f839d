import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import wmt_stand_in
from mirror import serve
from report import departures
from support import ROOT, SMALL, environment, finish, metrics, start

from mtkit.config.recipe import find_recipe, load_recipe
from mtkit.store.run import RunInfo


@pytest.fixture(scope="module")
def archives(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("statmt")
    wmt_stand_in.build(shared, folder)
    return folder


def make(*args, **env):
    """The real Makefile, in this test's folder, with this environment for its own."""
    shutil.copytree(ROOT / "recipes", "recipes", dirs_exist_ok=True)
    command = ["make", "-f", str(ROOT / "Makefile"), "-o", "install", f"VENV={sys.prefix}"]
    return start(*args, command=command, env=environment(**env))


@pytest.mark.parametrize(
    ("pair", "choice", "run", "corpora"),
    [("de", [], "runs/big", 3), ("fr", ["MODEL=base"], "runs/base-enfr", 5)],
)
def test_from_a_flaky_server_to_the_table(archives, pair, choice, run, corpora):
    overrides = " ".join([*SMALL, "train.steps=4", "train.save_every=2", "average.every=null"])
    args = [f"DATASET={archives}/stand-in-en{pair}.yaml", f"OVERRIDES={overrides}", *choice]
    with serve(archives, drop_after=40_000) as server:
        table = finish(make(f"reproduce-en{pair}", *args, MTKIT_MIRROR=server.url)).out
    assert any(offset for _, offset in server.requests)

    data = Path(f"data/stand-in-en{pair}")
    report = json.loads((data / "report.json").read_text())
    assert [corpus["read"] for corpus in report["corpora"]] == [wmt_stand_in.LINES] * corpora
    for reason in ("empty", "bad_bytes", "duplicate"):
        assert report["dropped"][reason] >= corpora
    assert report["kept"] > 0.95 * report["read"]
    references = (data / f"test.{pair}").read_text("utf-8").splitlines()
    assert references[wmt_stand_in.TEST_LINES - 1 :] == ["AT&amp;T < R&D >"]

    assert re.search(r"^BLEU: nrefs:1.*tok:13a", table, re.MULTILINE)
    assert re.search(rf"Paper's BLEU: .*moses-{pair}.*hyphens:split", table)
    assert re.search(rf"Tokens +{metrics(run, 'tokens')[-1]:,} ", table)
    assert f"{metrics(run, 'flops')[-1]:.2e}" in table
    assert "BLEU in the paper" not in table
    assert re.search(r"(?s)not the paper's setting.* train.steps=4 .*stand-in-en", table)
    if pair == "de":  # again, with the server gone
        args[1] += " seed=2"
        estimate = finish(make("reproduce-ende", args[0], f"{args[1]} --dry-run")).out
        assert "Duration" in estimate
        assert not Path("runs/big-seed2").exists()
        table = finish(make("reproduce-ende", *args)).out
        assert re.search(r"^big-seed2, big +2 +[\d.]+ ± ", table, re.MULTILINE)


def test_a_run_in_the_papers_setting_departs_from_nothing():
    Path("run").mkdir()
    RunInfo(data="en-de:0", device="cuda", precision="bf16").write(Path("run/run.json"))
    for keys, expected in {
        "seed=2 train.compile=true": [],
        "search.beam=5": ["its keys are search.beam=5"],
    }.items():
        Path("run/recipe.yaml").write_text(load_recipe(find_recipe("big"), keys.split()).to_yaml())
        assert departures(Path("run"), "big", "wmt14-ende") == expected


@pytest.mark.parametrize(("listing", "torch"), [("GPU 0: A100", "torch===2"), ("", "torch==2")])
def test_a_machine_with_a_gpu_gets_no_cpu_build(listing, torch):
    Path("nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
    Path("nvidia-smi").chmod(0o755)
    path = f"{Path.cwd()}:{environment()['PATH']}"
    plan = finish(make("--dry-run", "VENV=new", "new/.torch", PATH=path)).out
    assert f"--no-compile {torch}" in plan
    assert (".cuda()" in plan) == bool(listing)


def test_python_may_keep_the_modules_that_pip_did_not_compile():
    rule = "show: ; @python -c 'import sys; print(sys.dont_write_bytecode)'"
    assert finish(make("--eval", rule, "-s", "show", PYTHONDONTWRITEBYTECODE="1")).out == "False\n"
