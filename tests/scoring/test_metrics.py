"""The further metrics, and `score` as a function."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
import writers
from support import error_of, mtkit

from mtkit.api.score import compare, score
from mtkit.scoring.metrics import ChrF
from mtkit.util.errors import MtkitError

SOURCE = ["The dog runs over the bridge.", "Yes.", "A woman reads a good book."]
REFERENCE = ["Der Hund läuft über die Brücke.", "Ja.", "Eine Frau liest ein gutes Buch."]
OTHER = ["Über die Brücke rennt der Hund.", "Ja, gern.", "Eine Frau liest ein schönes Buch."]
OUTPUT = ["Der Hund rennt über eine Brücke.", "Ja.", "Ein Buch liest eine Frau."]


@pytest.fixture(autouse=True)
def files(isolated):
    for name, lines in {"src.en": SOURCE, "a.de": REFERENCE, "b.de": OTHER, "hyp": OUTPUT}.items():
        Path(name).write_text("\n".join(lines) + "\n", "utf-8")


def test_the_function_takes_lines_or_files_and_gives_the_commands_fields(capsys):
    (printed,) = json.loads(mtkit("score", "hyp", "--ref=a.de", "--ref=b.de", "--json").out)
    result = pickle.loads(pickle.dumps(score("hyp", ref=[Path("a.de"), "b.de"])))
    assert {name: getattr(result, name) for name in printed} == printed
    expected = sacrebleu.corpus_bleu(OUTPUT, [REFERENCE, OTHER])
    for ref in ([REFERENCE, OTHER], ["a.de", "b.de"], (iter(REFERENCE), Path("b.de"))):
        assert score(iter(OUTPUT), ref=ref).bleu == expected.score
    assert (result.length_ratio, result.brevity_penalty) == (expected.ratio, expected.bp)
    assert result.precisions == expected.precisions
    assert score(OUTPUT, ref=REFERENCE).bleu == score("hyp", ref="a.de").bleu < expected.score
    assert compare([OUTPUT, REFERENCE], ref=REFERENCE)[1].bleu_p < 1
    assert not hasattr(result, "ter")
    assert capsys.readouterr().out == ""
    with pytest.raises(MtkitError, match="the translation has 2 lines, but the reference has 3"):
        score(OUTPUT[:2], ref=REFERENCE)
    with pytest.raises(MtkitError, match="use compare"):
        score([OUTPUT, OTHER], ref=REFERENCE)


def test_each_metric_equals_sacrebleus_for_the_corpus_and_for_each_line():
    result = score("hyp", ref=["a.de", "b.de"], metric=["TER", "chrf++"], per_line=True).as_json()
    metrics = {"chrfpp": sacrebleu.CHRF(word_order=2), "ter": sacrebleu.TER()}
    for name, metric in metrics.items():
        assert result[name] == metric.corpus_score(OUTPUT, [REFERENCE, OTHER]).score
        assert result[f"{name}_signature"] == str(metric.get_signature())
    metrics |= {"bleu": sacrebleu.BLEU(effective_order=True), "chrf": sacrebleu.CHRF()}
    for name, metric in metrics.items():
        lines = zip(OUTPUT, REFERENCE, OTHER, strict=True)
        assert result[f"{name}_lines"] == [
            metric.sentence_score(x, refs).score for x, *refs in lines
        ]
    rows = mtkit("score", "hyp", "--ref=a.de", "--per-line", "--metric=ter").out.splitlines()
    assert rows[2].split() == ["hyp", "2", "100.00", "100.00", "0.00"]
    assert "not meteor" in error_of("score", "hyp", "--ref=a.de", "--metric=meteor", status=2)


def test_metrics_of_words_do_not_take_a_line_without_spaces_for_one_word():
    reference, output = ["会议下午三点开始。"], ["会议下午四点开始。"]
    assert score(output, ref=reference, lang="zh", metric="ter").ter == pytest.approx(100 / 9)
    Path("ref.ja").write_text("会議は午後三時に始まります。", "utf-8")
    for flag in ("--paper", "--lowercased"):
        call = ["score", "ref.ja", "--ref=ref.ja", "--tokenize=char", flag]
        assert "without spaces" in error_of(*call, status=2)
    with pytest.raises(MtkitError, match="TER cannot"):
        score(["แม่กำลังทำอาหาร"], ref=["แม่กำลังทำอาหาร"], metric="ter")


@pytest.mark.parametrize("words", [False, True])
def test_pairwise_chrf_is_sacrebleus(words):
    texts = [*OUTPUT, *OTHER, "", "a", "aaaa aaaa"]
    chrf = sacrebleu.CHRF(word_order=2 * words)
    expected = [[chrf.sentence_score(one, [other]).score for other in texts] for one in texts]
    np.testing.assert_allclose(ChrF(words).pairwise(texts), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("suffix", "write"), [("po", writers.po), ("xlf", writers.xliff), ("tmx", writers.tmx)]
)
def test_a_file_of_both_languages_is_scored_by_its_targets(suffix, write):
    def saved(name, pairs):
        Path(f"{name}.{suffix}").write_text(write(list(pairs)), "utf-8")
        return f"{name}.{suffix}"

    sources = ["Not translated yet.", *SOURCE]
    reference = saved("ref", zip(sources, ["", *REFERENCE], strict=True))
    pairs = list(zip(sources, ["Noch nicht.", *OUTPUT], strict=True))
    expected = sacrebleu.corpus_bleu(OUTPUT, [REFERENCE]).score
    assert score(saved("out", pairs), ref=reference).bleu == expected
    assert score(["Noch nicht.", *OUTPUT], ref=reference).bleu == expected
    assert "same order" in error_of("score", saved("out", pairs[::-1]), "--ref", reference)


def test_the_syntax_of_other_documents_is_not_scored():
    Path("film.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHallo.\n")
    assert "film.srt is a document (srt)" in error_of("score", "film.srt", "--ref=film.srt")
    assert "document (po)" in error_of("score", "--ref=a.de", stdin=writers.po([("a", "b")]))


STAND_IN = """
import argparse, json, sys
parser = argparse.ArgumentParser()
for name in "sources translations references model to_json".split():
    parser.add_argument(f"--{name}")
