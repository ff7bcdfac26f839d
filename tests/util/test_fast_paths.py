import torch
from support import metrics, mtkit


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
