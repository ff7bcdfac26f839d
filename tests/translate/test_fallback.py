"""Verification, and what is tried when it fails, through a backend that follows a script."""

import pickle
import re
from random import Random

import numpy as np
import pytest
from copying import CopyingBackend, ScriptedBackend
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from mtkit import Translator
from mtkit.backends.base import Hypothesis
from mtkit.config.options import Options
from mtkit.formats.documents.passages import Unit
from mtkit.store.model import ModelSpec
from mtkit.text.subwords import Subwords, learn_subwords
from mtkit.util.progress import Task

MODEL = ModelSpec.read(ROOT / "tests/released/0.1.0/adam/model")


def scripted(script):
    backend = ScriptedBackend(MODEL.subwords, script)
    return Translator(MODEL, [lambda: backend], Options()), backend


def translate(line, script, **options):
    """The text, and the kinds of its warnings. This model's stand-ins are 35, 36 and so on."""
    ((best,),) = scripted(script)[0].search([line], **options)
    return best.text, [warning.kind for warning in best.warnings]


@pytest.mark.parametrize(
    ("line", "read", "wrong", "right", "expected"),
    [
        ("in room 204", "in room 204", "im Raum 240", "im Raum 204", "im Raum 204"),
        ("in room 204", "in room 204", "204 Raum 204", "im Raum 204", "im Raum 204"),
        ("made by %s", "made by 35", "35", "von 35", "von %s"),
        ("made by %s", "made by 35", "gemacht", "von 35", "von %s"),
        ("made by %s", "made by 35", "35 von 35", "von 35", "von %s"),
        ("%s has %d", "35 has 36", "36 hat 35", "35 hat 36", "%s hat %d"),
        ("it is done", "it is done", "es ist %s", "es ist gut", "es ist gut"),
        ("it is done", "it is done", "...", "es ist gut", "es ist gut"),
        ("see www.a.org", "see 35", "35-Seite", "siehe 35", "siehe www.a.org"),
    ],
)
def test_the_next_hypothesis_replaces_a_broken_one(line, read, wrong, right, expected):
    assert translate(line, {read: [wrong, wrong, right]}) == (expected, [])


def test_a_stand_in_and_the_number_after_it_are_not_one_number():
    assert translate("%d 204 cats", {"35 204 cats": ["35 204 Katzen"]}) == ("%d 204 Katzen", [])


def test_named_placeholders_may_change_places():
    assert translate("{a} has {b}", {"35 has 36": ["36 hat 35"]}) == ("{b} hat {a}", [])


def test_a_number_that_the_model_cannot_copy_gets_a_stand_in():
    script = {"it costs $1,250.50 now": ["es kostet 12 $"], "it costs $35 now": ["es kostet 35 $"]}
    assert translate("it costs $1,250.50 now", script) == ("es kostet 1.250,50 $", [])


@pytest.mark.parametrize(
    ("line", "script", "expected"),
    [
        (
            "1880年5月18日、死去",
            {"1880年5月18日、死去": ["Died May 18, 1880"]},
            "Died May 18, 1880",
        ),
        ("弘化4年(1847年)", {"弘化4年(1847年)": ["1847"]}, "1847"),
        ("5月、死去", {"5月、死去": ["Died in June"], "35月、死去": ["Died in 35"]}, "Died in May"),
        ("平成18年", {"平成18年": ["In 2007"], "2006年": ["In 2006"]}, "In 2006"),
        ("1万5千円", {"1万5千円": ["1,500 yen"], "35円": ["35 yen"]}, "15,000 yen"),
    ],
)
def test_a_japanese_date_or_amount_comes_out_right(line, script, expected):
    text = [*script, *(x for written in script.values() for x in written)]
    subwords = Subwords(learn_subwords(text * 9, 300))
    config = MODEL.config.model_copy(update={"source_language": "ja", "target_language": "en"})
    backend = ScriptedBackend(subwords, script)
    translator = Translator(ModelSpec(config, subwords), [lambda: backend], Options())
    ((best,),) = translator.search([line])
    assert (best.text, list(best.warnings)) == (expected, [])


@pytest.mark.parametrize("written", ["1,250,50", "1,250.50", "1.250.50", "1.250,50"])
def test_a_number_is_written_the_targets_way(written):
    script = {"it costs $1,250.50": [f"es kostet {written} $"]}
    assert translate("it costs $1,250.50", script) == ("es kostet 1.250,50 $", [])
    assert translate("<b>it costs $1,250.50</b>", script)[0] == "<b>es kostet 1.250,50 $</b>"
    assert translate("1,250.50", {}) == ("1.250,50", [])


def test_then_the_text_between_the_tags_is_translated_in_fragments():
    script = {
        "the 35 host's 36 users, sadly": ["die 36 Leute von 35"],
        "the": ["die."],
        "host's": ["des Wirts"],
        "users": ["Leute"],
        "users, sadly": ["Leute, leider"],
    }
    expected = "die %s des Wirts %d Leute, leider"
    assert translate("the %s host's %d users, sadly", script) == (expected, ["fragments"])


def test_no_pair_ends_up_empty_or_around_punctuation():
    script = {"see this, this and that.": ["siehe."], "see": ["siehe"], "this": ["dies"]}
    script |= {"and": ["und"], "that": ["das"]}
    assert translate("see [this](k), [this](l) and [that](m).", script) == (
        "siehe [dies](k), [dies](l) und [das](m).",
        ["fragments"],
    )


