import gzip
import json
import random
from pathlib import Path

import pytest
import regex
import sacrebleu
from sacrebleu.significance import PairedTest
from support import error_of, mtkit, peak_memory

from mtkit.scoring.metrics import validation_metric
from mtkit.scoring.tokenized import LowercasedBleu, PaperBleu

REFERENCE = ["Der Hund läuft über die Ost-West-Brücke.", "", "Eine Frau liest ein gutes Buch."]
HYPOTHESIS = ["Der Hund läuft über die Nord-West-Brücke.", "x", "Eine Frau liest ein Buch."]


def test_lowercased_bleu_is_multi30ks():
    assert LowercasedBleu("de").tokenize("Ein „T-Shirt“ für's Café, ja.") == (
        "ein &quot; t-shirt &quot; für &apos; s café , ja ."
    )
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
    assert PaperBleu("de").tokenize(line) == split.replace("|", "##AT##-##AT##")
    assert PaperBleu("fr").tokenize("L’après-midi.") == "L&apos; après ##AT##-##AT## midi ."


def test_the_papers_bleu_by_counting():
    Path("ref.de").write_text("a b-c d e gut.\n")
    (result,) = score("--ref", "ref.de", "--paper", stdin="a b-c d e böse.\n")
    assert result["paper_bleu"] == pytest.approx(100 * (7 / 8 * 5 / 7 * 4 / 6 * 3 / 5) ** 0.25)


def test_unequal_lengths_name_both_counts():
    message = error_of("score", "--ref", "ref.de", stdin="one\ntwo\n")
    assert "standard input has 2 lines, but ref.de has 3" in message


@pytest.mark.parametrize("text", ["今天下雨了。", "오늘 오후에는 비가 많이 올 것 같습니다."])
def test_an_unknown_language_is_asked_for_where_it_matters(text):
    for name in ("ref.txt", "ref.new"):
        Path(name).write_text(text, "utf-8")
    assert "--lang" in error_of("score", "ref.txt", "--ref", "ref.txt", status=2)
    if " " in text:
        assert "--lang" in error_of("score", "ref.new", "--ref", "ref.new", status=2)
    else:
        assert "tok:char" in score("ref.new", "--ref", "ref.new")[0]["signature"]
    assert "tok:zh" in score("ref.txt", "--ref", "ref.txt", "--lang", "zh-CN")[0]["signature"]
    assert "tok:intl" in score("ref.txt", "--ref", "ref.txt", "--tokenize=intl")[0]["signature"]


def test_the_tokeniser_can_be_chosen():
    Path("ref.ja").write_text(
        "会議は午後三時に始まります。\n駅の近くに新しい図書館ができました。", "utf-8"
    )
    output = "会議は午後三時から始まります。\n駅の近くに新しい図書館が開きました。"
    (result,) = score("--ref", "ref.ja", "--tokenize", "char", stdin=output)
    assert round(result["bleu"], 2) == 78.80
    assert "'13a'" in error_of("score", "ref.ja", "--ref=ref.ja", "--tokenize=moses", status=2)


@pytest.mark.parametrize(
    ("language", "text", "tokenizer"),
    [
        ("th", "แม่กำลังทำอาหารเย็นอยู่ในครัว", "char"),
        ("km", "ក្មេងប្រុសឃើញសៀវភៅ", "char"),
        ("mya", "ကောင်လေးစာအုပ်မြင်တယ်", "char"),
        ("txt", "ເດັກຊາຍເຫັນປຶ້ມ", "char"),
        ("yue", "今日落雨好大", "zh"),
        ("de", "Das Zeichen 猫 heißt Katze auf Deutsch", "13a"),
    ],
)
def test_the_tokeniser_suits_the_script_in_validation_too(language, text, tokenizer):
    Path(f"ref.{language}").write_text(text, "utf-8")
    expected = sacrebleu.corpus_bleu([text[1:]], [[text]], tokenize=tokenizer).score
    assert expected > 50
    assert score(f"--ref=ref.{language}", stdin=text[1:])[0]["bleu"] == expected
    assert (
        validation_metric("bleu", language, [text]).corpus_score([text[1:]], [[text]]) == expected
    )


