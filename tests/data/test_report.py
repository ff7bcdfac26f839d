"""What `prepare` tells before any training, and how it mixes corpora."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from support import error_of, mtkit, write_corpus
from writers import raw_tsv

from mtkit.data.diagnostics import examine, find_shift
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
    Path("a.tsv").write_text(raw_tsv([*good, *faulty.values(), (test[1][0], good[0][1])]), "utf-8")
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
    assert (report["kept"], report["test_sources_in_train"]) == (len(good) + 1, 1)

    data = Prepared.open(Path("data/x"))
    lengths, words = (
        np.diff(data.source.offsets) - 1,
        sum(len(s.split()) for s, _ in [*good, test[1]]),
    )
    assert report["source_lengths"] == {
        "mean": round(lengths.mean(), 2),
        "median": np.quantile(lengths, 0.5, method="inverted_cdf"),
        "p95": np.quantile(lengths, 0.95, method="inverted_cdf"),
        "longest": lengths.max(),
        "pieces_per_word": round(lengths.sum() / words, 3),
    }
    shown = mtkit("prepare", "x", "--langs", "en-de", *flags)
    assert f"line {len(good) + 3}  '\\x1b[31mno target'" in shown.out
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


@pytest.mark.parametrize(
    ("change", "sign"),
    [
        (lambda en, de: (en, de), None),
        (lambda en, de: (de, en), "looks swapped"),
        (lambda en, de: (en, en), "identical sides"),
        (lambda en, de: (en, [line.replace(".", " .") for line in de]), "tokenised in de"),
        (lambda en, de: (en, de[:200] + de[201:] + de[:1]), "stand 1 above"),
        (lambda en, de: (en, random.Random(0).sample(de, len(de))), "misaligned from line 1"),
    ],
)
def test_warnings(demo_pairs, change, sign):
    sides = change(*map(list, zip(*demo_pairs[:500], strict=True)))
    write_corpus("corpus", list(zip(*sides, strict=True)))
    warnings = prepare("--train", "corpus")["warnings"]
    assert [sign in warning for warning in warnings] == [True] * bool(sign)


def test_real_text_raises_no_false_alarm(shared):
    for names in (
        ("multi30k/train.en.gz", "multi30k/train.de.gz"),
        ("wmt22/en-de.src.en", "wmt22/en-de.ref.A.de"),
    ):
        en, de = (list(read_lines(shared / name)) for name in names)
        assert not find_shift(en, de, range(len(en)))
        assert not list(examine(en[:200], de[:200], ("en", "de")))
        shift = find_shift(en, [*de[:1000], "x", "y", *de[1000:-2]], range(len(en)))
        assert "near line 9" in shift or "near line 1,0" in shift
        assert "2 below" in shift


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


def test_a_column_of_statuses_is_noticed(demo_pairs):
    write_corpus("a", [(source, "needs to be reviewed") for source, _ in demo_pairs[:100]])
    assert "a.en repeats a few texts in de" in prepare("--train", "a")["warnings"][0]
