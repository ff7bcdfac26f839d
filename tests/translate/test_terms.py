import json
import time
from pathlib import Path

import numpy as np
import pytest
from copying import reversing_translator
from support import ROOT, error_of, mtkit

from mtkit import Translator
from mtkit.text.inflection import plural_candidates
from mtkit.translate.glossary import Glossary
from mtkit.translate.terms import write_terms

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


def test_a_term_that_the_model_will_not_write_is_put_in_with_a_warning():
    translator = reversing_translator(MODEL, lambda word: word * (word not in ("dog", "Köter")))
    ((best,),) = translator.search(["the dog runs."], glossary={"dog": "Köter"})
    assert "Köter" in best.text
    assert str(best.warnings[0]).startswith("term: ")


class Scripted:
    """A model with a given answer to each search, which translates word for word."""

    def __init__(self, source, answers, scores=()):
        self.source, self.answers, self.scores = source, answers, dict(scores)

    def search(self, requests):
        return [self.answers.get(prefix or source, "") for source, prefix in requests]

    def score(self, translations):
        return [self.scores.get(text, -9) for text in translations]

    def shares(self, translation, start, end):
        words = range(self.source.count(" ", 0, start), self.source.count(" ", 0, end) + 1)
        places = range(len(translation))
        return np.array([float(translation.count(" ", 0, i + 1) in words) for i in places])


def written(source, translation, terms, answers, scores=()):
    glossary, model = Glossary.of(terms, ("en", "de")), Scripted(source, answers, scores)
    return write_terms(glossary, source, translation, model, source)


def test_the_model_chooses_the_plural_and_then_its_case():
    source, translation = "With two orders.", "Mit zwei Bestellungen."
    answers = {"With two Aufträge.": "Bei zwei Aufträge."}
    scores = {"Mit zwei Aufträge.": -2, "Bei zwei Aufträgen.": -1}
    result = written(source, translation, {"order": "Auftrag"}, answers, scores)
    assert result == ("Bei zwei Aufträgen.", [])


def test_the_article_of_the_copied_term_wins_over_that_of_the_models_word():
    answers = {
        "The Auftrag fails.": "Der Auftrag scheitert.",
        "Die Auftrag": "Die Auftrag scheitert.",
    }
    scores = {"Der Auftrag scheitert.": -3, "Die Auftrag scheitert.": -2}
    result = written(
        "The order fails.", "Die Ordnung scheitert.", {"order": "Auftrag"}, answers, scores
    )
    assert result == ("Der Auftrag scheitert.", [])


@pytest.mark.parametrize(
    ("continued", "is_taken"),
    [
        ("Der Köters sieht heute X.", True),
        ("Der Köterhund sieht heute X.", False),  # it has its own word as well
        ("Der Köterkopf sieht heute X.", False),
        ("Der Köter sieht heute es.", False),  # it has lost a stand-in
        ("Der Köter X.", False),
    ],
)
def test_the_model_goes_on_from_a_forced_term_unless_it_does_harm(continued, is_taken):
    source, translation = "The dog sees today X.", "Der Hund sieht heute X."
    result = written(source, translation, {"dog": "Köter"}, {"Der Köter": continued})
    assert result == ((continued, []) if is_taken else ("Der Köter sieht heute X.", ["Köter"]))


@pytest.mark.parametrize("term", ["Enter a valid date.", "enter a valid date"])
def test_a_term_that_is_a_whole_sentence_is_its_translation(term):
    target = "Bitte ein gültiges Datum eingeben."
    source, translation = "Enter a valid date.", "Geben Sie ein gültiges Datum ein."
    assert written(source, translation, {term: target}, {}) == (target, [])


@pytest.mark.parametrize(
    ("language", "term", "plural"),
    [
        *(("de", *x.split()) for x in ("Baum Bäume", "Konto Konten", "Mangel Mängel", "Art Arten")),
        *(("de", *x.split()) for x in ("Amt Ämter", "Kundin Kundinnen", "Ergebnis Ergebnisse")),
        ("de", "virtuelle Maschine", "virtuelle Maschinen"),
        ("fr", "mot de passe", "mots de passe"),
        ("fr", "réseau local", "réseaux locaux"),
    ],
)
def test_a_plural_is_among_the_candidates_and_counts_as_the_term(language, term, plural):
    assert plural in plural_candidates(term, language)
    glossary = Glossary.of({"x": term}, ("en", language))
    assert glossary.occurrences([term], plural) == [(0, len(plural))]


def test_a_later_glossary_wins_and_both_are_used():
    Path("a.tsv").write_text("en\tde\nDog\tHund\ncat\tKatze\n")
    Path("b.tsv").write_text("en\tde\ndog\tKöter\n", "utf-8")
    glossary = Glossary.of([Path("a.tsv"), Path("b.tsv")], ("en", "de"))
    assert glossary.in_source("Dog and cat") == [("Köter",), ("Katze",)]


def test_terms_with_the_same_first_word_are_found_as_fast_as_others():
    def seconds(terms):
        glossary, start = Glossary.of(terms, ("en", "de")), time.process_time()
        assert len(glossary.in_source("data x7 " * 5000)) == 5000
        return time.process_time() - start

    assert seconds({f"data x{n}": "y" for n in range(2000)}) < 5 * seconds({"data x7": "y"})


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
