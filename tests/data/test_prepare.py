import gzip
import json
import shutil
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, SMALL, error_of, finish, mtkit, start, wait_until, write_corpus

from mtkit.api import prepare as api
from mtkit.data import prepare as stages
from mtkit.data import sources, vocabulary
from mtkit.data.cleaning import HashSet
from mtkit.data.vocabulary import _suitable_size
from mtkit.store.prepared import Prepared, read_meta
from mtkit.text.lines import read_lines
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import atomic_folder, exclusive
from mtkit.util.processes import core_count

OWN = ["prepare", "own", "--langs", "en-de", "--vocab-size", "500", "--json", "--train"]


def prepare(*args):
    return json.loads(mtkit(*OWN, *args).out)


def stored_pairs(folder="data/own"):
    data = Prepared.open(Path(folder))
    return [
        tuple(
            data.subwords.decode(side.take(index).tokens.tolist())
            for side in (data.source, data.target)
        )
        for index in np.arange(data.meta.pairs)[:, None]
    ]


@pytest.fixture
def corpus(demo_pairs):
    return write_corpus("corpus", demo_pairs[:100])


def test_each_fault_is_counted_and_no_line_shifts(demo_pairs):
    good, valid = demo_pairs[:100], [demo_pairs[100], ("", "leer"), ("long " * 400, "x")]
    faults = [
        ("", "nichts"),
        ("nothing", " \u00a0"),
        ("bro\ufffdken", "kaputt"),
        ("dog " * 251, "Hund " * 251),
        ("x" * 5000, "y"),
        ("dog", "Hund " * 12),
        good[3],
        (good[4][0].replace(" ", "  "), good[4][1] + "\r"),
        valid[0],
        demo_pairs[101],
    ]
    write_corpus("a", [*good[:50], *faults, ("a\rdog", "ein\u2028Hund\tda")])
    write_corpus("b", [*good[50:], good[0]])
    write_corpus("valid", valid)
    write_corpus("test", demo_pairs[101:102] * 2)
    report = prepare("a", "b", "--valid", "valid", "--test", "test")

    assert {reason: count for reason, count in report["dropped"].items() if count} == {
        "empty": 2,
        "bad_bytes": 1,
        "too_long": 2,
        "in_valid_or_test": 2,
        "duplicate": 3,
        "length_ratio": 1,
    }
    assert [(each["read"], each["kept"]) for each in report["corpora"]] == [(61, 51), (51, 50)]
    assert stored_pairs() == [*good[:50], ("a dog", "ein Hund da"), *good[50:]]
    assert Path("data/own/valid.de").read_text("utf-8") == f"{valid[0][1]}\nleer\nx\n"
    assert Path("data/own/test.en").read_bytes() == Path("test.en").read_bytes()
    assert [path.name for path in Path("data").iterdir()] == ["own"]


def test_a_validation_set_is_held_out_from_all_over(demo_pairs):
    write_corpus("corpus", demo_pairs[:1000])
    report = prepare("corpus")
    data = Prepared.open(Path("data/own"))
    valid = list(zip(*data.valid["en-de"], strict=True))
    assert report["valid_pairs"] == report["dropped"]["held_out"] == pytest.approx(50, abs=15)
    assert sorted(valid + stored_pairs()) == sorted(demo_pairs[:1000])
    assert min(map(demo_pairs.index, valid)) < 200 < 800 < max(map(demo_pairs.index, valid))


def test_a_held_out_source_is_not_trained_on_with_another_translation(demo_pairs):
    write_corpus("twice", [(en, de + end) for en, de in demo_pairs[:200] for end in ("", " Ja.")])
    report = json.loads(mtkit(*OWN, "twice").out)
    sources, _ = Prepared.open(Path("data/own")).valid["en-de"]
    assert {sources.count(x) for x in sources} == {2}
    assert not set(sources) & {source for source, _ in stored_pairs()}
    assert report["valid_sources_in_train"] == 0


def texts_of(folder, pattern):
    return {line for path in Path(folder).glob(pattern) for line in read_lines(path)}


