import shutil
import sys
from pathlib import Path

import torch
from support import ROOT, environment, finish, metrics, mtkit, start

from mtkit.util import fast_paths


def test_the_checksum_is_current():
    assert fast_paths.source_checksum() == fast_paths.TESTED_CHECKSUM, (
        "Once all other tests pass, copy the new checksum into mtkit/util/fast_paths.py."
    )


def test_the_switch_takes_the_plain_path_to_the_same_result(small, monkeypatch):
    keys = [*small, "model.dropout=0", "model.d_model=32", "train.steps=3"]
    results = []
    for switch in "10":
        monkeypatch.setenv("MTKIT_FAST_PATHS", switch)
        with torch.profiler.profile() as profile:
            mtkit("train", *keys, "--out", switch)
        assert any("cross_entropy" in event.name for event in profile.events()) == (switch == "0")
        results.append(metrics(switch, "loss") + metrics(switch, "valid_perplexity"))
    torch.testing.assert_close(*results, rtol=1e-4, atol=0)


def test_an_edited_formula_is_never_bypassed(small):
    for folder in ("mtkit", "recipes"):
        shutil.copytree(ROOT / folder, folder)
    path = Path("mtkit/training/loss.py")
    path.write_text(path.read_text().replace("return loss / self.passes", "return 2 * loss"))
    # Without `site`, an editable install cannot take the copy's place.
    command = [sys.executable, "-S", "-m", "mtkit"]
    env = environment(PYTHONPATH=":".join([".", *sys.path]), MTKIT_FAST_PATHS="")
    result = finish(start("train", *small, "train.steps=1", command=command, env=env))
    assert "the fast paths are off" in result.err
    assert metrics("runs/demo", "loss")[0] > 12  # twice the logarithm of the vocabulary's size
