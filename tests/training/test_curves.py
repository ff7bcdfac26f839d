import shutil
import sys
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from support import error_of, metrics, mtkit
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_plot_draws_each_runs_metrics(trained, monkeypatch):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: (figures.append(f), save(f, *a, **k)))
    name = r"_$\nonsense$"
    shutil.copytree(trained, name)
    mtkit("plot", trained, name)
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")
    assert figures[0].legends[0].get_texts()[1].get_text() == name
    keys = ("loss", "valid_perplexity", "valid_chrf", "lr", "grad_norm", "tokens_per_second")
    for axes, key in zip(figures[0].axes, keys, strict=True):
        assert [list(line.get_ydata()) for line in axes.lines] == [metrics(trained, key)] * 2
    mtkit("plot", trained, "--by", "step", "--force")
    assert list(figures[1].axes[1].lines[0].get_xdata()) == list(range(50, 301, 50))
    assert "--force" in error_of("plot", trained)
    assert "nowhere/metrics.jsonl is missing" in error_of("plot", "nowhere", "--force")


def test_tensorboard_shows_a_resumed_run_once(small):
    mtkit("train", *small, "train.tensorboard=true", "train.steps=20")
    shutil.rmtree("runs/demo/checkpoints/step-20")
    mtkit("train", *small, "train.tensorboard=true")
    events = EventAccumulator("runs/demo/tensorboard").Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx(metrics("runs/demo", "loss"))


def test_a_missing_extra_is_named(trained, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "pip install -e '.[plot]'" in error_of("plot", trained)