def test_held_out_text_trains_on_no_side(demo_pairs):
    (valid, test), (source, target) = demo_pairs[100:102], demo_pairs[102]
    leaks = [(valid[0], target), (source, valid[1]), (test[1], target), (source, test[0])]
    write_corpus("corpus", demo_pairs[:100] + leaks)
    sets = ["--valid", write_corpus("valid", [valid]), "--test", write_corpus("test", [test])]
    assert prepare("corpus", *sets)["dropped"]["in_valid_or_test"] == 4
    assert stored_pairs() == demo_pairs[:100]


def test_held_out_text_is_known_in_any_case_and_punctuation(demo_pairs):
    source, target = demo_pairs[100]
    leaks = [(source.upper(), "Nein."), ("No.", f"„{target.replace(' ', ' , ', 1)}“")]
    write_corpus("corpus", demo_pairs[:100] + leaks)
    prepare("corpus", "--valid", write_corpus("valid", [(source, target)]))
    assert stored_pairs() == demo_pairs[:100]


def test_a_set_that_prepare_holds_out_takes_its_targets_along(demo_pairs):
    write_corpus("twice", [(en + end, de) for en, de in demo_pairs[:200] for end in ("", " Yes.")])
    assert prepare("twice")["dropped"]["in_valid_or_test"] > 5
    assert not texts_of("data/own", "valid.de") & {target for _, target in stored_pairs()}


@pytest.mark.parametrize("sets", [[], ["--valid", "valid"]])
def test_held_out_text_trains_in_no_direction(sets, demo_pairs):
    write_corpus("corpus", demo_pairs[:300])
    write_corpus("valid", demo_pairs[:15])
    mtkit("prepare", "own", "--langs=en-de,de-en", "--vocab-size=500", "--train", "corpus", *sets)
    held_out = texts_of("data/own", "valid.*")
    trained = {text for pair in stored_pairs() for text in pair}
    assert len(held_out) > 15
    assert not held_out & trained
    assert held_out | trained == {text for pair in demo_pairs[:300] for text in pair}
    assert texts_of("data/own", "valid.en-de.*") == texts_of("data/own", "valid.de-en.*")


def test_a_benchmark_keeps_its_set_and_counts_the_overlap_across_directions(demo_pairs):
    write_corpus("a", demo_pairs[:50])
    write_corpus("b", [*demo_pairs[50:100], (demo_pairs[100][0], "Nein."), demo_pairs[101]])
    write_corpus("valid", demo_pairs[100:103])
    Path("mark.yaml").write_text("""
        langs: en-de,de-en
        vocab_size: 500
        cleaning.drop_held_out: false
        train: [{source: a.en, target: a.de, langs: en-de},
                {source: b.de, target: b.en, langs: de-en}]
        valid: [{source: valid.en, target: valid.de, langs: en-de},
                {source: valid.de, target: valid.en, langs: de-en}]
    """)
    report = json.loads(mtkit("prepare", "mark.yaml", "--json").out)
    assert (report["kept"], report["dropped"]["in_valid_or_test"]) == (101, 1)
    assert report["valid_sources_in_train"] == 1


def test_another_releases_folder_is_not_up_to_date_but_its_run_resumes(corpus, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stages, "__version__", "0.1.0")
        prepare("corpus")
    train = ["train", "demo", "data=data/own", *SMALL, "--out", "run"]
    mtkit(*train, "train.steps=2")
    assert "--force" in error_of(*OWN, "corpus")
    assert "up to date" not in mtkit(*OWN, "corpus", "--force").err
    mtkit(*train, "train.steps=4")
    assert Path("run/checkpoints/step-4").exists()


def test_the_folder_is_no_more_readable_than_its_text(corpus):
    Path("corpus.de").chmod(0o600)
    prepare("corpus", "--audit", "audit.tsv")
    assert [Path(x).stat().st_mode & 0o077 for x in ("data/own", "audit.tsv")] == [0, 0]


