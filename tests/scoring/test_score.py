import json
from pathlib import Path

import pytest
import sacrebleu
from support import error_of, mtkit

from mtkit.scoring.tokenized import lowercased_tokens, paper_tokens

REFERENCE = ["Der Hund läuft über die Ost-West-Brücke.", "", "Eine Frau liest ein gutes Buch."]
HYPOTHESIS = ["Der Hund läuft über die Nord-West-Brücke.", "x", "Eine Frau liest ein Buch."]


def test_lowercased_bleu_is_multi30ks():
    assert lowercased_tokens(["Ein „T-Shirt“ für's Café, ja."], "de") == [
        "ein &quot; t-shirt &quot; für &apos; s café , ja ."
    ]
    Path("lower.de").write_text("EIN MANN FÄHRT RAD, LANGSAM.\n", "utf-8")
    (result,) = score("--ref", "lower.de", "--lowercased", stdin="Ein Mann fährt Rad , langsam.")
    assert (result["lowercased_bleu"], result["bleu"] < 20) == (pytest.approx(100), True)
    assert "case:lc|tok:moses-de" in result["lowercased_signature"]


def score(*args, **options):
    return json.loads(mtkit("score", *args, "--json", **options).out)


@pytest.fixture(autouse=True)
def files(isolated):
    Path("ref.de").write_text("\n".join(REFERENCE) + "\n", encoding="utf-8")
    Path("[bold]hyp").write_text("\n".join(HYPOTHESIS) + "\n", encoding="utf-8")


@pytest.mark.parametrize(
    ("hypothesis", "references", "bleu", "chrf"),
    [
        ("en-de.hyp.OpenNMT.de", ["en-de.ref.A.de"], 35.6851, 62.1349),
        ("en-de.hyp.OpenNMT.de", ["en-de.ref.A.de", "en-de.ref.B.de"], 48.3994, 66.6827),
        ("en-de.hyp.PROMT.de", ["en-de.ref.A.de"], 36.1167, 62.8456),
        ("en-de.hyp.Online-B.de", ["en-de.ref.A.de"], 38.3685, 64.6401),
        ("en-zh.hyp.Online-W.zh", ["en-zh.ref.A.zh"], 44.7992, 41.0853),
    ],
)
def test_wmt22s_published_scores(shared, hypothesis, references, bleu, chrf):
    folder = shared / "wmt22"
    (result,) = score(folder / hypothesis, *(f"--ref={folder / name}" for name in references))
    assert (round(result["bleu"], 4), round(result["chrf"], 4)) == (bleu, chrf)


def test_wmt22s_significance(shared):
    systems = [shared / f"wmt22/en-de.hyp.{name}.de" for name in ("OpenNMT", "PROMT", "Online-B")]
    results = score(*systems, "--ref", shared / "wmt22/en-de.ref.A.de")
    assert [round(result["bleu"], 4) for result in results] == [35.6851, 36.1167, 38.3685]
    assert [r["bleu_p"] and round(r["bleu_p"], 4) for r in results] == [None, 0.0539, 0.0010]


def test_it_equals_sacrebleu_however_the_files_are_saved():
    Path("ref.de").write_bytes("\r\n".join(REFERENCE).encode("utf-8-sig"))
    (result,) = score("--ref", "ref.de", stdin="\n".join(HYPOTHESIS).replace(" ein", "\u2028ein"))
    assert result["bleu"] == sacrebleu.corpus_bleu(HYPOTHESIS, [REFERENCE]).score
    assert result["chrf"] == sacrebleu.corpus_chrf(HYPOTHESIS, [REFERENCE]).score
    assert "tok:13a" in result["signature"]


def test_the_table_shows_names_as_text():
    out = mtkit("score", "[bold]hyp", "ref.de", "--ref", "ref.de", "--paper").out
    assert "\n[bold]hyp " in out
    assert "100.00 ± " in out
    assert "sacremoses:" in out


def test_the_papers_tokens():
    line = "Die Ost-West-Brücke，sagt er - oder a-b-c."
    split = "Die Ost | West | Brücke , sagt er - oder a | b-c ."
    assert paper_tokens([line], "de") == [split.replace("|", "##AT##-##AT##")]
    assert paper_tokens(["L'arc-en-ciel."], "fr") == ["L&apos; arc-en-ciel ."]


def test_the_papers_bleu_by_counting():
    Path("ref.de").write_text("a b-c d e gut.\n")
    (result,) = score("--ref", "ref.de", "--paper", stdin="a b-c d e böse.\n")
    assert result["paper_bleu"] == pytest.approx(100 * (7 / 8 * 5 / 7 * 4 / 6 * 3 / 5) ** 0.25)


def test_unequal_lengths_name_both_counts():
    message = error_of("score", "--ref", "ref.de", stdin="one\ntwo\n")
    assert "standard input has 2 lines, but ref.de has 3" in message


def test_an_unknown_language_is_asked_for_where_it_matters():
    Path("ref.txt").write_text("今天下雨了。\n", encoding="utf-8")
    assert "--lang" in error_of("score", "ref.txt", "--ref", "ref.txt", status=2)
    assert "tok:zh" in score("ref.txt", "--ref", "ref.txt", "--lang", "zh-CN")[0]["signature"]


def test_tokenised_input_gets_a_warning():
    assert "looks tokenised" in mtkit("score", "--ref", "ref.de", stdin="a .\nb .\nc .\n").err
    assert not mtkit("score", "ref.de", "--ref", "ref.de").err


def test_blank_lines_at_the_end_of_one_file_do_not_count():
    (plain,) = score("[bold]hyp", "--ref", "ref.de")
    (padded,) = score("--ref", "ref.de", stdin="\n".join(HYPOTHESIS) + "\n\n \n")
    assert padded["bleu"] == plain["bleu"]
    assert "has 4 lines" in error_of("score", "--ref", "ref.de", stdin="\n".join(["", *HYPOTHESIS]))
