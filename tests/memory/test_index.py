"""Look-ups against a search of all entries, and the files that a memory comes from."""

import random
import zipfile
from difflib import SequenceMatcher
from pathlib import Path

import pytest
from support import write_corpus

from mtkit import MtkitError
from mtkit.config.prompt import Direction
from mtkit.memory import files
from mtkit.memory.index import Memory

EN_DE, EN_FR = Direction("en", "de"), Direction("en", "fr")


def targets(memory, text):
    return [match.entry.target for match in memory.find(text)]


def test_the_index_finds_what_a_search_of_all_entries_finds():
    draw = random.Random(0)
    words = [a + b + c for a in "bcdfg" for b in "aeiou" for c in "klmnprst"]
    sources = [draw.sample(words, draw.randint(4, 12)) for _ in range(1000)]
    memory = Memory().plus((" ".join(x), str(number)) for number, x in enumerate(sources))
    for source in sources[:20]:
        changed = [*source[:2], "new", *source[3:]]
        ratios = [SequenceMatcher(None, changed, other).ratio() for other in sources]
        match = memory.find(" ".join(changed))[0]
        assert ratios[int(match.entry.target)] == max(ratios)
        assert match.score == pytest.approx(100 * max(ratios), abs=1)


def test_the_exact_entry_is_found_among_many_with_the_same_words_and_the_latest_wins():
    pairs = [(f"Step {number % 300}", f"Schritt {number}") for number in range(600)]
    memory = Memory().plus(pairs)
    assert targets(memory, "Step 7")[0] == "Schritt 307"
    assert targets(memory, "Step 999")[0] == "Schritt 599"
    assert targets(memory.plus([("Step 7", "neu")]), "Step 7")[0] == "neu"
    assert targets(memory, "Step 7")[0] == "Schritt 307"


def test_text_without_spaces_has_near_matches():
    (match,) = Memory().plus([("私は猫が好きです", "I like cats")]).find("私は犬が好きです")
    assert match.score == 87


def test_a_prefix_a_zip_and_a_folder_are_read():
    write_corpus("two", [("a", "A")])
    with zipfile.ZipFile("opus.zip", "w") as archive:
        archive.writestr("x.en", "b\n")
        archive.writestr("x.de", "B\n")
    Path("locale").mkdir()
    Path("locale/de.po").write_text('msgid "c"\nmsgstr "C"\n')
    memory = files.read_memory(list(map(Path, ("two", "opus.zip", "locale"))), EN_DE, True)
    assert [targets(memory, text) for text in "abc"] == [["A"], ["B"], ["C"]]


def test_another_direction_takes_only_files_that_name_it(caplog):
    Path("unnamed.tsv").write_text("the dog\tder Hund\n")
    Path("named.tsv").write_text("en\tde\tfr\nthe cat\tdie Katze\tle chat\n")
    memory = files.read_memory([Path("unnamed.tsv"), Path("named.tsv")], EN_FR, False)
    assert targets(memory, "the dog") == ["le chat"]
    assert "unnamed.tsv" in caplog.text
    with pytest.raises(MtkitError, match="does not exist"):
        files.read_memory([Path("missing.tmx")], EN_DE, True)


def test_a_large_memory_is_cached_until_it_changes(monkeypatch):
    monkeypatch.setattr(files, "_LEAST_CACHED", 1)
    path = Path("memory.tsv")
    for word in ("Hund", "Dogge"):
        path.write_text(f"en\tde\ndog\t{word}\n")
        path.chmod(0o600)
        assert targets(files.read_memory([path], EN_DE, True), "dog") == [word]
    (cached,) = Path("cache/memories").iterdir()
    assert cached.stat().st_mode & 0o77 == 0
    with monkeypatch.context() as patch:
        patch.delattr(files, "_pairs")
        assert targets(files.read_memory([path], EN_DE, True), "dog") == ["Dogge"]
    cached.write_bytes(cached.read_bytes()[:-40])
    assert targets(files.read_memory([path], EN_DE, True), "dog") == ["Dogge"]


@pytest.mark.parametrize(("limit", "value"), [("MAX_PAIRS", 3), ("MAX_BYTES", 4)])
def test_too_large_a_memory_is_refused(monkeypatch, limit, value):
    monkeypatch.setattr(files, limit, value)
    paths = [write_corpus(name, [("a", "A"), ("b", "B")]) for name in ("one", "two")]
    with pytest.raises(MtkitError, match=r"more than .* fine-tune"):
        files.read_memory(paths, EN_DE, True)
