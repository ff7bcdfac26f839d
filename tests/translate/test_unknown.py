"""Characters that a published vocabulary lacks."""

import io
from dataclasses import replace

import pytest
import sentencepiece
from copying import ScriptedBackend
from support import ROOT

from mtkit import Translator
from mtkit.config.options import Options
from mtkit.store.model import ModelSpec
from mtkit.text.subwords import BOS, EOS, PAD, UNK, Subwords


@pytest.fixture(scope="module")
def translate(demo_pairs):
    """Through a model that writes the wanted text, with no Ä, Ö, Ł, ~ or < in its vocabulary."""
    lines = [x for pair in demo_pairs[:300] for x in pair if not {*"ÄÖ"} & {*x}]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*lines, "ö ä 2 3 4 5 x z"]),
        model_writer=(file := io.BytesIO()),
        vocab_size=300,
        hard_vocab_limit=False,
        character_coverage=1,
        user_defined_symbols=["▁öffnen", "▁ändern"],
        pad_id=PAD,
        unk_id=UNK,
        bos_id=BOS,
        eos_id=EOS,
        minloglevel=2,
    )
    model = replace(
        ModelSpec.read(ROOT / "tests/released/0.1.0/adam/model"), subwords=Subwords(file.getvalue())
    )

    def translate(source, script):
        class Knowing(ScriptedBackend):
            def score(self, pairs):
                """It knows three words."""
                texts = (model.subwords.decode(target) for _, target in pairs)
                return [[-20.0 * len({*x.split()} - {"öffnen", "ändern", "it"})] for x in texts]

        backend = Knowing(model.subwords, script)
        ((best,),) = Translator(model, [lambda: backend], Options()).search([source])
        return best.text, [warning.message for warning in best.warnings]

    return translate


@pytest.mark.parametrize(
    ("source", "read", "wanted"),
    [
        ("open it", "open it", "Öffnen und Ändern"),
        ("open it for Łukas", "open it for ?ukas", "Öffnen bei Łukas"),
        ("change it if x < 5", "change it if x ? 5", "Ändern wenn x < 5"),
        ("a ~ dog < 5", "a ? dog ? 5", "ein ~ Hund < 5"),
        ("the ~dog", "the ?dog", "der ~hund"),
        ("open Sinaï now", "open Sina? now", "Öffnen Sinaï Haus"),
        ("Łuk and Žen", "?uk and ?en", "Žen und Łuk"),
    ],
)
def test_each_is_copied_from_the_source_or_told_by_the_model(translate, source, read, wanted):
    assert translate(source, {read: [wanted]}) == (wanted, [])


def test_a_word_that_loses_one_gets_a_stand_in(translate):
    script = {"for ?ukas": ["bei ukas"], "for 35": ["bei 35"]}
    assert translate("for Łukas", script) == ("bei Łukas", [])
    script = {"open ? it": ["Öffnen"], "open 35 it": ["Öffnen 35"]}
    assert translate("open ~ it", script) == ("Öffnen ~", [])


def test_words_in_another_script_pass_the_model_by(translate):
    script = {"Sold in 35 now": ["35 da drin"]}
    assert translate("Sold in Κύπρος Λατσιά now", script) == ("Κύπρος Λατσιά da drin", [])


def test_a_word_with_one_may_be_translated(translate):
    assert translate("so naïve", {"so na?ve": ["so dumm"]}) == ("so dumm", [])


def test_a_gap_that_no_letter_fits_gives_another_hypothesis_or_a_warning(translate):
    assert translate("a dog", {"a dog": ["ein ~it", "ein Hund"]}) == ("ein Hund", [])
    text, (warning,) = translate("a dog", {"a dog": ["ein ~it"]})
    assert (text, "left out of '_it'" in warning) == ("ein it", True)


@pytest.mark.parametrize("word", ["10⁶", "10⁻³", "2½", "m²", "H₂O", "20℃", "Ⅳ"])
def test_what_the_tokenizer_would_rewrite_stays(translate, word):
    assert translate(f"see {word}", {"see 35": ["sieh 35"]}) == (f"sieh {word}", [])


def test_an_ellipsis_stays_one_character(translate):
    assert translate("open…", {"open...": ["auf..."]}) == ("auf…", [])