args, _ = parser.parse_known_args()
if args.model != "some/model":
    sys.exit("Loading\\nKeyError: no such model")
texts = [open(x, encoding="utf-8") for x in (args.sources, args.translations, args.references)]
rows = [{"COMET": len(src) + len(mt) / len(ref)} for src, mt, ref in zip(*texts)]
json.dump({args.translations: rows}, open(args.to_json, "w"))
"""


def test_comet_gets_each_text_in_its_place_and_its_failures_are_told(monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()))
    call = ["score", "hyp", "--ref=a.de", "--source=src.en"]
    assert "pipx install unbabel-comet" in error_of(*call, "--comet=some/model")
    Path("comet-score").write_text(f"#!{sys.executable}{STAND_IN}")
    Path("comet-score").chmod(0o755)
    result = score("hyp", ref="a.de", source="src.en", comet="some/model", per_line=True)
    lines = zip(SOURCE, OUTPUT, REFERENCE, strict=True)
    expected = [len(src) + 1 + (len(mt) + 1) / (len(ref) + 1) for src, mt, ref in lines]
    assert (result.comet_lines, result.comet) == (expected, pytest.approx(np.mean(expected)))
    assert "model:some/model" in result.comet_signature
    assert "other/model: KeyError: no such model" in error_of(*call, "--comet=other/model")
    assert "does not exist" in error_of(*call, f"--comet={Path.cwd()}/mistyped")
    assert "--source" in error_of(*call[:3], "--comet=some/model", status=2)


def test_comet_equals_its_own_command():
    checkpoint = os.environ.get("COMET_CHECKPOINT")
    if not (checkpoint and shutil.which("comet-score")):
        pytest.skip("needs comet-score, and a checkpoint in COMET_CHECKPOINT")
    command = ["comet-score", "-s", "src.en", "-t", "hyp", "-r", "a.de", "--model", checkpoint]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    result = score("hyp", ref="a.de", source="src.en", comet=checkpoint, per_line=True)
    ours = [f"{figure:.4f}" for figure in (*result.comet_lines, result.comet)]
    assert ours == [line.rpartition(" ")[2] for line in printed.splitlines()]
    assert "version:2." in result.comet_signature
