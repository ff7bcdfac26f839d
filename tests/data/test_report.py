"""What `prepare` tells before any training, and how it mixes corpora."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from support import error_of, mtkit, write_corpus
from writers import raw_tsv

from mtkit.data.diagnostics import examine_lengths, examine_text
from mtkit.store.prepared import Prepared
from mtkit.text.lines import read_lines
from mtkit.text.subwords import BOS

FRENCH = "Le gouvernement a décidé de ne pas augmenter les impôts cette année."


def prepare(*args):
    return json.loads(mtkit("prepare", "x", "--langs", "en-de", "--json", *args).out)


def test_each_drop_has_an_example_with_its_line(demo_pairs):
    unique = list(dict(demo_pairs[:80]).items())
    test, good = unique[:2], unique[2:]
    faulty = {
        "malformed": ("a\tb", "c"),
        "empty": ("\x1b[31mno target", ""),
        "too_long": ("the dog " * 200, "der Hund " * 200),
        "wrong_language": (good[0][0], FRENCH),
        "in_valid_or_test": test[0],
        "duplicate": good[0],
        "length_ratio": ("Dog", " ".join(target for _, target in good[:4])),
    }
    Path("a.tsv").write_text(raw_tsv([*good, *faulty.values()]), "utf-8")
    flags = [
        "--train",
        "a.tsv",
        "--language-filter",
        "--valid",
        write_corpus("test", test),
        "--test",
        "test",
    ]
    report = prepare(*flags)
    (corpus,) = report["corpora"]
    lines = {
        reason: [each["line"] for each in found] for reason, found in corpus["examples"].items()
    }
    assert lines == {reason: [len(good) + 2 + index] for index, reason in enumerate(faulty)}
    assert report["kept"] == len(good)
    (foreign,) = corpus["examples"]["wrong_language"]
    assert (foreign["failed_side"], foreign["looks_like"]) == ("target", "fr")

    data = Prepared.open(Path("data/x"))
    lengths, words = (
        np.diff(data.source.offsets) - 1,
        sum(len(s.split()) for s, _ in good),
    )
    assert report["source_lengths"] == {
        "mean": round(lengths.mean(), 2),
        "median": np.quantile(lengths, 0.5, method="inverted_cdf"),
        "p95": np.quantile(lengths, 0.95, method="inverted_cdf"),
        "longest": lengths.max(),
        "pieces_per_word": round(lengths.sum() / words, 3),
        "has_words": True,
    }
    shown = mtkit("prepare", "x", "--langs", "en-de", *flags)
    assert f"empty, line {len(good) + 3}\n    '\\x1b[31mno target'" in shown.out
    assert f"the target looks like fr\n    {good[0][0]!r}\n    {FRENCH!r}" in shown.out
    assert f"1 row with too many cells, first at line {len(good) + 2}" in shown.err
    assert "line 2: 3 cells" in error_of(
        "prepare",
        "y",
        "--langs=en-de",
        "--train=test",
        "--test",
        write("b.tsv", raw_tsv([faulty["malformed"]])),
    )


def write(name, text):
    Path(name).write_text(text, "utf-8")
    return name


def changed_corpus(pairs, change):
    sides = change(*map(list, zip(*pairs, strict=True)))
    return write_corpus("corpus", list(zip(*sides, strict=True)))


@pytest.mark.parametrize("option", ["--train", "--valid"])
@pytest.mark.parametrize(
    ("change", "kind", "cause"),
    [
        (lambda en, de: (de, en), "swapped", "its source reads as de"),
        (lambda en, de: (en, en), "identical_sides", "identical sides in 100%"),
        (lambda en, de: (en, de[:200] + de[201:] + de[:1]), "shifted", "stand 1 above"),
        (lambda en, de: (en, random.Random(0).sample(de, len(de))), "misaligned", "unrelated"),
        (lambda en, de: (en, ["needs to be reviewed"] * len(en)), "few_texts", "few texts in de"),
    ],
)
def test_a_plainly_wrong_corpus_is_refused(demo_pairs, option, change, kind, cause):
    other = "--valid" if option == "--train" else "--train"
    files = [option, changed_corpus(demo_pairs[:400], change)]
    files += [other, write_corpus("other", demo_pairs[400:440]), "--vocab-size=500"]
    message = error_of("prepare", "x", "--langs=en-de", *files)
    assert all(part in message for part in ("corpus.en", cause, "--allow-suspect"))
    assert not list(Path().glob("data/*"))
    assert kind in prepare(*files, "--allow-suspect")["warning_kinds"]


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        (lambda en, de: (en, de), []),
        (lambda en, de: (en, [line.replace(".", " .") for line in de]), ["tokenised"]),
        (lambda en, de: (en, de[:200] + de[201:350] + de[200:201] + de[350:]), ["shifted"]),
    ],
)
def test_a_lesser_problem_is_a_warning(demo_pairs, change, kinds):
    report = prepare("--train", changed_corpus(demo_pairs[:1500], change), "--vocab-size=500")
    assert report["warning_kinds"] == kinds
    assert len(report["warnings"]) == len(kinds)


def test_real_text_raises_no_false_alarm(shared):
    def length_problems(*sides):
        sizes = np.array([list(map(len, side)) for side in sides]).T
        return list(examine_lengths(sizes, np.arange(len(sizes))))

    for names in (
        ("multi30k/train.en.gz", "multi30k/train.de.gz"),
        ("wmt22/en-de.src.en", "wmt22/en-de.ref.A.de"),
    ):
        en, de = (list(read_lines(shared / name)) for name in names)
        assert not length_problems(en, de)
        assert not [x for x in examine_text(en[:200], de[:200], ("en", "de")) if x.is_certain]
        (shift,) = length_problems(en, [*de[:1000], "x", "y", *de[1000:-2]])
        assert "near line 9" in shift.message or "near line 1,0" in shift.message
        assert "2 below" in shift.message
        assert shift.is_certain


def test_a_pair_is_judged_by_its_own_corpuss_usual_ratio(demo_pairs):
    short = [("Check your email", "Überprüfen Sie Ihr E-Mail-Postfach"), ("Undo", "Rückgängig")]
    short += [("Natto", f"Natto ({demo_pairs[0][1] * 5} (Soja))")]
    write_corpus("plain", demo_pairs[:600] + short)
    wordy = [(en, " ".join([de] * 5)) for en, de in demo_pairs[600:1200]]
    write_corpus("wordy", [*wordy, (demo_pairs[1200][0] * 4, demo_pairs[1200][1] * 2)])
    report = prepare("--train", "plain", "wordy", "--no-similarity-filter", "--vocab-size=800")
    assert [corpus["dropped"]["length_ratio"] for corpus in report["corpora"]] == [0, 1]
    assert report["corpora"][1]["examples"]["length_ratio"][0]["line"] == 601


def test_the_advice_on_spellings_maps_them(demo_pairs):
    marks = ["'", "'", "\u2019"] * 40
    pairs = [(en, f"Gibt{x}s {de}") for (en, de), x in zip(demo_pairs, marks, strict=False)]
    (warning,) = prepare("--train", write_corpus("a", pairs))["warnings"]
    write_corpus("valid", [("Other words.", pairs[2][1])])
    write(
        "mapped.yaml",
        "langs: en-de\ntrain: [{source: a.en, target: a.de}]\n"
        "valid: {source: valid.en, target: valid.de}\n" + warning.partition("map them: ")[2],
    )
    report = json.loads(mtkit("prepare", "mapped.yaml", "--json", "--audit", "audit.tsv").out)
    assert (report["warnings"], report["dropped"]["in_valid_or_test"]) == ([], 1)
    assert "\u2019" not in Path("audit.tsv").read_text("utf-8")
    assert Path("data/mapped/valid.de").read_bytes() == Path("valid.de").read_bytes()


def test_weights_and_the_tag_for_back_translation(demo_pairs):
    unique = list(dict(demo_pairs[:400]).items())
    real, synthetic = unique[:100], unique[100:300]
    paths = [
        "--train",
        write_corpus("real", real),
        "--back-translated",
        write_corpus("bt", synthetic),
    ]
    prepare(*paths, "--weights", "3,0.5")
    data = Prepared.open(Path("data/x"))
    assert [(share.pairs, share.weight) for share in data.meta.corpora] == [(96, 3), (200, 0.5)]
    assert (data.source.tokens[data.source.offsets[:-1]] == BOS).tolist() == [False] * 96 + [
        True
    ] * 200
    assert set(data.valid["en-de"][0]) < set(dict(real))
    prepare(*paths, "--force")
    assert Prepared.open(Path("data/x")).meta.fingerprint != data.meta.fingerprint
    assert "each of the 2 paths" in error_of(
        "prepare", "y", "--langs=en-de", *paths, "--weights=1", status=2
    )