def test_the_api_takes_the_commands_options(corpus):
    result = api.prepare("x", langs="en-de", train="corpus", weights=[2], vocab_size=500)
    assert result.path == Path("data/x")
    assert result.model_dump(mode="json") == prepare("corpus", "--weights", "2")
    assert read_meta(result.path).checksums == read_meta(Path("data/own")).checksums
    with pytest.raises(UsageError, match="temperature is 0"):
        api.prepare("demo", temperature=0.5)


def test_a_memory_that_has_grown_holds_out_nothing_that_was_trained_on(demo_pairs):
    write_corpus("earlier", demo_pairs[:400])
    write_corpus("later", demo_pairs[:900][::-1])
    prepare("earlier", "--out", "first")
    prepare("later", "--out", "second")
    held_out = set(zip(*Prepared.open(Path("second")).valid["en-de"], strict=True))
    assert held_out & set(demo_pairs[:400])
    assert not held_out & set(stored_pairs("first"))


@pytest.mark.parametrize("name", ["train.de.tokens", "train.en.offsets"])
@pytest.mark.parametrize("is_large", [False, True])
def test_zeroed_arrays_are_neither_trained_on_nor_called_up_to_date(
    name, is_large, corpus, monkeypatch
):
    monkeypatch.setattr("mtkit.store.prepared._QUICK_TO_HASH", 0 if is_large else 1 << 27)
    prepare("corpus")
    whole = (path := Path("data/own", name)).read_bytes()
    path.write_bytes(bytes(len(whole)))
    assert "mtkit prepare" in error_of("train", "demo", "data=data/own", "train.steps=2")
    assert "--force" in error_of(*OWN, "corpus")
    prepare("corpus", "--force")
    assert path.read_bytes() == whole


def test_subwords_come_from_a_seeded_sample_of_the_whole(demo_pairs, monkeypatch):
    monkeypatch.setattr(vocabulary, "SAMPLE_PAIRS", 100)
    write_corpus("corpus", demo_pairs[:500] + [(f"zebra {i}", f"Zebra {i}") for i in range(500)])
    for out in ("one", "two"):
        prepare("corpus", "--out", out)
    assert read_meta(Path("one")) == read_meta(Path("two"))
    assert len(Prepared.open(Path("one")).subwords.encode(["zebra"])[0]) == 1


def test_workers_give_the_same_arrays_as_one_process(demo_pairs, monkeypatch):
    write_corpus("corpus", demo_pairs[:2000] + demo_pairs[:50])
    prepare("corpus", "--out", "plain")
    monkeypatch.setattr("mtkit.formats.corpus.pairs._BLOCK_LINES", 150)
    monkeypatch.setattr("mtkit.data.cleaning._BLOCK_PAIRS", 150)
    monkeypatch.setattr("mtkit.util.processes.core_count", lambda: 2)
    assert prepare("corpus", "--out", "parallel")["dropped"]["duplicate"] == 50
    assert read_meta(Path("plain")) == read_meta(Path("parallel"))


@given(st.lists(st.lists(st.integers(0, 40) | st.integers(0, 2**64 - 1))))
def test_the_hash_set_agrees_with_pythons(blocks):
    ours, seen = HashSet(), set()
    for block in blocks:
        expected = [value not in seen and not seen.add(value) for value in block]
        assert ours.add(np.array(block, dtype=np.uint64)).tolist() == expected


def test_compressed_sides_and_wildcards(corpus):
    prepare("corpus", "--out", "plain")
    Path("packed.en.gz").write_bytes(gzip.compress(Path("corpus.en").read_bytes()))
    Path("packed.de").write_bytes(Path("corpus.de").read_text("utf-8").encode("utf-16"))
    prepare("packed.de", "packed.en.gz")
    assert read_meta(Path("data/own")).checksums == read_meta(Path("plain")).checksums


