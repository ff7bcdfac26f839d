import logging
from pathlib import Path
from unittest import mock

import pytest
import torch
from hypothesis import HealthCheck, settings
from support import ROOT, SMALL, write_corpus

from mtkit import prepare, train
from mtkit.data.demo import write_demo_corpus
from mtkit.native import _core

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=100,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    if not torch.cuda.is_available():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has a folder and a cache of its own, and no proxy."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MTKIT_CACHE", str(tmp_path / "cache"))
    for name in ("MTKIT_MODEL", "MTKIT_MIRROR", "http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("MTKIT_FAST_PATHS", raising=False)
    logger = logging.getLogger("mtkit")
    logger.handlers, logger.propagate = [], True
    torch.manual_seed(0)
    torch.set_num_threads(1)  # CTranslate2 changes it


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def demo_pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    write_demo_corpus(folder, seed=1)
    sides = [(folder / f"train.{lang}").read_text("utf-8").splitlines() for lang in ("en", "de")]
    return list(zip(*sides, strict=True))


def _prepare(folder, train_pairs, valid_pairs, test_pairs):
    splits = {"train": train_pairs, "valid": valid_pairs, "test": test_pairs}
    files = {name: write_corpus(folder / name, pairs) for name, pairs in splits.items()}
    options = {"vocab_size": 701, "similarity_filter": False, "out": folder / "data"}
    return prepare("data", langs="en-de", **options, **files).path


@pytest.fixture(scope="session")
def data(tmp_path_factory, demo_pairs) -> Path:
    """400 pairs: an epoch of the small recipe is about 20 updates."""
    folder = tmp_path_factory.mktemp("small")
    return _prepare(folder, demo_pairs[:400], demo_pairs[400:407], demo_pairs[410:420])


@pytest.fixture
def small(data):
    """The arguments of a run that takes no time."""
    return ["demo", f"data={data}", *SMALL]


@pytest.fixture(scope="session")
def trained(tmp_path_factory, demo_pairs) -> Path:
    """A run that has learned the demo grammar, beside its `data`."""
    folder = tmp_path_factory.mktemp("trained")
    data = _prepare(folder, demo_pairs[:8000], demo_pairs[8000:8040], demo_pairs[8100:8200])
    keys = [f"data={data}", "train.steps=300", "train.batch_tokens=400", "train.save_every=50"]
    with mock.patch.multiple(torch.cuda, is_available=lambda: False, device_count=lambda: 0):
        train("demo", *keys, out=folder / "run")
    return folder / "run"


@pytest.fixture(params=_core.supported_kernels(), ids=lambda each: each.name)
def kernels(request):
    """Each instruction set that this processor has. The tests need the compiled module."""
    return request.param


@pytest.fixture
def bf16_kernels():
    info = Path("/proc/cpuinfo")
    if not info.exists() or not {"AuthenticAMD", "avx512_bf16"} <= set(info.read_text().split()):
        pytest.skip("needs an AMD processor with bf16")
    found = _core.supported_kernels()[0].in_bf16()
    assert found, "the module was built without bf16.h"
    return found


@pytest.fixture
def int16_kernels():
    found = _core.supported_kernels()[0]
    if not found.name.startswith("avx") or "cpu family\t: 23" in Path("/proc/cpuinfo").read_text():
        pytest.skip("needs an x86 processor with AVX2, and none of AMD's before Zen 3")
    assert found.in_int16(), "the module was built without int16.h"
    return found.in_int16()
