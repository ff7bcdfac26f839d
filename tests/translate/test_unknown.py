"""Characters that a published vocabulary lacks."""

import io
from dataclasses import replace

import pytest
import sentencepiece
from copying import CopyingBackend
from support import ROOT

from mtkit import Translator
from mtkit.backends.base import Hypothesis
from mtkit.config.options import Options
from mtkit.store.model import ModelSpec
from mtkit.text.subwords import BOS, EOS, PAD, UNK, Subwords


@pytest.fixture(scope="module")
def translate(demo_pairs):
    """Through a model that writes the wanted text, with no Ä, Ö, Ł, ~ or < in its vocabulary."""
    lines = [x for pair in demo_pairs[:300] for x in pair if not {*"ÄÖ"} & {*x}]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*lines, "ö ä 5 x z"]),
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

    def translate(source, wanted):
        class Writing(CopyingBackend):
            def search(self, batch, options):
                return [[Hypothesis(model.subwords.encode([wanted])[0], 0.0)]]

        ((found,),) = Translator(model, [Writing], Options()).search([source])
        return found.text, [x for x in found.warnings if x.startswith("character")]

    return translate


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("open it", "Öffnen und Ändern"),
        ("open it for Łukas", "Öffnen bei Łukas"),
        ("change it if x < 5", "Ändern wenn x < 5"),
        ("a ~ dog < 5", "ein ~ Hund < 5"),
        ("the ~dog", "der ~hund"),
    ],
)
def test_each_is_copied_from_the_source_or_told_by_its_word(translate, source, wanted):
    assert translate(source, wanted) == (wanted, [])


def test_one_that_is_lost_gets_a_warning(translate):
    text, (warning,) = translate("a dog", "ein ~ Hund")
    assert (text, "left out of '_'" in warning) == ("ein Hund", True)
    text, (warning,) = translate("open ~ it", "Öffnen")
    assert (text, "lacks '~'" in warning) == ("Öffnen", True)