def test_more_text_and_more_characters_get_more_pieces():
    def size(megabytes, text):
        table = SimpleNamespace(
            records={"bytes": np.array([megabytes * 10**6])},
            kept=lambda: [0],
            sample=lambda _: [f"a\t{text}\n".encode()],
            description=SimpleNamespace(languages=("en", "ja")),
        )
        return _suitable_size([table])

    kanji = "".join(map(chr, range(0x4E00, 0x4E00 + 3000)))
    assert [size(4, "b"), size(100, "b"), size(100, kanji)] == [8000, 10_000, 13_000]


def test_a_description_with_a_local_zip(corpus):
    Path("sub").mkdir()
    with zipfile.ZipFile("sub/opus.zip", "w") as archive:
        archive.write("corpus.en", "../x.en")
        archive.write("corpus.de", "x.de")
    text = "langs: en-de\ntrain:\n  - {archive: opus.zip, source: ../x.en, target: x.de}\n"
    Path("sub/mine.yaml").write_text(text)
    assert "holds only" in mtkit("prepare", "sub/mine.yaml", "--vocab-size=8000").err
    assert len(stored_pairs("data/mine")) == 96
    assert not list(Path().rglob("x.en"))
    Path("sub/mine.yaml").write_text(text.replace("x.de", "y.de"))
    assert "no member y.de" in error_of("prepare", "sub/mine.yaml", "--force")
    assert len(stored_pairs("data/mine")) == 96


@pytest.mark.parametrize(
    ("english", "german", "message"),
    [
        (b"a\nb\nc\n", b"a\nb\n", "bad.en has 3 lines, but bad.de has 2"),
        (b"a\nb\n", b"a\nGr\x81\xe1e\n", "bad.de, line 2: byte 0x81"),
        (b"a\n", None, "bad.de does not exist"),
        (b"\n\n", b"a\nb\n", "dropped: 2 empty"),
        (b"", b"", "Too few pairs"),
    ],
)
def test_bad_input_leaves_nothing_behind(english, german, message):
    Path("bad.en").write_bytes(english)
    if german is not None:
        Path("bad.de").write_bytes(german)
    assert message in error_of(*OWN, "bad")
    assert not list(Path().glob("data/*"))


def test_nothing_is_overwritten_without_a_flag(corpus, demo_pairs):
    report = prepare("corpus")
    assert "up to date" in mtkit(*OWN, "corpus").err
    write_corpus("corpus", demo_pairs[:60])
    assert "--force" in error_of(*OWN, "corpus")
    assert len(stored_pairs()) == report["kept"]
    assert prepare("corpus", "--force")["read"] == 60
    assert "holds other files" in error_of(*OWN, "corpus", "--force", "--out", "data")