def test_tokenised_input_gets_a_warning():
    assert "looks tokenised" in mtkit("score", "--ref", "ref.de", stdin="a .\nb .\nc .\n").err
    assert not mtkit("score", "ref.de", "--ref", "ref.de").err


def test_blank_lines_at_the_end_of_one_file_do_not_count():
    (plain,) = score("[bold]hyp", "--ref", "ref.de")
    (padded,) = score("--ref", "ref.de", stdin="\n".join(HYPOTHESIS) + "\n\n \n")
    assert padded["bleu"] == plain["bleu"]
    assert "has 4 lines" in error_of("score", "--ref", "ref.de", stdin="\n".join(["", *HYPOTHESIS]))


def test_the_papers_bleu_makes_every_quotation_mark_plain():
    marks = regex.findall(r"\p{Quotation_Mark}", "".join(map(chr, range(0x10000))))
    assert set(map(PaperBleu("de").tokenize, marks)) == {"&quot;", "&apos;"}
    Path("ref.de").write_text("Er sagt: „Das ist ‚gut‘ und »neu«“.", "utf-8")
    (result,) = score("--ref=ref.de", "--paper", stdin="""Er sagt: "Das ist 'gut' und "neu"".""")
    assert result["paper_bleu"] == pytest.approx(100)


def test_a_perfect_newstest2014_with_plain_quotes(shared):
    reference = shared / "newstest/newstest2014-ende.de.gz"
    text = gzip.decompress(reference.read_bytes()).decode()
    plain = text.translate(str.maketrans("„“‘›‹", "\"\"'''"))
    assert plain != text
    assert PaperBleu("de").corpus_score(plain.splitlines(), [text.splitlines()]) == pytest.approx(
        100
    )


def write_similar_files(names, count):
    rng, words = random.Random(0), " ".join(REFERENCE).split()
    common = [rng.choices(words, k=12) for _ in range(count)]
    texts = [[" ".join(line + rng.choices(words, k=3)) for line in common] for _ in names]
    for name, lines in zip(names, texts, strict=True):
        Path(name).write_text("\n".join(lines), "utf-8")
    return texts


@pytest.mark.parametrize("seed", ["12345", "7"])
def test_the_bootstrap_is_sacrebleus(seed, monkeypatch):
    monkeypatch.setenv("SACREBLEU_SEED", seed)
    *systems, one, other = write_similar_files("abcde", 131)
    results = score("a", "b", "c", "--ref=d", "--ref=e")
    for name, metric in (("bleu", sacrebleu.BLEU()), ("chrf", sacrebleu.CHRF())):
        named = list(zip("abc", systems, strict=True))
        signatures, table = PairedTest(named, {name: metric}, [one, other], "bs")()
        ((column, signature),) = signatures.items()
        ours = [(each[name], each[f"{name}_ci"], each[f"{name}_p"]) for each in results]
        # sacreBLEU resamples in 32 bits.
        theirs = [(x.score, pytest.approx(x.ci, abs=1e-4), x.p_value) for x in table[column]]
        assert ours == theirs
        assert signature.format() in results[0].values()


def test_memory_does_not_grow_with_the_n_grams(monkeypatch):
    monkeypatch.setattr("mtkit.scoring.metrics._BLOCK_LINES", 5)
    monkeypatch.setattr("mtkit.scoring.significance._SAMPLES", 200)
    write_similar_files("abc", 400)  # enough to outweigh the megabyte that any call takes
    peak = peak_memory(lambda: score("a", "b", "--ref=c", "--html=page.html", "--force"))
    assert peak < 400 * 8000
