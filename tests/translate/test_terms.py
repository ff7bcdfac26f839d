import json
from pathlib import Path

import pytest
from copying import reversing_translator
from support import ROOT, error_of, mtkit

from mtkit import Translator
from mtkit.translate.glossary import Glossary

MODEL = ROOT / "tests/released/0.1.0/adam/model"


@pytest.mark.parametrize(
    ("language", "term", "text", "matched"),
    [
        ("en", "dog", "Dog, dogs, DOG, dogma, hotdog", ["Dog", "dogs", "DOG"]),
        ("en", "US", "us, US", ["US"]),
        ("en", "compute", "computer computed computing", ["computed", "computing"]),
        ("en", "data entry", "data entries, data", ["data entries"]),
        ("en", "C++", "C and C++", ["C++"]),
        ("de", "Datei", "Dateien, Daten", ["Dateien"]),
        ("ru", "книга", "книгу книжный", ["книгу"]),
        ("ko", "자동차", "자동차를 자동차에서는 자동차세", ["자동차를", "자동차에서는"]),
        ("zh", "猫", "小猫和猫", ["猫", "猫"]),
        ("km", "ឡាន", "គាត់ទិញឡានថ្មី", ["ឡាន"]),
        ("hi", "कम", "कम कमल", ["कम"]),
    ],
)
def test_how_a_term_matches(language, term, text, matched):
    found = Glossary.of({term: "x"}, (language, "fr")).find(text)
    assert [text[match.start : match.end] for match in found] == matched


def test_the_longest_term_wins_and_a_participle_is_no_noun():
    glossary = Glossary.of({"dog": "1", "hot dog": "2", "order": "Auftrag"}, ("en", "de"))
    assert glossary.in_source("A hot dog ordered dogs orders") == [("2",), ("1",), ("Auftrag",)]


def test_a_term_takes_the_place_of_the_models_word_each_time():
    words = {"dog": "Hund", "dogs": "Hunde", "cat": "Katzen"}
    translator = reversing_translator(MODEL, lambda word: words.get(word, word))
    lines = ["a dog sees <b>dogs</b> and a cat.", "no term here."]
    assert translator.translate(lines, glossary={"dog": "Köter", "cat": "Katze"}) == [
        "Katzen a and <b>Köter</b> sees Köter a.",  # the model's own form of a term stays
        "here term no.",
    ]


def test_a_term_that_the_model_drops_is_put_in_with_a_warning():
    translator = reversing_translator(MODEL, lambda word: word * (word != "dog"))
    ((found,),) = translator.search(["the dog runs."], glossary={"dog": "Köter"})
    assert "Köter" in found.text
    assert found.warnings[0].startswith("term: ")


@pytest.mark.parametrize("options", [{}, {"fast": True}, {"mbr": 5}, {"backend": "pytorch"}])
def test_with_a_trained_model(trained, options):
    translator = Translator.load(trained, **options)
    lines = ["The dog sees a small dog.", "A woman finds the ball."]
    before, after = (translator.translate(lines, glossary=x) for x in (None, {"dog": "猫 Nr. 7"}))
    assert after == [before[0].replace("Hund", "猫 Nr. 7"), before[1]]


def test_the_command_reads_a_table_and_says_when_nothing_matched(trained):
    Path("terms.csv").write_text('German,English,Note\n"Köter, alt",dog,x\n', "utf-8")
    call = ["translate", "--model", trained, "--glossary", "terms.csv"]
    result = mtkit(*call, stdin="The dog sees a cat.")
    assert "Köter, alt" in result.out
    assert "No term" not in result.err
    assert "No term of terms.csv occurs" in mtkit(*call, stdin="A woman finds the ball.").err
    Path("terms.csv").write_text("dog\tHund\ncat Katze")
    assert "terms.csv, line 2: write" in error_of(*call)


def test_score_gives_the_share_of_terms_used():
    Path("terms.tsv").write_text(
        "en\tde\ndog\tKöter\ndog\tVierbeiner\nstorage\tSpeicher\n", "utf-8"
    )
    Path("a.en").write_text("A dog sees dogs.\nStorage quota.\nA dog.\n")
    Path("a.de").write_text("Ein Köter sieht Köter.\nSpeicherquote.\nEr.\n", "utf-8")
    Path("hyp").write_text("Ein Vierbeiner sieht Hunde.\nDie Speicherquote.\nEin Hund.\n")
    call = ["score", "hyp", "--ref", "a.de", "--glossary", "terms.tsv"]
    assert json.loads(mtkit(*call, "--source", "a.en", "--json").out)[0]["term_accuracy"] == 50
    assert "66.67" in mtkit(*call).out
