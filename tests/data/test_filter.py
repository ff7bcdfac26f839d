"""The similarity filter, the audit file, and folders of catalogues."""

import csv
import json
import random
import statistics
import tracemalloc
from collections import Counter
from itertools import pairwise
from pathlib import Path

import polib
import pytest
from support import error_of, mtkit, write_corpus

from mtkit.store.prepared import read_meta
from mtkit.text.lines import read_lines


def prepare(*args, langs="en-de"):
    return json.loads(mtkit("prepare", "x", "--langs", langs, "--json", "--force", *args).out)


def read_audit(name="audit.tsv"):
    with Path(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, dialect="excel-tab"))


def write_audit(name, rows, dialect="excel-tab", encoding="utf-8"):
    with Path(name).open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), dialect=dialect)
        writer.writeheader()
        writer.writerows(rows)


def with_faults(pairs):
    """Spoil a fifth of the pairs, and name each one's fault."""
    draw, spoiled = random.Random(0), []
    for index, (source, target) in enumerate(pairs):
        words = target.split()
        faults = [
            (draw.choice(pairs)[1], "misaligned"),
            (pairs[index - 1][1], "misaligned"),
            (source, "copied"),
            (" ".join(words[: len(words) // 2 or 1]), "cut_short"),
        ]
        target, fault = draw.choice(faults) if draw.random() < 0.2 else (target, "kept")
        spoiled.append(((source, target), fault))
    return zip(*spoiled, strict=True)


@pytest.fixture
def valid(demo_pairs):
    return ["--valid", write_corpus("valid", demo_pairs[-5:]), "--vocab-size=800"]


def test_planted_faults_are_found_in_real_text(shared, valid):
    sides = (read_lines(shared / f"wmt22/en-de.{x}") for x in ("src.en", "ref.A.de"))
    pairs, faults = with_faults(list(dict.fromkeys(zip(*sides, strict=True))))
    prepare("--train", write_corpus("a", pairs), *valid[:2], "--audit", "audit.tsv")
    is_dropped = [row["verdict"] != "kept" for row in read_audit()]
    counts = Counter(zip((fault != "kept" for fault in faults), is_dropped, strict=True))
    assert counts[True, True] > 0.75 * (counts[True, True] + counts[True, False])
    assert counts[False, True] < 0.04 * faults.count("kept")


def test_each_fault_gets_its_name_and_a_held_out_set_keeps_all(demo_pairs, valid):
    pairs, faults = with_faults(demo_pairs[:1200])
    held_out = write_corpus("test", next(with_faults(demo_pairs[2000:2040])))
    files = ["--train", write_corpus("a", pairs), "--test", held_out, *valid]
    report = prepare(*files, "--audit", "audit.tsv")
    rows = read_audit()
    for fault in set(faults):
        verdicts = [row["verdict"] for row, x in zip(rows, faults, strict=True) if x == fault]
        assert verdicts.count(fault) > 0.8 * len(verdicts), fault
    assert all(float(x["score"]) <= 0.6 for x in rows if x["verdict"] in set(faults) - {"kept"})
    assert statistics.median(float(x["score"]) for x in rows if x["verdict"] == "kept") > 0.9
    assert Counter(x["verdict"] for x in rows) == Counter(report["dropped"], kept=report["kept"])
    assert Path("data/x/test.de").read_bytes() == Path("test.de").read_bytes()
    assert prepare(*files, "--no-similarity-filter")["kept"] > 1150


def test_clean_text_a_name_and_a_small_corpus_lose_nothing(demo_pairs, valid):
    names = [(f"{en} Acme Pro", f"{de} Acme Pro") for en, de in demo_pairs[1000:1030]]
    clean = write_corpus("clean", [*demo_pairs[:1000], *names, ("Acme Pro", "Acme Pro")])
    small = write_corpus("small", next(with_faults(demo_pairs[2000:2200])))
    report = prepare("--train", clean, small, *valid)
    assert report["corpora"][0]["kept"] == 1031
    assert [report["dropped"][x] for x in ("misaligned", "copied", "cut_short")] == [0, 0, 0]


def test_a_short_term_is_not_taken_for_a_cut_sentence(demo_pairs, valid):
    terms = [
        ("The teacher.", "Lehrer"),
        ("The sisters.", "Schwestern"),
        ("The small dog.", "Hündchen"),
    ]
    pairs, _ = with_faults(demo_pairs[:700])
    prepare("--train", write_corpus("a", [*terms, *pairs]), *valid, "--audit", "audit.tsv")
    assert "cut_short" not in [row["verdict"] for row in read_audit()[: len(terms)]]


def test_a_whole_document_on_a_line_takes_little_memory(demo_pairs):
    write_corpus(
        "a", [*demo_pairs[:600], tuple(map(" ".join, zip(*demo_pairs[:300], strict=True)))]
    )
    Path("long.yaml").write_text(
        "langs: en-de\nvocab_size: 800\ncleaning.max_length: 10000\n"
        "train: [{source: a.en, target: a.de}]"
    )
    tracemalloc.start()
    report = json.loads(mtkit("prepare", "long.yaml", "--json").out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert report["source_lengths"]["longest"] > 2000
    assert peak < 300e6


def test_other_numbers_are_dropped_but_other_spellings_are_not(demo_pairs, valid):
    numbers = [("20", "25"), ("1,500.5", "1.500,5"), ("3 pm", "15 Uhr"), ("2", "zwei")]
    numbers += [("7", "7"), ("1997", "9")] * 20
    pairs = [
        (f"{x}: {en}", f"{y}: {de}") for (x, y), (en, de) in zip(numbers, demo_pairs, strict=False)
    ]
    report = prepare("--train", write_corpus("a", pairs + demo_pairs[50:700]), *valid)
    assert [each["line"] for each in report["corpora"][0]["examples"]["other_numbers"]] == [1]


def test_a_benchmark_is_filtered_only_on_request(demo_pairs):
    write_corpus("a", next(with_faults(demo_pairs[:700])))
    Path("b.yaml").write_text(
        "extends: multi30k-ende\ndownloads: []\nvalid: null\ntest: null\nvocab_size: 800\n"
        "train: [{source: a.en, target: a.de}]"
    )
    for flags, is_filtered in (([], False), (["--similarity-filter"], True)):
        report = json.loads(mtkit("prepare", "b.yaml", "--json", "--force", *flags).out)
        assert bool(report["dropped"]["copied"]) == is_filtered


AWKWARD = [("=1+1", "-2"), ('"Quoted" it', "'@home'"), ("'tis\tso", '+ "x"'), ("", "leer")]


def test_an_audit_has_every_pair_as_text(demo_pairs, valid):
    write_corpus("=a\tb", demo_pairs[:30] + AWKWARD)
    prepare("--train", "=a\tb", *valid, "--audit", "audit.tsv")
    rows = read_audit()
    assert list(rows[0]) == ["source", "target", "verdict", "score", "file", "line"]
    assert {row["file"] for row in rows} == {"'=a\tb.en"}
    assert [(row["source"], row["target"], row["verdict"], row["line"]) for row in rows[30:]] == [
        ("'=1+1", "'-2", "kept", "31"),
        ('"Quoted" it', "''@home'", "kept", "32"),
        ("'tis so", '\'+ "x"', "kept", "33"),
        ("", "leer", "empty", "34"),
    ]


@pytest.mark.parametrize("langs", ["en-de", "en-de,de-en"])
def test_an_unedited_audit_gives_the_same_data(demo_pairs, langs):
    write_corpus("a", demo_pairs[:100] + AWKWARD[:3] + demo_pairs[:2])
    prepare("--train", "a", "--vocab-size=500", "--audit", "audit.tsv", langs=langs)
    first = read_meta(Path("data/x")).checksums
    prepare("--train", "audit.tsv", "--vocab-size=500", langs=langs)
    assert read_meta(Path("data/x")).checksums == first


@pytest.mark.parametrize(
    ("name", "dialect", "encoding"),
    [
        ("b.tsv", "excel-tab", "utf-8"),
        ("b.txt", "excel-tab", "utf-16"),
        ("b.csv", "excel", "utf-8-sig"),
    ],
)
def test_corrected_verdicts_are_obeyed(demo_pairs, valid, name, dialect, encoding):
    write_corpus("a", next(with_faults(demo_pairs[:700])))
    prepare("--train", "a", *valid, "--audit", "audit.tsv")
    rows = read_audit()
    rejected = next(row for row in rows if row["verdict"] == "kept")
    for row in rows:
        row["verdict"] = "rejected" if row is rejected else "Kept "
    write_audit(name, rows, dialect, encoding)
    report = prepare("--train", name, *valid)
    assert (report["kept"], report["dropped"]["rejected"]) == (699, 1)
    rows[3]["verdict"] = "kpet"
    write_audit(name, rows, dialect, encoding)
    assert "line 5: 'kpet' is no verdict" in error_of(
        "prepare", "y", "--langs=en-de", "--train", name
    )


def test_the_rejected_rows_of_an_audit_are_no_sign_of_a_wrong_corpus(demo_pairs, valid):
    shifted = [(en, de) for (en, _), (_, de) in pairwise(demo_pairs[300:600])]
    rows = [{"source": en, "target": de, "verdict": "kept"} for en, de in demo_pairs[:300]]
    rows += [{"source": en, "target": de, "verdict": "misaligned"} for en, de in shifted]
    write_audit("audit.tsv", rows)
    report = prepare("--train", "audit.tsv", *valid)
    assert (report["kept"], report["warnings"]) == (300, [])


def test_an_audit_is_added_to_a_current_folder_and_replaces_nothing(demo_pairs):
    call = ["prepare", "x", "--langs=en-de", "--train", write_corpus("a", demo_pairs[:50])]
    mtkit(*call)
    mtkit(*call, "--audit", "audit.tsv")
    assert len(read_audit()) == 50
    assert "--force" in error_of(*call, "--audit", "audit.tsv")
    assert "is read by this command" in error_of(*call, "--audit", "a.de", "--force")
    assert "outside" in error_of(*call, "--audit", "data/x/audit.tsv")


def write_catalogue(name, language, pairs):
    catalogue = polib.POFile()
    catalogue.metadata = {"Language": language, "Content-Type": "text/plain; charset=UTF-8"}
    catalogue.extend(polib.POEntry(msgid=source, msgstr=target) for source, target in pairs)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    (catalogue.save_as_mofile if name.endswith(".mo") else catalogue.save)(name)


def test_a_folder_gives_its_catalogues_of_these_languages(demo_pairs):
    pairs = list({de: (en, de) for en, de in dict(demo_pairs[:80]).items()}.values())
    for name in ("locale/de/app.po", "locale/de/app.mo"):
        write_catalogue(name, "de", pairs[:20])
    write_catalogue("locale/de/lib-dev.mo", "de", pairs[20:50])
    write_catalogue("locale/fr/app.po", "fr", [("Yes", "Oui")])
    Path("locale/notes.csv").write_text("a,b")
    prepare("--train", "locale", "--audit", "audit.tsv")
    files = Counter(row["file"] for row in read_audit())
    assert files == {"locale/de/app.po": 20, "locale/de/lib-dev.mo": 30}

    call = ["prepare", "y", "--train", "locale", "--langs"]
    assert "no TMX, XLIFF, PO or MO file in en-cs" in error_of(*call, "en-cs")
    write_catalogue("locale/test.po", "de", pairs[50:60])
    assert "test.po, which should not be trained on" in error_of(*call, "en-de")
    report = prepare("--train", "locale", "--test", "locale/test.po")
    assert (report["read"], report["test_pairs"]) == (60, 10)
    assert report["kept"] + report["valid_pairs"] <= 51
    Path("locale/test.po").rename("test.po")
    Path("locale/de/broken.po").write_text('msgid "open\nmsgstr "x"\n')
    assert "broken.po, line 1" in error_of(*call, "en-de")


@pytest.mark.parametrize("langs", ["en-de", "de-en"])
def test_a_folder_gives_no_catalogue_of_another_language(demo_pairs, langs):
    """Django has catalogues for English too, and its `makemessages` leaves the language empty."""
    pairs = list(dict(demo_pairs[:80]).items())
    for name, language, part in (
        ("de/LC_MESSAGES/app.po", "", pairs[:30]),
        ("po/de_AT.po", "", pairs[30:40]),
        ("fr/LC_MESSAGES/app.po", "", [("Yes", "Oui")]),
        ("po/pt_BR.po", "", [("Yes", "Sim")]),
        ("en_GB/LC_MESSAGES/app.po", "en_GB", [("Color", "Colour")]),
    ):
        write_catalogue(f"locale/{name}", language, part)
    prepare("--train", "locale", "--audit", "audit.tsv", langs=langs)
    read = [(row["source"], row["target"]) for row in read_audit()]
    assert read == [pair if langs == "en-de" else pair[::-1] for pair in pairs[:40]]
    assert "no TMX, XLIFF, PO or MO file in fr-de" in error_of(
        "prepare", "y", "--langs=fr-de", "--train", "locale"
    )
