"""What is sent to the hub, which is a local server here, and what becomes of a damaged cache."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub
import pytest
from opus_stand_in import save_marian
from support import error_of, mtkit, write_corpus

from mtkit.convert import hub

CALLS = [
    "translate text.en --model {}",
    "translate-file page.md --output out.md --model {}",
    "serve --model {}",
    "attention Dog. --out a.png --model {}",
    "shortlist text.en --out listed --model {}",
    "distil student --text text.en --teacher {}",
    "back-translate back --langs en-de --train text --text text.de --model {}",
    "prepare mine --langs en-de --train text --vocab-from {}",
    "train finetune data={data} init={}",
    "export {} --to ctranslate2 --out exported",
    "import {} --out imported",
]


@pytest.fixture
def requests(monkeypatch):
    """The paths that a hub without any model is asked for."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_error(404)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", address)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield paths
        server.shutdown()


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.split()[0])
def test_a_mistyped_path_is_never_sent_to_the_hub(call, requests, data, demo_pairs):
    write_corpus("text", demo_pairs[:50])
    Path("page.md").write_text("A dog.\n")
    for folder in ("runs", "clients", "some-lab-notes"):
        Path(folder).mkdir()
    for path in ("runs/mdoel", "out/mdoel", "./rusn/base/", "Client/acme"):
        error = error_of(*call.format(path, data=data).split())
        assert str(Path(path)) in error
        assert ("hf download" in error) == (path != "runs/mdoel")
    assert requests == []
    assert "cannot be had from" in error_of(*call.format("some-lab/tiny", data=data).split())
    assert any("some-lab/tiny" in path for path in requests)


def test_a_damaged_entry_of_the_cache_is_converted_again(demo_pairs, monkeypatch):
    original = save_marian(Path("original"), demo_pairs[:500])
    monkeypatch.setattr(hub, "download", lambda _: original)
    call = ["translate", "--model", "some-lab/tiny", "--beam", 1]
    expected, entry = mtkit(*call, stdin="A dog.").out, Path("cache/models/some-lab--tiny")
    weights = entry / "model.safetensors"
    for damage in (
        lambda: weights.write_bytes(weights.read_bytes()[:-4] + b"flip"),
        (entry / "subwords.model").unlink,
        lambda: (entry / "config.json").write_text("{"),
        lambda: shutil.rmtree(entry) or entry.mkdir(),
    ):
        damage()
        result = mtkit(*call, stdin="A dog.")
        assert result.out == expected
        assert "converted again" in result.err
    assert "converted again" not in mtkit(*call, stdin="A dog.").err
