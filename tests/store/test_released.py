"""What earlier releases stored. release.py says how it was made."""

import json
import re
import shutil
from pathlib import Path

import pytest
from release import RELEASED, answer
from support import ROOT, error_of, metrics, mtkit

from mtkit import __version__

RELEASES = sorted(RELEASED.iterdir())
ANSWERS = [
    pytest.param(release, each["call"], each["answer"], id=f"{release.name} {each['call']}")
    for release in RELEASES
    for each in map(json.loads, (release / "answers.jsonl").read_text().splitlines())
]
# These vary with the machine, or with a version. Word alignments and confidence may improve.
VARYING = ("seconds", "tokens_per_second", "signature", "format_version", "alignment", "confidence")


def copy(release):
    shutil.copytree(release, Path(), dirs_exist_ok=True)


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    copy(request.param)


def assert_keeps(now, then, name=""):
    """An object may have gained fields."""
    if name.endswith(VARYING):
        assert type(now) is type(then), name
    elif isinstance(then, dict):
        for key, value in then.items():
            assert_keeps(now[key], value, key)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_keeps(*pair, name)
    else:
        assert now == (pytest.approx(then, rel=1e-3, abs=1e-4) if isinstance(then, float) else then)


def fields_of(value):
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from fields_of(each)


def test_this_version_is_stored():
    assert RELEASED / __version__ in RELEASES, "run python tests/release.py"


@pytest.mark.parametrize(("folder", "call", "then"), ANSWERS)
def test_its_folders_give_the_same_answers(folder, call, then):
    copy(folder)
    assert_keeps(answer(call), then)


def test_every_field_of_those_answers_is_documented():
    text = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    fields = set(fields_of([each.values[2] for each in ANSWERS]))
    # A metric's interval, its p-value and its score for one direction are documented by a rule.
    fields = {re.sub(r".+(_ci|_p)$", r"NAME\1", re.sub(r"_..-..$", "", x)) for x in fields}
    assert [field for field in fields if f"`{field}`" not in text] == []


@pytest.mark.usefixtures("release")
def test_its_run_averages_and_its_model_fine_tunes():
    before = mtkit("translate", "data/test.en", "--model", "muon").out
    mtkit("average", "muon")
    assert mtkit("translate", "data/test.en", "--model", "muon/model").out == before
    mtkit("train", "finetune", "data=data", "init=adam/model", "train.steps=1")
    start, _ = metrics("runs/finetune", "valid_perplexity")
    assert start == pytest.approx(metrics("adam", "valid_perplexity")[-1], rel=1e-3)


@pytest.mark.usefixtures("release")
@pytest.mark.parametrize(
    ("header", "call"),
    [
        ("data/meta.json", "train adam/recipe.yaml"),
        ("adam/run.json", "train adam/recipe.yaml"),
        ("adam/run.json", "average adam"),
        ("adam/checkpoints/*/state.json", "train adam/recipe.yaml"),
        ("adam/checkpoints/*/config.json", "train adam/recipe.yaml"),
        ("adam/checkpoints/*/config.json", "average adam"),
        ("adam/model/config.json", "translate --model adam"),
        ("adam/model/config.json", "export adam --to huggingface --out exported"),
        ("adam/model/config.json", "train finetune data=data init=adam"),
    ],
)
def test_a_newer_format_is_refused_and_left_as_it_is(header, call):
    def stored():
        return {path: path.read_bytes() for path in Path().rglob("[!.]*") if path.is_file()}

    (path,) = Path().glob(header)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    before = stored()
    message = error_of(*call.split())
    assert f"{path} has format version 99" in message
    assert "Upgrade mtkit" in message
    assert stored() == before


@pytest.mark.usefixtures("release")
@pytest.mark.parametrize("key", [{"positions": "fourier"}, {"experts": 8}])
def test_a_checkpoint_of_a_changed_mtkit_is_not_set_aside_as_damaged(key):
    (path,) = Path().glob("adam/checkpoints/*/config.json")
    config = json.loads(path.read_text())
    path.write_text(json.dumps(config | {"model": config["model"] | key}))
    assert "which this mtkit does not know" in error_of("train", "adam/recipe.yaml")
    assert path.exists()