def test_at_last_only_the_broken_sentence_keeps_its_source():
    script = {"A dog runs.": ["Ein Hund rennt."], "It sees 35.": ["35."], "It sees": ["?"]}
    ((best,),) = scripted(script)[0].search(["<b>A dog runs. It sees %s.</b>"])
    assert (best.text, best.score) == ("<b>Ein Hund rennt. It sees %s.</b>", -2.0)
    (warning,) = pickle.loads(pickle.dumps(best.warnings))
    assert (warning.kind, warning) == ("kept", f"kept: {warning.message}")


def test_a_documents_own_check_joins_the_chain():
    translator, _ = scripted({"a dog": ["# Hund", "ein Hund"], "a cat": ["# Katze"]})
    units = [Unit([text], 1, lambda markup: "#" not in markup[0]) for text in ("a dog", "a cat")]
    (dog,), (cat,) = translator.candidates(units, Task(""), Options())
    assert (dog.markup, dog.warnings) == (["ein Hund"], ())
    assert (cat.markup, [warning.kind for warning in cat.warnings]) == (["a cat"], ["kept"])


def test_a_line_with_no_finite_hypothesis_is_blank_and_warned_of():
    assert translate("a dog", {"a dog": []}) == ("", ["failed"])


def test_a_long_sentence_that_loses_its_end_is_halved_at_a_comma():
    first, second = (
        "qwertz uiop asdfg hjkl yxcv bnm qay wsx edc rfv,",
        "tgb zhn ujm ik olp mnb vcx",
    )
    script = {f"{first} {second} 204": ["der Anfang"], first: ["der Anfang, noch mehr davon,"]}
    script[f"{second} 35"] = ["35 und das lange Ende"]
    expected = "der Anfang, noch mehr davon, 204 und das lange Ende"
    assert translate(f"{first} {second} 204", script)[0] == expected


def test_a_translation_that_breaks_off_is_halved_too():
    first, second = "qwertz uiop asdfg hjkl yxcv bnm qay wsx edc rfv,", "tgb zhn ujm ik olp mnb."
    broken = "mnb olp ik ujm zhn tgb rfv edc wsx qay bnm yxcv hjkl asdfg uiop qwe"
    script = {f"{first} {second}": [broken], first: ["der Anfang, noch mehr davon,"]}
    assert translate(f"{first} {second}", script, protect=False) == (broken, ["cut"])
    script[second] = ["und das lange Ende."]
    expected = "der Anfang, noch mehr davon, und das lange Ende."
    assert translate(f"{first} {second}", script) == (expected, [])


def test_an_nbest_list_has_no_broken_entry():
    translator, _ = scripted({"room 204": ["Raum 240", "Raum 204", "Saal", "Saal 204"]})
    (entries,) = translator.search(["room 204"], nbest=4)
    assert [entry.text for entry in entries] == ["Raum 204", *["Saal 204"] * 3]


def test_only_a_faulty_sentence_is_searched_again():
    translator, backend = scripted({"Room 204.": ["Raum.", "Raum 204."], "A dog.": ["Hund."]})
    assert translator.translate(["A dog. Room 204.", "A dog."]) == ["Hund. Raum 204.", "Hund."]
    assert backend.batches[1:] == [["Room 204."]]


@pytest.mark.parametrize(
    ("source", "translation", "kinds"),
    [
        ("It cost 1,250.50 in 1999.", "Es kostete 1999 1.250,50.", []),
        ("At 5 pm, 3 came.", "Um 17 Uhr kamen drei.", []),
        ("Room 204.", "Zimmer 240.", ["number"]),
        ("one two three four five six seven eight nine ten more words", "ein", ["cut"]),
        ("a dog runs", "ein Hund der Hund der Hund der Hund der Hund", ["repetition"]),
        ("no no no no", "nein nein nein nein", []),
        ("the dog runs", "the dog runs", ["untranslated"]),
        ("Angela Merkel", "Angela Merkel", []),
    ],
)
def test_the_bare_model_is_only_warned_of(source, translation, kinds):
    assert translate(source, {source: [translation, "gut"]}, protect=False) == (translation, kinds)


class Wild(CopyingBackend):
    """It drops, repeats, reorders and invents pieces, and its attention is random."""

    def __init__(self, random):
        self._random = random

    def search(self, batch, options):
        invented = [x for pieces in MODEL.subwords.encode(["%s", "7", "<b>", "."]) for x in pieces]
        pools = [[*segment.source * 4, *invented] for segment in batch]
        return [
            [
                Hypothesis(self._random.sample(pool, self._random.randrange(len(pool) // 3)), 0.0)
                for _ in range(options.nbest)
            ]
            for pool in pools
        ]

    def attention(self, pairs):
        random = np.random.default_rng(self._random.getrandbits(32))
        return [random.dirichlet([0.2] * (len(s) + 1), (2, 2, len(t) + 1)) for s, t in pairs]


PHRASES = ["the dog", "It runs.", "%s", "%d", "204", "<b>a cat</b>", "[it](k)", "\t", ",", "<br>"]


@given(st.lists(st.sampled_from(PHRASES), max_size=8), st.integers(0, 1 << 30))
def test_whatever_the_model_writes_the_line_keeps_its_syntax_and_numbers(phrases, seed):
    line = " ".join(phrases)
    translator = Translator(MODEL, [lambda: Wild(Random(seed))], Options())
    ((best,),) = translator.search([line], align=True)
    assert re.findall("%[sd]|\t", best.text) == re.findall("%[sd]|\t", line)
    for pair in (r"<b>[^<]*\w[^<]*</b>", r"\[[^\]]*\w[^\]]*\]\(k\)"):
        assert len(re.findall(pair, best.text)) == len(re.findall(pair, line))
    assert "204" in best.text or "204" not in line
    assert [target for _, target in best.alignment] == list(range(len(best.text.split())))
    assert all(source < len(line.split()) for source, _ in best.alignment)
