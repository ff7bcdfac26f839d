import json
import random
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from itertools import count
from pathlib import Path

import deepl
import pytest
from serving import call, relabelled, serving
from support import error_of, mtkit, wait_until

from mtkit.server import limits
from mtkit.server.corrections import Correction, Corrections
from mtkit.server.limits import Refusal
from mtkit.util.errors import MtkitError

FILE = Path("corrections.jsonl")
ONE, BETTER = "The dog sees a small cat.", "Der Köter erblickt ein Kätzchen."
# As 0.3.0 wrote it. Every later release must read it.
LINE = (
    '{"source_lang": "en", "target_lang": "de", "source": "A dog.", "target": "Ein Köter.", '
    '"time": "2026-12-31T08:00:00+00:00"}\n'
).encode()
STORED, NEW = Correction("en", "de", "A dog.", "Ein Köter."), Correction("en", "de", "a", "b")


def suggest(server, q, s, **fields):
    body = {"q": q, "s": s, "source": "en", "target": "de", "api_key": "key"} | fields
    return call(f"{server.url}/suggest", body)


def translate(server, q, **fields):
    body = {"q": q, "source": "en", "target": "de", "api_key": "key"} | fields
    return call(f"{server.url}/translate", body)[1]["translatedText"]


def test_a_correction_holds_at_once_in_each_copy_and_for_other_commands(trained):
    Path("keys").write_text("key")
    options = ["--model", trained, relabelled(Path()), "--corrections", FILE]
    with serving(*options, "--api-key-file=keys") as server, serving(*options) as copy:
        assert call(f"{server.url}/frontend/settings")[1]["suggestions"]
        assert suggest(server, ONE, "Erst so.") == (200, {"success": True})
        assert translate(copy, ONE) == "Erst so."
        suggest(copy, ONE, "Dann so.")
        suggest(copy, ONE, BETTER, source="auto")
        assert translate(server, ONE) == BETTER
        client = deepl.Translator("key", server_url=server.url)
        page = client.translate_text(f"<p>{ONE}</p>", target_lang="DE", tag_handling="html")
        assert page.text == f"<p>{BETTER}</p>"

        # A route translates line by line, so that is how a text's correction is kept.
        text, lines = "A dog. A cat.\r\n\r\nThe man.\n", "Hund und Katz.\r\n\r\nDer Herr.\n"
        suggest(server, text, lines)
        assert translate(server, text) == lines
        suggest(server, "Die Frau.", "The lady.", source="de", target="en")
        assert translate(server, "Die Frau.", source="de", target="en") == "The lady."
        assert translate(server, "The lady.") != "Die Frau."

        stored = FILE.read_bytes()
        assert suggest(server, ONE, "No.", api_key="")[0] == 403
        assert suggest(server, ONE, "No.", target="ja")[0] == 400
        assert [suggest(server, ONE, wrong)[0] for wrong in (" ", "Two\nlines", "a\0")] == [400] * 3
        form = b"q=A+dog.&s=No.&source=en&target=de"
        assert call(f"{copy.url}/suggest", form, Origin="https://other.example")[0] == 403
        assert FILE.read_bytes() == stored
    assert stat.S_IMODE(FILE.stat().st_mode) == 0o600
    assert mtkit("translate", "--model", trained, "--memory", FILE, stdin=ONE).out == f"{BETTER}\n"


def test_prepare_reads_the_file(demo_pairs):
    Corrections(FILE).add([Correction("en", "de", *pair) for pair in demo_pairs[:300]])
    arguments = ["--langs=en-de", "--train", FILE, "--vocab-size=400", "--json"]
    report = json.loads(mtkit("prepare", "ours", *arguments).out)
    assert report["read"] + report["valid_pairs"] + report["test_pairs"] >= 300
    assert report["kept"] > 200


def kill_while_correcting(model, rounds, seed):
    """Give the number of corrections that were acknowledged, and those of them that are lost."""
    saved, numbers, chance = {}, count(), random.Random(seed)

    def client(server):
        with suppress(OSError, HTTPException, ValueError):  # the server is gone
            for number in numbers:
                word = "".join("abcdefghij"[int(digit)] for digit in str(number))
                pair = f"The {word} dog.", f"Der {word} Hund{' bellt' * (number % 7) ** 4}."
                if suggest(server, *pair)[0] == 200:
                    saved[pair[0]] = pair[1]

    for _ in range(rounds):
        with ThreadPoolExecutor(16) as pool, serving("--model", model, "--corrections", FILE) as it:
            enough = len(saved) + chance.randrange(16, 200)
            for _ in range(16):
                pool.submit(client, it)
            wait_until(lambda enough=enough: len(saved) >= enough, it.process)
            time.sleep(chance.random() / 100)
    with serving("--model", model, "--corrections", FILE) as server:
        return len(saved), [q for q, s in saved.items() if translate(server, q) != s]


def test_a_kill_loses_no_acknowledged_correction(trained):
    acknowledged, lost = kill_while_correcting(trained, rounds=2, seed=1)
    assert (acknowledged >= 32, lost) == (True, [])


def test_a_line_that_a_kill_cut_off_anywhere_is_dropped():
    for size in range(len(LINE)):
        FILE.write_bytes(LINE)
        running = Corrections(FILE)
        FILE.write_bytes(LINE + LINE[:size])
        assert list(running.news()) == [STORED]
        (running if size % 2 else Corrections(FILE)).add([NEW])
        assert list(running.news()) == [STORED] * (size == len(LINE) - 1) + [NEW]
        assert all(map(json.loads, FILE.read_bytes().splitlines()))


def test_a_file_that_an_editor_saved_is_read_again():
    FILE.write_bytes(LINE * 3)
    corrections = Corrections(FILE)
    assert list(corrections.news()) == [STORED] * 3
    FILE.write_bytes(b"\xef\xbb\xbf" + LINE.replace(b"\n", b"\r\n\r\n") + LINE.strip())
    corrections.add([NEW])
    assert list(corrections.news()) == [STORED, STORED, NEW]


@pytest.mark.parametrize(
    "content",
    [b"en\tde", LINE + b'{"source": 1}\n', LINE[1:] + LINE[:9], (LINE.strip() + b"\r") * 2],
)
def test_another_file_is_refused_and_left_as_it_is(content):
    FILE.write_bytes(content)
    with pytest.raises(MtkitError, match=r"corrections.jsonl, line \d: a correction is"):
        Corrections(FILE)
    assert FILE.read_bytes() == content


def test_a_full_file_or_disk_is_a_refusal_that_changes_nothing(monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    FILE.write_bytes(LINE)
    corrections = Corrections(FILE)
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(Refusal, match="No space left"):
        corrections.add([NEW])
    monkeypatch.setattr(limits, "CORRECTION_BYTES", len(LINE) + 9)
    with pytest.raises(Refusal, match="is full"):
        corrections.add([NEW])
    assert FILE.read_bytes() == LINE


def test_a_folder_is_refused_before_a_model_loads():
    assert "is not a file" in error_of("serve", "--port=0", "--corrections=.")