@pytest.mark.parametrize("stage", ["write_table", "make_vocabulary", "write_prepared"])
def test_an_interrupted_command_repeats_no_finished_stage(stage, corpus, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    prepare("corpus", "--out", "unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(stages, stage, interrupt)
        mtkit(*OWN, "corpus", status=130)
    assert not Path("data/own").exists()
    order = ["write_table", "make_vocabulary", "write_prepared"]
    for finished in order[: order.index(stage)]:
        monkeypatch.setattr(stages, finished, interrupt)
    prepare("corpus")
    assert read_meta(Path("data/own")) == read_meta(Path("unbroken"))


def test_stages_of_changed_input_are_not_reused(corpus, demo_pairs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stages, "write_prepared", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        mtkit(*OWN, "corpus", status=130)
    write_corpus("corpus", demo_pairs[:60])
    assert prepare("corpus")["read"] == 60


@pytest.mark.parametrize("name", ["notes.txt", ".git/HEAD", "test.set/mine"])
def test_force_deletes_nothing_of_the_users(name, corpus):
    mtkit(*OWN, "corpus")
    (own := Path("data/own", name)).parent.mkdir(exist_ok=True)
    own.write_text("mine")
    assert f"also holds {Path(name).parts[0]}" in error_of(*OWN, "corpus", "--force")
    assert own.exists()


def test_another_tools_folder_is_not_taken_for_ours(corpus):
    Path("data/own").mkdir(parents=True)
    Path("data/own/meta.json").write_text("{}")
    for flags in ([], ["--force"]):
        assert "holds other files" in error_of(*OWN, "corpus", *flags)


def test_an_interrupt_while_the_old_folder_is_deleted_leaves_the_new_one(monkeypatch):
    def interrupt(path, **_):
        if Path(path, "old").exists():
            raise KeyboardInterrupt

    Path("out").mkdir()
    Path("out/old").touch()
    monkeypatch.setattr("shutil.rmtree", interrupt)
    with pytest.raises(KeyboardInterrupt), atomic_folder(Path("out")) as folder:
        (folder / "new").touch()
    assert list(Path("out").iterdir()) == [Path("out/new")]


def test_two_commands_cannot_prepare_one_folder(corpus):
    with exclusive(Path("data/.own.work"), ""):
        assert "Another command is preparing" in error_of(*OWN, "corpus")


def test_free_disk_is_checked_before_any_download(monkeypatch):
    monkeypatch.setattr(sources, "free_bytes", lambda _: 10**9)
    monkeypatch.setattr(sources, "fetch", lambda *_: pytest.fail("it began to download"))
    assert "but only 1.0 GB is free" in error_of("prepare", "wmt14-ende")


def test_vocab_from(corpus, data):
    mtkit("prepare", "own", "--langs", "en-de", "--train", "corpus", "--vocab-from", data)
    assert Path("data/own/subwords.model").read_bytes() == (data / "subwords.model").read_bytes()
    assert "nowhere does not exist" in error_of("prepare", "demo", "--vocab-from", "nowhere")


def test_vocab_from_a_run_that_has_only_its_average(corpus):
    shutil.copytree(ROOT / "tests/released/0.1.0/adam/model", "run/model")
    mtkit("prepare", "own", "--langs", "en-de", "--train", "corpus", "--vocab-from", "run")
    assert (
        Prepared.open(Path("data/own")).subwords.model
        == Path("run/model/subwords.model").read_bytes()
    )


@pytest.mark.parametrize("name", ["train.de.tokens", "subwords.model", "valid.en", "meta.json"])
def test_a_damaged_folder_is_refused(name, corpus):
    prepare("corpus")
    path = Path("data/own", name)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(MtkitError, match=f"{name}.*--force"):
        Prepared.open(path.parent)


def test_the_demos_test_sentences_are_not_in_training():
    report = json.loads(mtkit("prepare", "demo", "--json").out)
    test = Path("data/demo/test.en").read_text("utf-8").splitlines()
    assert (report["kept"], len(set(test))) == (20_000, 500)
    assert not set(test) & {source for source, _ in stored_pairs("data/demo")}


@pytest.mark.parametrize("language", ["de", "fr"])
def test_multi30k(language, shared):
    name = f"multi30k-en{language}"
    report = json.loads(mtkit("prepare", name, "--mirror", shared / "multi30k", "--json").out)
    assert (report["read"], report["valid_pairs"], report["test_pairs"]) == (29_000, 1014, 1000)
    assert report["kept"] > 28_950
    last = gzip.decompress((shared / f"multi30k/train.{language}.gz").read_bytes()).splitlines()[-1]
    assert stored_pairs(f"data/{name}")[-1][1] == last.decode()


def test_blank_lines_may_end_one_side_but_not_shift_it(corpus):
    german = Path("corpus.de").read_bytes()
    Path("corpus.de").write_bytes(b"\n" + german)
    assert "corpus.en has 100 lines, but corpus.de has 101" in error_of(*OWN, "corpus")
    Path("corpus.de").write_bytes(german + b"\n \n")
    assert prepare("corpus")["read"] == 100


def test_sigterm_ends_it_without_a_warning_of_pythons(demo_pairs):
    write_corpus("corpus", [(f"{en} {i}", f"{de} {i}") for i in range(12) for en, de in demo_pairs])
    process = start(*OWN, "corpus")
    wait_until(
        lambda: len(psutil.Process(process.pid).children()) > 1 or core_count() == 1, process
    )
    time.sleep(0.2)  # until the pool knows its workers
    process.terminate()
    assert "semaphore" not in finish(process, 143).err
